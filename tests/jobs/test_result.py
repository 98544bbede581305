import io
import json

import nibabel
import numpy as np
import pytest
from PIL import Image as Picture

import fcmseg
from fcmseg.errors import OptionError, OutputExistsError
from fcmseg.io.align import align
from fcmseg.report.colors import to_rgb
from tests.jobs.landscapes import scene, volume, write

VALUES, TRUTH = volume()
AFFINE = np.diag([1.0, 2.0, 3.0, 1.0])


@pytest.fixture
def path(tmp_path):
    nibabel.save(nibabel.Nifti1Image(VALUES, AFFINE), tmp_path / "scan.nii.gz")
    return tmp_path / "scan.nii.gz"


def pixels(result):
    return np.asarray(Picture.open(io.BytesIO(result.picture())))


def test_the_files_and_the_record(path, tmp_path):
    result = fcmseg.segment(path, 3, reference=TRUTH)
    written = result.save(tmp_path / "out")
    ends = ["labels.nii.gz", *(f"prob_{n}.nii.gz" for n in (1, 2, 3)), "model.json", "qc.png"]
    assert [file.name for file in written] == [f"scan_{end}" for end in [*ends, "result.json"]]
    assert set(written) == set((tmp_path / "out").iterdir())
    assert np.array_equal(nibabel.load(written[2]).dataobj, result.probabilities[1])
    record = json.loads(written[-1].read_text(), parse_constant=pytest.fail)
    assert record == result.record() | {"files": [file.name for file in written]}
    assert (record["format_version"], record["unit"]) == (1, "mL")
    sizes = [one["size"] for one in record["classes"]]
    assert sizes == pytest.approx(np.bincount(TRUTH.ravel())[1:] * 0.006)
    assert record["scores"]["mean_dice"] == 1
    assert record["convergence"]["converged"]
    assert record["devices"]["fit"] == "cpu"


@pytest.mark.parametrize("format", ["nii", "nrrd", "mha"])
def test_other_formats_lie_on_the_same_grid(path, tmp_path, format):
    fcmseg.segment(path, 3).save(tmp_path, format=format)
    saved = fcmseg.load(tmp_path / f"scan_labels.{format}")
    assert (align(saved, fcmseg.load(path)).data == TRUTH).all()


def test_a_format_that_cannot_be_written_is_refused(path, tmp_path):
    with pytest.raises(fcmseg.FcmsegError, match="DICOM"):
        fcmseg.segment(path, 3).save(tmp_path, format="dicom-seg")
    with pytest.raises(OptionError, match="always tif"):
        fcmseg.segment(VALUES[..., 12], 3).save(tmp_path, format="nrrd")


def test_replacing_must_be_asked_for_and_leaves_no_stale_map(path, tmp_path):
    out = tmp_path / "out"
    fcmseg.segment(path, 4).save(out)
    (out / "scan_notes.txt").write_text("mine")
    result = fcmseg.segment(path, 3)
    with pytest.raises(OutputExistsError, match="overwrite"):
        result.save(out)
    assert {*result.save(out, overwrite=True), out / "scan_notes.txt"} == set(out.iterdir())


def test_an_input_is_never_replaced(path, tmp_path):
    labels = fcmseg.segment(path, 3).save(tmp_path)[0]
    with pytest.raises(OutputExistsError, match="is an input"):
        fcmseg.segment(path, 2, mask=labels).save(tmp_path, overwrite=True)


def test_a_failure_halfway_leaves_nothing(tmp_path):
    path = write(tmp_path / "a.tif", scene()[0])
    result = fcmseg.segment(path, 3, window=32)
    maps = result.maps
    result.maps = lambda window: maps(window) if window[0].start == 0 else 1 / 0
    with pytest.raises(ZeroDivisionError):
        result.save(tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_the_picture_is_the_same_however_the_volume_is_stored():
    stored = nibabel.Nifti1Image(TRUTH * np.float32(10), AFFINE)
    turned = stored.as_reoriented([[2, -1], [0, 1], [1, -1]])
    first, second = (pixels(fcmseg.segment(image, 3)) for image in (stored, turned))
    assert np.array_equal(first, second)


def test_the_picture_is_to_scale_with_the_front_and_the_right_in_their_places():
    values = np.full((60, 30, 1), 10.0)
    values[40:, 20:] = 20  # 20 x 20 mm, at the right and the front
    result = fcmseg.segment(nibabel.Nifti1Image(values, AFFINE), 2, keep_fill=True)
    image = pixels(result)
    classes = image[72:362, 16 + 2 * 296 : 16 + 3 * 296]
    rest, corner = (np.argwhere((classes == rgb).all(axis=-1)) for rgb in to_rgb(result.colors))
    assert np.ptp(corner, axis=0) == pytest.approx([96, 96], abs=2)
    assert corner[:, 0].mean() < rest[:, 0].mean()
    assert corner[:, 1].mean() > rest[:, 1].mean()


def test_a_users_text_stays_text_in_the_picture_and_the_notebook(tmp_path):
    hostile = r'$\frac{$ <b>"'
    path = write(tmp_path / "a.tif", scene()[0], [hostile, "b", "c", "d"])
    result = fcmseg.segment(path, 3, class_names={1: hostile})
    assert result._repr_png_().startswith(b"\x89PNG")
    assert "<b>" not in result._repr_html_()


def test_a_reference_of_many_labels_does_not_stretch_the_picture():
    values = np.random.default_rng(0).normal(size=(60, 50))

    def height(n_labels):
        reference = np.arange(values.size).reshape(values.shape) % n_labels + 1
        picture = fcmseg.segment(values, 2, reference=reference).picture()
        return int.from_bytes(picture[20:24])

    assert height(1000) < height(30) + 50
