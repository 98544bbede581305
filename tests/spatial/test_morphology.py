import numpy as np
import pytest
from scipy import ndimage

from fcmseg.spatial import morphology as shapes


def specks(share, shape=(19, 23, 14)):
    return np.random.default_rng(0).random(shape) < share


@pytest.mark.parametrize(
    ("radius", "spacing"), [(1, (1, 1, 1)), (3, (1, 1, 1)), (4.2, (1, 0.7, 3))]
)
def test_dilation_is_a_threshold_on_distance(radius, spacing):
    mask = specks(0.003)
    distance = ndimage.distance_transform_edt(~mask, spacing)
    clear = (distance == radius) | (np.abs(distance - radius) > 0.01 * radius)
    assert np.array_equal(shapes.dilate(mask, radius, spacing)[clear], (distance <= radius)[clear])


def test_the_edge_of_the_array_is_a_cut():
    block = np.zeros((12, 14, 9), bool)
    block[:6] = True
    assert np.array_equal(shapes.opened(block, 3, (1, 1, 1)), block)
    assert np.array_equal(shapes.closed(block, 8, (1, 1, 1)), block)


def test_closing_fills_narrow_gaps_only():
    walls = np.zeros((30, 5), bool)
    walls[[2, 6, 20]] = True
    assert np.flatnonzero(shapes.closed(walls, 2, (1, 1))[:, 0]).tolist() == [2, 3, 4, 5, 6, 20]


def test_filling_agrees_with_scipy_away_from_the_faces():
    mask = np.pad(specks(0.7), 1)
    assert np.array_equal(shapes.filled(mask), ndimage.binary_fill_holes(mask))


def test_a_hole_that_a_face_cuts_open_is_filled():
    tube = np.zeros((4, 9, 9), bool)
    tube[:, 2:7, 2:7] = True
    solid = tube.copy()
    tube[:, 4, 4] = False
    assert np.array_equal(shapes.filled(tube), solid)


def test_small_pieces_are_dropped():
    mask = np.zeros((20, 30), bool)
    mask[:10, :10] = mask[14:, 20:] = True
    large = mask.copy()
    mask[0, 25] = True
    assert np.array_equal(shapes.large_pieces(mask, 0.1), large)
    assert not shapes.large_pieces(mask & False, 0.1).any()


def test_blocks_at_the_far_edge_are_smaller():
    sums = shapes.pooled(np.ones((5, 3), order="F"), (2, 3), np.add)
    assert sums.tolist() == [[6], [6], [3]]
    assert shapes.unpooled(sums, (2, 3), (5, 3))[:, 2].tolist() == [6, 6, 6, 6, 3]


def test_box_maximum_agrees_with_scipy():
    values = np.random.default_rng(0).random((9, 11, 7))
    expected = ndimage.maximum_filter(values, (5, 9, 3))
    assert np.array_equal(shapes.box_maximum(values, 2, (1, 0.5, 5)), expected)


def test_a_bounding_box_stays_in_the_array():
    mask = np.zeros((10, 12), bool)
    mask[1:3, 6] = True
    assert shapes.bounding_box(mask, 4, (1, 2)) == (slice(0, 7), slice(4, 9))
