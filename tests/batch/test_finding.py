import shutil

import pytest
from pydicom.data import get_testdata_file

import fcmseg
from fcmseg.errors import InputError, MissingFileError, OptionError
from tests.batch.cohorts import touch


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(inputs, **options):
        batch = fcmseg.run_batch("brain", inputs, "out", dry_run=True, **options)
        assert not (tmp_path / "out").exists()
        return {case.id: case for case, _ in batch.plan}

    return plan


def test_files_globs_and_folders_give_each_case_once(plan, tmp_path):
    touch(tmp_path, "a.nii.gz", "more/b.nii", "more/deep/c.nrrd", "more/notes.md", "more/._b.nii")
    assert list(plan(["a.nii.gz", "more", "**/*.nii*"])) == ["a", "b", "c"]


def test_a_list_holds_the_channels_of_one_case(plan, tmp_path):
    touch(tmp_path, "p1_t1.nii", "p1_t2.nii")
    assert len(plan([["p1_t1.nii", "p1_t2.nii"]])["p1"].images) == 2


def test_a_name_with_brackets_is_not_a_glob(plan, tmp_path):
    touch(tmp_path, "scan[1].nii", "scan1.nii", "scan[1]_m.nii")
    (case,) = plan("scan[1].nii", mask="{stem}_m.*").values()
    assert (case.id, case.files["mask"].name) == ("scan[1]", "scan[1]_m.nii")


def test_companions_are_not_cases(plan, tmp_path):
    touch(tmp_path, "d/a.hdr", "d/a.img", "d/b.nii", "d/b.json", "d/c.mhd", "d/c.raw")
    assert list(plan("d")) == list(plan("d/*")) == ["a", "b", "c"]


def test_a_folder_s_masks_are_left_out_unless_named(plan, tmp_path):
    touch(tmp_path, "d/a.nii", "d/a_mask.nii", "d/a_prob_gm.nii", "d/unmask.nii")
    assert list(plan("d")) == ["a", "unmask"]
    assert list(plan("d/a_mask.nii")) == ["a_mask"]


def test_a_link_back_up_is_followed_once(plan, tmp_path):
    touch(tmp_path, "d/a.nii")
    (tmp_path / "d/loop").symlink_to(tmp_path / "d")
    assert list(plan("d")) == ["a"]


def test_a_dicom_series_is_one_case(plan, tmp_path):
    for name in ("p1/t1/1.dcm", "p1/t1/2.dcm", "p2/t1/IM1", "p2/t1/IM2"):
        touch(tmp_path / "d", name)
        shutil.copy(get_testdata_file("MR_small.dcm", download=False), tmp_path / "d" / name)
    found = {name: case.images for name, case in plan("d").items()}
    assert found == {"p1_t1": (tmp_path / "d/p1/t1",), "p2_t1": (tmp_path / "d/p2/t1",)}
    assert len(plan("d/*/t1/*")) == 2


def test_namesakes_take_on_their_folders(plan, tmp_path):
    touch(tmp_path, "d/s1/anat/t1.nii", "d/s2/anat/t1.nii", "d/other.nii")
    assert set(plan("d")) == {"s1_anat_t1", "s2_anat_t1", "other"}


def test_no_two_names_differ_only_by_case_or_extension(plan, tmp_path):
    touch(tmp_path, "d/a/t1.nii", "d/a/t1.nii.gz", "d/b/T1.nii", "d/a_t1.nii")
    assert len({case.stem.lower() for case in plan("d").values()}) == 4


@pytest.mark.parametrize(
    ("pattern", "mask"),
    [
        ("{dir}/{stem}_roi.nii", "d/s1/p1_t1_roi.nii"),
        ("m/{prefix}.nii", "m/p1.nii"),
        ("m/{folder}/*.nii*", "m/s1/any.nii.gz"),
        ("m/all.nii", "m/all.nii"),
    ],
)
def test_a_pattern_pairs_a_mask_which_is_then_no_case(plan, tmp_path, pattern, mask):
    touch(tmp_path, "d/s1/p1_t1.nii", mask)
    (case,) = plan("d/**/*.nii", mask=pattern).values()
    assert case.files == {"mask": tmp_path / mask}


def test_a_missing_or_doubtful_mask_fails_its_case_only(plan, tmp_path):
    touch(tmp_path, "d/a.nii", "d/b.nii", "d/c.nii", "m/a.nii", "m/c.nii", "m/c.nrrd")
    cases = plan("d", mask="m/{stem}.*")
    assert cases["a"].problem is None
    assert "does not exist" in cases["b"].problem
    assert "matches both" in cases["c"].problem


@pytest.mark.parametrize(
    ("inputs", "options", "error", "words"),
    [
        ("x*.nii", {}, MissingFileError, "no file matches"),
        ("absent.nii", {}, MissingFileError, "does not exist"),
        ("empty", {}, InputError, "no images"),
        ([], {}, InputError, "no images"),
        ("d", {"mask": "{name}.nii"}, OptionError, "unknown field"),
        ("d", {"mask": "typo.nii"}, MissingFileError, "typo.nii"),
        ("d", {"mask": "{stem}_typo.nii"}, InputError, "none of the 2 cases"),
        ("d", {"participants": "01"}, OptionError, "BIDS"),
        ("d", {"jobs": 0}, OptionError, "jobs"),
    ],
)
def test_what_would_fail_every_case_is_refused(plan, tmp_path, inputs, options, error, words):
    touch(tmp_path, "d/a.nii", "d/b.nii", "empty/notes.md")
    with pytest.raises(error, match=words):
        plan(inputs, **options)


@pytest.mark.parametrize(
    "text",
    [
        "id,images,mask\n007,d/a.nii;d/b.nii,m.nii\n",
        '\ufeffID;Images;Mask\r\n007;"d/a.nii;d/b.nii";m.nii\r\n;;\r\n',
        "id, images, mask\n007, d/a.nii d/b.nii, m.nii",
        'Subject ID,Image paths,Brain mask,Age\n007,"d\\a.nii, d\\b.nii",m.nii,54\n',
        "My cohort\n\nid\timage1\timage2\tmask\treference\n007\td/a.nii\td/b.nii\tm.nii\tn/a\n",
    ],
)
def test_a_manifest_as_people_save_it(plan, tmp_path, text):
    study = tmp_path / "study"
    touch(study, "d/a.nii", "d/b.nii", "m.nii")
    (study / "cases.csv").write_bytes(text.encode())
    case = plan("study/cases.csv")["007"]
    assert case.images == (study / "d/a.nii", study / "d/b.nii")
    assert case.files == {"mask": study / "m.nii"}


def test_a_manifest_s_columns_name_the_contrasts(plan, tmp_path):
    touch(tmp_path, "a.nii", "b.nii")
    (tmp_path / "cases.csv").write_text("id,FLAIR,T1w\none,a.nii,b.nii\ntwo,,b.nii\nnone,,\n")
    cases = plan("cases.csv")
    assert cases["one"].options == {"contrast": ["flair", "t1"]}
    assert cases["two"].options == {"contrast": ["t1"]}
    assert "row 4 names no image" in cases["none"].problem


def test_a_manifest_s_ids_cannot_leave_the_folder(plan, tmp_path):
    touch(tmp_path, "a.nii")
    (tmp_path / "cases.csv").write_text(f"id,images\n../up,a.nii\n_._up,a.nii\n{'é' * 300},a.nii\n")
    stems = [case.stem for case in plan("cases.csv").values()]
    assert len(set(stems)) == 3
    assert not any("/" in stem or stem[0] == "." or len(stem.encode()) > 200 for stem in stems)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"id,images\na,a.nii\nb,a.nii\na,a.nii\n", "rows 2 and 4"),
        (b"id,age\na,old\n", "no column called images"),
        (b"id,images\nRen\xe9,a.nii\n", "--encoding"),
    ],
)
def test_a_bad_manifest_is_refused(plan, tmp_path, text, words):
    touch(tmp_path, "a.nii")
    (tmp_path / "cases.csv").write_bytes(text)
    with pytest.raises(InputError, match=words):
        plan("cases.csv")


def test_notes_among_the_scans_do_not_stop_the_batch(plan, tmp_path):
    touch(tmp_path, "d/a.nii", "d/notes.txt")
    with pytest.warns(fcmseg.FcmsegWarning, match="notes.txt"):
        assert list(plan("d/*")) == ["a"]
    with pytest.raises(InputError, match=r"notes\.txt"):
        plan("d/notes.txt")


def test_screenshots_are_not_cases(plan, tmp_path):
    touch(tmp_path, "d/photo.png", "d/series/screen.jpg")
    shutil.copy(get_testdata_file("MR_small.dcm", download=False), tmp_path / "d/series/1.dcm")
    assert list(plan("d")) == ["series"]
    pictures = fcmseg.run_batch("segment", "d", "out", n_clusters=2, dry_run=True)
    assert [case.id for case, _ in pictures.plan] == ["photo", "series"]


def test_a_manifest_s_cell_may_be_a_glob_of_bands(plan, tmp_path):
    touch(tmp_path, "d/may/B2.tif", "d/may/B1.tif", "d/may/QA.tif")
    (tmp_path / "d/scenes.csv").write_text("id,images\nmay,may/B*.tif\n")
    assert [path.name for path in plan("d/scenes.csv")["may"].images] == ["B1.tif", "B2.tif"]


@pytest.mark.parametrize("header", ["", "images\n"])
@pytest.mark.parametrize("lines", [["a.nii"], ["a.nii", "b.nii"], ["a.nii;c.nii", "b.nii;c.nii"]])
def test_a_bare_list_of_paths_is_a_manifest(plan, tmp_path, header, lines):
    touch(tmp_path, "a.nii", "b.nii", "c.nii")
    (tmp_path / "list.txt").write_text(header + "\n".join(lines))
    assert [";".join(p.name for p in case.images) for case in plan("list.txt").values()] == lines


@pytest.mark.parametrize(("cell", "roles"), [("truth.nii", ["reference"]), ("control", [])])
def test_a_column_called_label_is_the_reference_if_it_names_files(plan, tmp_path, cell, roles):
    touch(tmp_path, "a.nii", "truth.nii")
    (tmp_path / "cases.csv").write_text(f"image,label\na.nii,{cell}\n")
    assert list(plan("cases.csv")["a"].files) == roles


def test_an_id_that_the_locale_cannot_spell_still_names_files(plan, tmp_path, monkeypatch):
    touch(tmp_path, "a.nii")
    (tmp_path / "cases.csv").write_text("id,images\nMüller,a.nii\n", encoding="utf-8")
    monkeypatch.setattr("sys.getfilesystemencoding", lambda: "ascii")
    assert plan("cases.csv")["Müller"].stem == "M_ller"
