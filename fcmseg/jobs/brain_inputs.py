"""Opening what `segment_brain` is given, and cutting the brain out of it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import cast

import numpy as np

from fcmseg.anatomy.contrast import RISING, Contrast
from fcmseg.errors import InputError, OptionError
from fcmseg.io.align import align
from fcmseg.io.grid import Grid, Window
from fcmseg.io.image import Image
from fcmseg.io.labels import as_mask
from fcmseg.io.load import Source, as_image
from fcmseg.io.registration import align_rigidly
from fcmseg.spatial.morphology import bounding_box

_log = logging.getLogger("fcmseg")

# A mask that holds this share of an image's fill reaches past its data. Fewer are dark CSF.
_BLANK_SHARE = 0.02
_PROBES = 100_000  # voxels, about, that such shares are read from


@dataclass(frozen=True)
class Crop:
    """The box around the brain, with its axes running up, forward and to the right.

    Working in one orientation makes the result independent of how the file stores its axes. It is
    the memory order of the usual file, which therefore needs no transposing.
    """

    box: Window
    axes: tuple[int, ...]
    directions: Window
    spacing: tuple[float, ...]

    @classmethod
    def around(cls, mask: np.ndarray, grid: Grid) -> "Crop":
        steps = grid.affine[:3, : mask.ndim]
        nearest = np.abs(steps).argmax(axis=0)
        axes = np.argsort(-nearest, kind="stable").tolist()
        directions = (slice(None, None, 1 if steps[nearest[a], a] > 0 else -1) for a in axes)
        box = bounding_box(mask, 0, grid.spacing)
        return cls(box, tuple(axes), tuple(directions), tuple(grid.spacing[a] for a in axes))

    def view(self, array: np.ndarray) -> np.ndarray:
        """The box in an array that ends with the grid's axes. Writing to it writes to `array`."""
        leading = array.ndim - len(self.axes)
        order = (*range(leading), *(leading + axis for axis in self.axes))
        kept = (slice(None),) * leading
        return array[kept + self.box].transpose(order)[kept + self.directions]

    def copy(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.view(array))


def open_scan(
    source: Source,
    *,
    volume: int | Sequence[int] | None = None,
    resample: bool = False,
    register: bool = False,
) -> Image:
    """The channels of one case on the grid of the first, moved into line with it if `register`."""
    if not (register and isinstance(source, list | tuple)):
        return as_image(source, volume=volume, resample=resample).in_colour()
    volumes = volume if isinstance(volume, Sequence) else [volume] * len(source)
    if len(volumes) != len(source):
        raise OptionError(f"{len(volumes)} volumes were picked for {len(source)} images.")
    images = [as_image(one, volume=number) for one, number in zip(source, volumes, strict=True)]
    return as_image(images[:1] + [align_rigidly(image, images[0]) for image in images[1:]])


def channels_of(image: Image) -> np.ndarray:
    """(channels, *shape), read once."""
    return image.data[np.newaxis] if image.n_channels == 1 else np.moveaxis(image.data, -1, 0)


def parse_contrasts(contrast: str | Sequence[str] | None, image: Image) -> list[Contrast] | None:
    if contrast is None:
        return None
    text = contrast if isinstance(contrast, str) else ",".join(contrast)
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in RISING]:
        raise OptionError(f"A contrast must be one of {', '.join(RISING)}, not {unknown[0]!r}.")
    if len(names) != image.n_channels:
        raise OptionError(
            f"Give one contrast for each image: {image.name} has {image.n_channels}, "
            f"but {text!r} names {len(names)}."
        )
    return cast(list[Contrast], names)


def open_mask(source: Source, image: Image, resample: bool) -> Image:
    return align(as_image(source), image, resample=resample, labels=True)


def read_mask(mask: Image, image: Image) -> np.ndarray:
    """The voxels of `mask`, but for those in a stripped image's background."""
    inside = as_mask(mask)
    held, beyond = inside & image.valid, ~inside & image.valid
    total = np.count_nonzero(held)
    for channel in channels_of(image):
        outside = channel[beyond]
        if outside.size and outside.min() < outside.max():
            continue
        blank = held & (channel == (outside[0] if outside.size else 0))
        if _BLANK_SHARE * total < np.count_nonzero(blank) < total:
            _log.info("Left out %d voxels of %s, where the image is blank.", blank.sum(), mask.name)
            inside &= ~blank
    if not (inside & held).any():
        raise InputError(f"{mask.name} is empty where {image.name} has data; check the mask.")
    return inside


def with_data(mask: np.ndarray, image: Image) -> np.ndarray:
    """The voxels of `mask` that every channel covers.

    Past its last slice, a registered scan is 0 whichever tissue another one shows. Dark CSF is not.
    """
    inside, channels = mask & image.valid, channels_of(image)
    values = probes(channels, inside)
    for number, other in permutations(range(len(channels)), 2):
        blank = values[number, np.argsort(values[other])] == 0
        quarters = np.array_split(blank, 4)
        if not blank.all() and all(part.sum() > _BLANK_SHARE / 4 * len(part) for part in quarters):
            inside &= channels[number] != 0
    if not inside.any():
        raise InputError(f"The images of {image.name} share none of the brain; check them.")
    return inside


def probes(channels: np.ndarray, where: np.ndarray) -> np.ndarray:
    """(channels, n): the values of evenly spread voxels of `where`."""
    sparse = (slice(None, None, max(1, int((where.size / _PROBES) ** (1 / 3)))),) * where.ndim
    return channels[:, *sparse][:, where[sparse]] if where[sparse].any() else channels[:, where]


def open_priors(sources: Sequence[Source], image: Image, resample: bool) -> list[Image]:
    if not isinstance(sources, list | tuple | np.ndarray) or len(sources) != 3:
        raise OptionError("priors must be three maps: of CSF, grey matter and white matter.")
    return [align(as_image(source), image, resample=resample) for source in sources]


def read_priors(priors: Sequence[Image], crop: Crop, mask: np.ndarray) -> np.ndarray:
    """float32, (3, *cropped shape), in any one scale."""
    maps = np.zeros((3, *mask.shape), np.float32)
    for target, prior in zip(maps, priors, strict=True):
        values, valid = prior.read()
        np.copyto(target, crop.view(values[0]), where=crop.view(valid) & mask, casting="unsafe")
        # Spline interpolation leaves small negative values in a sound map.
        if prior.n_channels > 1 or target.max() <= -4 * target.min():
            raise InputError(
                f"{prior.name} is not one tissue's probability inside the brain: its values there "
                f"run from {target.min():.3g} to {target.max():.3g}. Check that it is registered."
            )
    return maps.clip(0, out=maps)
