"""Install fcmseg into `.venv`, then segment the sample brain or run the tests.

    python scripts/quickstart.py demo
    python scripts/quickstart.py test [pytest's options]

Needs only Python 3.11 or newer, and prints each command that it runs.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = Path(".venv", "Scripts" if os.name == "nt" else "bin")
DEMO = (
    "brain data_samples/brain_t1.nii.gz --reference data_samples/brain_labels.nii.gz "
    "-o out/demo --overwrite"
)
TASKS = {
    "demo": (".", [PROGRAMS / "fcmseg", *DEMO.split()]),
    "test": (".[test]", [PROGRAMS / "pytest", "-n", "auto", "--dist", "loadfile"]),
}


def run(*command):
    print("$", *command, file=sys.stderr, flush=True)
    if code := subprocess.call(command):
        sys.exit(code)


def main(task=None, *options):
    if task not in TASKS or sys.version_info < (3, 11):
        sys.exit(__doc__)
    os.chdir(ROOT)
    requirement, command = TASKS[task]
    if not PROGRAMS.is_dir():
        run(sys.executable, "-m", "venv", ".venv")
    run(PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--editable", requirement)
    run(*command, *options)


if __name__ == "__main__":
    main(*sys.argv[1:])
