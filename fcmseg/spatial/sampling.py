"""A random sample of voxels, each with a summary of its neighbourhood."""

from dataclasses import dataclass
from itertools import product

import numpy as np

# With this many, another seed moves a brain's volumes by under 0.5 %. Time grows in proportion.
SAMPLE_SIZE = 80_000

_LEAST_GRAIN = 0.1  # of the spread: among channels this clean, none is favoured
_OUTLIERS = 0.002  # share at either end of a channel that is clipped, so as not to take a class


@dataclass(frozen=True, eq=False)
class Sample:
    """Voxels of an image of the spatial `shape`.

    Attributes
    ----------
    indices
        (axes, n).
    values
        (channels, n), with outliers clipped.
    spread
        (channels,): their standard deviations, and 1 for a constant channel.
    grain
        (channels,): the same within a typical neighbourhood. In this unit a channel of pure
        noise has little spread, so it is the one that clustering starts in.
    around
        (channels, n): the mean of each voxel's neighbours.
    roughness
        (n,): how much its neighbourhood varies, over all channels; the median is about 1.
    interior
        (n,): whether all its neighbours are valid.
    """

    shape: tuple[int, ...]
    indices: np.ndarray
    values: np.ndarray
    spread: np.ndarray
    grain: np.ndarray
    around: np.ndarray
    roughness: np.ndarray
    interior: np.ndarray

    @property
    def purity(self) -> np.ndarray:
        """Near 1 for a voxel amid its own kind, and near 0 on an edge, where classes mix."""
        return np.where(self.interior, 1, 0.05) / np.square(1 + np.square(self.roughness))


def draw_sample(values: np.ndarray, valid: np.ndarray, random_state: int = 0) -> Sample:
    """Sample the valid voxels of `values`, (channels, *shape). There must be at least one."""
    indices = _draw_indices(valid, np.random.default_rng(random_state))
    own = np.array([channel[indices] for channel in values], np.float64)
    low, high = np.quantile(own, [_OUTLIERS, 1 - _OUTLIERS], axis=1, keepdims=True)
    own = own.clip(low, high)

    # For each axis: the indices one step before, at and after, which stop at the grid's edge.
    steps = [
        [(along + step).clip(0, size - 1) for step in ((-1, 0, 1) if size > 1 else (0,))]
        for along, size in zip(indices, valid.shape, strict=True)
    ]
    total, squares, known = np.zeros_like(own), np.zeros_like(own), np.zeros(own.shape[1])
    places = list(product(*steps))
    for at in places:
        inside = valid[at]
        difference = np.where(inside, values[:, *at].clip(low, high) - own, 0)
        total += difference
        squares += np.square(difference)
        known += inside
    variance = (squares / known - np.square(total / known)).clip(0)
    spread = np.where(high[:, 0] > low[:, 0], own.std(axis=1), 1)
    grain = np.sqrt(np.median(variance, axis=1)).clip(_LEAST_GRAIN * spread)
    roughness = np.sqrt((variance / np.square(grain[:, None])).sum(axis=0))
    roughness /= max(np.median(roughness), 0.1 * roughness.mean()) or 1
    around = own + total / np.maximum(known - 1, 1)
    interior = known == len(places)
    return Sample(valid.shape, np.array(indices), own, spread, grain, around, roughness, interior)


def _draw_indices(valid: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Throw points at the grid and keep the valid ones, which needs no list of them all."""
    throws = SAMPLE_SIZE * valid.size // np.count_nonzero(valid)
    if throws >= valid.size:
        return np.nonzero(valid)
    indices = np.unravel_index(np.sort(rng.integers(valid.size, size=throws)), valid.shape)
    hits = valid[indices]
    return tuple(along[hits] for along in indices)
