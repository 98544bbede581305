import numpy as np
import pytest

import fcmseg
from tests.batch.cohorts import cohort, statuses, summary
from tests.batch.conftest import in_process  # noqa: F401
from tests.io.files import raster

pytestmark = pytest.mark.usefixtures("in_process")


def test_a_bad_case_fails_the_command_but_not_the_others(run, tmp_path):
    cohort(tmp_path / "in", 1)
    (tmp_path / "in/bad.nii").write_text("no image")
    code, out, err = run("batch", "brain", tmp_path / "in", "-o", tmp_path / "out", "-q")
    assert (code, err) == (1, "")
    assert "1 segmented, 0 skipped as finished, 1 failed" in out
    assert statuses(tmp_path / "out") == {"bad": "failed", "case0": "ok"}
    assert "bad.nii" in summary(tmp_path / "out")["bad"]["error"]


def test_scenes_from_the_command_line_are_resumed_from_python(run, tmp_path):
    ground = np.repeat([100, 200, 400], [10, 10, 20]) + np.random.default_rng(0).random((2, 30, 40))
    scene = raster(tmp_path / "scene.tif", ground.astype(np.float32))
    command = ("batch", "segment", scene, "-o", tmp_path / "out", "-c", 3, "--plain")
    assert run(*command).code == 0
    row = summary(tmp_path / "out")["scene"]
    assert float(row["class_3_ha"]) == pytest.approx(float(row["total_ha"]) / 2)
    assert fcmseg.run_batch("segment", scene, tmp_path / "out", n_clusters=3, plain=True).done == []
    assert "settings changed" in run(*command, "-m", 1.5, "--dry-run").out


@pytest.mark.parametrize("words", [(), ("-c", "many"), ("-c", 3, "-m", 0.5), ("-c", 3, "-j", 0)])
def test_wrong_usage_exits_with_2(run, tmp_path, words):
    scans = cohort(tmp_path, 2)
    code, out, err = run("batch", "segment", *scans, "-o", tmp_path / "out", "-q", *words)
    assert (code, out, err.count("\n")) == (2, "", 1)
