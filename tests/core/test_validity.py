import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_iris
from sklearn.metrics import silhouette_samples, silhouette_score

from fcmseg import FuzzyCMeans, validity
from fcmseg.errors import InputError


def partition(samples, n_clusters, **settings):
    model = FuzzyCMeans(n_clusters, random_state=0, **settings).fit(samples)
    return samples, model.membership_, model.cluster_centers_


def two_blobs(apart, count=4000, features=2):
    samples = np.random.default_rng(0).normal(size=(count, features))
    samples[::2, 0] += apart
    return samples


def test_iris_has_its_published_indices():
    found = validity(*partition(load_iris().data, 3, m=2))
    assert found.partition_coefficient == pytest.approx(0.7833975, abs=5e-7)
    assert found.partition_entropy == pytest.approx(0.3954916, abs=5e-7)
    assert found.fuzzy_silhouette == pytest.approx(0.8091446, abs=5e-7)


def test_indices_follow_their_formulas():
    samples, u, centers = partition(two_blobs(3, 600, 3), 4, m=1.6)
    u, squares, labels = u.astype(float), cdist(samples, centers, "sqeuclidean"), u.argmax(axis=1)
    spread = np.square(centers - samples.mean(axis=0)).sum(axis=1)
    leads = np.diff(np.sort(u))[:, -1]
    found = validity(samples, u, centers, m=1.6)
    apart = pdist(centers, "sqeuclidean").min()
    assert found.xie_beni == pytest.approx((u**2 * squares).sum() / 600 / apart)
    assert found.fukuyama_sugeno == pytest.approx((u**1.6 * (squares - spread)).sum())
    assert found.silhouette == pytest.approx(silhouette_score(samples, labels))
    widths = silhouette_samples(samples, labels, metric="sqeuclidean")
    assert found.fuzzy_silhouette == pytest.approx(np.average(widths, weights=leads))


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e8)])
def test_units_do_not_matter(scale, offset):
    samples, u, centers = partition(load_iris().data, 3)
    expected = validity(samples, u, centers).to_dict()
    expected["fukuyama_sugeno"] *= scale**2
    found = validity(samples * scale + offset, u, centers * scale + offset)
    assert found.to_dict() == pytest.approx(expected, rel=1e-5)


def test_overlap_tells_a_gap_from_a_cut():
    assert validity(*partition(two_blobs(8), 2)).overlap < 0.1
    assert validity(*partition(two_blobs(0), 2)).overlap > 1
    assert validity(*partition(two_blobs(0, 100, 200), 2, m=1)).overlap > 1


def test_memory_is_linear_on_80000_rows():
    samples, u, centers = partition(two_blobs(5, 80_000, 4), 2)
    tracemalloc.start()
    found = validity(samples, u, centers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    expected = silhouette_score(samples[:3000], u[:3000].argmax(axis=1))
    assert found.silhouette == pytest.approx(expected, abs=0.02)


def test_one_cluster_leaves_comparisons_undefined():
    found = validity(*partition(two_blobs(0, 50), 1)).to_dict()
    assert found["partition_coefficient"] == 1
    assert found["silhouette"] is found["xie_beni"] is found["overlap"] is None


def test_a_noise_class_is_no_cluster():
    samples = np.vstack([two_blobs(10, 400), [[5, 80], [5, -90]]])
    assert validity(*partition(samples, 2, noise=True)).fuzzy_silhouette > 0.95


def test_arrays_that_do_not_belong_together_are_refused():
    samples, u, centers = partition(two_blobs(5, 50), 2)
    with pytest.raises(InputError, match="transpose"):
        validity(samples, u.T, centers)
    with pytest.raises(InputError, match="do not fit"):
        validity(samples[1:], u, centers)
    with pytest.raises(InputError, match="finite"):
        validity(samples * np.nan, u, centers)
