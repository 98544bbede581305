import json
import math
from dataclasses import replace

import nibabel
import numpy as np
import pytest

import fcmseg
from fcmseg.core.threads import thread_limit
from fcmseg.errors import FcmsegWarning, InputError, OptionError
from fcmseg.io.load import as_image
from fcmseg.jobs.scoring import inputs
from fcmseg.jobs.scoring.inputs import open_reference
from tests.metrics.phantoms import blobs, careless, naive_distances, save_raster, save_volume

TRUTH = blobs((14, 19, 11), 3)
GUESS = careless(TRUTH, 0.1, seed=1)
AFFINE = np.array([[0.9, 0, 0, -40], [0, 1.2, 0, 7], [0, 0, 3.0, 11], [0, 0, 0, 1]])


def marked(*places, shape=(8, 7, 6), label=1):
    labels = np.zeros(shape, np.uint8)
    for place in places:
        labels[place] = label
    return labels


def distances(row):
    return row.hausdorff, row.hd95, row.assd, row.surface_dice


def test_label_1_against_label_2_has_dice_0():
    assert fcmseg.dice(marked((1, 2, 3)), marked((1, 2, 3), label=2)) == {1: 0, 2: 0}


def test_a_class_in_neither_image_is_undefined_and_left_out_of_the_mean():
    scores = fcmseg.score(marked((1, 2, 3)), marked((1, 2, 3)), labels=[1, 2])
    assert math.isnan(scores.labels[2].dice) and math.isnan(scores.labels[2].hd95)
    assert scores.mean_dice == 1


def test_a_class_in_one_image_has_dice_0_and_infinite_distances():
    both = marked((1, 2, 3))
    for pair in [(both, both + marked((5, 5, 5), label=2))[::step] for step in (1, -1)]:
        scores = fcmseg.score(*pair)
        assert scores.labels[2].dice == 0
        assert distances(scores.labels[2]) == (math.inf, math.inf, math.inf, 0)
        assert scores.mean_dice == 0.5
        assert (
            json.loads(json.dumps(scores.to_dict(), allow_nan=False))["labels"]["2"]["hd95"] is None
        )


def test_the_same_single_voxel():
    row = fcmseg.score(marked((1, 2, 3)), marked((1, 2, 3))).labels[1]
    assert (row.dice, *distances(row)) == (1, 0, 0, 0, 1)


def test_distances_follow_the_spacing():
    scores = fcmseg.score(marked((2, 2, 2)), marked((5, 2, 3)), spacing=(1, 1, 4))
    assert scores.labels[1].hausdorff == 5.0


@pytest.mark.parametrize("shape", [(8, 7, 6), (3, 1, 1)])
def test_average_surface_distance_is_pooled(shape):
    voxel, line = marked((0, 0, 0), shape=shape), marked((slice(3), 0, 0), shape=shape)
    assert fcmseg.score(voxel, line).labels[1].assd == 0.75


def test_the_image_border_is_a_surface():
    core = marked((slice(1, 4),) * 3, shape=(5, 5, 5))
    assert fcmseg.score(np.ones_like(core), core).labels[1].hausdorff == pytest.approx(3**0.5)


def test_unlabelled_predictions_are_wrong_and_shared_background_is_not_counted():
    scores = fcmseg.score([0, 0, 0, 1, 1, 2], [0, 0, 1, 1, 1, 0])
    assert scores.accuracy == 0.5
    assert list(scores.labels) == [1, 2]


def test_every_score_of_a_volume_in_physical_units(tmp_path):
    tilted = AFFINE.copy()
    tilted[1, 2] = 1.1
    files = (save_volume(tmp_path / n, v, tilted) for n, v in (("p.nii", GUESS), ("r.nii", TRUTH)))
    scores = fcmseg.score(*files, tolerance=1.2)
    assert (scores.distance_unit, scores.size_unit) == ("mm", "mL")
    for label, row in scores.labels.items():
        guessed, true = label == GUESS, label == TRUTH
        assert row.dice == pytest.approx(2 * (guessed & true).sum() / (guessed.sum() + true.sum()))
        assert row.reference_size == pytest.approx(true.sum() * 0.9 * 1.2 * 3 / 1000)
        assert distances(row) == pytest.approx(naive_distances(guessed, true, tilted[:3, :3], 1.2))


def test_agrees_with_simpleitk():
    import SimpleITK as sitk

    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(sitk.GetImageFromArray(GUESS), sitk.GetImageFromArray(TRUTH))
    for label, row in fcmseg.score(GUESS, TRUTH).labels.items():
        assert row.dice == pytest.approx(overlap.GetDiceCoefficient(label))
        assert row.jaccard == pytest.approx(overlap.GetJaccardCoefficient(label))
        assert row.recall == pytest.approx(1 - overlap.GetFalseNegativeError(label))


def test_another_axis_order_and_format_is_aligned(tmp_path):
    reference = save_volume(tmp_path / "r.nii.gz", TRUTH, AFFINE)
    plain = nibabel.Nifti1Image(GUESS, AFFINE)
    turned = plain.as_reoriented([[2, -1], [0, 1], [1, -1]])
    nibabel.save(nibabel.MGHImage(np.asarray(turned.dataobj), turned.affine), tmp_path / "p.mgz")
    assert (
        fcmseg.score(tmp_path / "p.mgz", reference).rows() == fcmseg.score(plain, reference).rows()
    )
    assert fcmseg.dice(tmp_path / "p.mgz", reference) == fcmseg.dice(GUESS, TRUTH)


def test_a_bare_array_takes_the_grid_of_the_other_image():
    guess, truth = (nibabel.Nifti1Image(labels, AFFINE) for labels in (GUESS, TRUTH))
    expected = distances(fcmseg.score(guess, truth).labels[2])
    assert distances(fcmseg.score(GUESS, truth).labels[2]) == pytest.approx(expected)
    assert distances(fcmseg.score(guess, TRUTH).labels[2]) == pytest.approx(expected)


def test_rounding_is_tolerated_and_a_shift_is_refused_unless_resampled():
    def moved(mm):
        affine = AFFINE.copy()
        affine[0, 3] += mm
        return nibabel.Nifti1Image(TRUTH, affine)

    assert fcmseg.score(moved(1e-4), moved(0)).mean_dice == 1
    for compare in (fcmseg.score, fcmseg.dice):
        with pytest.raises(InputError, match="voxels apart"):
            compare(moved(0.9), moved(0))
    shifted = np.pad(TRUTH, ((1, 0), (0, 0), (0, 0)))[:-1]
    resampled = fcmseg.score(moved(0.9), moved(0), resample=True)
    assert resampled.mean_dice == fcmseg.score(shifted, TRUTH).mean_dice


def test_arrays_of_different_shapes_are_refused():
    with pytest.raises(InputError, match=r"the prediction has 11 x 19 x 14.*the reference"):
        fcmseg.dice(GUESS.T, TRUTH)


def test_scaled_labels_are_rounded_and_probabilities_refused():
    stored = np.array([0, 0.9882, 2.0235, 3.0], np.float32)[TRUTH]
    assert fcmseg.dice(TRUTH, stored) == {1: 1, 2: 1, 3: 1}
    probabilities = np.random.default_rng(0).random(TRUTH.shape)
    with pytest.raises(InputError, match="probability map"):
        fcmseg.score(TRUTH, probabilities)
    with pytest.raises(InputError, match="probability map"):
        open_reference(probabilities, as_image(TRUTH))


@pytest.mark.parametrize("dtype", [bool, np.int8, ">u2", np.int32, np.uint64, np.float64])
def test_any_type_gives_the_same_dice(dtype):
    masks = [(labels == 2).astype(dtype) for labels in (GUESS, TRUTH)]
    for mask in masks:
        mask.flags.writeable = False
    assert fcmseg.dice(*masks) == {1: fcmseg.dice(GUESS, TRUTH)[2]}
    assert fcmseg.score(*masks).mean_dice == fcmseg.dice(GUESS, TRUTH)[2]


def test_a_value_too_large_for_a_label_is_refused():
    with pytest.raises(InputError, match="which is no label"):
        fcmseg.dice(np.array([1, 2**32 + 1]), np.array([1, 1]))


def test_ignored_values_are_not_scored():
    predicted, reference = np.array([1, 1, 2, 2, 1, 9]), np.array([1, 9, 2, 0, 0, 2])
    assert fcmseg.dice(predicted, reference, ignore=9) == {1: 2 / 3, 2: 0.5}
    assert fcmseg.dice(predicted, reference, ignore=[0, 9]) == {1: 1, 2: 2 / 3}
    with pytest.raises(OptionError, match="whole numbers"):
        fcmseg.dice(predicted, reference, ignore=reference == 9)


@pytest.mark.parametrize("nodata", [0, 255])
def test_a_sparse_reference_keeps_its_codes_and_only_its_pixels_are_scored(tmp_path, nodata):
    predicted = np.repeat(np.array([[1, 10, 11, 14]], np.uint8), 15, axis=1).repeat(40, axis=0)
    reference = np.full_like(predicted, nodata)
    reference[5:7] = predicted[5:7]
    predicted[5, 0] = 0
    scores = fcmseg.score(
        save_raster(tmp_path / "p.tif", predicted, nodata=0),
        save_raster(tmp_path / "r.tif", reference, nodata=nodata),
    )
    assert {label: row.dice for label, row in scores.labels.items()} == {
        1: 58 / 59, 10: 1, 11: 1, 14: 1
    }  # fmt: skip
    assert (scores.accuracy, scores.unscored) == (119 / 120, 38 * 60)
    assert (scores.labels[1].hausdorff, scores.distance_unit, scores.tolerance) == (30, "m", 30)
    assert (scores.labels[10].reference_size, scores.size_unit) == (pytest.approx(2.7), "ha")


@pytest.mark.parametrize("shape", [(90, 50), (14, 19, 23)])
def test_strips_and_threads_change_nothing(monkeypatch, shape):
    truth = np.asfortranarray(blobs(shape, 12))
    guess = careless(truth, 0.05, seed=0)
    with thread_limit(1):
        whole = fcmseg.score(guess, truth).to_dict()
    monkeypatch.setattr(inputs, "_STRIP", 1)
    with thread_limit(3):
        assert fcmseg.score(guess, truth).to_dict() == whole


def test_a_raster_is_read_in_strips_and_only_where_the_reference_has_data(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_STRIP", 1)
    labels = blobs((96, 40), 3) + 1
    sparse = labels * (np.arange(96)[:, None] // 8 == 5).astype(np.uint8)
    tiled = {"tiled": True, "blockxsize": 16, "blockysize": 16, "nodata": 0}
    predicted, seen = fcmseg.load(save_raster(tmp_path / "p.tif", labels, **tiled)), []
    watched = replace(predicted, reader=lambda w: seen.append(w[0]) or predicted.read(w))
    assert fcmseg.score(watched, save_raster(tmp_path / "r.tif", sparse, **tiled)).accuracy == 1
    assert seen == [slice(32, 48)]


def test_match_undoes_any_numbering():
    plain = fcmseg.score(GUESS, TRUTH)
    matched = fcmseg.score(np.array([0, 3, 40, 1])[GUESS], TRUTH, match=True)
    assert matched.matching == {1: 3, 3: 1, 40: 2}
    assert matched.rows() == plain.rows()


def test_a_cluster_without_a_class_counts_as_wrong():
    scores = fcmseg.score([1, 2, 2, 2, 3, 3], [1, 1, 1, 1, 2, 2], match=True)
    assert (scores.matching, scores.unmatched) == ({1: 3, 2: 1, 3: 2}, (1,))
    assert (scores.labels[3].name, scores.labels[3].dice) == ("cluster 1", 0)
    assert scores.accuracy == 5 / 6


def test_an_empty_reference_is_doubted():
    with pytest.warns(FcmsegWarning, match="the reference holds no labels"):
        scores = fcmseg.score(marked(), marked(), match=True)
    assert scores.to_dict()["mean_dice"] is None


@pytest.mark.parametrize(
    "options",
    [{"tolerance": -1}, {"tolerance": math.nan}, {"spacing": (1, 1)}, {"spacing": (1, 0, 1)}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        fcmseg.score(GUESS, TRUTH, **options)


@pytest.mark.parametrize("dtype", [">i4", "f2", "u8", "f4"])
def test_dice_takes_any_type_and_labels_that_wrap_in_a_byte(dtype):
    assert fcmseg.dice(np.array([1, 2, 2], dtype), np.array([1, 2, 0], dtype)) == {1: 1, 2: 2 / 3}
    assert fcmseg.dice(np.array([1, 257], dtype), np.array([1, 1], dtype)) == {1: 2 / 3, 257: 0}
