"""A well-spread sample of an image, for which only a part of a large file is read."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from fcmseg.core.progress import track
from fcmseg.io.image import Image
from fcmseg.jobs.segmenting.pixels import TILE, Mask, cells_of, is_scene
from fcmseg.spatial.flood import border_runs
from fcmseg.spatial.noise import estimate_noise
from fcmseg.spatial.windows import Window, shape_of, stream_map, tiles

_PIXELS = 2**17  # a class of 1 in 1,000 still has over a hundred of them
_MOST_VALUES = 5 * 2**20  # pixels times channels, which bounds a hyperspectral sample
_PIXELS_PER_BLOCK = 7  # noise needs fewer samples than clusters do
_DENSE = 1 / 16  # from this rate on, listing the valid pixels is cheaper than trying places
# Cells read along each axis of a large scene, and along a large volume. More follow small
# regions better; these read a fifth of a Sentinel-2 tile.
_SCENE_LATTICE, _VOLUME_LATTICE = 10, 32
_CELL_VALUES = 2**23
_GLANCE = 2**13  # pixels that describe data which is fitted whole
_BORDER_RUN = 2**14  # border pixels kept from one face of a cell

log = logging.getLogger("fcmseg")


class Survey(NamedTuple):
    """The image regardless of the mask, which is what tells a fill."""

    values: np.ndarray  # (channels, pixels)
    inside: np.ndarray  # which of them the mask keeps
    border: np.ndarray  # (channels, pixels): runs of valid pixels along the image's border


@dataclass(frozen=True, eq=False)
class Sample:
    """Pixels at places that follow from the seed, the grid and the mask, and not from the file.

    `values` is (channels, pixels), and `blocks` of neighbours (channels, blocks, 2, 2[, 2]). They
    are the share `rate` of the valid pixels in `cells`, which hold `counts` of them.
    """

    values: np.ndarray
    blocks: np.ndarray
    cells: Sequence[Window] = ()
    counts: Sequence[int] = ()
    rate: float = 1
    seed: int = 0

    @classmethod
    def of(cls, values: np.ndarray) -> "Sample":
        """Some of (channels, pixels) that were gathered already, without their neighbours."""
        return cls(values[:, :: values.shape[1] // _GLANCE + 1], values[:, :0])

    def again(self, image: Image) -> "Sample":
        """The same places in another image with the same valid pixels."""
        return _gather(image, None, self.cells, self.rate, self.seed, 0)[0]

    def pairs(self) -> np.ndarray:
        """(2, channels, pairs) of neighbours, along each axis but a volume's slice axis."""
        corners = self.blocks.reshape(*self.blocks.shape[:2], 2 ** (self.blocks.ndim - 2))
        steps = [corners.shape[2] >> axis for axis in range(1, self.blocks.ndim - 1)][:2]
        ends = [[corners[..., 0], corners[..., step]] for step in steps]
        if not ends:
            return np.zeros((2, len(self.blocks), 0))
        return np.concatenate(ends, axis=2, dtype=np.float64)

    def noise(self) -> np.ndarray:
        """The standard deviation of each channel's noise."""
        if self.blocks.ndim < 4 or not self.blocks.size:
            return np.zeros(len(self.blocks))
        stacked = self.blocks.reshape(len(self.blocks), -1, *self.blocks.shape[3:])
        return estimate_noise(stacked, np.ones(stacked.shape[1:], bool))


def draw(image: Image, mask: Mask | None, size: int | None, seed: int) -> tuple[Sample, Survey]:
    """About `size` pixels. Where a mask or no-data leaves too few, it looks again more closely."""
    size = size or min(_PIXELS, _MOST_VALUES // image.n_channels)
    everything = _cells(image)
    for cells in (_lattice(image, everything), everything):
        rate = size / _area(cells)
        sample, survey = _gather(image, mask, cells, rate, seed, rate)
        if cells is everything or np.count_nonzero(sample.counts) > len(cells) / 3:
            break
    if 0 < sum(sample.counts) * rate < size / 8 and rate < 1:
        cells = [cell for cell, count in zip(cells, sample.counts, strict=True) if count]
        sample = _gather(image, mask, cells, size / sum(sample.counts), seed, 0)[0]
    log.debug("Sampled %d pixels from %d windows.", sample.values.shape[1], len(cells))
    return sample, survey


def _area(cells: Sequence[Window]) -> int:
    return sum(math.prod(shape_of(cell)) for cell in cells)


def _cells(image: Image) -> list[Window]:
    if is_scene(image) and image.n_channels * TILE**2 > _CELL_VALUES:
        return tiles(image.shape, (TILE // 4, TILE))
    return cells_of(image)


def _lattice(image: Image, cells: list[Window]) -> list[Window]:
    """Evenly spaced cells, those at the ends included."""
    if len(cells) == 1:
        return cells
    if not is_scene(image):
        thin = tiles(image.shape, (*image.shape[:-1], 2))
        return [thin[index] for index in _spread(len(thin), _VOLUME_LATTICE)]
    columns = -(-image.shape[1] // TILE)
    rows = len(cells) // columns
    across = _spread(columns, max(_SCENE_LATTICE, _SCENE_LATTICE**2 // rows))
    down = _spread(rows, _SCENE_LATTICE**2 // len(across))
    chosen = [cells[row * columns + column] for row, column in product(down, across)]
    return chosen if len(chosen) < len(cells) else cells


def _spread(length: int, count: int) -> list[int]:
    return np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()


def _gather(
    image: Image,
    mask: Mask | None,
    cells: Sequence[Window],
    rate: float,
    seed: int,
    survey_rate: float,
) -> tuple[Sample, Survey]:
    def take(cell: Window) -> tuple[Any, ...]:
        values, valid = image.read(cell)
        inside = valid if mask is None else mask.narrow(valid, cell)
        entropy = [seed, *(side.start for side in cell)]
        spots = _spots(inside, rate, entropy)
        is_same = inside is valid and survey_rate == rate
        seen = spots if is_same else _spots(valid, survey_rate, entropy)
        corners = spots[:, :: math.ceil(_PIXELS_PER_BLOCK / max(rate, 1))]
        edges = border_runs(values, valid, cell, image.shape) if survey_rate else ()
        runs = [_thinned(run) for run in edges]
        blocks, count = _blocks(values, inside, corners, image.shape), np.count_nonzero(inside)
        found = _at(values, spots)
        return found, blocks, count, found if is_same else _at(values, seen), inside[*seen], runs

    taken = map(take, cells) if len(cells) == 1 else stream_map(take, cells)
    values, blocks, counts, seen, inside, runs = zip(
        *track(taken, "Sampling", len(cells)), strict=True
    )
    sample = Sample(np.hstack(values), np.hstack(blocks), cells, counts, rate, seed)
    border = np.hstack([sample.values[:, :0], *chain(*runs)])
    return sample, Survey(np.hstack(seen), np.hstack(inside), border)


def _spots(where: np.ndarray, rate: float, entropy: list[int]) -> np.ndarray:
    """(axes, spots): one at random from each of equal runs, so none repeats and none is shunned."""
    if not rate:
        return np.zeros((where.ndim, 0), np.intp)
    turn = -1 if where.ndim == 3 else 1  # most volumes are stored with their first axis fastest
    where = where.transpose(range(where.ndim)[::turn])
    among = np.flatnonzero(where) if rate > _DENSE else None
    if among is not None and rate >= 1:
        return np.array(np.unravel_index(among, where.shape))[::turn]
    size = where.size if among is None else len(among)
    edges = np.linspace(0, size, math.ceil(size * rate) + 1).astype(np.intp)
    chance = np.random.default_rng(entropy).random(len(edges) - 1)
    flat = edges[:-1] + (chance * np.diff(edges)).astype(np.intp)
    spots = np.array(np.unravel_index(flat if among is None else among[flat], where.shape))
    return spots.compress(where[*spots], axis=1)[::turn]


def _at(values: np.ndarray, spots: np.ndarray) -> np.ndarray:
    """(channels, ...) with each channel contiguous, which plain indexing would not give."""
    if values.flags.c_contiguous:
        flat = np.ravel_multi_index(tuple(spots), values.shape[1:])
        return values.reshape(len(values), -1).take(flat, axis=1)
    return np.ascontiguousarray(values[:, *spots])


def _blocks(
    values: np.ndarray, inside: np.ndarray, origins: np.ndarray, shape: Sequence[int]
) -> np.ndarray:
    """Blocks of two pixels along each axis on which the image, of this `shape`, has several."""
    sides = np.minimum(shape, 2)
    origins = origins.compress((origins <= (inside.shape - sides)[:, None]).all(axis=0), axis=1)
    corners = origins[:, :, None] + np.indices(sides.tolist()).reshape(len(sides), 1, -1)
    whole = corners.compress(inside[*corners].all(axis=1), axis=1)
    return _at(values, whole).reshape(len(values), whole.shape[1], *sides[sides > 1])


def _thinned(run: np.ndarray) -> np.ndarray:
    """Stretches of a long run, in which pixels are still next to their neighbours."""
    stretch = 64
    if run.shape[1] <= _BORDER_RUN:
        return run
    starts = np.linspace(0, run.shape[1] - stretch, _BORDER_RUN // stretch).astype(int)
    return run[:, (starts[:, None] + np.arange(stretch)).ravel()]
