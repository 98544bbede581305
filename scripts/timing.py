"""What the benchmarks share."""

import os
import time
from pathlib import Path


def best_seconds(function, repeats=5):
    """The shortest of several calls, which is the one least disturbed by other work."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def evaluation_data():
    folder = os.environ.get("FCMSEG_DATA")
    if not folder:
        raise SystemExit("Set FCMSEG_DATA to the evaluation data; see docs/benchmarks.md.")
    return Path(folder)
