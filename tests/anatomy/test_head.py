import json

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import fcmseg
from fcmseg.anatomy.extraction.find import find_brain
from fcmseg.errors import InputError
from tests.anatomy import heads
from tests.anatomy.heads import SPACING, head_anatomy, scanned


def assert_brain_alone(values, anatomy, spacing=SPACING):
    mask, whole_head = find_brain(values, spacing)
    assert whole_head
    assert mask[np.isin(anatomy, [heads.GREY, heads.WHITE])].mean() > 0.99
    assert mask[anatomy == heads.CSF].mean() > 0.5
    assert np.sum(mask & (anatomy >= heads.MUSCLE)) < 0.001 * mask.sum()


@pytest.mark.parametrize("contrast", heads.BRIGHTNESS)
def test_the_brain_is_found_in_every_contrast(contrast):
    assert_brain_alone(scanned(head_anatomy(), contrast), head_anatomy())


def test_strong_bias_and_noise():
    assert_brain_alone(heads.noisy(heads.biased(scanned(head_anatomy())), 6, 1), head_anatomy())


def test_a_tilted_head_stored_in_another_order():
    values, anatomy = heads.rotated(scanned(head_anatomy()), 1), heads.rotated(head_anatomy(), 0)
    assert_brain_alone(*(array.transpose(2, 0, 1)[::-1] for array in (values, anatomy)))


def test_thick_slices_in_fortran_order():
    values = np.asfortranarray(heads.thickened(scanned(head_anatomy()), 3))
    assert_brain_alone(values, heads.thickened(head_anatomy(), 3, labels=True), (2, 2, 6))


def test_a_slab_through_the_ventricles_of_a_z_scored_head():
    values = scanned(head_anatomy())[:, :, 80:105]
    assert_brain_alone((values - values.mean()) / values.std(), head_anatomy()[:, :, 80:105])


def test_missing_voxels_stay_out_of_the_mask():
    values = scanned(head_anatomy())
    values[50:53, 60:63, 90] = np.nan
    mask = find_brain(values, SPACING).mask
    assert not mask[50:53, 60:63, 90].any()
    assert mask[50:53, 60:63, 91].all()


def without_air():
    return scanned(head_anatomy()) * (head_anatomy() != heads.AIR)


def without_a_skull():
    anatomy = head_anatomy()
    return scanned(
        np.where(np.isin(anatomy, [heads.BONE, heads.CSF, heads.MUSCLE]), heads.GREY, anatomy)
    )


@pytest.mark.parametrize(
    ("make", "size", "cause"),
    [
        (lambda: scanned(head_anatomy()), 1.1, r"holds \d+ mL"),
        (lambda: scanned(head_anatomy()), 0.002, "mm long"),
        (lambda: scanned(head_anatomy()), 2000, "mm long"),
        (lambda: scanned(head_anatomy())[:, :, 90], 2, "at least 30 mm"),
        (lambda: without_air()[:, :, 90:93], 2, "at least 30 mm"),
        (without_a_skull, 2, "best candidate"),
        (lambda: np.random.default_rng(0).random((90, 100, 95)), 2, ""),
    ],
    ids=["too small", "metres", "microns", "one slice", "three slices", "no skull", "noise"],
)
def test_an_implausible_brain_is_refused(make, size, cause):
    values = make()
    with pytest.raises(InputError, match=f"head.nii .*{cause}.*--mask"):
        find_brain(values, (size,) * values.ndim, name="head.nii")


def test_the_command_saves_the_mask_that_it_used(run, tmp_path):
    heads.as_nifti(scanned(head_anatomy())).to_filename(tmp_path / "head.nii")
    assert run("brain", tmp_path / "head.nii", "-o", tmp_path).code == 0
    mask, labels = (fcmseg.load(tmp_path / f"head_{n}.nii.gz").data for n in ("mask", "labels"))
    assert np.array_equal(mask, labels > 0)
    assert fcmseg.dice(labels == 3, head_anatomy() == heads.WHITE)[1] > 0.95
    assert json.loads((tmp_path / "head_result.json").read_text())["whole_head"]


def test_of_several_images_the_t1_gives_the_mask_without_being_named():
    pd, t1 = (
        heads.as_nifti(scanned(head_anatomy(), c, seed=i)) for i, c in enumerate(["pd", "t1"])
    )
    labelled = fcmseg.segment_brain([pd, t1]).labels > 0
    assert np.array_equal(labelled, find_brain(t1.get_fdata(dtype="f4"), SPACING).mask)


def test_a_real_head(data):
    folder = data / "mri/whole_head/colin27"
    head, given = (np.asarray(nib.load(folder / f"{n}.nii.gz").dataobj) for n in ("t1", "mask"))
    mask = find_brain(head, (1, 1, 1)).mask
    assert mask[given > 0].mean() > 0.99
    assert mask[head > 1.4 * np.quantile(head[given > 0], 0.9)].mean() < 0.002  # fat
    assert (
        mask[::2, ::2, ::2][ndimage.distance_transform_edt(given[::2, ::2, ::2] == 0) > 6].sum()
        < 500
    )
