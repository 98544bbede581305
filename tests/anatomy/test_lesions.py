import json

import numpy as np
import pytest
from scipy import ndimage

import fcmseg
from fcmseg.errors import FcmsegError
from tests.anatomy import heads
from tests.anatomy.heads import as_nifti, ball, brain_anatomy, scanned

BRAIN = brain_anatomy() > 0
NOTHING = np.zeros_like(BRAIN)
LESIONS = ball(BRAIN.shape, (35, 62, 53), 3) | ball(BRAIN.shape, (63, 50, 53), 2)


def patient(lesions):
    """As in a real scan, a lesion is like grey matter on the T1."""
    t1, flair = scanned(brain_anatomy(), "t1"), scanned(brain_anatomy(), "flair", seed=1)
    return [
        BRAIN * np.where(lesions, 70, t1),
        BRAIN * heads.biased(np.where(lesions, 140, flair), 0.3),
    ]


def segmented(channels, **options):
    return fcmseg.segment_brain([as_nifti(values) for values in channels], lesions=True, **options)


def test_lesions_stop_counting_as_grey_matter():
    assert (brain_anatomy()[LESIONS] == heads.WHITE).all()
    plain = fcmseg.segment_brain([as_nifti(values) for values in patient(LESIONS)])
    assert np.mean(plain.labels[LESIONS] == 2) > 0.9
    result = segmented(patient(LESIONS))
    assert np.array_equal(result.labels == 4, LESIONS)
    assert np.allclose(result.probabilities.sum(axis=0), BRAIN, atol=1e-5)
    assert np.array_equal(result.labels[BRAIN], 1 + result.probabilities.argmax(axis=0)[BRAIN])
    far = ~ndimage.binary_dilation(LESIONS, iterations=2)
    assert np.array_equal(result.labels[far], plain.labels[far])


def test_the_order_and_units_of_the_images_do_not_matter():
    t1, flair = patient(LESIONS)
    result = segmented([(flair - flair.mean()) / flair.std(), 1000 * t1])
    assert (result.backdrop, segmented([t1, flair]).backdrop) == (0, 1)  # the picture's FLAIR
    assert np.array_equal(result.labels == 4, LESIONS)


def test_bright_cortex_is_no_lesion():
    t1, flair = patient(NOTHING)
    cortex = ball(BRAIN.shape, (49, 80, 55), 4) & (brain_anatomy() == heads.GREY)
    assert cortex.sum() > 100
    assert not np.any(segmented([t1, flair * np.where(cortex, 1.3, 1)]).labels == 4)


def test_the_command_reports_count_and_volume(run, tmp_path):
    paths = [tmp_path / "p_t1.nii", tmp_path / "p_flair.nii"]
    for path, values in zip(paths, patient(LESIONS), strict=True):
        as_nifti(values).to_filename(path)
    outcome = run("brain", *paths, "--lesions", "-o", tmp_path)
    assert "2 lesions" in outcome.out + outcome.err
    found = json.loads((tmp_path / "p_result.json").read_text())["lesions"]
    assert found["count"] == 2
    assert found["volume_ml"] == pytest.approx(LESIONS.sum() * 0.008)
    assert np.array_equal(fcmseg.load(tmp_path / "p_prob_lesion.nii.gz").data > 0.5, LESIONS)


def test_a_healthy_brain_has_none(tmp_path):
    result = segmented(patient(NOTHING))
    assert not result.probabilities[3].any()
    result.save(tmp_path, stem="healthy")
    found = json.loads((tmp_path / "healthy_result.json").read_text())["lesions"]
    assert found == {"count": 0, "volume_ml": 0, "largest_ml": 0}


@pytest.mark.parametrize("contrast", [None, "t1"])
def test_lesions_need_a_flair(contrast):
    with pytest.raises(FcmsegError, match="need a FLAIR"):
        segmented(patient(LESIONS)[:1], contrast=contrast)


@pytest.mark.parametrize(("case", "least"), [("patient19", 0.75), ("patient07", 0.35)])
def test_real_patients(data, case, least):
    t1, flair, truth = (data / f"mri/ms/{case}/{n}.nii.gz" for n in ("t1", "flair", "lesion"))
    result = fcmseg.segment_brain([t1, flair], lesions=True)
    assert fcmseg.dice(result.labels == 4, fcmseg.load(truth).data > 0)[1] > least
