from pathlib import Path

import nibabel
import numpy as np
import pytest

import fcmseg
from fcmseg.io.formats import shared_stem, stem_of
from fcmseg.io.labels import as_labels, as_mask
from fcmseg.io.load import as_image
from tests.io import files
from tests.io.files import AFFINE, phantom


def test_files_become_channels_on_the_grid_of_the_first(tmp_path):
    t2 = nibabel.as_closest_canonical(nibabel.Nifti1Image(phantom() * np.float32(2), AFFINE))
    t2.to_filename(tmp_path / "sub-01_T2w.nii")
    image = as_image([files.itk(tmp_path / "sub-01_T1w.nrrd"), tmp_path / "sub-01_T2w.nii"])
    np.testing.assert_array_equal(image.data, np.stack([phantom(), 2 * phantom()], axis=-1))
    assert (image.stem, image.channel_names, len(image.paths)) == ("sub-01", ("T1w", "T2w"), 2)
    assert image.read()[0][1].flags.f_contiguous


def test_each_image_may_have_its_own_volume(tmp_path):
    data = phantom((9, 7, 5, 3))
    path = files.nifti(tmp_path / "echoes.nii", data)
    np.testing.assert_array_equal(as_image([path, path], volume=[3, 1]).data, data[..., [2, 0]])


def test_a_nibabel_image_in_memory_uses_its_present_affine():
    source = nibabel.Nifti1Image(phantom(), AFFINE.copy())
    source.affine[0, 3] = 99
    assert as_image(source).affine[0, 3] == 99


def test_arrays_are_not_copied_and_their_channel_axis_is_never_guessed(tmp_path):
    array = phantom((9, 7, 3))
    assert np.shares_memory(as_image(array).data, array)
    assert as_image(array).shape == (9, 7, 3)
    np.save(tmp_path / "a.npy", array)
    assert as_image(tmp_path / "a.npy", channel_axis=-1).shape == (9, 7)
    with pytest.raises(ValueError, match="channel_axis"):
        as_image(phantom((9, 7, 5, 3)))


def test_masked_values_are_no_data():
    image = as_image(np.ma.masked_less(phantom(), 10))
    np.testing.assert_array_equal(image.valid, phantom() >= 10)


@pytest.mark.parametrize("source", [None, [], np.array(["a"]), np.zeros((0, 3))])
def test_what_is_no_image_is_refused(source):
    with pytest.raises(fcmseg.FcmsegError):
        as_image(source)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(fcmseg.FcmsegError, match="objects"):
        fcmseg.load(tmp_path / "a.npy")


def test_stems():
    names = ["sub-1.5T.nii.gz", "a.b.tif", "1.2.840.113", "IM0001", "cells.ome.tiff"]
    stems = [stem_of(Path(name)) for name in names]
    assert stems == ["sub-1.5T", "a.b", "1.2.840.113", "IM0001", "cells"]
    assert shared_stem(["t1", "t2"]) == "t1"
    assert shared_stem(["scan", "scan_flair"]) == "scan"
    assert shared_stem(["LC08_B1", "LC08_B10"]) == "LC08"


def test_labels_stored_through_a_scaling_are_rounded():
    labels = as_labels(as_image(np.array([0, 0.9882, 2.0235, np.nan, 0.9882])))
    np.testing.assert_array_equal(labels, np.uint8([0, 1, 2, 0, 1]), strict=True)
    assert as_labels(as_image(np.array([-1.0, 70_000]))).tolist() == [-1, 70_000]


@pytest.mark.parametrize("values", [[0, 0.4, 1], [0, 0.01, 0.02, 0.99], [0, 2**40], [0, 1e30]])
def test_what_is_no_label_is_refused(values):
    with pytest.raises(ValueError, match="label"):
        as_labels(as_image(np.array(values)))


@pytest.mark.parametrize(
    "values", [[0, 0, 255, 255], [np.nan, 1e-6, 0.99, 3], [False] * 2 + [True] * 2]
)
def test_masks_of_any_type(values):
    assert as_mask(as_image(np.array(values))).tolist() == [False, False, True, True]


def test_a_mask_drawn_in_a_paint_program(tmp_path):
    inside = phantom((7, 9)) > 30
    path = files.picture(tmp_path / "mask.png", np.dstack([inside * np.uint8(255)] * 3))
    np.testing.assert_array_equal(as_mask(fcmseg.load(path)), inside)
