"""Files from scanners, satellites and other projects, against independent readers' answers."""

import json

import nibabel
import numpy as np
import pytest

import fcmseg

REFUSALS = {
    "scaled_4d_series.nii": "20 volumes",
    "rgb24.nii": "RGB",
    "uneven_spacing/missing_slice": "missing",
    "uneven_spacing/ct_tilt_variable": "uneven slice spacing",
    "two_series_and_strays": "series 4.*series 10",
    "multi_echo/classic": "echo 1.*echo 2",
    "multi_echo/enhanced_mag_and_fieldmap": "magnitude.*field map",
    "siemens_mosaic": "mosaic",
    "181003_multi_pos_time_course_1_MMStack.ome.tif": "time points.*positions",
}


def opened(folder, cases):
    """Each readable image with its expected answer, checking the refusals on the way."""
    for name, expected in cases.items():
        if name not in REFUSALS:
            yield fcmseg.load(folder / name), expected
            continue
        with pytest.raises(fcmseg.FcmsegError, match=REFUSALS[name]):
            fcmseg.load(folder / name)
        for number, answer in enumerate(expected.get("volumes", {}).values(), 1):
            yield fcmseg.load(folder / name, volume=number), answer


@pytest.mark.parametrize("family", ["volume", "dicom"])
def test_volumes(family, data):
    folder = data / "formats" / family
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    for image, expected in opened(folder, cases):
        seen, values = image, image.data[image.valid]
        if family == "dicom":
            seen = nibabel.as_closest_canonical(nibabel.Nifti1Image(image.data, image.affine))
        assert list(seen.shape) == expected["shape"][:3], image
        found = [values.min(), values.mean(dtype=float), values.max()]
        wanted = [expected[key] for key in ("min", "mean", "max")]
        assert found == pytest.approx(wanted, rel=1e-5, abs=1e-5), image
        if expected["affine_ras"]:
            assert seen.affine == pytest.approx(np.array(expected["affine_ras"]), abs=2e-3), image
        for *point, value in expected["probes"] or ():
            index = np.rint(np.linalg.solve(image.affine, [*point, 1])).astype(int)
            assert image.data[*index[: image.data.ndim]] == pytest.approx(value, abs=1e-2), image


def test_rasters(data):
    folder = data / "formats" / "raster"
    cases = json.loads((folder / "expected.json").read_text())
    for image, expected in opened(folder, {name: case["load"] for name, case in cases.items()}):
        values, valid = image.read()
        assert (len(values), valid.sum()) == (expected.get("channels", 1), expected["valid"]), image
        if expected["valid"]:
            means = [band[valid].mean(dtype=float) for band in values]
            assert means == pytest.approx(expected["channel_means"], rel=1e-6), image
