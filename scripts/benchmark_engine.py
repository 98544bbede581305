"""The engine beside scikit-learn's KMeans and the fuzzy c-means packages.

    python scripts/benchmark_engine.py [passes] [defaults] [accuracy] [memory]

Needs scikit-fuzzy, fuzzy-c-means and tribble-clustering.
"""

import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from timing import best_seconds, run_sections

from fcmseg import FuzzyCMeans

SHAPES = [(2_000_000, 1, 3), (2_000_000, 3, 4), (2_000_000, 6, 8), (200_000, 100, 16)]
PASSES = 50
PEER_PASSES = 10  # the slow peers spend under 1 % of this on anything but their passes


def blobs(n_samples, n_features, n_clusters, seed=0):
    """Overlapping blobs, and a start that is some of their samples."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(scale=2, size=(n_clusters, n_features)).astype(np.float32)
    samples = rng.standard_normal((n_samples, n_features), np.float32)
    samples += centers[rng.integers(n_clusters, size=n_samples)]
    return samples, samples[:n_clusters].astype(np.float64)


def plain(start, m, **options):
    return FuzzyCMeans(len(start), m=m, init=start, max_iter=PASSES, tol=0, **options)


def ms_per_pass(fit, repeats):
    """`fit` returns its number of passes."""
    counts = []
    return 1e3 * best_seconds(lambda: counts.append(fit()), repeats) / counts[-1]


def peers(samples, start):
    import fcmeans
    import skfuzzy
    from tribbleclustering.fuzzycmeans import fcm_algorithm

    k = len(start)
    kmeans = KMeans(k, init=start, n_init=1, max_iter=PASSES, tol=0, algorithm="lloyd")

    def tribble():
        guess = start.astype(samples.dtype)
        return fcm_algorithm(samples, k, 2.0, max_iter=PASSES, initial_guess=guess)[2]

    def fuzzy_c_means():
        fcmeans.FCM(n_clusters=k, m=2, max_iter=PEER_PASSES, error=1e-9).fit(samples)
        return PEER_PASSES

    return {
        "KMeans": ms_per_pass(lambda: kmeans.fit(samples).n_iter_, 3),
        "tribble": ms_per_pass(tribble, 1),
        "fuzzy-c-means": ms_per_pass(fuzzy_c_means, 1),
        "scikit-fuzzy": ms_per_pass(lambda: skfuzzy.cmeans(samples.T, k, 2, 0, PEER_PASSES)[5], 1),
    }


def passes():
    print("Milliseconds per pass: a whole fit, memberships included, divided by its passes")
    for shape in SHAPES:
        samples, start = blobs(*shape)
        times = {
            f"m = {m}": ms_per_pass(lambda m=m: plain(start, m).fit(samples).n_iter_, 3)  # noqa: B023
            for m in (2, 1.8)
        } | peers(samples, start)
        print(f"  {shape}: " + ", ".join(f"{name} {ms:.2f}" for name, ms in times.items()))


def defaults():
    import skfuzzy

    print("A default fit, beside scikit-fuzzy with error=1e-5 (objective at m = 2)")
    for name, samples, k, repeats in [
        ("iris", load_iris().data, 3, 50),
        ("100,000 x 10", blobs(100_000, 10, 8)[0].astype(np.float64), 8, 3),
    ]:
        ours = partial(FuzzyCMeans(k).fit, samples)
        theirs = partial(skfuzzy.cmeans, samples.T, k, 2, 1e-5, 300, seed=0)
        print(
            f"  {name}: {1e3 * best_seconds(ours, repeats):.2f} ms, {ours().objective_:.7g}; "
            f"scikit-fuzzy {1e3 * best_seconds(theirs, repeats):.2f} ms, {theirs()[4][-1]:.7g}"
        )


def accuracy():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.core import oracle

    print("Largest error of a centre against the float64 oracle, over the data's range")
    for n_samples, n_features, n_clusters in SHAPES:
        samples, start = blobs(n_samples // 20, n_features, n_clusters)
        for m in (2, 1.8):
            expected = oracle.fit(samples, start, m, passes=PASSES)
            error = np.abs(plain(start, m).fit(samples).cluster_centers_ - expected).max()
            print(f"  {samples.shape}, m = {m}: {error / np.ptp(samples):.1e}")


def memory():
    print("Peak memory of a fit, beside one float32 copy of the samples plus the outputs")
    for shape in SHAPES:
        samples, _ = blobs(*shape)
        model = FuzzyCMeans(shape[2]).fit(samples)
        tracemalloc.start()
        model.fit(samples)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        allowed = samples.nbytes + model.membership_.nbytes + model.labels_.nbytes
        print(f"  {shape}: {peak / 1e6:.0f} MB of {allowed / 1e6:.0f} MB")


if __name__ == "__main__":
    run_sections(passes, defaults, accuracy, memory)
