"""Warm processes that take one case at a time, and whose death costs nothing else.

They are not `multiprocessing`'s: its pools break as a whole when one process dies, and run the
caller's script again in each child.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from fcmseg.batch.task import Outcome, Task

_ENVIRONMENT = {
    # The libraries' own thread pools would only fight the other jobs for cores.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # Bytes. glibc then keeps one case's memory for the next, which saves faulting it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}
_JOB_BYTES = 1 << 30  # about twice what a worker needs for a 1 mm brain
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def share_cores(cores: int, cases: int, jobs: int | None, threads: int | None) -> tuple[int, int]:
    """Jobs, and threads for each. Jobs come first: they share no serial steps."""
    jobs = min(jobs or max(cores // (threads or 1), 1), cores, cases)
    return jobs, min(threads or cores, cores // jobs)


def jobs_in_memory() -> int:
    """A laptop can have more cores than it has room for cases."""
    limits = [sys.maxsize]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):  # absent, or "max"
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return max(min(limits) // _JOB_BYTES, 1)


class Worker:
    """Its process starts with the first task, and again after dying."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._starting = threading.Lock()

    def run(self, task: Task, threads: int, timeout: float | None) -> Outcome:
        process = self._running()
        assert process.stdin and process.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            process.kill()

        timer = threading.Timer(timeout or 0, give_up)
        try:
            if timeout:
                timer.start()
            pickle.dump((task, threads), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            _end(process)
            if late.is_set():
                return Outcome("failed", f"it took over {timeout:g} s; raise --timeout.", timeout)
            return Outcome("crashed", _cause_of_death(process.returncode))
        finally:
            timer.cancel()

    def close(self) -> None:
        """Stop at once, even in the middle of a case."""
        with self._starting:
            self._closed = True
        if self._process:
            _end(self._process)

    def _running(self) -> "subprocess.Popen[bytes]":
        with self._starting:
            if self._closed:
                raise RuntimeError("the worker is closed")
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "fcmseg.batch.serve"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    start_new_session=True,  # Ctrl-C is for the batch, which ends its workers
                )
            return self._process


class LocalPool:
    """Workers on this machine."""

    def __init__(self, jobs: int, threads: int, timeout: float | None) -> None:
        self._jobs, self._threads, self._timeout = jobs, threads, timeout

    def outcomes(
        self, tasks: Sequence[Task], *, alone: bool = False
    ) -> Generator[tuple[Task, Outcome]]:
        """In the order in which they finish. `alone` runs one at a time, with all the memory."""
        workers = [Worker() for _ in range(1 if alone else self._jobs)]
        idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in workers:
            idle.put(worker)

        def send(task: Task) -> tuple[Task, Outcome]:
            worker = idle.get()
            try:
                return task, worker.run(task, self._threads, self._timeout)
            finally:
                idle.put(worker)

        senders = ThreadPoolExecutor(len(workers))
        try:
            for future in as_completed([senders.submit(send, task) for task in tasks]):
                yield future.result()
        finally:
            senders.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.close()
            senders.shutdown()


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()


def _cause_of_death(code: int) -> str:
    if code == -9:
        return "its worker was killed, most often for want of memory; try a larger machine."
    how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
    return f"its worker crashed ({how}); check the file with `fcmseg info`."
