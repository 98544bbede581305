"""Small cohorts, and ways to watch a batch that runs in another process."""

import csv
import gzip
import json
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np

SAMPLES = Path(__file__).parents[2] / "data_samples"


@cache
def coarse(name):
    """The sample at 4 mm."""
    return np.asarray(nib.load(SAMPLES / name).dataobj)[::2, ::2, ::2]


def brain_labels():
    return coarse("brain_labels.nii.gz")


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, np.diag([4.0, 4.0, 4.0, 1.0])), path)
    return path


def brain(path, seed=0):
    values = coarse("brain_t1.nii.gz")
    gain = np.random.default_rng(seed).normal(1, 0.01, values.shape)
    return save(path, (values * gain).astype(np.float32))


def cohort(folder, count):
    return [brain(folder / f"case{number}.nii.gz", number) for number in range(count)]


def touch(folder, *names):
    """Files that are only ever planned with."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name, errors="replace")


def bids_dataset(root, *scans):
    touch(root, *scans)
    description = {"Name": "phantoms", "BIDSVersion": "1.10.0"}
    (root / "dataset_description.json").write_text(json.dumps(description))
    return root


def summary(output):
    with (output / "summary.csv").open(encoding="utf-8", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def statuses(output):
    return {case: row["status"] for case, row in summary(output).items()}


def images(output):
    return {path.name: gzip.decompress(path.read_bytes()) for path in output.glob("*.nii.gz")}


def start(*arguments):
    command = [sys.executable, "-m", "fcmseg", "batch", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return found
