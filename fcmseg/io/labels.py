"""Reading an image as labels or as a mask."""

import numpy as np

from fcmseg.errors import InputError
from fcmseg.io.grid import Window
from fcmseg.io.image import Block, Image

# How far a stored label may lie from a whole number. Labels saved through an 8-bit scaling are
# off by a few hundredths; interpolated labels and probabilities take every value in between.
_ROUNDING = 0.1
_FLOAT_NOISE = 1e-3


def as_labels(image: Image, window: Window | None = None) -> np.ndarray:
    """The whole-number codes of `image`, with 0 where it has no data."""
    return read_labels(image, window)[0]


def read_labels(image: Image, window: Window | None = None) -> Block:
    """The codes, which all fit in an int32, and where they are valid."""
    values, valid = _one_channel(image, window, "labels")
    if np.can_cast(values.dtype, np.int32):
        return values, valid
    codes = _rounded(values, image.name) if values.dtype.kind == "f" else values
    low, high = int(codes.min()), int(codes.max())
    if max(-low, high) >= 2**31:
        raise InputError(
            f"{image.name} holds {max(low, high, key=abs):.3g}, which is no label; "
            "declare it as no-data or set it to 0."
        )
    return codes.astype(np.min_scalar_type(high) if low >= 0 and high < 2**16 else np.int32), valid


def as_mask(image: Image, window: Window | None = None) -> np.ndarray:
    """True inside the mask: wherever it is not 0, or from one half up where it is soft."""
    mask, _ = _one_channel(image, window, "a mask")
    return np.abs(mask) >= 0.5 if mask.dtype.kind == "f" else mask != 0


def _one_channel(image: Image, window: Window | None, role: str) -> Block:
    (values, *others), valid = image.read(window)
    may_be_grey = image.grid.kind == "raster"  # drawing programs save grey as three equal colours
    if others and not (may_be_grey and all(np.array_equal(values, other) for other in others)):
        raise InputError(f"{image.name} has {image.n_channels} channels; give one, as {role}.")
    return values if valid.all() else np.where(valid, values, values.dtype.type(0)), valid


def _rounded(values: np.ndarray, name: str) -> np.ndarray:
    codes = np.rint(values)
    inexact = codes != values
    if not inexact.any():
        return codes
    found = np.unique(values[inexact])
    errors = np.abs(found - np.rint(found))
    # A scaling moves each code to one value, where a faint probability map has many around 0.
    moved = np.rint(found[errors > _FLOAT_NOISE])
    if errors.max() > _ROUNDING or len(np.unique(moved)) < len(moved):
        raise InputError(
            f"{name} holds fractions such as {found[errors.argmax()]:.3g}, as a probability map "
            "or interpolated labels do; give whole-number labels."
        )
    return codes
