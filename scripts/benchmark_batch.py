"""Batches: cases per hour, scaling, memory, resuming and recovery from kills.

    python scripts/benchmark_batch.py [throughput scaling memory resuming kills] [--small]

`throughput` needs antspyx, here or in `--peer-python`. Every section needs psutil.
fcmseg's times are of whole commands.
"""

import argparse
import gzip
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import mean

import nibabel as nib
import psutil
from timing import evaluation_data

from fcmseg.core.threads import usable_cores

SAMPLE = Path(__file__).parents[1] / "data_samples/brain_t1.nii.gz"
ANTS = """
import sys, time, ants
began = time.perf_counter()
scan = ants.image_read(sys.argv[1])
mask = (scan > 0).clone("float")
corrected = ants.n4_bias_field_correction(scan, mask)
found = ants.atropos(a=corrected, x=mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
for number, image in enumerate([found["segmentation"], *found["probabilityimages"]]):
    ants.image_write(image, f"{sys.argv[2]}/{number}.nii.gz")
print(time.perf_counter() - began)
"""


def cohort(folder, sources, count):
    folder.mkdir()
    for number in range(count):
        shutil.copy(sources[number % len(sources)], folder / f"case{number:04}.nii.gz")
    return folder


def millimetre_brains():
    scans = sorted((evaluation_data() / "mri/simulated").glob("*/t1.nii.gz"))
    return [scan for scan in scans if max(nib.load(scan).header.get_zooms()[:3]) == 1]


def start(scans, output, *options):
    command = [sys.executable, "-m", "fcmseg", "batch", "brain", scans, "-o", output, "-q"]
    return psutil.Popen([*command, *options], stdout=subprocess.DEVNULL)


def seconds(scans, output, *options):
    began = time.perf_counter()
    assert start(scans, output, *options).wait() == 0
    return time.perf_counter() - began


def throughput(folder, options):
    """The peer gets the same brains, and the same cores both ways: as threads and as processes."""
    cores = usable_cores()
    brains, count = (millimetre_brains() * cores)[:cores], options.sized(20) * cores
    ours = 3600 * count / seconds(cohort(folder / "scans", brains, count), folder / "out")
    print(f"fcmseg batch, {count} cases on {cores} cores: {ours:,.0f} cases per hour")
    for jobs in [cores] if options.small else sorted({1, cores}):
        peer = partial(peer_seconds, options.peer_python, folder, cores // jobs)
        with ThreadPoolExecutor(jobs) as pool:
            theirs = 3600 * jobs / mean(pool.map(peer, brains))
        print(
            f"N4 + Atropos, {jobs} at a time: {theirs:,.0f} an hour; "
            f"ratio {ours / theirs:.1f} (target 20)"
        )


def peer_seconds(python, folder, threads, brain):
    """Without the time that importing the peer takes."""
    command = [python, "-c", ANTS, brain, tempfile.mkdtemp(dir=folder)]
    limit = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(threads)}
    return float(subprocess.check_output(command, env=os.environ | limit).split()[-1])


def scaling(folder, options):
    count = options.sized(60)
    scans = cohort(folder / "scans", millimetre_brains(), count)
    one = seconds(scans, folder / "one", "--jobs", "1", "--threads", "1")
    two = seconds(scans, folder / "two", "--jobs", "2", "--threads", "1")
    print(
        f"{count} cases: one job {one:.1f} s, two {two:.1f} s; ratio {one / two:.2f} (target 1.8)"
    )


def memory(folder, options):
    for count in (options.sized(10), options.sized(100)):
        scans = cohort(folder / f"scans{count}", millimetre_brains(), count)
        batch, peaks = start(scans, folder / f"out{count}"), {}
        while batch.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):
                for process in (batch, *batch.children()):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[process.pid] = int(status.split("VmHWM:")[1].split()[0]) / 1000
            time.sleep(0.05)
        assert batch.returncode == 0
        own, worker = peaks.pop(batch.pid), max(peaks.values())
        print(f"{count} cases: the batch peaks at {own:.0f} MB, a worker at {worker:.0f} MB")


def resuming(folder, options):
    """On a 4 mm brain, to finish soon: resuming reads no image, so their size does not count."""
    count = options.sized(1000)
    nib.save(nib.load(SAMPLE).slicer[::2, ::2, ::2], folder / "small.nii.gz")
    scans = cohort(folder / "scans", [folder / "small.nii.gz"], count)
    first = seconds(scans, folder / "out")
    again = min(seconds(scans, folder / "out") for _ in range(3))
    size = (folder / "out/report.html").stat().st_size / 1e6
    print(
        f"{count} cases: {first:.0f} s, then {again:.2f} s to resume (target 5); "
        f"the report is {size:.1f} MB"
    )


def kills(folder, options):
    """Of the batch, with or without its workers, at a random moment after work has begun."""
    times, count = options.sized(20), options.sized(160)
    scans, out = cohort(folder / "scans", [SAMPLE], count), folder / "out"
    seconds(scans, folder / "calm")
    chance = random.Random(0)
    for _ in range(times):
        before = set(out.glob("*_labels.nii.gz"))
        batch = start(scans, out)
        while set(out.glob("*_labels.nii.gz")) <= before:
            assert batch.poll() is None, "the cohort was finished before the last kill"
            time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.4))
        workers = batch.children()
        for victim in chance.choice([[batch], [*workers, batch]]):
            with suppress(psutil.NoSuchProcess):
                victim.kill()
        batch.wait()
        assert not differing(out, folder / "calm"), "a kill left a file that is not whole"
    seconds(scans, out)
    total, wrong = len(list((folder / "calm").glob("*.nii.gz"))), differing(folder / "calm", out)
    print(f"after {times} kills, {total - len(wrong)} of {total} images equal an undisturbed run's")


def differing(some, others):
    def same(path):
        pair = (path, others / path.name)
        return pair[1].exists() and len({gzip.decompress(one.read_bytes()) for one in pair}) == 1

    return [path for path in some.glob("*.nii.gz") if not same(path)]


SECTIONS = {one.__name__: one for one in (throughput, scaling, memory, resuming, kills)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--small", action="store_true", help="a tenth of the cases, as a trial")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with antspyx")
    options = parser.parse_args()
    options.sized = lambda count: count // 10 if options.small else count
    with tempfile.TemporaryDirectory() as folder:
        seconds(SAMPLE, Path(folder))  # compiles the kernels, if that is still to do
    for name in options.sections:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Path(folder), options)


if __name__ == "__main__":
    main()
