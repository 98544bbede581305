import json

import numpy as np

from tests.io import files


def test_a_volume(run, tmp_path):
    code, out, err = run("info", files.nifti(tmp_path / "t1.nii.gz"))
    assert (code, err) == (0, "")
    for fact in ("NIfTI-1", "9 x 7 x 5", "1.5 x 2 x 3 mm", "LPS", "1 to 315 (int16)"):
        assert fact in out


def test_a_raster_as_json(run, tmp_path):
    band = files.phantom((600, 30), np.uint16)
    facts = json.loads(run("info", files.raster(tmp_path / "a.tif", band, nodata=1), "--json").out)
    assert facts["CRS"] == files.UTM
    assert facts["valid"] == "17,999 of 18,000"
    assert facts["values"] == "2 to 18000 (uint16)"


def test_series_are_listed_and_then_picked(run, tmp_path):
    files.save(tmp_path, files.slices(series=3) + files.slices(series=8))
    code, out, _ = run("info", tmp_path)
    assert code == 0
    assert "series 3 MR" in out
    assert "series 8 MR" in out
    assert "8 MR" in run("info", tmp_path, "--volume", 2).out


def test_a_bad_file_gets_one_line(run, tmp_path):
    (tmp_path / "t1.nii").touch()
    code, out, err = run("info", tmp_path / "t1.nii")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert "is empty" in err
