import numpy as np
import pytest

from fcmseg.metrics.distances import compare_surfaces
from fcmseg.metrics.surfaces import find_surfaces, join_surfaces
from tests.metrics.phantoms import blobs, naive_distances

SHEARED = np.array([[0.9, 0.0, 0.0], [0.0, 0.9, -1.4], [0.2, 0.0, 2.5]])


def surfaces(labels, rows=None):
    padded = np.pad(labels, [(1, 1)] + [(0, 0)] * (labels.ndim - 1))
    rows = rows or len(labels)
    starts = range(0, len(labels), rows)
    return join_surfaces(find_surfaces(padded[i : i + rows + 2], i) for i in starts)


@pytest.mark.parametrize(
    ("shape", "steps"),
    [
        ((13, 18, 11), np.eye(3)),
        ((13, 18, 11), np.diag([0.7, 1.0, 4.0])),
        ((13, 18, 11), SHEARED),
        ((21, 1, 30), np.diag([1.0, 3.0, 0.5])),
        ((45, 38), np.diag([30.0, 10.0])),
        ((300,), np.eye(1)),
    ],
)
def test_distances_equal_those_of_all_pairs(shape, steps):
    first, second = blobs(shape, 3, seed=1), blobs(shape, 3, seed=2)
    one, other = surfaces(first), surfaces(second)
    for label in (1, 2, 3):
        expected = naive_distances(first == label, second == label, steps, 1.4)
        assert compare_surfaces(one[label], other[label], steps, 1.4) == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(5000, 300), (1100, 9, 70)])
def test_scattered_voxels_far_apart(shape):
    first, second = np.random.default_rng(0).random((2, *shape)) < 2e-4
    steps = np.eye(len(shape))
    found = compare_surfaces(surfaces(first, 64)[1], surfaces(second, 64)[1], steps, 20)
    assert found == pytest.approx(naive_distances(first, second, steps, 20))


def test_strips_give_the_surfaces_of_the_whole():
    labels = blobs((30, 17, 9), 4)
    whole, joined = surfaces(labels), surfaces(labels, rows=4)
    assert whole.keys() == joined.keys() == {1, 2, 3, 4}
    for label, surface in whole.items():
        np.testing.assert_array_equal(surface, joined[label])
