"""A prediction and its reference on one grid, read strip by strip."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fcmseg.core.threads import spans, thread_map
from fcmseg.io.align import align, uncropped
from fcmseg.io.grid import Grid, Window
from fcmseg.io.image import Image
from fcmseg.io.labels import read_labels
from fcmseg.io.load import Source, as_image
from fcmseg.metrics.overlap import memory_order
from fcmseg.metrics.surfaces import BRICKS
from fcmseg.spatial.windows import stream_map, whole

T = TypeVar("T")

# Voxels in a strip, unless the file's blocks need more. Larger strips leave the cache, and smaller
# ones spend their time in Python.
_STRIP = 1 << 20


def open_reference(source: Source, onto: Image, *, resample: bool = False) -> Image:
    """A reference on the grid of `onto`, refused now if it could not be scored later."""
    reference = align(as_image(source), onto, resample=resample, labels=True)
    windows = strip_windows(reference)
    if reference.dtype.kind != "f":  # whole numbers need no look at every voxel
        windows = windows[:1]
    thread_map(lambda window: read_labels(reference, window)[0].size, windows)
    return reference


def on_one_grid(
    sources: dict[str, Source], *, resample: bool = False, labels: bool = True
) -> list[Image]:
    """Images on the grid of the first that says most about its geometry.

    The keys are what messages call those that come as bare arrays.
    """
    images = [
        replace(image, name=role) if image.name == Image.name else image
        for role, image in zip(sources, thread_map(as_image, sources.values()), strict=True)
    ]
    onto = max(images, key=_geometry_known)
    for image in images:  # each cropped segmentation may hold slices that the others leave out
        onto = uncropped(onto, image.grid)
    return [align(image, onto, resample=resample, labels=labels) for image in images]


def _geometry_known(image: Image) -> tuple[bool, ...]:
    return image.grid.placed, image.grid.scaled, not image.is_cropped


def stored_axes(image: Image) -> list[int]:
    """The axes from the slowest in storage to the fastest."""
    if image.grid.kind == "raster":
        return [0, 1]
    return memory_order(image.read((slice(0, 2),) * len(image.shape))[0][0])


def strip_windows(*images: Image) -> list[Window]:
    """Windows across the first image's slowest axis, made of whole bricks and storage blocks."""
    shape, axis = images[0].shape, stored_axes(images[0])[0]
    rows = max(_STRIP * shape[axis] // prod(shape), 1)
    blocks = [image.block_shape[axis] for image in images if image.block_shape]
    for multiple in (max(blocks, default=1), BRICKS[len(shape)][0]):
        rows = -(-rows // multiple) * multiple
    full = whole(shape)
    return [(*full[:axis], part, *full[axis + 1 :]) for part in spans(shape[axis], rows)]


class Strip(NamedTuple):
    """Labels in the pair's stored axes, both 0 where the reference has no data."""

    start: int
    predicted: np.ndarray
    reference: np.ndarray
    unscored: int


@dataclass(frozen=True)
class Pair:
    predicted: Image
    reference: Image

    @property
    def grid(self) -> Grid:
        return self.reference.grid

    @property
    def axes(self) -> list[int]:
        return stored_axes(self.reference)

    def each_strip(self, function: Callable[[Strip], T]) -> Iterator[T]:
        """Apply `function` to the strips on several threads, and yield the results in order."""
        axes, windows = self.axes, strip_windows(self.reference, self.predicted)
        return stream_map(lambda window: function(self._read(window, axes)), windows)

    def strips_in_context(self) -> Iterator[Strip]:
        """The strips, each with one more row at either end, which is 0 beyond the image.

        The rows come from the neighbouring strips, so no block of a file is decoded twice.
        """
        for before, strip, after in _with_neighbours(self.each_strip(lambda strip: strip)):
            yield strip._replace(
                predicted=_between(*(s and s.predicted for s in (before, strip, after))),
                reference=_between(*(s and s.reference for s in (before, strip, after))),
            )

    def _read(self, window: Window, axes: list[int]) -> Strip:
        reference, scored = read_labels(self.reference, window)
        unscored = scored.size - int(np.count_nonzero(scored))
        if unscored == scored.size:
            predicted = reference
        else:
            predicted = read_labels(self.predicted, window)[0]
            predicted = predicted * scored if unscored else predicted
        start = window[axes[0]].start
        return Strip(start, predicted.transpose(axes), reference.transpose(axes), unscored)


def _with_neighbours(items: Iterable[T]) -> Iterator[tuple[T | None, T, T | None]]:
    before, remaining = None, iter(items)
    item = next(remaining)
    for after in remaining:
        yield before, item, after
        before, item = item, after
    yield before, item, None


def _between(before: Any, rows: Any, after: Any) -> np.ndarray:
    dtype = np.result_type(*(part for part in (before, rows, after) if part is not None))
    joined = np.empty((len(rows) + 2, *rows.shape[1:]), dtype)
    joined[0] = 0 if before is None else before[-1]
    joined[1:-1] = rows
    joined[-1] = 0 if after is None else after[0]
    return joined
