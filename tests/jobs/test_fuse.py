import nibabel
import numpy as np
import pytest

import fcmseg
from fcmseg.errors import FcmsegWarning, InputError, OptionError
from fcmseg.jobs import fuse as fuse_job
from tests.metrics.phantoms import blobs, careless, save_raster, unsteady

TRUTH = blobs((40, 46, 34), 3, sigma=5)
RATERS = [careless(TRUTH, share, seed) for seed, share in enumerate((0.1, 0.2, 0.3))]


def mean_dice(labels, truth=TRUTH):
    return np.mean(list(fcmseg.dice(labels, truth).values()))


@pytest.mark.parametrize(
    ("simulate", "errors"),
    [(careless, (0.3, 0.1, 0.5, 0.2, 0.4)), (unsteady, (1.2, 0.8, 1.6, 1.0, 1.4))],
)
def test_five_unequal_raters_are_beaten_and_ranked(simulate, errors):
    raters = [simulate(TRUTH, error, seed) for seed, error in enumerate(errors)]
    result, skills = fcmseg.fuse(raters), [mean_dice(rater) for rater in raters]
    assert mean_dice(result.labels) > max(skills)
    reliabilities = [rater.reliability for rater in result.raters]
    assert np.argsort(reliabilities).tolist() == np.argsort(skills).tolist()


def test_a_small_structure_survives_noisy_raters():
    truth = np.zeros((40, 40, 40), np.uint8)
    truth[10:18, 20:28, 5:13] = 1
    raters = [careless(truth, 0.06 * (seed + 1), seed) for seed in range(5)]
    assert mean_dice(fcmseg.fuse(raters).labels, truth) > 0.9


def test_labels_follow_the_maps_and_keep_their_codes():
    codes = np.array([0, 4, 41, 1035], np.uint16)
    result = fcmseg.fuse([codes[rater] for rater in RATERS])
    maps = result.probabilities
    assert (maps.dtype, maps.shape, result.labels.dtype) == ("f4", (3, *TRUTH.shape), "u2")
    assert (result.labels == codes[np.argmax([1 - maps.sum(axis=0), *maps], axis=0)]).all()


def test_a_vote_gives_shares_and_reports_ties():
    with pytest.warns(FcmsegWarning, match="voxels were tied"):
        result = fcmseg.fuse(RATERS, method="vote")
    shares = [np.mean([rater == code for rater in RATERS], axis=0) for code in (1, 2, 3)]
    np.testing.assert_allclose(result.probabilities, shares, rtol=1e-6)


def test_identical_raters_are_fully_reliable():
    result = fcmseg.fuse([TRUTH] * 3)
    assert (result.labels == TRUTH).all()
    assert [rater.reliability for rater in result.raters] == [1, 1, 1]
    assert not result.warnings


def test_order_of_raters_and_size_of_windows_change_nothing(monkeypatch):
    expected = fcmseg.fuse(RATERS).probabilities
    monkeypatch.setattr(fuse_job, "_WINDOW_VALUES", 50_000)
    np.testing.assert_allclose(fcmseg.fuse(RATERS[::-1]).probabilities, expected, atol=1e-6)


def test_grids_are_aligned_or_refused():
    first, second, third = (nibabel.Nifti1Image(rater, np.eye(4)) for rater in RATERS)
    turned = second.as_reoriented([[1, -1], [2, 1], [0, 1]])
    assert (fcmseg.fuse([first, turned, third]).labels == fcmseg.fuse(RATERS).labels).all()
    with pytest.raises(InputError, match="voxels apart"):
        fcmseg.fuse([first, second, nibabel.Nifti1Image(RATERS[2], np.diag([1, 1, 2, 1]))])


def test_a_rater_abstains_where_there_is_no_data(tmp_path):
    truth = blobs((30, 50), 2)
    parts = [np.where(np.arange(50) < end, truth, 255).astype(np.uint8) for end in (45, 20, 10)]
    files = [save_raster(tmp_path / f"{i}.tif", part, nodata=255) for i, part in enumerate(parts)]
    result = fcmseg.fuse(files)
    assert (result.labels == truth * (np.arange(50) < 45)).all()
    assert [rater.reliability for rater in result.raters] == [1, 1, 1]


@pytest.mark.filterwarnings("ignore:.*(tied|settled)")
def test_doubtful_panels_are_named():
    with pytest.warns(FcmsegWarning, match="Two raters"):
        fcmseg.fuse(RATERS[:2])
    mask = TRUTH == 1
    with pytest.warns(FcmsegWarning, match="rater 3 shares no label"):
        fcmseg.fuse([mask, mask, mask * 255])
    with pytest.warns(FcmsegWarning, match="union of the masks"):
        fcmseg.fuse([np.ma.masked_equal(rater == 1, 0) for rater in RATERS])


@pytest.mark.parametrize(
    ("raters", "error", "message"),
    [
        ([TRUTH], OptionError, "two or more"),
        ("a.nii", OptionError, "two or more"),
        ([TRUTH * 0] * 3, InputError, "holds a label"),
        ([TRUTH, TRUTH / 3], InputError, "probability map"),
        ([TRUTH, TRUTH.astype(int) - 1], InputError, "the label -1"),
        ([TRUTH, np.arange(TRUTH.size).reshape(TRUTH.shape) % 900], InputError, "not intensities"),
    ],
)
def test_refusals(raters, error, message):
    with pytest.raises(error, match=message):
        fcmseg.fuse(raters)


def test_outlines_of_a_small_structure_are_not_swollen_by_the_background():
    truth = (blobs((60, 60, 60), 19, sigma=4) == 19).astype(np.uint8)
    raters = [unsteady(truth, e, seed) for seed, e in enumerate((0.6, 0.8, 1.0, 1.3, 1.6), 1)]
    result, skills = fcmseg.fuse(raters), [mean_dice(rater, truth) for rater in raters]
    assert result.record()["fused_by"] == "glad"
    assert mean_dice(result.labels, truth) > max(skills)
    reliabilities = [rater.reliability for rater in result.raters]
    assert np.argsort(reliabilities).tolist() == np.argsort(skills).tolist()


def test_a_far_better_rater_is_followed_closely():
    raters = [unsteady(TRUTH, e, seed) for seed, e in enumerate((0.25, 1.0, 1.3, 1.6, 2.0), 1)]
    partial = np.ma.masked_array(raters[4], np.indices(TRUTH.shape)[0] < 10)
    assert mean_dice(fcmseg.fuse([*raters[:4], partial]).labels) > mean_dice(raters[0]) - 0.02


def test_independent_errors_are_left_to_staple():
    assert fcmseg.fuse(RATERS).record()["fused_by"] == "staple"
