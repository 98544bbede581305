import numpy as np
import pytest
from scipy import ndimage

from fcmseg.errors import InputError
from fcmseg.io.load import as_image
from fcmseg.io.registration import align_rigidly, misaligned_channels
from tests.anatomy import brains


def misaligned(*others):
    return misaligned_channels(np.array([brains.values(), *others]), brains.mask(), (2, 2, 2))


def test_channels_in_register_pass_whatever_they_hold():
    t2 = brains.values("t2", bias=0.3, seed=1)
    noise = np.random.default_rng(2).random(brains.SHAPE)
    thick = ndimage.uniform_filter1d(t2, 3, axis=2)
    assert misaligned(t2, noise, thick, np.ones(brains.SHAPE)) == []


@pytest.mark.parametrize("shift", [(2, 0, 0), (0, -1, 2), (0, 5, 0), (9, 0, 6)])
def test_a_shift_is_noticed(shift):
    t2 = brains.values("t2", seed=1)
    assert misaligned(t2, np.roll(t2, shift, (0, 1, 2))) == [2]


def test_a_turn_is_noticed():
    assert misaligned(ndimage.rotate(brains.values("t2", seed=1), 6, reshape=False, order=1)) == [1]


def test_alignment_undoes_a_shift_and_a_turn_from_another_axis_order():
    t2, angle = brains.values("t2", seed=1), np.radians(7)
    motion = np.eye(4)
    motion[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    motion[:3, 3] = 6, -4, 9
    moved = brains.nifti(t2, motion @ brains.AFFINE).as_reoriented([[2, -1], [0, 1], [1, 1]])
    aligned = align_rigidly(as_image(moved), as_image(brains.scan()))
    assert np.corrcoef(aligned.data[brains.mask()], t2[brains.mask()])[0, 1] > 0.97


def test_a_slice_cannot_be_aligned():
    one = as_image(brains.nifti(brains.values()[:, :, 20:21]))
    with pytest.raises(InputError, match="not a 3-D volume"):
        align_rigidly(one, one)
