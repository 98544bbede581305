import json

import pytest
from bidsschematools.schema import load_schema
from bidsschematools.validator import validate_bids

import fcmseg
from fcmseg.errors import FcmsegWarning, InputError, OptionError, OutputExistsError
from tests.batch.cohorts import bids_dataset, brain, statuses

SCANS = (
    "sub-01/anat/sub-01_T1w.nii.gz",
    "sub-02/ses-a/anat/sub-02_ses-a_acq-fast_run-1_T1w.nii.gz",
    "sub-02/ses-b/anat/sub-02_ses-b_desc-preproc_T1w.nii",
)


def plan(root, **options):
    batch = fcmseg.run_batch("brain", root, root / "derivatives/fcmseg", dry_run=True, **options)
    return {case.id: case for case, _ in batch.plan}


def test_derivatives_follow_the_schema(in_process, tmp_path):
    root = bids_dataset(tmp_path / "raw", *SCANS)
    for scan in SCANS:
        brain(root / scan)
    out = root / "derivatives/fcmseg"
    fcmseg.run_batch("brain", root, out, save_bias=True, uncertainty=True)
    assert list(statuses(out).values()) == ["ok"] * 3

    report = validate_bids(str(out))
    assert len(report["match_listing"]) > 3 * 9
    assert report["path_tracking"] == []  # the files that match no rule
    anat = out / "sub-01/anat"
    for name in ("dseg", "label-CSF_probseg", "label-GM_probseg", "label-WM_probseg"):
        assert fcmseg.load(anat / f"sub-01_{name}.nii.gz").data.any()
        sidecar = json.loads((anat / f"sub-01_{name}.json").read_text())
        assert sidecar["Sources"] == [f"bids:raw:{SCANS[0]}"]
        assert sidecar.keys() <= {one["name"] for one in load_schema().objects.metadata.values()}
    description = json.loads((out / "dataset_description.json").read_text())
    assert description["DatasetType"] == "derivative"
    assert (out / description["DatasetLinks"]["raw"]).resolve() == root
    assert (out / "dseg.tsv").read_text().splitlines()[2].startswith("2\tGrey matter\tGM\t#")
    listed = json.loads((anat / "sub-01_result.json").read_text())["files"]
    assert set(listed) == {path.name for path in anat.iterdir()}
    assert fcmseg.run_batch("brain", root, out, save_bias=True, uncertainty=True).done == []


def test_participants_are_picked_with_or_without_their_prefix(tmp_path):
    root = bids_dataset(tmp_path, *SCANS)
    assert list(plan(root, participants="01")) == ["sub-01"]
    assert len(plan(root, participants=["sub-02"])) == 2
    with pytest.raises(InputError, match="has no sub-1;"):
        plan(root, participants="1")


def test_contrasts_are_paired_within_a_session(tmp_path):
    names = ["1_run-1_T1w", "1_run-2_T1w", "1_run-1_FLAIR", "1_run-2_FLAIR", "1_part-phase_T1w"]
    names += ["2_T1w", "2_acq-3d_FLAIR", "3_T1w", "4_T2w"]
    root = bids_dataset(tmp_path, *(f"sub-{name[0]}/anat/sub-{name}.nii" for name in names))
    with pytest.warns(FcmsegWarning, match="sub-4"):
        cases = plan(root, contrast="t1,flair")
    assert "no FLAIR" in cases.pop("sub-3").problem
    assert {name: case.images[1].stem for name, case in cases.items()} == {
        "sub-1_run-1": "sub-1_run-1_FLAIR",
        "sub-1_run-2": "sub-1_run-2_FLAIR",
        "sub-2": "sub-2_acq-3d_FLAIR",
    }


def test_masks_are_found_by_subject_and_session(tmp_path):
    root = bids_dataset(tmp_path, SCANS[1], "derivatives/bet/02-a.nii")
    (case,) = plan(root, mask=root / "derivatives/bet/{subject}-{session}.nii").values()
    assert case.files["mask"].name == "02-a.nii"


def test_what_would_spoil_a_dataset_is_refused(tmp_path):
    root = bids_dataset(tmp_path, *SCANS)
    with pytest.raises(OutputExistsError, match="another BIDS dataset"):
        fcmseg.run_batch("brain", root, root, overwrite=True)
    with pytest.raises(OptionError, match="NIfTI"):
        plan(root, format="nrrd")
