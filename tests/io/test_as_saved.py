"""Files as other programs save them, where a plain reading would be wrong without a word."""

import subprocess
import sys

import nibabel
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import SimpleITK

import fcmseg
from fcmseg.errors import InputError
from tests.io import files


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_read_upright(tmp_path, orientation):
    exif = PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = orientation
    path = files.picture(tmp_path / "a.jpg", files.phantom((24, 40), np.uint8), exif=exif)
    with PIL.Image.open(path) as photograph:
        shown = np.asarray(PIL.ImageOps.exif_transpose(photograph))
    image = fcmseg.load(path)
    np.testing.assert_allclose(image.read(np.s_[2:9, 5:20])[0][0], shown[2:9, 5:20], atol=2)
    np.testing.assert_allclose(image.data, shown, atol=2)


def test_grey_labels_may_be_saved_as_colour(tmp_path):
    labels = files.phantom((9, 7), np.uint8) % 3
    path = files.picture(tmp_path / "a.png", np.dstack([labels] * 3))
    assert fcmseg.dice(labels, path) == {1: 1, 2: 1}
    with pytest.raises(InputError, match="3 channels"):
        fcmseg.dice(labels, files.picture(tmp_path / "b.png", np.dstack([labels, labels, ~labels])))


def test_a_cubic_stack_is_not_laid_on_a_volume_by_its_shape(tmp_path):
    labels = files.phantom((6, 6, 6), np.uint8) % 3
    stack = files.stack(tmp_path / "a.tif", labels.T)
    with pytest.raises(InputError, match="first axis or the last"):
        fcmseg.dice(stack, files.nifti(tmp_path / "a.nii", labels))


def slicer_segmentation(path, labels, box):
    """Cropped to `box`, as 3D Slicer saves it."""
    image = SimpleITK.ReadImage(str(files.itk(path, labels)))[box]
    image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    SimpleITK.WriteImage(image, str(path))
    return path


def test_cropped_segmentations_are_zero_outside_their_extents(tmp_path):
    boxes = np.s_[1:5, 2:6, 0:2], np.s_[3:7, 2:6, 1:5]
    first, second = np.zeros((2, *files.SHAPE), np.uint8)
    first[boxes[0]] = second[boxes[1]] = 1
    one = slicer_segmentation(tmp_path / "a.seg.nrrd", first, boxes[0])
    other = slicer_segmentation(tmp_path / "b.seg.nrrd", second, boxes[1])
    expected = fcmseg.dice(first, second)
    assert fcmseg.dice(one, other) == fcmseg.dice(other, one) == expected

    shifted = files.AFFINE + np.pad([[0.4]], ((0, 3), (3, 0)))
    scores = fcmseg.score(nibabel.Nifti1Image(first, shifted), other, resample=True)
    assert (scores.labels[1].dice, scores.unscored) == (expected[1], 0)


def test_an_extension_of_mixed_case_does_not_open_another_file(tmp_path):
    path = files.nifti(tmp_path / "a.nii").rename(tmp_path / "a.Nii")
    with pytest.raises(InputError, match="mixed case"):
        fcmseg.load(path)


@pytest.mark.parametrize("source", [None, ["a.nii", "b.nii"], "a" * 300])
def test_what_is_no_path_is_refused(source):
    with pytest.raises(fcmseg.FcmsegError):
        fcmseg.load(source)


def test_loading_leaves_nibabel_whole():
    code = "import fcmseg.io.nifti, nibabel.nifti1; assert nibabel.nifti1.have_dicom"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_screenshot_does_not_hide_the_series_below_it(tmp_path):
    screenshot = files.slices(series=9)[0]
    del screenshot.ImagePositionPatient
    files.save(tmp_path, [screenshot])
    files.save(tmp_path / "series", files.slices())
    assert fcmseg.load(tmp_path).shape == files.SHAPE


@pytest.mark.parametrize("keyword", ["PatientBirthDate", "AccessionNumber"])
def test_an_identifier_typed_into_a_description_is_not_shown(tmp_path, run, keyword):
    files.save(tmp_path, files.slices(SeriesDescription="T1 19700102", **{keyword: "19700102"}))
    outcome = run("info", tmp_path)
    assert outcome.code == 0
    assert "19700102" not in outcome.out


def test_an_end_slice_without_a_position_is_not_dropped(tmp_path):
    slices = files.slices()
    del slices[-1].ImagePositionPatient
    files.save(tmp_path, slices)
    with pytest.raises(fcmseg.FcmsegError, match="slice position"):
        fcmseg.load(tmp_path)
