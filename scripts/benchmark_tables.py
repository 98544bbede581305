"""The search beside scikit-learn's KMeans, and `fcmseg cluster` beside pandas.

python scripts/benchmark_tables.py [iris] [search] [command] [counts]
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from timing import best_command, best_seconds, run_sections

import fcmseg
from fcmseg.io.tables.writer import write_csv

ROWS = 1_000_000
ROUND_TRIP = "import pandas, sys; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2], index=False)"
# Features, samples in a blob, standard deviations between the nearest two, and unequal sizes.
BLOBS = [(1, 100, 7, False), (2, 200, 5, False), (2, 25, 8, False), (6, 60, 6, True)]
BLOBS += [(10, 300, 6, True), (30, 40, 10, False)]


def iris():
    """Beside those in the vignette of R's ppclust."""
    samples = load_iris().data
    model = fcmseg.FuzzyCMeans(3, m=2, tol=1e-9, random_state=0).fit(samples)
    found = fcmseg.validity(samples, model.membership_, model.cluster_centers_)
    published = {
        "partition_coefficient": 0.7833975,
        "partition_entropy": 0.3954916,
        "fuzzy_silhouette": 0.8091446,
    }
    for name, value in published.items():
        print(f"iris, {name}: {getattr(found, name):.7f}; published {value}")


def million_rows():
    rng = np.random.default_rng(0)
    return rng.normal(scale=4, size=(5, 6))[rng.integers(5, size=ROWS)] + rng.normal(size=(ROWS, 6))


def search():
    samples = million_rows()
    ours = best_seconds(partial(fcmseg.search, samples, range(2, 11)), 3)
    whole = best_seconds(partial(fcmseg.search, samples, range(2, 11), sample_size=ROWS), 1)
    print(f"Search over 2 to 10 clusters on 1M x 6: {ours:.2f} s; with no sampling {whole:.1f} s")
    for k in (5, 8):
        kmeans = best_seconds(partial(KMeans(k, n_init=10, random_state=0).fit, samples), 1)
        print(f"Two KMeans fits of {k} clusters with 10 starts: {2 * kmeans:.1f} s")


def command():
    samples = million_rows()
    ids = {"id": [f"C{row:07}" for row in range(ROWS)]}
    tables = {
        "6 columns of 17 digits": ({}, samples),
        "an identifier, 6 columns of 3 decimals": (ids, samples.round(3)),
        "3 columns of whole numbers": ({}, (10 * samples[:, :3]).astype(int)),
        "1,000 rows": ({}, samples[:1000].round(3)),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        ours = ["cluster", path, "-o", folder, "-c", "5", "--overwrite", "-q"]
        theirs = [sys.executable, "-c", ROUND_TRIP, path, Path(folder, "copy.csv")]
        round_trip, rows = partial(subprocess.check_call, theirs), {}
        for name, (text, values) in tables.items():
            write_csv(path, text | {f"x{n}": column for n, column in enumerate(values.T)})
            rows[name] = best_command(*ours, repeats=2)[0], best_seconds(round_trip, 2)
    times = pd.DataFrame(rows, ["fcmseg cluster (s)", "pandas read and write (s)"]).T
    print(times.assign(ratio=times.iloc[:, 0] / times.iloc[:, 1]).round(2).to_string())
    print("The target, for a million rows, is a ratio of 2 or less.")


def blobs(count, features, size, apart, unequal, rng):
    centers = rng.uniform(size=(count, features))
    sizes = (size * rng.uniform(0.25, 2, count)).astype(int) if unequal else size
    samples = np.repeat(centers * apart / pdist(centers).min(), sizes, axis=0)
    return samples + rng.normal(size=samples.shape)


def counts():
    rng, rows = np.random.default_rng(2), []
    for shape in BLOBS:
        for count in range(2, 13):
            found = fcmseg.search(blobs(count, *shape, rng))
            table = found.table.set_index("n_clusters")
            chosen = {"recommended": found.n_clusters, "xie_beni": table.xie_beni.idxmin()}
            chosen |= (
                table[["fuzzy_silhouette", "silhouette", "partition_coefficient"]]
                .idxmax()
                .to_dict()
            )
            rows.append({rule: number == count for rule, number in chosen.items()})
    print(f"True count found, of {len(rows)} sets of 2 to 12 blobs:")
    print(pd.DataFrame(rows).sum().to_string())


if __name__ == "__main__":
    run_sections(iris, search, command, counts)
