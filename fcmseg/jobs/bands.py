"""An image's bands by name: picking some, comparing them, and choosing three to show."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from fcmseg.errors import OptionError
from fcmseg.io.image import Image
from fcmseg.spatial.windows import Window, tiles

Bands = str | Sequence[int | str]

# The red, green and blue bands: in words, and of Sentinel-2 and Landsat 8 and 9.
_TRUE_COLOUR_NAMES = (("red", "green", "blue"), ("b4", "b3", "b2"), ("sr_b4", "sr_b3", "sr_b2"))
_TRUE_COLOUR_NM = (660, 560, 480)
_NEAR_NM = 40
_PROBES = 3  # pixels along each axis that are looked at before a whole band is
_STRIP = 256  # rows


def plain_names(names: Sequence[str]) -> list[str]:
    """Without case, leading zeros, a resolution or an ending that all share, such as a date."""
    plain = [re.sub(r"(?<!\d)0+(?=\d)|_\d+m$", "", name.casefold()) for name in names]
    while len(plain) > 1:
        heads, _, ends = zip(*(name.rpartition("_") for name in plain), strict=True)
        if len(set(ends)) > 1 or not all(heads):
            break
        plain = list(heads)
    return plain


def listed(names: Sequence[str], most: int = 16) -> str:
    return ", ".join(names if len(names) <= most else [*names[: most - 1], "...", names[-1]])


def band_indices(image: Image, bands: Bands) -> tuple[int, ...]:
    """From 0, for band names, numbers from 1 and ranges such as `5-103`."""
    parts = bands.split(",") if isinstance(bands, str) else np.ravel(bands).tolist()
    chosen = [index for part in parts for index in _indices(image, str(part).strip())]
    if not chosen or len(set(chosen)) < len(chosen):
        raise OptionError(f"bands must name each band at most once, and at least one: {bands!r}.")
    return tuple(chosen)


def _indices(image: Image, text: str) -> Sequence[int]:
    if numbers := re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", text):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        if 1 <= first <= last <= image.n_channels:
            return range(first - 1, last)
    if text in image.channel_names:
        return [image.channel_names.index(text)]
    (wanted,), names = plain_names([text]), plain_names(image.channel_names)
    if wanted in names:
        return [names.index(wanted)]
    raise OptionError(
        f"{image.name} has no band {text!r}; give numbers from 1 to {len(names)}, "
        f"or names from {listed(image.channel_names)}."
    )


def empty_bands(image: Image) -> list[int]:
    """The bands without any data, as where a cube's water absorption bands were blanked."""
    places = product(*(np.linspace(0, n - 1, _PROBES + 2, dtype=int)[1:-1] for n in image.shape))
    probes = [tuple(slice(at, at + 1) for at in place) for place in places]

    def has_data(part: Image, windows: Sequence[Window]) -> bool:
        return any(part.read(window)[1].any() for window in windows)

    if has_data(image, probes):
        return []
    bands = range(image.n_channels)
    empty = [band for band in bands if not has_data(image.with_channels([band]), probes)]
    if len(empty) in (0, len(bands)):
        return []
    strips = tiles(image.shape, (_STRIP, *image.shape[1:]))
    return [] if has_data(image.with_channels(empty), strips) else empty


def composite_bands(image: Image, centers: np.ndarray | None) -> list[int]:
    """The bands to show as red, green and blue, or the one to show as grey.

    True colour where the bands can be told. Otherwise each third of them gives the one that best
    parts the classes.
    """
    names = plain_names(image.channel_names)
    for wanted in _TRUE_COLOUR_NAMES:
        if set(wanted) <= set(names):
            return [names.index(name) for name in wanted]
    gaps = np.abs(np.subtract.outer(_TRUE_COLOUR_NM, image.wavelengths or [0]))
    if gaps.min(axis=1).max() < _NEAR_NM:
        return gaps.argmin(axis=1).tolist()
    if len(names) <= 3:
        return list(range(len(names)))
    spread = np.zeros(len(names)) if centers is None else centers.std(axis=0)
    thirds = np.array_split(np.arange(len(names)), 3)
    return [int(third[spread[third].argmax()]) for third in reversed(thirds)]
