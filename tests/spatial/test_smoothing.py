import numpy as np
import pytest

from fcmseg.core.threads import thread_limit
from fcmseg.spatial.smoothing import HALO, smooth

SHAPES = [(70, 45), (50, 23, 31)]


def noisy_step(shape, channels=1):
    clean = np.zeros((channels, *shape))
    clean[..., shape[-1] // 3 :] = 10
    return clean, clean + np.random.default_rng(0).normal(size=clean.shape)


def holes(shape):
    return np.random.default_rng(1).random(shape) > 0.2


@pytest.mark.parametrize("shape", [*SHAPES, (40, 1, 45)])
def test_noise_goes_and_the_edge_stays(shape):
    clean, noisy = noisy_step(shape)
    errors = smooth(noisy, np.ones(shape, bool), [1]) - clean
    assert errors.std() < (0.4 if len(np.squeeze(clean).shape) == 3 else 0.55)
    edge = shape[-1] // 3
    assert abs(errors[..., edge].mean()) < 0.3
    assert abs(errors[..., edge - 1].mean()) < 0.3


@pytest.mark.parametrize("shape", SHAPES)
def test_a_tile_with_its_halo_gives_the_bits_of_the_whole(shape):
    noisy, valid = noisy_step(shape, channels=2)[1], holes(shape)
    tile = tuple(slice(3, size - 4) for size in shape)
    inner = (slice(HALO, -HALO),) * len(shape)
    whole, part = smooth(noisy, valid, [1, 1]), smooth(noisy[:, *tile], valid[tile], [1, 1])
    np.testing.assert_array_equal(part[:, *inner], whole[:, *tile][:, *inner])


@pytest.mark.parametrize("shape", SHAPES)
def test_threads_do_not_change_the_bits(shape):
    noisy, valid = noisy_step(shape)[1], holes(shape)
    results = []
    for threads in (1, 3):
        with thread_limit(threads):
            results.append(smooth(noisy, valid, [1]))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("shape", SHAPES)
def test_invalid_voxels_neither_give_nor_take(shape):
    noisy, valid = noisy_step(shape)[1], holes(shape)
    smoothed = smooth(np.where(valid, noisy, np.inf), valid, [1])
    np.testing.assert_array_equal(smoothed, smooth(noisy, valid, [1]))
    assert not smoothed[:, ~valid].any()


@pytest.mark.parametrize(("scale", "offset"), [(1, 500), (1e-20, 0), (1e20, 0)])
def test_units_do_not_matter(scale, offset):
    noisy, valid = noisy_step(SHAPES[1])[1], holes(SHAPES[1])
    other = (smooth(noisy * scale + offset, valid, [scale]) - offset) / scale
    np.testing.assert_allclose(other[:, valid], smooth(noisy, valid, [1])[:, valid], atol=0.01)


def test_thick_slices_hardly_mix():
    values = np.zeros((1, 9, 20, 20))
    values[0, 4] = 1
    thick, thin = (smooth(values, values[0] >= 0, [3], (size, 1, 1))[0, 4] for size in (5, 1))
    assert thick.mean() > 0.85
    assert thin.mean() < 0.6


def test_a_channel_without_noise_is_unchanged_and_order_is_kept():
    noisy = np.asfortranarray(noisy_step(SHAPES[1], channels=2)[1] * 10).astype(np.int16)
    noisy.flags.writeable = False
    smoothed = smooth(noisy, np.ones(SHAPES[1], bool), [0, 10])
    np.testing.assert_array_equal(smoothed[0], noisy[0])
    assert smoothed[1, ..., :8].std() < 5
    assert smoothed.flags.f_contiguous
