"""A well-spread sample of an image, for which only a part of a large file is read."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from fcmseg.core.progress import track
from fcmseg.io.image import Image
from fcmseg.jobs.segmenting.pixels import TILE, Mask, cells_of, is_scene
from fcmseg.spatial.fill import border_runs
from fcmseg.spatial.noise import estimate_noise
from fcmseg.spatial.windows import Window, shape_of, stream_map, tiles

_PIXELS = 2**17  # a class of 1 in 1,000 still has over a hundred of them
_MOST_VALUES = 2**23  # pixels times channels, which bounds a hyperspectral sample
_BLOCKS_PER_PIXEL = 1 / 8  # noise needs fewer samples than clusters do
# Cells read along each axis of a large scene, and along a large volume. More follow small
# regions better; these read a fifth of a Sentinel-2 tile.
_SCENE_LATTICE, _VOLUME_LATTICE = 10, 32
_CELL_VALUES = 2**23
_GLANCE = 2**13  # pixels that describe data which is fitted whole
_BORDER_RUN = 2**14  # border pixels kept from one face of a cell

log = logging.getLogger("fcmseg")


class _Part(NamedTuple):
    values: np.ndarray
    masked_out: np.ndarray
    blocks: np.ndarray
    borders: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Sample:
    """Pixels at places that depend on the seed and the grid, not on their values or the file.

    Attributes
    ----------
    values, masked_out
        (channels, pixels): those inside the mask, and the valid ones outside it.
    blocks
        (channels, blocks, 2, 2[, 2]): neighbouring pixels, all inside the mask.
    borders
        Runs of valid pixels along the image's border.
    """

    values: np.ndarray
    masked_out: np.ndarray
    blocks: np.ndarray
    borders: list[np.ndarray]
    cells: Sequence[Window]
    rate: float
    seed: int

    @classmethod
    def of(cls, values: np.ndarray) -> "Sample":
        """Some of (channels, pixels) that were gathered already, without their neighbours."""
        step, nothing = values.shape[1] // _GLANCE + 1, values[:, :0]
        return cls(values[:, ::step], nothing, nothing, [], [], 1 / step, 0)

    def again(self, image: Image, mask: Mask | None = None) -> "Sample":
        """The same places in another image on the same grid."""
        return _gather(image, mask, self.cells, self.rate, self.seed)[0]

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


def draw(image: Image, mask: Mask | None, size: int | None, seed: int) -> Sample:
    """About `size` pixels. Where a mask or no-data leaves too few, it looks again more closely."""
    size = size or min(_PIXELS, _MOST_VALUES // image.n_channels)
    everything = _cells(image)
    cells = _lattice(image, everything)
    rate = size / _area(cells)
    while True:
        sample, cells_hit = _gather(image, mask, cells, rate, seed)
        found = sample.values.shape[1]
        if cells is not everything and cells_hit < len(cells) / 3:
            cells = everything
            rate = size / _area(cells) * min(size / max(found, 1), 16)
        elif found < size / 8 and rate < 1:
            rate *= min(size / max(found, 1), 256)
        else:
            log.debug("Sampled %d pixels from %d parts of the image.", found, cells_hit)
            return sample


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
    image: Image, mask: Mask | None, cells: Sequence[Window], rate: float, seed: int
) -> tuple[Sample, int]:
    def take(cell: Window) -> _Part:
        values, valid = image.read(cell)
        inside = valid if mask is None else mask.narrow(valid, cell)
        rng = np.random.default_rng([seed, *(side.start for side in cell)])
        spots = _spots(valid.shape, rate, rng)
        runs = border_runs(values, valid, cell, image.shape)
        return _Part(
            values[:, *spots[:, inside[*spots]]],
            values[:, *spots[:, valid[*spots] & ~inside[*spots]]],
            _blocks(values, inside, image.shape, rate, rng),
            [_thinned(run) for run in runs],
        )

    taken = map(take, cells) if len(cells) == 1 else stream_map(take, cells)
    parts = list(track(taken, "Sampling", len(cells)))
    values, masked_out, blocks = (np.concatenate([p[i] for p in parts], axis=1) for i in range(3))
    borders = [run for part in parts for run in part.borders]
    sample = Sample(values, masked_out, blocks, borders, cells, rate, seed)
    return sample, sum(part.values.size > 0 for part in parts)


def _spots(shape: Sequence[int], rate: float, rng: np.random.Generator) -> np.ndarray:
    """(axes, spots): one at random from each of equal runs, so none repeats and none is shunned."""
    size = math.prod(shape)
    count = min(math.ceil(size * rate), size)
    edges = np.linspace(0, size, count + 1).astype(np.intp)
    flat = edges[:-1] + (rng.random(count) * np.diff(edges)).astype(np.intp)
    return np.array(np.unravel_index(flat, [max(length, 1) for length in shape]))


def _blocks(
    values: np.ndarray,
    inside: np.ndarray,
    shape: Sequence[int],
    rate: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Blocks of two pixels along each axis on which the image, of this `shape`, has several."""
    sides = np.minimum(shape, 2)
    origins = _spots(inside.shape - sides + 1, rate * _BLOCKS_PER_PIXEL, rng)
    corners = origins[:, :, None] + np.indices(sides.tolist()).reshape(len(sides), 1, -1)
    whole = corners[:, inside[*corners].all(axis=1)]
    return values[:, *whole].reshape(len(values), whole.shape[1], *sides[sides > 1])


def _thinned(run: np.ndarray) -> np.ndarray:
    """Stretches of a long run, in which pixels are still next to their neighbours."""
    stretch = 64
    if run.shape[1] <= _BORDER_RUN:
        return run
    starts = np.linspace(0, run.shape[1] - stretch, _BORDER_RUN // stretch).astype(int)
    return run[:, (starts[:, None] + np.arange(stretch)).ravel()]
