"""A random sample of voxels, each with a summary of its neighbourhood."""

from dataclasses import dataclass

import numpy as np

from fcmseg.core.threads import spans, thread_map

# With this many, another seed moves a brain's volumes by under 0.5 %. Time grows in proportion.
SAMPLE_SIZE = 80_000

_PART = 2048  # voxels whose neighbourhoods are gathered at once, to stay in the cache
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
    indices = np.array(_draw_indices(valid, np.random.default_rng(random_state)))
    channels = values.reshape(len(values), -1)
    own = channels.take(np.ravel_multi_index(tuple(indices), valid.shape), axis=1).astype(float)
    low, high = np.quantile(own, [_OUTLIERS, 1 - _OUTLIERS], axis=1, keepdims=True)
    own, flat_valid = own.clip(low, high), valid.ravel()

    def summarise(part: slice) -> tuple[np.ndarray, ...]:
        places = _neighbourhoods(indices[:, part], valid.shape)
        inside = flat_valid.take(places)
        near = channels.take(places, axis=1).clip(low[..., None], high[..., None])
        differences = np.where(inside, near - own[:, None, part], 0)
        known, total = inside.sum(axis=0), differences.sum(axis=1)
        squares = np.einsum("ckn,ckn->cn", differences, differences)
        variance = (squares / known - np.square(total / known)).clip(0)
        return own[:, part] + total / np.maximum(known - 1, 1), variance, known == len(places)

    parts = zip(*thread_map(summarise, spans(own.shape[1], _PART)), strict=True)
    around, variance, interior = (np.concatenate(part, axis=-1) for part in parts)
    spread = np.where(high[:, 0] > low[:, 0], own.std(axis=1), 1)
    grain = np.sqrt(np.median(variance, axis=1)).clip(_LEAST_GRAIN * spread)
    roughness = np.sqrt((variance / np.square(grain[:, None])).sum(axis=0))
    roughness /= max(np.median(roughness), 0.1 * roughness.mean()) or 1
    return Sample(valid.shape, indices, own, spread, grain, around, roughness, interior)


def _neighbourhoods(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Flat indices, (neighbours, n), of each voxel and those around it, up to the grid's edge."""
    places = np.zeros((1, indices.shape[1]), np.intp)
    for along, size in zip(indices, shape, strict=True):
        steps = np.add.outer([-1, 0, 1] if size > 1 else [0], along).clip(0, size - 1)
        places = (places[:, None] * size + steps).reshape(-1, len(along))
    return places


def _draw_indices(valid: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Throw points at the grid and keep the valid ones, which needs no list of them all."""
    throws = SAMPLE_SIZE * valid.size // np.count_nonzero(valid)
    if throws >= valid.size:
        return np.nonzero(valid)
    indices = np.unravel_index(np.sort(rng.integers(valid.size, size=throws)), valid.shape)
    hits = valid[indices]
    return tuple(along[hits] for along in indices)
