"""Which pixels of an image take part. Each step wraps a lazy Image in another."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fcmseg.core.threads import thread_map
from fcmseg.errors import InputError, OptionError
from fcmseg.io.align import align
from fcmseg.io.image import Block, Image
from fcmseg.io.labels import as_labels, as_mask
from fcmseg.io.load import Source, as_image
from fcmseg.io.polygons import is_vector, rasterised
from fcmseg.spatial.windows import Window, key_of, tiles

TILE = 512  # pixels a side; that of the GeoTIFFs written
# Voxels. A volume up to the first is one window. Thicker slabs repeat less halo and hold more.
_WHOLE_VOLUME, _SLAB = 2**24, 2**23


def is_scene(image: Image) -> bool:
    return image.grid.suffix == ".tif"


def cells_of(image: Image) -> list[Window]:
    """Tiles of a scene, or slabs along the last axis of a volume."""
    if is_scene(image):
        return tiles(image.shape, (TILE, TILE))
    *across, depth = image.shape
    fits = math.prod(image.shape) <= _WHOLE_VOLUME
    return tiles(image.shape, (*across, depth if fits else max(1, _SLAB // math.prod(across))))


@dataclass(frozen=True, eq=False)
class Mask:
    """A layer on the image's grid, and which of its values let a pixel take part."""

    layer: Image
    keep: tuple[int, ...] = ()
    drop: tuple[int, ...] = ()
    drop_bits: tuple[int, ...] = ()

    def inside(self, window: Window) -> np.ndarray:
        if not (self.keep or self.drop or self.drop_bits):
            return as_mask(self.layer, window)
        codes = as_labels(self.layer, window)
        inside = np.isin(codes, self.keep) if self.keep else np.ones_like(codes, bool)
        if self.drop:
            inside &= ~np.isin(codes, self.drop)
        if self.drop_bits:
            inside &= codes & np.int64(sum({1 << bit for bit in self.drop_bits})) == 0
        return inside

    def narrow(self, valid: np.ndarray, window: Window) -> np.ndarray:
        return np.logical_and(valid, self.inside(window), out=np.empty_like(valid))


def open_mask(
    source: Source, onto: Image, *choices: Iterable[int] | None, resample: bool
) -> Mask | None:
    """`choices` are the values to keep, the values to drop and the bits to drop."""
    keep, drop, bits = (_as_tuple(choice) for choice in choices)
    if not all(isinstance(v, int) for v in keep + drop + bits) or not set(bits) <= set(range(32)):
        raise OptionError("mask values must be whole numbers, and mask bits from 0 to 31.")
    if source is None:
        if keep or drop or bits:
            raise OptionError("mask values and bits need a mask; give the layer that holds them.")
        return None
    if is_vector(source):
        return Mask(rasterised(source, onto), keep, drop, bits)
    return Mask(open_layer(source, onto, "the mask", resample), keep, drop, bits)


def _as_tuple(numbers: Any) -> tuple[int, ...]:
    listed = list(numbers) if isinstance(numbers, Iterable) else numbers
    return () if numbers is None else tuple(np.ravel(listed).tolist())


def open_layer(source: Source, onto: Image, role: str, resample: bool) -> Image:
    """A label image on the grid of `onto`."""
    layer = as_image(source)
    layer = replace(layer, name=role) if layer.name == Image.name else layer
    return align(layer, onto, resample=resample, labels=True, any_resolution=True)


def narrowed(image: Image, narrow: Callable[[np.ndarray, Window], np.ndarray]) -> Image:
    """`image` with the validity that `narrow(valid, window)` leaves."""
    return replace(image, reader=partial(_read_narrowed, image, narrow))


def _read_narrowed(image: Image, narrow: Callable, window: Window) -> Block:
    values, valid = image.read(window)
    return values, narrow(valid, window)


class MissingCount:
    """Counts the pixels without data as they are read, so that it costs no pass of its own."""

    def __init__(self, image: Image) -> None:
        self._image, self._cells = image, cells_of(image)
        self._counts: dict[tuple, int] = {}

    def note(self, valid: np.ndarray, window: Window) -> np.ndarray:
        self._counts[key_of(window)] = valid.size - int(np.count_nonzero(valid))
        return valid

    def __call__(self) -> int:
        unseen = [cell for cell in self._cells if key_of(cell) not in self._counts]
        thread_map(lambda cell: self.note(self._image.read(cell)[1], cell).size, unseen)
        return sum(self._counts[key_of(cell)] for cell in self._cells)


def check_axes(image: Image) -> None:
    if len(image.shape) not in (2, 3):
        raise InputError(
            f"{image.name} has the shape {image.shape}; give an image of two or three axes, "
            "and channel_axis if a further one holds channels."
        )
