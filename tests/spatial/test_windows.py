"""Whatever works by window must agree with a naive version on the whole array."""

import numpy as np
import pytest
from scipy import ndimage

from fcmseg.spatial.flood import flood_from_border
from fcmseg.spatial.neighbourhood import radii, with_neighbours
from fcmseg.spatial.windows import HaloReader, stream_map, tiles, whole, with_halo


@pytest.mark.parametrize(("halo", "panel"), [(2, 99), (2, 2), (11, 99)])
def test_halos_are_right_and_nothing_is_left_behind(halo, panel):
    values, reads = np.random.default_rng(0).random((2, 37, 45)), []

    def read(window):
        reads.append(window)
        return values[:, *window], values[0][window] > 0.5

    reader = HaloReader(read, (37, 45), 8, halo, panel)
    outers = [with_halo(window, halo, (37, 45))[0] for window in reader.windows]
    for outer, (part, valid) in zip(outers, stream_map(reader, outers), strict=True):
        assert np.array_equal(part, values[:, *outer])
        assert np.array_equal(valid, part[0] > 0.5)
    assert not reader._pieces
    assert (len(reads) == len(outers)) == (panel == 99)


@pytest.mark.parametrize(("shape", "size"), [((41, 50), (7, 9)), ((12, 13, 20), (12, 13, 3))])
def test_a_flood_through_cells_reaches_what_a_whole_one_does(shape, size):
    passable = np.random.default_rng(0).random(shape) < (0.6 if len(shape) == 2 else 0.3)
    expected = ndimage.binary_fill_holes(~passable)
    flooded = flood_from_border(lambda cell: passable[cell], tiles(shape, size), shape)
    assert np.array_equal(flooded.remove_from(np.ones(shape, bool), whole(shape)), expected)


@pytest.mark.parametrize(("shape", "reach"), [((19, 70), (2, 2)), ((7, 9, 5), (0, 1, 2))])
def test_the_neighbourhood_follows_its_formula(shape, reach):
    shares = np.random.default_rng(0).dirichlet([1] * 3, shape).astype(np.float32)
    shares = np.moveaxis(shares, -1, 0)
    shares[:, 3, 4] = 0
    box = [1, *(2 * side + 1 for side in reach)]
    expected = shares * ndimage.uniform_filter(shares, box, float, mode="constant") ** 4
    expected /= expected.sum(axis=0).clip(1e-300)
    inner = tuple(slice(1, length) for length in shape)
    found, best = with_neighbours(shares, reach, inner)
    assert np.allclose(found, expected[:, *inner], atol=1e-6)
    assert np.array_equal(best, np.where(found.any(axis=0), found.argmax(axis=0), -1))


def test_thick_slices_do_not_mix():
    assert radii(1, (0.9, 1.0, 3.0)) == [1, 1, 0]
