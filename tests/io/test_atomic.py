import pytest

from fcmseg.errors import OptionError, OutputExistsError, WriteError
from fcmseg.io.atomic import check_free, staged


def write(folder, names, text, **options):
    with staged(folder, names, **options) as scratch:
        for name in names:
            (scratch / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_outputs_are_replaced_only_when_asked(tmp_path):
    folder = tmp_path / "new" / "out"
    write(folder, ["a", "b"], "old")
    with pytest.raises(OutputExistsError, match="--overwrite"):
        write(folder, ["c", "b"], "new")
    write(folder, ["a"], "new", overwrite=True)
    assert contents(folder) == {"a": "new", "b": "old"}


def test_an_interrupted_write_changes_nothing(tmp_path):
    write(tmp_path, ["a", "b"], "old")
    with pytest.raises(KeyboardInterrupt), staged(tmp_path, ["a", "b"], overwrite=True) as scratch:
        (scratch / "a").write_text("new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old", "b": "old"}


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(OutputExistsError), staged(tmp_path, ["a"]) as scratch:
        (scratch / "a").write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert contents(tmp_path) == {"a": "theirs"}


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    write(tmp_path / "out", ["a"], "input")
    (tmp_path / "link").symlink_to(tmp_path / "out" / "a")
    with pytest.raises(OutputExistsError, match="is an input"):
        write(tmp_path / "out", ["a"], "new", overwrite=True, inputs=[tmp_path / "link"])


def test_what_cannot_be_written_is_refused_beforehand(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WriteError, match="not a folder"):
        check_free(tmp_path / "file" / "out", ["a"])
    with pytest.raises(OptionError, match="plain file name"):
        check_free(tmp_path, ["../a"])
