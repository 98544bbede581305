"""One pool of threads for kernels, codecs and anything else that releases the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

from fcmseg.errors import OptionError

T = TypeVar("T")
R = TypeVar("R")

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def usable_cores() -> int:
    """The cores that this process may run on, which a scheduler may have narrowed."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return _limit.get() or usable_cores()


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Use at most this many threads inside the block. None keeps the present limit."""
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise OptionError(f"threads must be 1 or more and whole, not {threads!r}.")
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`[function(item) for item in items]`, with each free thread taking the next item."""
    tasks = list(items)
    helpers = min(thread_count(), len(tasks)) - 1
    if helpers <= 0:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = iter(range(len(tasks)))

    def work() -> None:
        try:
            with thread_limit(1):  # the cores are taken, so nested calls run in place
                for index in waiting:
                    results[index] = function(tasks[index])
        finally:
            list(waiting)  # after an error or Ctrl-C, the other threads start nothing new

    futures = [_pool().submit(copy_context().run, work) for _ in range(helpers)]
    try:
        work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return results


def spans(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices of `size`, the same whatever the thread count."""
    return [slice(*ends) for ends in pairwise([*range(0, length, size), length])]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="fcmseg")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
