"""Accuracy, time and memory of `fcmseg segment`, beside its peers.

    FCMSEG_DATA=... python scripts/benchmark_segment.py [SECTION...] [--scratch DIR]

`plain` needs scikit-fuzzy. `tile` and `ct` make their own inputs, and need 6 GB of scratch space.
"""

import argparse
import os
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import make_sample_scene as simulation
import nibabel as nib
import numpy as np
import rasterio
from rasterio.windows import Window
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from timing import best_command, best_seconds, evaluation_data

import fcmseg
from fcmseg.core.threads import thread_count
from fcmseg.io.geotiff import CREATION_OPTIONS
from fcmseg.io.load import as_image

SEEDS = range(3)
TILE_SIDE = 10_980
BLOCK = 15  # pixels a side of the blocks that are held out where labels are not polygons


def scenes():
    """Each scene's name, image and labels, the latter 0 where the image has no data."""
    for folder in sorted((evaluation_data() / "scenes").iterdir()):
        files = [f for f in sorted(folder.iterdir()) if f.suffix.lower() == ".tif"]
        image = as_image([f for f in files if f.stem not in ("labels", "abundances")])
        labels = fcmseg.load(folder / "labels.tif")
        yield folder.name, image, np.where(labels.valid & image.valid, labels.data, 0).astype(int)


def standardised(image):
    values = image.data.astype(np.float64)
    return (values - values[image.valid].mean(axis=0)) / values[image.valid].std(axis=0)


def matched_accuracy(found, truth):
    table = np.zeros((found.max() + 1, truth.max() + 1))
    np.add.at(table, (found, truth), 1)
    return table[linear_sum_assignment(-table)].sum() / len(truth)


def show(title, columns, rows):
    print(f"\n{title:24}", *(f"{column:>10}" for column in columns))
    for name, row in {**rows, "mean": np.mean(list(rows.values()), axis=0)}.items():
        print(f"{name:24}", *(f"{value:10.3f}" for value in row))


def unguided(_):
    from sklearn.cluster import KMeans
    from sklearn.mixture import GaussianMixture

    rows = {}
    for name, image, truth in scenes():
        values, known, k = standardised(image), truth > 0, len(np.unique(truth[truth > 0]))
        scores = []
        for seed in SEEDS:
            peers = [KMeans(k, random_state=seed), GaussianMixture(k, random_state=seed)]
            found = [peer.fit(values[image.valid]).predict(values[known]) for peer in peers]
            found.append(fcmseg.segment(image, k, random_state=seed).labels[known])
            scores.append([matched_accuracy(one, truth[known]) for one in found])
        rows[name] = np.mean(scores, axis=0)
    show("accuracy after matching", ["KMeans", "mixture", "fcmseg"], rows)


def mixed(_):
    folder = evaluation_data() / "scenes" / "jasper_ridge"
    truth = np.moveaxis(fcmseg.load(folder / "abundances.tif").data, -1, 0)
    print("\nJasper Ridge, RMSE against the abundances")
    for name, options in (("default", {}), ("--mixed", {"mixed": True})):
        maps = fcmseg.segment(folder / "image.tif", len(truth), **options).probabilities
        errors = np.square(maps[:, None] - truth).mean(axis=(2, 3))
        print(f"{name:24} {np.sqrt(errors[linear_sum_assignment(errors)].mean()):10.3f}")


def held_out(truth, seed, most):
    """Half of each class's polygons or blocks to train on (`most` pixels of them), and the rest."""
    rng, given = np.random.default_rng(seed), np.zeros_like(truth)
    rows, columns = np.indices(truth.shape) // BLOCK
    for code in np.unique(truth[truth > 0]):
        parts = ndimage.label(truth == code)[0]
        if np.mean(truth > 0) > 0.25:
            parts = np.where(truth == code, rows * truth.shape[1] + columns + 1, 0)
        names = rng.permutation(np.unique(parts[parts > 0]))
        given[np.isin(parts, names[: max(1, len(names) // 2)])] = code
    rest = np.where(given > 0, 0, truth)
    for code in np.unique(given[given > 0]):
        given.flat[rng.permutation(np.flatnonzero(given == code))[most:]] = 0
    return given, rest


def trained(_):
    from sklearn import discriminant_analysis as analysis
    from sklearn.ensemble import RandomForestClassifier

    peers = {
        "LDA": partial(analysis.LinearDiscriminantAnalysis, solver="lsqr", shrinkage="auto"),
        "QDA": partial(analysis.QuadraticDiscriminantAnalysis, solver="eigen", shrinkage=0.1),
        "forest": partial(RandomForestClassifier, random_state=0),
    }
    for title, most in (("trained on half", 10**9), ("on 10 pixels a class", 10)):
        rows = {}
        for name, image, truth in scenes():
            values, scores = standardised(image), []
            for given, rest in (held_out(truth, seed, most) for seed in SEEDS):
                fits = (peer().fit(values[given > 0], given[given > 0]) for peer in peers.values())
                found = [peer.predict(values[rest > 0]) for peer in fits]
                found.append(fcmseg.segment(image, train=given).labels[rest > 0])
                scores.append([np.mean(one == rest[rest > 0]) for one in found])
            rows[name] = np.mean(scores, axis=0)
        show(title, [*peers, "fcmseg"], rows)


def plain(_):
    import skfuzzy

    stored = fcmseg.load(evaluation_data() / "mri/simulated/brainweb_1mm_n3_b20/t1.nii.gz").data
    mask = stored > 0
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, stored.shape[::-1]).T

    def peer(values):
        centers, shares, *_ = skfuzzy.cmeans(values[mask][None], 3, 2.0, 0.005, 1000, seed=0)
        maps = np.zeros((3, *mask.shape), np.float32)
        maps[:, mask] = shares[np.argsort(centers[:, 0])]
        return maps

    def ours(values):
        result = fcmseg.segment(values, 3, mask=mask, plain=True)
        return result.probabilities, result.labels

    print(f"\n{'plain, 1 mm brain':24} scikit-fuzzy     fcmseg      ratio  same labels")
    for name, values in (("integers", np.int16(stored)), ("floats", np.float32(stored + jitter))):
        start = time.perf_counter()
        maps = peer(values)
        theirs, mine = time.perf_counter() - start, best_seconds(partial(ours, values), 7)
        same = np.mean(maps.argmax(axis=0)[mask] + 1 == ours(values)[1][mask])
        print(f"{name:24} {theirs:10.2f} s {mine:8.3f} s {theirs / mine:9.0f}x {same:12.4%}")


def small(_):
    """Images in memory, from pixels to labels. Only fcmseg's default looks at neighbours."""
    from sklearn.cluster import KMeans
    from sklearn.mixture import GaussianMixture

    rng = np.random.default_rng(0)
    clean = simulation.reflectance(rng, *simulation.landscape(rng, (256, 256)))
    picture = (simulation.as_sensed(rng, clean)[:3] // 16).astype(np.uint8)
    brain = fcmseg.load(evaluation_data() / "mri/simulated/brainweb_1mm_n3_b20/t1.nii.gz")
    cases = [
        ("256 x 256, grey", as_image(picture[2]), 3),
        ("256 x 256, colour", as_image(picture, channel_axis=0), 4),
        ("1 mm brain", brain, 3),
        *((name, image, len(np.unique(truth[truth > 0]))) for name, image, truth in scenes()),
    ]
    rows = {}
    for name, image, k in cases:
        inside = image.data > 0 if image is brain else image.valid
        values = image.data[inside].reshape(-1, image.n_channels).astype(np.float64)

        def peer(kind, k=k, values=values):
            kind(k, random_state=0).fit_predict((values - values.mean(axis=0)) / values.std(axis=0))

        def ours(image=image, k=k, **options):
            return fcmseg.segment(image, k, **options).labels

        calls = [(partial(peer, KMeans), 3), (partial(peer, GaussianMixture), 1)]
        calls += [(partial(ours, plain=True), 3), (ours, 3)]
        rows[name] = [best_seconds(*call) for call in calls]
    show("seconds", ["KMeans", "mixture", "--plain", "fcmseg"], rows)


def command(*arguments, repeats):
    return best_command("segment", *arguments, "--overwrite", "-q", repeats=repeats)


def make_tile(path, side):
    """Four bands of a simulated landscape, mirrored outward, with fresh noise in every pixel."""
    rng = np.random.default_rng(0)
    clean = simulation.reflectance(rng, *simulation.landscape(rng, (1500, 1500)))[:4].astype("f4")
    places = np.pad(np.arange(1500), (0, side), "symmetric")[:side]
    layout = CREATION_OPTIONS | {"predictor": 2, "interleave": "pixel", "num_threads": "all_cpus"}
    size = {"width": side, "height": side, "count": 4, "dtype": "uint16", "nodata": 0}
    with rasterio.open(path, "w", **layout, **size, **simulation.PLACE) as file:
        for top in range(0, side, 512):
            strip = simulation.as_sensed(rng, clean[:, places[top : top + 512]][..., places])
            file.write(strip, window=Window(0, top, side, strip.shape[1]))


def rasterio_alone(source, outputs, scratch):
    """Seconds to read `source` and write `outputs` again, a row of tiles at a time."""
    contents = []
    for path in outputs:
        with rasterio.open(path) as file:
            contents.append((file.profile | CREATION_OPTIONS, file.read()))
    start, threads = time.perf_counter(), thread_count()
    with rasterio.Env(GDAL_NUM_THREADS=str(threads)), rasterio.open(source) as image:
        copies = [
            rasterio.open(scratch / f"copy{n}.tif", "w", num_threads=threads, **profile)
            for n, (profile, _) in enumerate(contents)
        ]
        for top in range(0, image.height, 512):
            window = Window(0, top, image.width, min(512, image.height - top))
            image.read(window=window)
            for copy, (_, bands) in zip(copies, contents, strict=True):
                copy.write(bands[:, top : top + 512], window=window)
        for copy in copies:
            copy.close()
    return time.perf_counter() - start


def tile(scratch):
    print(f"\n{'4 bands, 6 classes':24}    rasterio     fcmseg      ratio     memory")
    for side in (round(TILE_SIDE / 10**0.5), TILE_SIDE):
        source = scratch / f"tile{side}.tif"
        if not source.exists():
            make_tile(source, side)
        seconds, memory = command(source, "-c", 6, "-o", scratch, repeats=2)
        outputs = [scratch / f"tile{side}_{end}.tif" for end in ("labels", "prob")]
        floor = min(rasterio_alone(source, outputs, scratch) for _ in range(2))
        name = f"{side:,} x {side:,}"
        print(f"{name:24} {floor:9.2f} s {seconds:8.2f} s {seconds / floor:9.2f}x {memory:7.0f} MB")


def make_ct(path):
    """Air, lungs, fat, muscle and a spine in Hounsfield units, padded beyond the field of view."""
    rng = np.random.default_rng(0)
    x, y = np.ogrid[-1:1:512j, -1:1:512j]
    volume = np.empty((512, 512, 1000), np.int16, order="F")
    for z in range(1000):
        body = np.hypot(x / 0.8, y / 0.6) / (1 - 0.1 * np.sin(z / 150))
        lungs = np.hypot((np.abs(x) - 0.3) / 0.2, y / 0.3) < np.sin(z / 200)
        parts = [np.hypot(x, y + 0.35) < 0.1, lungs, body < 0.8, body < 1]
        clean = np.select(parts, [700, -800, 50, -100], -1000)
        noisy = clean + 15 * rng.standard_normal((512, 512), np.float32)
        volume[..., z] = np.where(np.hypot(x, y) < 1, noisy, -3024)
    nib.save(nib.Nifti1Image(volume, np.diag([0.7, 0.7, 0.7, 1])), path)


def ct(scratch):
    if not (source := scratch / "ct.nii").exists():
        make_ct(source)
    print("\nCT, 512 x 512 x 1,000, 5 classes")
    for name, options in (("default", []), ("--no-smoothing", ["--no-smoothing"])):
        seconds, memory = command(source, "-c", 5, "-o", scratch, *options, repeats=1)
        print(f"{name:24} {seconds:8.1f} s {memory:7.0f} MB")


def main():
    sections = {f.__name__: f for f in (unguided, mixed, trained, plain, small, tile, ct)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--scratch", type=Path, help="keeps the large inputs between runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{thread_count()} threads; load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.scratch or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        for name in arguments.sections or sections:
            sections[name](scratch)


if __name__ == "__main__":
    main()
