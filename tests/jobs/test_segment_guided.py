"""Classes that come from training labels, or from a saved model."""

import json

import numpy as np
import pytest

import fcmseg
from fcmseg.errors import FcmsegWarning, InputError
from tests.jobs import landscapes
from tests.jobs.landscapes import BANDS, SPECTRA, box, collection, scene, training_boxes, write

VALUES, TRUTH = scene()
CODES = np.array([0, 300, 10, 14])


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "scene.tif", VALUES, BANDS, nodata=0)


def sparse(truth, step=7):
    labels = np.zeros_like(truth)
    every = (slice(3, None, step),) * truth.ndim
    labels[every] = truth[every]
    return labels


def test_a_label_raster_gives_the_users_codes_and_names(path, tmp_path):
    labels = write(tmp_path / "train.tif", sparse(CODES[TRUTH]).astype(np.uint16))
    result = fcmseg.segment(path, train=labels, class_names={300: "water"}, reference=CODES[TRUTH])
    assert result.names == {10: "class 10", 14: "class 14", 300: "water"}
    assert result.centers == pytest.approx(SPECTRA[[1, 2, 0]], abs=30)
    assert (result.scores.accuracy, result.scores.matching) == (1, None)
    saved = fcmseg.load(result.save(tmp_path)[0])
    assert saved.dtype == np.uint16
    assert (saved.data == CODES[TRUTH]).all()
    assert saved.label_names == result.names


def test_one_labelled_pixel_a_class_is_enough(path):
    labels = np.zeros_like(TRUTH)
    labels[2, 2], labels[65, 5], labels[45, 55] = 1, 2, 3
    assert (fcmseg.segment(path, train=labels).labels == TRUTH).all()


def test_polygons_train_and_score_by_name(path):
    check = collection(box((50, 60), (60, 70), **{"class": "soil"}))
    result = fcmseg.segment(path, train=collection(*training_boxes()), reference=check)
    assert result.names == {1: "forest", 2: "soil", 3: "water"}
    assert (result.labels == np.take([0, 3, 1, 2], TRUTH)).all()
    assert result.scores.accuracy == 1


def test_labels_decide_what_the_classes_are(path):
    merged = np.take([0, 1, 2, 1], TRUTH)
    assert (fcmseg.segment(path, train=sparse(merged)).labels == merged).all()


def test_a_volume_can_be_trained_and_a_labelled_fill_is_a_class():
    values, truth = landscapes.volume()
    values, truth = np.pad(values, 6), np.pad(truth, 6, constant_values=9)
    assert (fcmseg.segment(values, train=sparse(truth, 3)).labels == truth).all()
    assert (fcmseg.segment(values, train=sparse(truth % 9, 3)).labels == truth % 9).all()


def test_a_class_without_a_valid_pixel_is_dropped_and_named(tmp_path):
    values = VALUES.copy()
    values[:, 20:30, :9] = 0
    lost = [box((22, 26), (2, 6), **{"class": "marsh"}), box((-9, -5), (2, 6), **{"class": "sea"})]
    with pytest.warns(FcmsegWarning, match="dropped"):
        path = write(tmp_path / "a.tif", values, nodata=0)
        result = fcmseg.segment(path, train=collection(*training_boxes(), *lost))
    assert list(result.names.values()) == ["forest", "soil", "water"]
    assert [warning.split()[0] for warning in result.record()["warnings"]] == ["marsh", "sea"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(TRUTH == 1, "at least two"), (VALUES[3], "different values"), (TRUTH - 2.0, "code -1")],
)
def test_unusable_labels_are_refused(path, labels, cause):
    with pytest.raises(InputError, match=cause):
        fcmseg.segment(path, train=labels)


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 3},
        {"n_clusters": 3, "plain": True},
        {"n_clusters": 3, "noise": True, "components": 2},
        {"n_clusters": 3, "bands": "4", "keep_outliers": True},
        {"n_clusters": 3, "distance": "spectral-angle"},
        {"n_clusters": 3, "mixed": True},
        {"train": sparse(CODES[TRUTH]), "noise": True},
    ],
)
def test_a_saved_model_repeats_its_result_bit_for_bit(tmp_path, options):
    path = write(tmp_path / "a.tif", scene(noise=300)[0], BANDS)
    first = fcmseg.segment(path, **options)
    first.save(tmp_path)
    again = fcmseg.segment(path, model=tmp_path / "a_model.json")
    assert np.array_equal(again.probabilities, first.probabilities)
    assert (again.names, again.warnings) == (first.names, [])


def test_a_model_labels_another_date_and_a_tile_of_one_class(path):
    model = fcmseg.segment(path, 3).model
    later = scene(seed=1)[0][:, ::-1] * 1.06
    assert (fcmseg.segment(later, model=model, channel_axis=0).labels == TRUTH[::-1]).all()
    assert (fcmseg.segment(VALUES[:, :15, :20], model=model, channel_axis=0).labels == 1).all()


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize(("slope", "offset"), [(1, 1000), (1e-4, 0), (0.02, 0), (100, 0)])
def test_other_units_or_an_offset_are_refused_unless_adapted_to(path, slope, offset, trained):
    first = fcmseg.segment(path, train=sparse(TRUTH)) if trained else fcmseg.segment(path, 3)
    other = scene(seed=1)[0] * float(slope) + offset
    with pytest.raises(InputError, match=r"far from.*--adapt"):
        fcmseg.segment(other, model=first, channel_axis=0)
    adapted = fcmseg.segment(other, model=first, adapt=True, channel_axis=0)
    assert (adapted.labels == TRUTH).all()
    assert adapted.centers == pytest.approx(SPECTRA * slope + offset, abs=30 * slope)
    with pytest.warns(FcmsegWarning, match="differs"):
        fcmseg.segment(other, model=first, adapt=False, channel_axis=0)


def test_wrong_bands_are_refused_until_they_are_picked(path, tmp_path):
    model = fcmseg.segment(path, 3).model
    swapped = write(tmp_path / "b.tif", VALUES[::-1], BANDS[::-1])
    for wrong in (swapped, write(tmp_path / "c.tif", VALUES[:3])):
        with pytest.raises(InputError, match=r"needs 4 bands \(blue, green, red, nir\)"):
            fcmseg.segment(wrong, model=model)
    assert (fcmseg.segment(swapped, model=model, bands=BANDS).labels == TRUTH).all()


def test_a_bias_field_is_fitted_afresh_for_each_scan():
    image, truth = landscapes.volume((48, 40, 30), noise=3)
    field = np.linspace(0.75, 1.25, 30, dtype=np.float32)
    model = fcmseg.segment(image * field, 3).model
    assert np.mean(fcmseg.segment(image * field[::-1], model=model).labels == truth) > 0.995


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda model: model.update(format_version=2), "version 2.*upgrade"),
        (lambda model: model.pop("kind"), "not a model"),
        (lambda model: model["clusters"]["covariances"].pop(), "damaged"),
        (lambda model: model["clusters"].update(m=None), "damaged"),
        (lambda model: model["projection"]["gain"].pop(), "damaged"),
        (lambda model: model["classes"][0].update(key="../elsewhere"), "damaged"),
        (lambda model: model.update(reach=None), "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(path, tmp_path, edit, cause):
    stored = fcmseg.segment(path, 3).model.to_dict()
    edit(stored)
    (tmp_path / "model.json").write_text(json.dumps(stored))
    with pytest.raises(InputError, match=cause):
        fcmseg.segment(path, model=tmp_path / "model.json")
