"""Sending cases to a Dask cluster.

A Dask worker hands each case to a process of its own, as this machine does, so that a crash costs
the cluster nothing and the other tasks on that worker go on.
"""

import logging
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from fcmseg.batch.task import Outcome, Task
from fcmseg.batch.workers import Worker
from fcmseg.core.dask import require_dask
from fcmseg.errors import OptionError, UnavailableError

log = logging.getLogger("fcmseg")

_CONNECT_SECONDS = 10  # patience with a scheduler that is starting, against a mistyped address
_idle: SimpleQueue[Worker] = SimpleQueue()  # used on each Dask worker


class ClusterPool:
    def __init__(self, client: Any, jobs: int | None, threads: int, timeout: float | None) -> None:
        self._client, self._jobs, self._limits = client, jobs, (threads, timeout)

    def outcomes(
        self, tasks: Sequence[Task], *, alone: bool = False
    ) -> Generator[tuple[Task, Outcome]]:
        """In the order in which they finish. Dask itself sends a lost worker's case to another."""
        from distributed import KilledWorker, as_completed

        waiting = list(reversed(tasks))
        sent: dict[Any, Task] = {}
        finished = as_completed(loop=self._client.loop)
        try:
            while waiting or sent:
                while waiting and len(sent) < (1 if alone else self._jobs or len(tasks)):
                    future = self._client.submit(run_case, waiting[-1], *self._limits, pure=False)
                    sent[future] = waiting.pop()
                    finished.add(future)
                future = next(finished)
                try:
                    outcome = future.result()
                except KilledWorker:
                    outcome = Outcome(
                        "failed", "every Dask worker that took it died; see their logs."
                    )
                yield sent.pop(future), outcome
        except (CancelledError, OSError) as error:
            raise UnavailableError(
                "the Dask scheduler was lost; run the same command again to resume."
            ) from error
        finally:
            with suppress(OSError):
                self._client.cancel(list(sent))


@contextmanager
def cluster_pool(
    scheduler: Any, jobs: int | None, threads: int | None, timeout: float | None
) -> Iterator[ClusterPool]:
    """`scheduler` is an address, or a `distributed.Client`, which is left open."""
    with ExitStack() as stack:
        client = scheduler
        if not hasattr(client, "submit"):
            client = stack.enter_context(_connected(scheduler))
        if not client.nthreads():
            log.info("The cluster has no workers yet. Waiting for them.")
        try:
            yield ClusterPool(client, jobs, threads or 1, timeout)
        finally:
            with suppress(OSError):
                client.run(close_idle_workers, on_error="ignore")


def run_case(task: Task, threads: int, timeout: float | None) -> Outcome:
    try:
        worker = _idle.get_nowait()
    except Empty:
        worker = Worker()
    try:
        return worker.run(task, threads, timeout)
    finally:
        _idle.put(worker)


def close_idle_workers() -> None:
    with suppress(Empty):
        while True:
            _idle.get_nowait().close()


def _connected(address: str) -> Any:
    require_dask()
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise OptionError(
            f"{address!r} is not a scheduler's address; give tcp://HOST:PORT."
        ) from error
    except OSError as error:
        raise UnavailableError(
            f"no Dask scheduler answers at {address}; check the address, and that it is running."
        ) from error
