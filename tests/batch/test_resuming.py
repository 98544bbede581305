import errno
import json
import os
import shutil
from itertools import count
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import fcmseg
from fcmseg.errors import InputError, OptionError, OutputExistsError, WriteError
from tests.batch.cohorts import brain, brain_labels, cohort, images, save, statuses, summary

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def scans(tmp_path):
    return cohort(tmp_path / "scans", 2)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def batch(scans, out):
    return lambda inputs=scans, **options: fcmseg.run_batch("brain", inputs, out, **options)


def test_a_case_gives_what_the_single_command_gives(batch, scans, out, tmp_path):
    reference = save(tmp_path / "truth.nii", brain_labels())
    rows = batch(reference=reference).rows
    alone = fcmseg.segment_brain(scans[1], reference=reference)
    assert np.array_equal(fcmseg.load(out / "case1_labels.nii.gz").data, alone.labels)
    assert rows[1]["gm_ml"] == pytest.approx(alone.sizes[2].amount)
    assert float(summary(out)["case1"]["dice_wm"]) == pytest.approx(alone.scores.labels[3].dice)


def test_finished_cases_are_skipped(batch, out):
    assert batch().done == ["case0", "case1"]
    table = summary(out)
    assert batch().done == []
    assert summary(out) == table
    assert batch(overwrite=True).done == ["case0", "case1"]


def test_new_content_is_noticed_behind_the_old_size_and_time(batch, tmp_path):
    scan = brain(tmp_path / "plain.nii", 1)
    batch([scan])
    before = scan.stat()
    os.utime(brain(scan, 2), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert batch([scan], dry_run=True).plan[0][1] == "inputs changed"
    assert batch([scan]).done == ["plain"]


def test_a_changed_half_of_a_pair_is_noticed(batch, scans, tmp_path):
    for scan in scans:
        nib.save(nib.load(scan), tmp_path / f"{scan.name[:5]}.hdr")
    batch([tmp_path / "case0.hdr"])
    shutil.copy(tmp_path / "case1.img", tmp_path / "case0.img")
    assert batch([tmp_path / "case0.hdr"]).done == ["case0"]


def test_a_changed_mask_is_noticed(batch, scans, tmp_path):
    mask = save(tmp_path / "mask.nii", np.sign(brain_labels()))
    batch(scans[:1], mask=mask)
    save(mask, (brain_labels() > 1).astype(np.uint8))
    assert batch(scans[:1], mask=mask).done == ["case0"]


def test_touched_or_moved_inputs_are_not_redone(batch, scans, out, tmp_path):
    batch()
    scans[0].touch()
    assert batch().done == []
    moved = scans[0].parent.rename(tmp_path / "elsewhere")
    assert batch(moved).done == []
    assert summary(out)["case0"]["images"] == str(moved / "case0.nii.gz")


def test_new_settings_leave_no_file_of_the_old(batch, out):
    batch(uncertainty=True)
    assert batch().done == ["case0", "case1"]
    assert not list(out.glob("*uncertainty*"))


def test_lost_outputs_are_made_again_and_edited_ones_kept_aside(batch, out):
    batch()
    whole = images(out)
    (out / "case0_prob_gm.nii.gz").unlink()
    (out / "case1_labels.nii.gz").write_bytes(b"corrected")
    assert batch().done == ["case0", "case1"]
    assert images(out) == whole
    assert (out / "case1_labels.nii.gz.old").read_bytes() == b"corrected"


def test_a_case_that_turns_bad_leaves_no_result_that_passes_for_its_own(batch, scans, out):
    batch()
    scans[0].write_bytes(b"not an image")
    assert list(batch().failed) == ["case0"]
    assert statuses(out) == {"case0": "failed", "case1": "ok"}
    assert {path.suffix for path in out.glob("case0*")} == {".old"}
    scans[0].unlink()
    batch(scans[1:])
    assert statuses(out) == {"case1": "ok"}


@pytest.mark.parametrize("options", [{"contrast": "t9"}, {"colour": "red"}])
def test_wrong_options_cost_no_earlier_result(batch, out, options):
    batch()
    with pytest.raises(OptionError):
        batch(**options)
    assert statuses(out) == {"case0": "ok", "case1": "ok"}
    assert batch().done == []


def test_namesakes_of_separate_runs_keep_their_own_results(batch, out, tmp_path):
    first, second = (brain(tmp_path / name / "t1.nii", seed) for seed, name in enumerate("ab"))
    batch([first])
    first.unlink()  # as when each job works from a copy on its node
    batch([second])
    assert statuses(out) == {"t1": "ok", "b_t1": "ok"}
    assert batch([second]).done == []


def test_results_among_the_inputs_are_not_cases(scans):
    folder = scans[0].parent
    fcmseg.run_batch("brain", folder, folder)
    for inputs in (folder, folder / "*"):
        assert [state for _, state in fcmseg.run_batch("brain", inputs, folder).plan] == [
            "finished"
        ] * 2


def test_files_that_no_batch_wrote_are_not_replaced(batch, out):
    out.mkdir()
    (out / "summary.csv").write_text("mine")
    with pytest.raises(OutputExistsError):
        batch()
    (out / "summary.csv").rename(out / "case0_labels.nii.gz")
    for _ in range(2):
        assert "--overwrite" in batch().failed["case0"]
        assert (out / "case0_labels.nii.gz").read_text() == "mine"
    assert not batch(overwrite=True).failed


def test_records_are_versioned(batch, out):
    batch()
    record = out / ".fcmseg/cases/case0.json"
    assert json.loads(record.read_text())["format_version"] == 1
    record.write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="newer fcmseg"):
        batch()


def test_a_disk_that_fills_at_any_step_loses_nothing(batch, scans, out, monkeypatch):
    batch(scans[:1])
    right, move = images(out), Path.replace
    for room in count():
        moves = count()

        def filling(path, target, moves=moves, room=room):
            # A case's own files are made in a scratch folder, where a failure is the plain kind.
            if "unfinished" not in Path(target).parts and next(moves) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            return move(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", filling)
            try:
                batch(scans[:1], overwrite=True)
                break
            except WriteError as error:
                assert "No space left" in str(error)
        if (out / "case0_result.json").exists() or (out / "summary.csv").exists():
            assert images(out) == right
        assert not batch(scans[:1]).failed
        assert images(out) == right
    assert room > len(right)


def test_names_stay_text_in_the_summary(batch, out, tmp_path):
    odd = ["=1+1", 'a,"b"', "<b>é", os.fsdecode(b"\xff")]
    batch([brain(tmp_path / f"{name}.nii") for name in odd])
    assert statuses(out) == dict.fromkeys(["'=1+1", 'a,"b"', "<b>é", "\\udcff"], "ok")


def test_a_project_copied_whole_is_the_same_cohort(tmp_path):
    cohort(tmp_path / "here/scans", 2)
    fcmseg.run_batch("brain", tmp_path / "here/scans", tmp_path / "here/out")
    there = shutil.copytree(tmp_path / "here", tmp_path / "there")
    brain(there / "scans/case1.nii.gz", 7)
    assert fcmseg.run_batch("brain", there / "scans", there / "out").done == ["case1"]
    assert statuses(there / "out") == {"case0": "ok", "case1": "ok"}


def test_no_correction_is_ever_lost(batch, scans, out):
    labels, corrections = out / "case0_labels.nii.gz", []
    for seed in range(2):
        batch(scans[:1], random_state=seed)
        corrections.append(bytes([seed]) * labels.stat().st_size)  # only the content tells
        labels.write_bytes(corrections[-1])
    batch(scans[:1])
    kept = [(out / f"case0_labels.nii.gz{end}").read_bytes() for end in (".old", ".2.old")]
    assert kept == corrections


def test_a_fault_of_the_whole_command_costs_no_earlier_result(batch, scans, out, tmp_path):
    (tmp_path / "empty.nii").touch()
    inputs = [tmp_path / "empty.nii", *scans]
    batch(inputs)
    (tmp_path / "mask.nii").write_bytes(b"not an image")
    for wrong in ({"mask": tmp_path / "mask.nii"}, {"contrast": "t9"}):
        assert len(batch(inputs, **wrong).failed) == 3
        assert not list(out.glob("*.old"))
    assert batch(inputs).done == []
    assert statuses(out) == {"case0": "ok", "case1": "ok", "empty": "failed"}


def test_a_failure_taken_off_the_manifest_leaves_the_summary(batch, scans, out, tmp_path):
    manifest = tmp_path / "cases.csv"
    manifest.write_text(f"id,images\ngood,{scans[0]}\nlost,nowhere.nii\n")
    assert list(batch(manifest).failed) == ["lost"]
    manifest.write_text(f"id,images\ngood,{scans[0]}\n")
    batch(manifest)
    assert statuses(out) == {"good": "ok"}
