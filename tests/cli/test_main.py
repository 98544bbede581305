import os
import shutil
import subprocess
import sys

import pytest

COMMANDS = ["brain", "segment", "score", "info", "fuse", "cluster", "batch"]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, **options)


def test_the_help_says_what_each_command_does(run):
    lines = [line.strip("│ ").split() for line in run("--help").out.splitlines()]
    described = [words[0] for words in lines if len(words) > 3 and words[0] in COMMANDS]
    assert sorted(described) == sorted(COMMANDS)


def test_help_loads_no_heavy_library():
    program = f"""
import sys
from fcmseg.cli.main import main
for command in ["", *{COMMANDS}, "batch brain", "batch segment"]:
    assert main([*command.split(), "--help"]) == 0
sys.exit(" ".join({{"numpy", "numba", "sklearn", "matplotlib", "pandas"}} & set(sys.modules)) or 0)
"""
    done = python("-c", program)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["paint"], 2),
        (["brain", "t1.nii"], 2),
        (["segment", "t1.nii", "-o", "out", "-c", "many"], 2),
        (["brain", "absent.nii", "-o", "out"], 1),
    ],
)
def test_a_failure_is_a_message_and_an_exit_code(arguments, code, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run(*arguments)
    assert (outcome.code, outcome.out) == (code, "")
    assert outcome.err.startswith("error: ")
    assert not list(tmp_path.iterdir())


def test_a_name_that_the_terminal_cannot_show_is_escaped(samples, tmp_path):
    for folder in (folders := [tmp_path / "found", tmp_path / "true"]):
        folder.mkdir()
        shutil.copy(samples / "brain_labels.nii.gz", folder / "Müller.nii.gz")
    done = python("-m", "fcmseg", "score", *folders, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert rb"M\xfcller" in done.stdout


def test_running_out_of_memory_is_one_line(run, samples, tmp_path, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr("fcmseg.jobs.brain.fit_tissues", exhausted)
    code, _, message = run("brain", samples / "brain_t1.nii.gz", "-o", tmp_path)
    assert code == 1
    assert message.startswith("error: out of memory")
