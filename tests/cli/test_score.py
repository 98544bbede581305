import csv
import json

import numpy as np
import pytest
from matplotlib.image import imread

import fcmseg
from tests.metrics.phantoms import blobs, careless, save_raster, save_volume

TRUTH = blobs((14, 19, 11), 3)
GUESS = careless(TRUTH, 0.1, seed=1)
WRONG, MISSED = (255, 77, 61), (61, 220, 255)


@pytest.fixture
def files(tmp_path):
    return save_volume(tmp_path / "p.nii.gz", GUESS), save_volume(tmp_path / "r.nii.gz", TRUTH)


@pytest.fixture
def folders(tmp_path):
    for case, guess in (("=a", TRUTH), ("b", GUESS)):
        save_volume(tmp_path / f"p/{case}_labels.nii.gz", guess)
        save_volume(tmp_path / f"r/{case}.nii", TRUTH)
    return tmp_path / "p", tmp_path / "r"


def pixels_of(figure, color):
    """Where a figure has this colour, as rows and columns."""
    return np.nonzero((np.rint(imread(figure)[..., :3] * 255) == color).all(axis=-1))


def test_prints_a_table(run, files):
    outcome = run("score", *files, "--confusion")
    lines = outcome.out.splitlines()
    assert outcome.code == 0 and "HD95 mm" in lines[0]
    assert lines[2].split()[:2] == ["2", f"{fcmseg.dice(GUESS, TRUTH)[2]:.4f}"]
    assert lines[-1].split() == ["3", *map(str, np.bincount(GUESS[TRUTH == 3]))]


def test_json_is_strict_and_alone_on_stdout(run, files):
    outcome = run("score", *files, "--json", "--labels", "1,9")
    scores = json.loads(outcome.out, parse_constant=pytest.fail)
    assert {"dice", "jaccard", "hd95", "assd"} <= scores["labels"]["1"].keys()
    assert scores["labels"]["9"]["dice"] is None
    assert scores["mean_dice"] == fcmseg.dice(GUESS, TRUTH)[1]
    assert scores["confusion"]["2"]["1"] == ((TRUTH == 2) & (GUESS == 1)).sum()


def test_match_is_suggested_and_reported(run, files, tmp_path):
    clusters = save_volume(tmp_path / "c.nii", np.array([0, 2, 3, 1], np.uint8)[GUESS])
    assert "--match" in run("score", clusters, files[1]).err
    assert "--match" not in run("score", *files).err
    assert "1 -> 3, 2 -> 1, 3 -> 2" in run("score", clusters, files[1], "--match").out


def test_a_wrong_grid_fails_in_one_line(run, files, tmp_path):
    other = save_volume(tmp_path / "o.nii", GUESS, np.diag([2.0, 2, 2, 1]))
    code, out, err = run("score", other, files[1])
    assert (code, out, err.count("\n")) == (1, "", 1) and "--resample" in err


@pytest.mark.parametrize(
    "options",
    [
        ["--ignore", "x"],
        ["--tolerance", "-1"],
        ["--soft", "--match"],
        ["--reference-map", "nothing"],
        ["--figure", "f.pdf"],
        ["-o", "scores.nii"],
    ],
)
def test_wrong_usage(run, files, options):
    assert run("score", *files, *options).code == 2


def test_soft(run, tmp_path):
    maps = [save_volume(tmp_path / f"{p}.nii", np.full((3, 4, 5), p)) for p in (0.25, 0.75)]
    assert json.loads(run("score", *maps, "--soft", "--json").out)["mean_soft_dice"] == 0.5
    assert "0.5000" in run("score", *maps, "--soft").out


def test_folders_give_one_table(run, folders, tmp_path):
    table = tmp_path / "out/scores.csv"
    outcome = run("score", *folders, "-o", table, "--figure", tmp_path / "out")
    assert outcome.code == 0 and "2 of 2 cases scored" in outcome.out
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [row["case"] for row in rows] == ["'=a"] * 3 + ["b"] * 3
    expected = [1, 1, 1, *fcmseg.dice(GUESS, TRUTH).values()]
    assert [float(row["dice"]) for row in rows] == pytest.approx(expected)
    assert (tmp_path / "out/b_disagreement.png").exists()
    assert run("score", *folders, "-o", table).code == 1
    assert run("score", *folders, "-o", table, "--overwrite").code == 0


def test_a_failed_case_fails_the_command_but_not_the_others(run, folders):
    save_volume(folders[1] / "c.nii", TRUTH)
    (folders[0] / "b_labels.nii.gz").write_bytes(b"")
    code, out, err = run("score", *folders, "--json")
    cases = json.loads(out)["cases"]
    assert [case["status"] for case in cases.values()] == ["ok", "failed", "failed"]
    assert code == 1 and "is empty" in err and "no prediction" in err
    assert "1 of 3 cases scored" in run("score", *folders).out


def test_the_figure_finds_a_single_wrong_voxel_on_the_right_side(run, tmp_path):
    truth = np.ones((20, 24, 16), np.uint8)
    truth[0, 0, 0] = 2
    guess = truth.copy()
    guess[2, 21, 5] = 2  # with the first axis flipped: right and anterior
    affine = np.diag([-1.0, 1, 1, 1])
    files = (save_volume(tmp_path / n, v, affine) for n, v in (("p.nii", guess), ("r.nii", truth)))
    figure = tmp_path / "f.png"
    assert run("score", *files, "--figure", figure).code == 0
    rows, columns = pixels_of(figure, WRONG)
    height, width = imread(figure).shape[:2]
    assert rows[0] < 0.15 * height and columns[0] > 0.88 * width


def test_the_figure_of_a_large_scene_keeps_a_sparse_reference_visible(run, tmp_path):
    reference = np.zeros((1700, 900), np.uint8)
    reference[1001, 301] = 1
    predicted = save_raster(tmp_path / "p.tif", reference * 0)
    figure = tmp_path / "f.png"
    run(
        "score", predicted, save_raster(tmp_path / "r.tif", reference, nodata=0), "--figure", figure
    )
    rows, _ = pixels_of(figure, MISSED)
    assert 0.4 < rows[0] / imread(figure).shape[0] < 0.65
