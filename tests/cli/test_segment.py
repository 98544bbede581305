import json

import numpy as np
import pytest

import fcmseg
from tests.jobs.landscapes import scene, write


def test_train_then_reuse_the_model_on_the_sample_scene(run, samples, tmp_path):
    image, stem = samples / "simulated_scene.tif", samples / "simulated_scene"
    guidance = ["--train", f"{stem}_training.geojson", "--reference", f"{stem}_reference.tif"]
    code, out, _ = run("segment", image, "-o", tmp_path / "a", *guidance)
    assert code == 0
    assert out.split()[:4] == ["class", "label", "ha", "share"]
    assert "bare soil" in out
    record = json.loads((tmp_path / "a/simulated_scene_result.json").read_text())
    assert record["scores"]["accuracy"] > 0.95

    model = tmp_path / "a/simulated_scene_model.json"
    assert run("segment", image, "-o", tmp_path / "b", "--model", model, "-q").err == ""
    first, second = (tmp_path / folder / "simulated_scene_labels.tif" for folder in "ab")
    assert (fcmseg.load(first).data == fcmseg.load(second).data).all()


def test_a_stripped_brain_says_that_its_fill_was_left_out(run, samples, tmp_path):
    image = samples / "brain_t1.nii.gz"
    code, _, err = run("segment", image, "-o", tmp_path, "-c", 3)
    assert code == 0
    assert "constant fill of 0" in err
    labels = fcmseg.load(tmp_path / "brain_t1_labels.nii.gz").data
    assert ((labels > 0) == (fcmseg.load(image).data > 0)).all()
    assert run("segment", image, "-o", tmp_path, "-c", 3).code == 1


def test_options_reach_the_fit(run, tmp_path):
    values, truth = scene()
    image, mask = write(tmp_path / "a.tif", values), write(tmp_path / "mask.tif", truth)
    options = ["--mask", mask, "--mask-values", "1,3", "--bands", "3,4", "-m", 1.5, "--plain"]
    assert run("segment", image, "-o", tmp_path, "--centers", "1900:2500,-5:0", *options).code == 0
    assert (fcmseg.load(tmp_path / "a_labels.tif").data == np.take([0, 2, 0, 1], truth)).all()
    assert json.loads((tmp_path / "a_result.json").read_text())["settings"]["m"] == 1.5


@pytest.mark.parametrize(
    "options",
    [[], ["-c", "three"], ["-c", 0], ["-c", 3, "-m", 0.5], ["-c", 3, "--model", "model.json"]],
)
def test_wrong_usage_exits_2_in_one_line(run, samples, tmp_path, options):
    code, _, err = run("segment", samples / "simulated_scene.tif", "-o", tmp_path, *options)
    assert (code, len(err.splitlines())) == (2, 1)
    assert not list(tmp_path.iterdir())
