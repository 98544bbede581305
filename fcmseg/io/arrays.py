"""Arrays without geometry, in memory or in `.npy` files."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg.errors import InputError, OptionError
from fcmseg.io.grid import Grid, Window
from fcmseg.io.image import Block, Image
from fcmseg.io.refusals import check_size, choose, reading


def read(path: Path, volume: int | None, channel_axis: int | None = None) -> Image:
    choose(str(path), ["the array"], volume)
    with reading(str(path), "a NumPy array"):
        mapped = np.lib.format.open_memmap(path, mode="r")  # never unpickles; checks the length
        check_size(str(path), mapped.shape)
        array = np.array(mapped)
    details = {"format": "NumPy array", "stored as": array.dtype.name}
    return from_array(array, channel_axis, str(path), paths=(path,), details=details)


def from_array(source: Any, channel_axis: int | None, name: str, **fields: Any) -> Image:
    """The masked values of a masked array count as no-data."""
    values = _channels_first(np.asarray(source), channel_axis, name)
    check_size(name, values.shape)
    image = Image.in_memory(values, Grid(values.shape[1:]), name=name, **fields)
    if not np.ma.is_masked(source):
        return image
    missing = _channels_first(np.ma.getmaskarray(source), channel_axis, name).any(axis=0)
    return replace(image, reader=partial(_without, image, np.asarray(missing)), has_nodata=True)


def _channels_first(array: np.ndarray, channel_axis: int | None, name: str) -> np.ndarray:
    if channel_axis is None:
        values = array[np.newaxis]
    elif -array.ndim <= channel_axis < array.ndim:
        values = np.moveaxis(array, channel_axis, 0)
    else:
        raise OptionError(f"{name} has {array.ndim} axes, so none is channel_axis={channel_axis}.")
    while values.ndim > 4 and values.shape[-1] == 1:
        values = values[..., 0]
    if not 2 <= values.ndim <= 4:
        raise InputError(
            f"{name} has shape {array.shape}, but an image has one to three spatial axes; "
            "if one axis holds channels, name it with channel_axis."
        )
    return values


def _without(image: Image, missing: np.ndarray, window: Window) -> Block:
    values, valid = image.read(window)
    return values, valid & ~missing[window]
