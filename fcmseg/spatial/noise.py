"""How much noise an image holds, measured where its structure least disturbs the measurement."""

from itertools import product

import numpy as np

# Blocks that are measured. The estimate is then good to about 1 %, and more would only cost time.
_MAX_BLOCKS = 40_000
_MIN_BLOCKS = 8

# The mean absolute value of a standard normal variable.
_MEAN_DEVIATION = np.sqrt(2 / np.pi)


def estimate_noise(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The standard deviation of the noise in each channel, or 0 where it cannot be measured.

    Each block of 2 x 2 (x 2) valid voxels is Haar-transformed. Its last coefficient, the mixed
    difference along every axis, is nearly all noise. Edges still leak into it, so only the calmer
    half of the blocks count, as judged by the other coefficients: for white noise those are
    independent of the last, and the choice does not bias it. Noise that interpolation has made
    smooth is underestimated.

    Parameters
    ----------
    values
        (channels, *shape).
    valid
        bool (*shape).
    """
    values, valid = values.reshape(len(values), *np.squeeze(valid).shape), np.squeeze(valid)
    corners = _whole_blocks(valid)
    if valid.ndim < 2 or len(corners[0][0]) < _MIN_BLOCKS:
        return np.zeros(len(values))
    haar = np.ones((1, 1))
    for _ in range(valid.ndim):
        haar = np.kron(haar, [[1, 1], [1, -1]]) / np.sqrt(2)
    blocks = (np.array([channel[at] for at in corners], np.float64) for channel in values)
    return np.array([_calm_deviation(block, haar) for block in blocks])


def _whole_blocks(valid: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """For each corner of a block, its indices in evenly spread blocks that are wholly valid."""
    if valid.ndim < 2:
        return []
    corners = list(product((0, 1), repeat=valid.ndim))
    whole = np.ones([size // 2 for size in valid.shape], bool)
    for corner in corners:
        whole &= valid[tuple(slice(c, 2 * n, 2) for c, n in zip(corner, whole.shape, strict=True))]
    found = np.flatnonzero(whole)
    blocks = np.unravel_index(found[:: len(found) // _MAX_BLOCKS + 1], whole.shape)
    return [tuple(2 * b + c for b, c in zip(blocks, corner, strict=True)) for corner in corners]


def _calm_deviation(blocks: np.ndarray, haar: np.ndarray) -> float:
    """`blocks` is (corners, n)."""
    flat = (blocks == blocks[0]).all(axis=0)
    if flat.any():  # the commonest value that fills whole blocks is a background, with no noise
        levels, counts = np.unique(blocks[0, flat], return_counts=True)
        blocks = blocks[:, ~flat | (blocks[0] != levels[counts.argmax()])]
    if not blocks.size:
        return 0.0
    *others, mixed = np.einsum("ij,jn->in", haar[1:], blocks - blocks[0])
    structure = np.square(others).sum(axis=0)
    calm = structure <= np.median(structure)
    return float(np.abs(mixed[calm]).mean() / _MEAN_DEVIATION)
