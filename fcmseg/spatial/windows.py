"""Cutting a grid into windows, and working through them in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import product
from typing import TypeVar

from fcmseg.core.threads import spans, thread_count, thread_limit

Window = tuple[slice, ...]
T = TypeVar("T")
R = TypeVar("R")


def whole(shape: Sequence[int]) -> Window:
    return tuple(slice(0, length) for length in shape)


def shape_of(window: Window) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in window)


def tiles(shape: Sequence[int], size: Sequence[int]) -> list[Window]:
    """Windows of at most `size` that cover the grid once, row by row."""
    return list(product(*map(spans, shape, size)))


def with_halo(window: Window, halo: int, shape: Sequence[int]) -> tuple[Window, Window]:
    """The window grown by `halo` within the grid, and where the original lies inside it."""
    outer = tuple(
        slice(max(side.start - halo, 0), min(side.stop + halo, length))
        for side, length in zip(window, shape, strict=True)
    )
    inner = tuple(
        slice(side.start - grown.start, side.stop - grown.start)
        for side, grown in zip(window, outer, strict=True)
    )
    return outer, inner


def stream_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map(function, items)`, computed a few items ahead while the caller uses the results."""
    threads = thread_count()
    if threads == 1:
        yield from map(function, items)
        return

    def work(item: T) -> R:
        with thread_limit(1):
            return function(item)

    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="fcmseg-window")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
