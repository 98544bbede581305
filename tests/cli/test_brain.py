import json

import nibabel as nib
import numpy as np
import pytest

from tests.anatomy import brains


@pytest.fixture
def saved(tmp_path):
    def saved(name, array):
        path = tmp_path / f"{name}.nii.gz"
        nib.save(brains.nifti(array), path)
        return path

    return saved


def test_the_main_job_and_its_files(run, saved, tmp_path):
    t1, out = saved("t1", brains.values(bias=0.3)), tmp_path / "out"
    arguments = ("brain", t1, "-o", out, "--reference", saved("truth", brains.labels()))
    outcome = run(*arguments, "--save-bias", "--uncertainty")
    assert outcome.code == 0
    assert all(word in outcome.out for word in ("White matter", "mL", "total", "Dice"))
    maps = ["labels", "prob_csf", "prob_gm", "prob_wm", "bias", "corrected", "uncertainty"]
    names = {f"t1_{end}.nii.gz" for end in maps} | {"t1_qc.png", "t1_result.json"}
    assert {path.name for path in out.iterdir()} == names

    images = {end: nib.load(out / f"t1_{end}.nii.gz") for end in maps}
    np.testing.assert_array_equal(images["labels"].affine, brains.AFFINE)
    assert brains.accuracy(images["labels"].get_fdata()) > 0.99
    gain, inside = images["bias"].get_fdata(), brains.mask()
    assert np.log(gain / brains.gain(0.3))[inside].std() < 0.008
    restored = gain * images["corrected"].get_fdata()
    np.testing.assert_allclose(restored, brains.values(bias=0.3), rtol=1e-5)
    assert json.loads((out / "t1_result.json").read_text())["scores"]["mean_dice"] > 0.95

    again = run(*arguments)
    assert (again.code, "--overwrite" in again.err) == (1, True)


def test_options_reach_the_job(run, saved, tmp_path):
    images = saved("s_t1", brains.values()), saved("s_t2", brains.values("t2", seed=1))
    priors = [saved(f"prior{i}", one) for i, one in enumerate(brains.fractions())]
    outcome = run(
        "brain", *images, "--priors", *priors, "-o", tmp_path, "--contrast", "t1,t2",
        "--mask", saved("mask", brains.labels()), "--no-bias", "--no-smoothing", "--register",
        "--seed", 4, "--threads", 1,
    )  # fmt: skip
    assert outcome.code == 0
    settings = json.loads((tmp_path / "s_result.json").read_text())["settings"]
    expected = {"contrast": ["t1", "t2"], "bias": False, "smoothing": False, "register": True}
    assert settings.items() >= (expected | {"seed": 4, "priors": list(map(str, priors))}).items()


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--contrast", "ct"], 2, "one of t1, t2, pd, flair"),
        (["--contrast", "t1", "--lesions"], 2, "FLAIR"),
        (["--seed", "-1"], 2, "seed"),
        (["--mask", "missing.nii"], 1, "missing.nii"),
    ],
)
def test_refusals_are_one_line_and_write_nothing(run, saved, tmp_path, options, code, message):
    outcome = run("brain", saved("t1", brains.values()), "-o", tmp_path / "out", *options)
    assert (outcome.code, outcome.err.count("\n")) == (code, 1)
    assert message in outcome.err
    assert not (tmp_path / "out").exists()
