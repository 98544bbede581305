"""What the benchmarks share."""

import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

# A child's peak memory starts at its parent's size, so a small process starts and measures it.
WATCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


def best_seconds(function, repeats=5):
    """The shortest of several calls, which is the one least disturbed by other work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def best_command(*arguments, repeats=3):
    """The seconds and the peak MB of the quickest run of one fcmseg command. Linux only."""
    line = [sys.executable, "-c", WATCHER, sys.executable, "-m", "fcmseg", *map(str, arguments)]
    return min(tuple(map(float, subprocess.check_output(line).split())) for _ in range(repeats))


def run_sections(*sections):
    """Call the functions that the command line names, or else all of them."""
    warnings.simplefilter("ignore")
    by_name = {section.__name__: section for section in sections}
    if not set(sys.argv[1:]) <= set(by_name):
        raise SystemExit(f"The sections are: {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def evaluation_data():
    folder = os.environ.get("FCMSEG_DATA")
    if not folder:
        raise SystemExit("Set FCMSEG_DATA to the evaluation data; see docs/benchmarks.md.")
    return Path(folder)
