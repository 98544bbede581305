import pytest

from fcmseg.errors import FcmsegWarning, InputError
from fcmseg.jobs.scoring.pairing import pair_files


@pytest.fixture
def paired(tmp_path):
    """{case: its prediction, or else the error}, for folders with these files."""

    def paired(predicted, reference, **options):
        for folder, names in (("p", predicted), ("r", reference)):
            for name in names.split():
                (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / folder / name).touch()
        return {
            one.name: one.error or one.predicted.relative_to(tmp_path / "p").as_posix()
            for one in pair_files(tmp_path / "p", tmp_path / "r", **options)
        }

    return paired


def test_a_number_is_not_taken_for_a_longer_one(paired):
    found = paired("c_10_pred.nii c_1_pred.nii c_1_2_pred.nii", "c_1.mha c_10.mha c_1_2.mha")
    assert found == {case: f"{case}_pred.nii" for case in ("c_1", "c_10", "c_1_2")}


def test_only_labels_are_taken_from_a_folder_of_results(paired):
    results = "a_t1_labels.nii.gz a_t1_prob_gm.nii.gz a_t1_qc.png a_t1_mask.nii.gz ._a_labels.nii"
    assert paired(results, "a/labels.nii.gz a/t1.nii.gz") == {"a": "a_t1_labels.nii.gz"}


def test_bids_folders_and_flat_names_find_each_other(paired):
    found = paired(
        "sub-01_ses-1_T1w_labels.nii sub-01_ses-2_T1w_labels.nii",
        "sub-01/ses-1/anat/sub-01_ses-1_desc-x_dseg.nii sub-01/ses-2/anat/sub-01_ses-2_dseg.nii",
    )
    assert list(found.values()) == ["sub-01_ses-1_T1w_labels.nii", "sub-01_ses-2_T1w_labels.nii"]


def test_maps_are_paired_by_class(paired):
    found = paired(
        "a_prob_gm.nii a_prob_wm.nii a_labels.nii", "a/pve_gm.nii a/pve_wm.nii", soft=True
    )
    assert found == {"a/pve_gm": "a_prob_gm.nii", "a/pve_wm": "a_prob_wm.nii"}


def test_an_analyze_pair_is_one_case(paired):
    assert paired("a.hdr a.img", "a.hdr a.img") == {"a": "a.img"}


def test_what_is_missing_or_ambiguous_is_never_guessed(paired):
    with pytest.warns(FcmsegWarning, match="1 of 5 predictions"):
        found = paired("a.nii b_x.nii b_y.nii d.nii z.nii", "a.nii b.nii c.nii d_1.nii d_2.nii")
    assert found["a"] == "a.nii"
    assert "fits both" in found["b"]
    assert "no prediction" in found["c"]
    assert "another reference" in found["d_1"]


def test_folders_with_nothing_in_common_are_refused(paired):
    with pytest.raises(InputError, match="a against b"):
        paired("a.nii", "b.nii")
