import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from fcmseg.anatomy.extraction.find import find_brain
from fcmseg.errors import InputError
from tests.anatomy.heads import SPACING, ball, brain_anatomy, noisy, scanned

BRAIN = brain_anatomy() > 0


def stripped(contrast="t1"):
    return scanned(brain_anatomy(), contrast) * BRAIN


def overlap(one, other):
    return 2 * np.sum(one & other) / (one.sum() + other.sum())


@pytest.mark.parametrize("contrast", ["t1", "t2", "pd", "flair"])
def test_a_stripped_brain_is_left_alone(contrast):
    mask, whole_head = find_brain(stripped(contrast), SPACING)
    assert not whole_head
    assert np.array_equal(mask, BRAIN)


STORED_AS = {
    "z-scored": lambda v: (v - v.mean()) / v.std(),
    "z-scored inside the brain": lambda v: BRAIN * (v - v[BRAIN].mean()) / v[BRAIN].std(),
    "NaN background": lambda v: np.where(BRAIN, v, np.nan),
    "z-scored, NaN background": lambda v: np.where(BRAIN, v - v[BRAIN].mean(), np.nan),
    "zeros in a frame of NaN": lambda v: np.pad(
        v[1:-1, 1:-1], [(1, 1), (1, 1), (0, 0)], constant_values=np.nan
    ),
    "bytes": lambda v: np.ceil(v).astype(np.uint8),
    "big-endian with an offset": lambda v: (np.ceil(v) - 1024).astype(">i2"),
    "tiny": lambda v: 1e-20 * v,
    "huge": lambda v: 1e20 * v,
    "Fortran order": np.asfortranarray,
    "strided": lambda v: np.stack([v, v], axis=-1)[..., 0],
}


@pytest.mark.parametrize("store", STORED_AS.values(), ids=STORED_AS)
def test_the_way_that_values_are_stored_changes_nothing(store):
    values = store(stripped())
    values.flags.writeable = False
    assert np.array_equal(find_brain(values, SPACING).mask, BRAIN)


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("contrast", ["t1", "t2"])
def test_the_halo_of_a_resampled_brain_is_left_out(contrast, order):
    turned = ndimage.rotate(stripped(contrast), 9, reshape=False, order=order)
    truth = ndimage.rotate(np.float32(BRAIN), 9, reshape=False, order=1) > 0.5
    assert np.sum(turned > 0) > 1.04 * truth.sum()
    mask, whole_head = find_brain(turned, SPACING)
    assert not whole_head
    assert overlap(mask, truth) > 0.985


def test_noise_added_after_stripping_is_left_out():
    assert overlap(find_brain(noisy(stripped(), 2, seed=1), SPACING).mask, BRAIN) > 0.975


def test_an_object_beside_the_brain_is_left_out():
    values = np.where(ball(BRAIN.shape, (10, 12, 80), 4), 250, stripped())
    assert np.array_equal(find_brain(values, SPACING).mask, BRAIN)


@pytest.mark.parametrize(
    "part",
    [
        np.s_[:, :, 45],
        np.s_[:, :, 45:46],
        np.s_[:, 60:61],
        np.s_[45:48],
        np.s_[:, :, 17:18],
        np.s_[20:49, 30:, :60],
    ],
    ids=["2-D", "axial", "coronal", "three slices", "separate lobes", "cropped"],
)
def test_part_of_a_stripped_brain(part):
    values = stripped()[part]
    assert np.array_equal(find_brain(values, SPACING[: values.ndim]).mask, BRAIN[part])


@pytest.mark.parametrize("size", [0.002, 0.2, 2000])
def test_a_stripped_brain_may_have_any_size(size):
    assert np.array_equal(find_brain(stripped(), (size,) * 3).mask, BRAIN)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.zeros((9, 8, 7)), "nothing but background"),
        (np.full((9, 8, 7), np.nan), "nothing but background"),
        (np.arange(9.0).reshape(9, 1, 1), "needs a slice or a volume"),
        (stripped()[30:70, 35:85, 35:60], "--mask"),
    ],
    ids=["empty", "all NaN", "a line", "a block from inside"],
)
def test_refusals(values, cause):
    with pytest.raises(InputError, match=f"t1.nii .*{cause}"):
        find_brain(values, SPACING, name="t1.nii")


def test_a_stripped_brain_needs_no_heavy_library():
    code = (
        "import sys, numpy as np; from fcmseg.anatomy.extraction.find import find_brain;"
        "find_brain(np.pad(np.ones((9, 9, 9)), 3), (1, 1, 1));"
        "assert not {'scipy', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("case", ["ibsr/IBSR_08/t1", "ms/patient19/t1", "ms/patient19/flair"])
def test_real_stripped_scans_are_left_alone(data, case):
    image = nib.load(data / f"mri/{case}.nii.gz")
    values = np.squeeze(image.dataobj)
    assert np.array_equal(find_brain(values, image.header.get_zooms()[:3]).mask, values != 0)
