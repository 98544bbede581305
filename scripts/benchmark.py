"""Reproduce every figure in docs/benchmarks.md, on a machine that is doing nothing else.

    FCMSEG_DATA=... python scripts/benchmark.py [TOPIC...]

The peers' requirements conflict, so they are installed into two environments under `build/`.
Each topic has a script of its own, which can also run single sections.
"""

import os
import subprocess
import sys
from pathlib import Path

from timing import evaluation_data

ROOT = Path(__file__).resolve().parents[1]
# What pip is given, call by call. The two packages pin versions that they do not need.
ENVIRONMENTS = {
    "peers": [
        [".[test]", "medpy", "pydantic", "scikit-fuzzy", "tabulate", "tqdm", "typer"],
        ["--no-deps", "fuzzy-c-means", "tribble-clustering"],
    ],
    "ants": [[".", "antspyx", "psutil"]],
}
TOPICS = {
    "engine": ("peers", []),
    "brain": ("ants", ["--peer", "n4", "tuned", "alone", "--cache", ROOT / "build" / "atropos"]),
    "head": ("peers", []),
    "segment": ("peers", []),
    "tables": ("peers", []),
    "io": ("peers", []),
    "scoring": ("peers", []),
    "batch": ("ants", []),
    "sizes": ("peers", []),
}


def python_of(environment):
    folder = ROOT / "build" / environment
    python = folder / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    for packages in ENVIRONMENTS[environment]:
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], cwd=ROOT, check=True)
    return python


def main(*topics):
    if not set(topics) <= set(TOPICS):
        sys.exit(f"{__doc__}\nThe topics are: {', '.join(TOPICS)}.")
    evaluation_data()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they can slow the peers
        os.environ.pop(name, None)
    chosen = {topic: TOPICS[topic] for topic in topics or TOPICS}
    pythons = {name: python_of(name) for name in {name for name, _ in chosen.values()}}
    for topic, (environment, options) in chosen.items():
        print(f"\n# {topic}", flush=True)
        script = ROOT / "scripts" / f"benchmark_{topic}.py"
        subprocess.run([pythons[environment], script, *options], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
