"""Reading an image as labels or as a mask."""

import numpy as np

from fcmseg.errors import InputError
from fcmseg.io.grid import Window
from fcmseg.io.image import Image

# How far a stored label may lie from a whole number. Labels saved through an 8-bit scaling are
# off by a few hundredths; interpolated labels and probabilities take every value in between.
_ROUNDING = 0.1


def as_labels(image: Image, window: Window | None = None) -> np.ndarray:
    """The whole-number codes of `image`, with 0 where it has no data."""
    values = _one_channel(image, window, "labels")
    if values.dtype.kind != "f":
        return values
    codes = np.rint(values)
    errors = np.abs(values - codes)
    if errors.max() > _ROUNDING or not _one_value_per_code(values, errors):
        example = values.ravel()[errors.argmax()]
        raise InputError(
            f"{image.name} holds fractions such as {example:.3g}, as a probability map or "
            "interpolated labels do; give whole-number labels."
        )
    low, high = int(codes.min()), int(codes.max())
    if max(-low, high) >= 2**31:
        raise InputError(
            f"{image.name} holds {max(low, high, key=abs):.3g}, which is no label; "
            "declare it as no-data or set it to 0."
        )
    return codes.astype(np.min_scalar_type(high) if low >= 0 and high < 2**16 else np.int32)


def as_mask(image: Image, window: Window | None = None) -> np.ndarray:
    """True inside the mask: wherever it is not 0, or from one half up where it is soft."""
    if image.n_channels > 1 and image.grid.kind == "raster":  # black and white, saved as colour
        values, valid = image.read(window)
        if (values == values[0]).all():
            return valid & (values[0] != 0)
    mask = _one_channel(image, window, "a mask")
    return np.abs(mask) >= 0.5 if mask.dtype.kind == "f" else mask != 0


def _one_channel(image: Image, window: Window | None, role: str) -> np.ndarray:
    if image.n_channels != 1:
        raise InputError(f"{image.name} has {image.n_channels} channels; give one, as {role}.")
    (values,), valid = image.read(window)
    return values if valid.all() else np.where(valid, values, values.dtype.type(0))


def _one_value_per_code(values: np.ndarray, errors: np.ndarray) -> bool:
    """A scaling moves each code to one value; a faint probability map has many around 0."""
    inexact = np.unique(values[errors > 1e-3])
    return len(inexact) == len(np.unique(np.rint(inexact)))
