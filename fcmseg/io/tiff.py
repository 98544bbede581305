"""TIFF files: one page is a raster, and several are a stack of slices, channels or times."""

import math
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from fcmseg.core.threads import thread_map
from fcmseg.io import raster
from fcmseg.io.gdal import open_dataset, session
from fcmseg.io.grid import Grid
from fcmseg.io.image import Image
from fcmseg.io.refusals import MAX_VOLUMES, check_size, choose, damaged, muted, reading

# tifffile's letters for axes. I and Q are pages that the file says nothing about.
_DEPTH_AXES, _CHANNEL_AXES = "ZIQ", "CSE"
_AXIS_NAMES = {"T": "time point", "R": "position", "M": "tile", "A": "angle"}
_MM_PER_UNIT = {
    **dict.fromkeys(["micron", "microns", "um", "\u00b5m", "\u03bcm", "\\u00B5m"], 1e-3),
    **{"nm": 1e-6, "mm": 1.0, "cm": 10.0, "m": 1e3, "meter": 1e3},
}


def read(path: Path, volume: int | None) -> Image:
    with reading(str(path), "TIFF"), muted("tifffile") as faults, tifffile.TiffFile(path) as file:
        is_stack = _is_stack(file)
        if faults:
            raise damaged(str(path), "TIFF", "its list of pages is cut short")
        if is_stack:
            return _stack(file, path, volume, faults)
        first = file.pages.first
        if (
            max(map(sum, zip(first.dataoffsets, first.databytecounts, strict=False)))
            > file.filehandle.size
        ):
            raise damaged(str(path), "TIFF", "its pixels run past its end")
    return raster.read(path, volume)


class _Series:
    """Pages that form one array, with a letter for each axis."""

    def __init__(self, pages: Any, axes: str, shape: tuple[int, ...], offset: int | None) -> None:
        self.pages, self.axes, self.shape, self.offset = pages, axes, shape, offset
        unnamed = [index for index, letter in enumerate(axes) if letter in _DEPTH_AXES]
        self.depth = unnamed[-1:] if "Z" not in axes else [axes.index("Z")]
        self.channels = [index for index, letter in enumerate(axes) if letter in _CHANNEL_AXES]
        self.plane = [axes.index("Y"), axes.index("X")]
        kept = {*self.depth, *self.channels, *self.plane}
        self.others = [index for index in range(len(axes)) if index not in kept]

    def axis_name(self, index: int) -> str:
        return _AXIS_NAMES.get(self.axes[index], "stack")


def _is_stack(file: Any) -> bool:
    if file.is_geotiff:
        return False
    full_pages = sum(not (page.is_reduced or page.is_mask) for page in file.pages[:64])
    return full_pages > 1 or (file.is_imagej and file.imagej_metadata.get("images", 1) > 1)


def _all_series(file: Any) -> list[_Series]:
    found = file.series
    loose = {(series.shape, series.dtype, len(series)) for series in found}
    if len(found) > 1 and len(loose) == 1 and len(found[0]) == 1 and not file.is_ome:
        # Saved a page at a time, so that each page calls itself an image.
        pages = [series[0] for series in found]
        return [_Series(pages, "I" + pages[0].axes, (len(pages), *pages[0].shape), None)]
    return [_Series(series, series.axes, series.shape, series.dataoffset) for series in found]


def _stack(file: Any, path: Path, volume: int | None, faults: list[str]) -> Image:
    name, every = str(path), _all_series(file)
    if faults:
        raise damaged(name, "TIFF", "it has fewer pages than its header says")
    for series in every:
        check_size(name, [series.shape[axis] for axis in series.others] or [1], MAX_VOLUMES)
    choices = [
        (series, position)
        for series in every
        for position in product(*(range(series.shape[axis]) for axis in series.others))
    ]
    texts = [_choice_text(*choice, every) for choice in choices]
    first = every[0]
    summary = " x ".join(f"{first.shape[axis]} {first.axis_name(axis)}s" for axis in first.others)
    series, position = choices[choose(name, texts, volume, summary if len(every) == 1 else "")]
    values = _values(file, series, position, name)
    details = {
        "format": "OME-TIFF" if file.is_ome else "TIFF stack",
        "stored as": values.dtype.name,
    }
    grid = _grid(file, values.shape[1:])
    return Image.in_memory(values, grid, name=name, paths=(path,), details=details)


def _choice_text(series: _Series, position: tuple[int, ...], every: list[_Series]) -> str:
    parts = [f"{series.axis_name(a)} {i + 1}" for a, i in zip(series.others, position, strict=True)]
    size = " x ".join(str(series.shape[axis]) for axis in series.depth + series.plane)
    return ", ".join([f"image {every.index(series) + 1} of {size}"] * (len(every) > 1) + parts)


def _values(file: Any, series: _Series, position: tuple[int, ...], name: str) -> np.ndarray:
    """(channels, [slices,] rows, columns) at one position on the other axes."""
    kept = series.channels + series.depth + series.plane
    check_size(name, [series.shape[axis] for axis in kept])
    chosen: list[Any] = [slice(None)] * len(series.shape)
    for axis, index in zip(series.others, position, strict=True):
        chosen[axis] = slice(index, index + 1)
    if series.offset is None:
        stored = _decoded(series, tuple(chosen), name)
    else:  # one uncompressed run, which ImageJ writes with a single page header
        dtype = series.pages.dtype.newbyteorder(file.byteorder)
        whole = np.memmap(file.filehandle.path, dtype, "r", series.offset, series.shape)
        stored = np.array(whole[tuple(chosen)])
    spatial = [series.shape[axis] for axis in series.depth + series.plane]
    return stored.transpose(series.others + kept).reshape(-1, *spatial)


def _decoded(series: _Series, chosen: tuple[slice, ...], name: str) -> np.ndarray:
    """GDAL decodes the pages: tifffile alone lacks LZW and JPEG."""
    pages = list(series.pages)
    if any(page is None for page in pages):
        raise damaged(name, "TIFF", "some of its pages are in files that are missing")
    model = pages[0].keyframe
    outer = next(n for n in range(len(chosen)) if math.prod(series.shape[:n]) == len(pages))
    numbers = np.arange(len(pages)).reshape(series.shape[:outer])[chosen[:outer]]
    stored = np.empty(
        (numbers.size, *model.shape), np.uint8 if model.dtype == bool else model.dtype
    )

    def decode(slot: int) -> None:
        page = pages[numbers.flat[slot]]
        address = f"GTIFF_DIR:off:{page.offset}:{page.parent.filehandle.path}"
        with session(), open_dataset(address, ("GTiff",)) as dataset:
            bands = dataset.read()
        stored[slot] = np.moveaxis(bands, 0, -1) if model.axes.endswith("S") else bands

    thread_map(decode, range(numbers.size))
    return stored.reshape(*numbers.shape, *series.shape[outer:])[
        (slice(None),) * outer + chosen[outer:]
    ]


def _grid(file: Any, shape: tuple[int, ...]) -> Grid:
    if len(shape) == 2:
        return Grid(shape, "raster")
    sizes = _voxel_mm(file)
    affine = np.eye(4)
    # Slices, rows, columns, placed as ITK places a stack, so that viewers show both alike.
    affine[:3, :3] = np.fliplr(np.diag(np.multiply(sizes or 1.0, [-1, -1, 1])))
    return Grid(shape, "volume", affine, scaled=sizes is not None)


def _voxel_mm(file: Any) -> list[float] | None:
    """x, y and z, where ImageJ's or OME's metadata gives all three."""
    sizes: list[tuple[Any, str]] = []
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        found = {} if pixels is None else pixels.attrib
        keys = [f"PhysicalSize{axis}" for axis in "XYZ"]
        sizes = [(found.get(key, 0), found.get(f"{key}Unit", "um")) for key in keys]
    elif file.is_imagej:
        found, resolution = file.imagej_metadata, file.pages.first.resolution
        unit = found.get("unit", "")
        steps = [1 / per_unit if per_unit else 0 for per_unit in resolution]
        units = [unit, found.get("yunit", unit), found.get("zunit", unit)]
        sizes = list(zip([*steps, found.get("spacing", 1)], units, strict=True))
    mm = [abs(float(size)) * _MM_PER_UNIT.get(unit, 0) for size, unit in sizes]
    return mm if mm and all(mm) else None
