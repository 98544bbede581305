"""Several images as the channels of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np

from fcmseg.core.threads import thread_map
from fcmseg.io.align import align
from fcmseg.io.formats import shared_stem
from fcmseg.io.grid import Window
from fcmseg.io.image import Block, Image, numbered


def join(images: Sequence[Image], *, resample: bool = False) -> Image:
    """Stack `images` on the grid of the first; for rasters, of the first with the finest pixels."""
    leader = _leader(images)
    images = [image.in_colour() for image in images]
    place = partial(align, onto=leader, resample=resample, any_resolution=True)
    parts = [place(image) for image in images]
    stem = shared_stem([image.stem for image in images])
    dtype = np.result_type(*{part.dtype for part in parts})
    names = _channel_names(parts, stem)
    wavelengths = tuple(nm for part in parts for nm in part.wavelengths or ())
    return replace(
        leader,
        name=" + ".join(image.name for image in images[:2]) + " + ..." * (len(images) > 2),
        stem=stem,
        paths=tuple(path for image in images for path in image.paths),
        dtype=dtype,
        channel_names=names,
        reader=_Stack(images, parts, place, dtype),
        has_nodata=any(part.has_nodata for part in parts),
        palette=None,
        label_names={},
        wavelengths=wavelengths if len(wavelengths) == len(names) else None,
    )


def _leader(images: Sequence[Image]) -> Image:
    placed = [image for image in images if image.grid.placed] or images
    if placed[0].grid.kind != "raster":
        return placed[0]
    finest = min(min(image.grid.spacing) for image in placed)
    return next(image for image in placed if min(image.grid.spacing) < 1.01 * finest)


def _channel_names(images: Sequence[Image], stem: str) -> tuple[str, ...]:
    """What tells the files apart (`B4` of `scene_B4`), or numbers where nothing does."""
    shared = all(image.stem.startswith(stem) for image in images)
    names: list[str] = []
    for image in images:
        own = (image.stem.removeprefix(stem).lstrip("_-. ") if shared else "") or image.stem
        names += (
            [f"{own} {name}" for name in image.channel_names] if image.n_channels > 1 else [own]
        )
    return tuple(names) if len(set(names)) == len(names) else numbered(len(names))


@dataclass(frozen=True, eq=False)
class _Stack:
    """Reads `parts`, which are the `images` as `place` has put them on one grid."""

    images: Sequence[Image]
    parts: Sequence[Image]
    place: Callable[[Image], Image]
    dtype: np.dtype

    def __call__(self, window: Window) -> Block:
        blocks = thread_map(lambda image: image.read(window), self.parts)
        valid = blocks[0][1].copy(order="K")
        for _, part_valid in blocks[1:]:
            valid &= part_valid
        channels = [channel for values, _ in blocks for channel in values]
        # Each channel is contiguous, in the memory order that the first file has.
        axes = np.argsort(valid.strides)[::-1]
        shape = (len(channels), *np.take(valid.shape, axes))
        stacked = np.empty(shape, self.dtype).transpose(0, *np.argsort(axes) + 1)
        for target, channel in zip(stacked, channels, strict=True):
            target[...] = channel
        return stacked, valid

    def of_channels(self, indices: list[int]) -> "_Stack":
        owners = [(image, own) for image in self.images for own in range(image.n_channels)]
        runs = groupby((owners[index] for index in indices), key=itemgetter(0))
        images = [image.with_channels([own for _, own in run]) for image, run in runs]
        return replace(self, images=images, parts=[self.place(image) for image in images])
