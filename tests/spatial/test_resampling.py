import numpy as np
import pytest

from fcmseg.spatial.resampling import local_level, regridded, resized


def ramp(shape):
    """The same function of position, whatever the size of the voxels."""
    x, y, z = np.meshgrid(*((np.arange(n) + 0.5) / n for n in shape), indexing="ij")
    return np.float32(x + 2 * y - 3 * z)


@pytest.mark.parametrize("shape", [(10, 11, 7), (41, 50, 9), (21, 33, 14), (8, 70, 14)])
def test_resizing_moves_nothing(shape):
    inner = np.s_[2:-2, 2:-2, 2:-2]
    assert np.allclose(resized(ramp((21, 33, 14)), shape)[inner], ramp(shape)[inner], atol=1e-5)


def test_regridding_keeps_the_extent():
    values, spacing = regridded(np.ones((21, 30, 8), bool), (1, 0.5, 5), 2)
    assert values.shape == (10, 8, 20)
    assert np.allclose(np.multiply(values.shape, spacing), (21, 15, 40))
    assert np.allclose(values, 1)


def test_a_slope_carries_on_beyond_what_was_measured():
    values = np.exp(ramp((32, 40, 24)))
    where = np.zeros(values.shape, bool)
    where[8:24, 8:32, 8:16] = True
    level = local_level(values, where, (2, 2, 2), 16)
    assert np.allclose(level, np.exp(ramp(level.shape)), rtol=1e-3)
