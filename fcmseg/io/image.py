"""An image: values on a grid, read whole or window by window."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg.errors import InputError
from fcmseg.io.grid import Grid, Window
from fcmseg.io.refusals import check_size

Block = tuple[np.ndarray, np.ndarray]  # values (channels, *shape) and valid (*shape)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Image:
    """A volume, raster or array with one or more channels. `fcmseg.load` makes one.

    Attributes
    ----------
    name, stem
        What messages call the image, and what the names of its results start with.
    paths
        Every file that it is read from.
    has_nodata
        Whether the source declares a no-data value, a mask or an alpha band.
    is_cropped
        Whether it may leave out slices that are all 0, as DICOM and 3D Slicer segmentations do.
    palette
        Where the values are colour indices, their colours: uint8, (indices, RGBA).
    label_names
        Where the file names its labels, the name of each code.
    wavelengths
        Each band's centre in nm, where the file gives them.
    block_shape
        The blocks that a raster is stored in. Windows made of whole blocks read fastest.
    details
        What the reader found, for people to read: format, stored type, scaling.
    """

    grid: Grid
    dtype: np.dtype
    channel_names: tuple[str, ...]
    reader: Callable[[Window], Block]
    name: str = "the array"
    stem: str = "image"
    paths: tuple[Path, ...] = ()
    has_nodata: bool = False
    is_cropped: bool = False
    palette: np.ndarray | None = None
    label_names: Mapping[int, str] = field(default_factory=dict)
    wavelengths: tuple[float, ...] | None = None
    block_shape: tuple[int, ...] | None = None
    details: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def in_memory(cls, values: np.ndarray, grid: Grid, **fields: Any) -> "Image":
        """Wrap `values`, (channels, *grid.shape), without copying them where possible."""
        values = _as_numbers(values, fields.get("name", cls.name))
        fields.setdefault("channel_names", numbered(len(values)))
        return cls(grid=grid, dtype=values.dtype, reader=_InMemory(values), **fields)

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape."""
        return self.grid.shape

    @property
    def n_channels(self) -> int:
        return len(self.channel_names)

    @property
    def affine(self) -> np.ndarray:
        """4x4, from an index of `data` to RAS mm (volumes) or to x and y in the CRS (rasters)."""
        return self.grid.affine

    @property
    def data(self) -> np.ndarray:
        """Real values, spatial axes first; with a last axis only for several channels."""
        values = self._whole[0]
        return values[0] if self.n_channels == 1 else np.moveaxis(values, 0, -1)

    @property
    def valid(self) -> np.ndarray:
        """False where any channel is no-data or not finite."""
        return self._whole[1]

    def read(self, window: Window | None = None) -> Block:
        """The values, (channels, *shape), and validity of a window. Safe from any thread.

        The arrays may be the image's own: copy them before writing to them.
        """
        window = self.grid.bounded(window)
        if "_whole" in vars(self):
            values, valid = self._whole
            return values[:, *window], valid[window]
        check_size(self.name, (self.n_channels, *(part.stop - part.start for part in window)))
        return self.reader(window)

    def hold(self) -> None:
        """Read the whole image now, and serve every later window from memory."""
        vars(self).setdefault("_whole", self.read())

    def with_channels(self, indices: Sequence[int]) -> "Image":
        """Some channels, from 0. Where the reader can skip the rest, their gaps do not count."""
        picked = list(indices)
        of_channels = getattr(self.reader, "of_channels", None)
        return replace(
            self,
            reader=of_channels(picked) if of_channels else partial(_read_channels, self, picked),
            channel_names=tuple(self.channel_names[index] for index in picked),
            wavelengths=self.wavelengths and tuple(self.wavelengths[index] for index in picked),
        )

    def in_colour(self) -> "Image":
        """The red, green and blue that a palette image shows. Any other image as it is."""
        if self.palette is None:
            return self
        return replace(
            self,
            dtype=np.dtype(np.uint8),
            channel_names=("red", "green", "blue"),
            reader=partial(_look_up, self.read, self.palette),
            palette=None,
            wavelengths=None,
        )

    @cached_property
    def _whole(self) -> Block:
        return self.read()

    def __repr__(self) -> str:
        return f"<Image {self.name}: {self.grid}, {self.n_channels} x {self.dtype}>"


def numbered(n_channels: int) -> tuple[str, ...]:
    """The names of channels that have none."""
    return tuple(str(number) for number in range(1, n_channels + 1))


def finite(values: np.ndarray) -> np.ndarray:
    """Where every channel is finite, in the memory order of the values."""
    if values.dtype.kind != "f":
        return np.ones_like(values[0], dtype=bool)
    valid = np.isfinite(values[0])
    for channel in values[1:]:
        valid &= np.isfinite(channel)
    return valid


def scaled_dtype(stored: np.dtype, slope: Any, offset: Any) -> np.dtype:
    """The type of `stored * slope + offset`: float32 where that keeps every step distinct."""
    if np.all(np.equal(slope, 1) & np.equal(offset, 0)):
        return stored
    small_offset = np.all(np.abs(offset) <= 2**16 * np.abs(slope))
    return np.promote_types(stored, np.float32 if small_offset else np.float64)


def rescale(stored: np.ndarray, slope: Any, offset: Any) -> np.ndarray:
    """`stored * slope + offset`, or `stored` itself where that changes nothing."""
    if np.all(np.equal(slope, 1) & np.equal(offset, 0)):
        return stored
    values = np.multiply(stored, slope, dtype=scaled_dtype(stored.dtype, slope, offset))
    if np.any(offset):
        values += np.asarray(offset, values.dtype)
    return values


def _as_numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind == "b":
        return values.astype(np.uint8)
    if values.dtype.kind == "c":
        return np.abs(values)
    if values.dtype.kind not in "iuf":
        raise InputError(f"{name} holds {values.dtype} values; give an image of numbers.")
    if values.dtype.kind == "f" and values.itemsize not in (4, 8):  # Numba knows no others
        return values.astype(np.float32 if values.itemsize < 4 else np.float64)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


@dataclass(frozen=True, eq=False)
class _InMemory:
    values: np.ndarray

    def __call__(self, window: Window) -> Block:
        part = self.values[:, *window]
        return part, finite(part)

    def of_channels(self, indices: list[int]) -> "_InMemory":
        return _InMemory(self.values[indices])


def _read_channels(image: Image, indices: list[int], window: Window) -> Block:
    values, valid = image.read(window)
    return values[indices], valid


def _look_up(read: Callable[[Window], Block], palette: np.ndarray, window: Window) -> Block:
    (indices,), valid = read(window)
    colours = palette.T.take(indices, axis=1, mode="clip")
    return colours[:3], valid & (colours[3] > 0)
