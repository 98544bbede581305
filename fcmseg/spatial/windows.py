"""Cutting a grid into windows, and working through them in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import product
from threading import Lock
from typing import TypeVar

import numpy as np

from fcmseg.core.threads import spans, thread_count, thread_limit

Window = tuple[slice, ...]
Block = tuple[np.ndarray, np.ndarray]  # values (channels, *shape) and valid (*shape)
T = TypeVar("T")
R = TypeVar("R")


def whole(shape: Sequence[int]) -> Window:
    return tuple(slice(0, length) for length in shape)


def shape_of(window: Window) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in window)


def key_of(window: Window) -> tuple[tuple[int, int], ...]:
    """The window as a dictionary's key, which slices cannot be before Python 3.12."""
    return tuple((side.start, side.stop) for side in window)


def overlap(one: Window, other: Window) -> Window | None:
    ends = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True)]
    return tuple(slice(*pair) for pair in ends) if all(a < b for a, b in ends) else None


def within(window: Window, outer: Window) -> Window:
    """Where `window` lies in an array that holds `outer`."""
    return tuple(
        slice(side.start - around.start, side.stop - around.start)
        for side, around in zip(window, outer, strict=True)
    )


def tiles(shape: Sequence[int], size: Sequence[int]) -> list[Window]:
    """Windows of at most `size` that cover the grid once, row by row."""
    return list(product(*map(spans, shape, size)))


def with_halo(window: Window, halo: int, shape: Sequence[int]) -> tuple[Window, Window]:
    """The window grown by `halo` within the grid, and where the original lies inside it."""
    outer = tuple(
        slice(max(side.start - halo, 0), min(side.stop + halo, length))
        for side, length in zip(window, shape, strict=True)
    )
    return outer, within(window, outer)


def stream_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map(function, items)`, computed a few items ahead while the caller uses the results."""
    # Once glibc has freed a block this large, it keeps a window's smaller arrays for the next
    # window and stops handing them back to the system, which cost a seventh of a scene's time.
    np.empty(31 * 2**20, np.uint8)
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


class HaloReader:
    """Serves each tile with its halo while reading every tile only once.

    A tile that is read is cut into the pieces that it and its eight neighbours need, and each
    piece is dropped when it has been served. In the order of `windows`, about one row of tiles is
    held at a time; a wide scene is cut into panels of `panel` tiles to bound that row.
    """

    def __init__(
        self,
        read: Callable[[Window], Block],
        shape: Sequence[int],
        size: int,
        halo: int,
        panel: int,
    ) -> None:
        self._read, self._shape, self._halo, self._panel = read, shape, halo, panel
        self._rings = -(-halo // size)
        self._cells = {
            (w[0].start // size, w[1].start // size): w for w in tiles(shape, (size, size))
        }
        self._asking = {key_of(self._grown(place)): place for place in self._cells}
        self._locks = {place: Lock() for place in self._cells}
        self._pieces: dict[tuple[tuple[int, int], tuple[int, int]], Block] = {}
        order = sorted(self._cells, key=lambda place: (place[1] // panel, place))
        self.windows = [self._cells[place] for place in order]

    def __call__(self, window: Window) -> Block:
        asker = self._asking.get(key_of(window))
        if asker is None or len(self._asking) < len(self._cells):
            return self._read(window)
        # The farthest tile first: the thread before this one is still reading the one next to it.
        owners = reversed(self._owners(asker))
        pieces = [(self._piece(owner, asker), shared) for owner, shared in owners]
        values = np.empty((len(pieces[0][0][0]), *shape_of(window)), pieces[0][0][0].dtype)
        valid = np.empty(shape_of(window), bool)
        for piece, shared in pieces:
            place = within(shared, window)
            values[:, *place], valid[place] = piece
        return values, valid

    def _piece(self, owner: tuple[int, int], asker: tuple[int, int]) -> Block:
        with self._locks[owner]:
            if (owner, asker) not in self._pieces:
                cell = self._cells[owner]
                values, valid = self._read(cell)
                for other in self._around(owner):
                    shared = overlap(cell, self._grown(other))
                    if shared and other[1] // self._panel == asker[1] // self._panel:
                        part = within(shared, cell)
                        keep = np.asarray if other == owner else np.copy  # a view would hold it all
                        self._pieces[owner, other] = keep(values[:, *part]), keep(valid[part])
            return self._pieces.pop((owner, asker))

    def _owners(self, asker: tuple[int, int]) -> list[tuple[tuple[int, int], Window]]:
        grown = self._grown(asker)
        shares = ((owner, overlap(self._cells[owner], grown)) for owner in self._around(asker))
        return [(owner, shared) for owner, shared in shares if shared]

    def _around(self, place: tuple[int, int]) -> list[tuple[int, int]]:
        steps = range(-self._rings, self._rings + 1)
        near = ((place[0] + down, place[1] + across) for down in steps for across in steps)
        return [other for other in near if other in self._cells]

    def _grown(self, place: tuple[int, int]) -> Window:
        return with_halo(self._cells[place], self._halo, self._shape)[0]
