import numpy as np
import pytest

from fcmseg.spatial.noise import estimate_noise
from tests.anatomy import brains


@pytest.mark.parametrize("sigma", [1, 3, 9])
def test_noise_is_measured_despite_edges_and_a_field(sigma):
    values = brains.values(noise=sigma, bias=0.4)[None]
    assert estimate_noise(values, brains.mask()) == pytest.approx([sigma], rel=0.08)


@pytest.mark.parametrize("shape", [(150, 170), (150, 1, 170)])
def test_each_channel_of_a_slice_has_its_own(shape):
    noise = np.random.default_rng(0).normal(size=(2, *shape))
    values = np.rint(1000 + np.array([2 * noise[0], 30 * noise[1]])).astype(np.uint16)
    assert estimate_noise(values, np.ones(shape, bool)) == pytest.approx([2, 30], rel=0.06)


def test_invalid_voxels_are_not_looked_at():
    values, valid = brains.values()[None], brains.mask()
    assert estimate_noise(np.where(valid, values, np.nan), valid) == estimate_noise(values, valid)


def test_a_constant_fill_does_not_hide_the_noise():
    values = brains.values(noise=3)[None]
    assert estimate_noise(values, np.ones(brains.SHAPE, bool)) == pytest.approx([3], rel=0.2)


@pytest.mark.parametrize("shape", [(40,), (1, 40), (3, 3), (1, 1, 1)])
def test_too_few_voxels_give_zero(shape):
    values = np.random.default_rng(0).random((1, *shape))
    assert estimate_noise(values, np.ones(shape, bool)) == [0]


def test_a_piecewise_constant_image_has_none():
    values = np.kron(np.arange(20).reshape(4, 5) % 3, np.ones((21, 21)))[None]
    assert estimate_noise(values, np.ones(values.shape[1:], bool)) == [0]
