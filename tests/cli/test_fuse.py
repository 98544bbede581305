import json

import nibabel
import numpy as np
import pytest

import fcmseg
from tests.metrics.phantoms import blobs, careless, save_raster, save_volume


def raters_of(truth):
    return [careless(truth, share, seed) for seed, share in enumerate((0.2, 0.1, 0.3))]


def test_volumes_give_labels_maps_and_reliabilities(run, tmp_path):
    raters, affine = raters_of(blobs((14, 19, 11), 2)), np.diag([-1.0, 2, 3, 1])
    files = [save_volume(tmp_path / f"liver_{i}.nii", r, affine) for i, r in enumerate(raters)]
    outcome = run("fuse", *files, "-o", tmp_path / "out")
    assert outcome.code == 0
    expected = fcmseg.fuse(raters)
    labels = nibabel.load(tmp_path / "out/liver_labels.nii.gz")
    assert (labels.affine == affine).all() and (labels.get_fdata() == expected.labels).all()
    second = nibabel.load(tmp_path / "out/liver_prob_2.nii.gz").get_fdata()
    np.testing.assert_array_equal(second, expected.probabilities[1])
    record = json.loads((tmp_path / "out/liver_result.json").read_text())
    assert max(record["raters"], key=lambda rater: rater["reliability"])["name"] == str(files[1])
    assert f"{expected.raters[1].reliability:.4f}" in outcome.out
    assert run("fuse", *files, "-o", tmp_path / "out").code == 1


def test_rasters_give_geotiffs(run, tmp_path):
    raters = raters_of(blobs((530, 40), 2))
    files = [save_raster(tmp_path / f"map_{i}.tif", rater) for i, rater in enumerate(raters)]
    assert run("fuse", *files, "-o", tmp_path / "out").code == 0
    labels = fcmseg.load(tmp_path / "out/map_labels.tif")
    assert (labels.data == fcmseg.fuse(raters).labels).all()
    assert labels.grid.crs == "EPSG:32633"


def test_no_rater_is_overwritten(run, tmp_path):
    names = ("a_x.nii.gz", "a_y.nii.gz", "a_labels.nii.gz")
    raters = raters_of(blobs((9, 8, 7), 2))
    files = [save_volume(tmp_path / name, r) for name, r in zip(names, raters, strict=True)]
    outcome = run("fuse", *files, "-o", tmp_path, "--overwrite")
    assert outcome.code == 1 and "is an input" in outcome.err


@pytest.mark.parametrize("arguments", [["a.nii"], ["a.nii", "b.nii", "--method", "mean"]])
def test_wrong_usage(run, tmp_path, arguments):
    assert run("fuse", *arguments, "-o", tmp_path).code == 2
