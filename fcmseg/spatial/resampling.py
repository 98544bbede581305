"""Volumes in other voxels, and at coarser scales."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import ndimage

from fcmseg.core.threads import thread_map
from fcmseg.spatial.morphology import Spacing, pooled, slabs


def resized(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Float32 values over the same extent: averaged in whole blocks, then interpolated linearly."""
    lengths, ratios = values.shape, np.divide(values.shape, shape)
    factors = [max(1, int(ratio + 0.25)) for ratio in ratios]
    values = pooled(values.astype(np.float32, copy=False), factors, np.add)
    for axis in reversed(range(values.ndim)):  # the last axis is the slowest, so while it is small
        if lengths[axis] != shape[axis]:
            starts = np.arange(0, lengths[axis], factors[axis])
            counts = np.diff(starts, append=lengths[axis])
            wanted = (np.arange(shape[axis]) + 0.5) * ratios[axis]
            position = np.interp(wanted, starts + counts / 2, np.arange(len(starts)))
            values = _interpolated(values, position, counts, axis)
    return values


def _interpolated(
    sums: np.ndarray, position: np.ndarray, counts: np.ndarray, axis: int
) -> np.ndarray:
    below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
    weights = np.stack([(below + 1 - position) / counts[below], (position - below) / counts[above]])
    first, second = weights.astype(np.float32).reshape(2, -1, *[1] * (sums.ndim - axis - 1))
    return sums.take(below, axis) * first + sums.take(above, axis) * second


def regridded(values: np.ndarray, spacing: Spacing, size: float) -> tuple[np.ndarray, Spacing]:
    """The values in voxels that are nearly cubes of this size, and the spacing of those voxels."""
    extent = np.multiply(values.shape, spacing)
    shape = np.maximum(1, np.rint(extent / size)).astype(int)
    return resized(values, shape.tolist()), (extent / shape).tolist()


def blurred(values: np.ndarray, sigma: float, spacing: Spacing) -> np.ndarray:
    """A Gaussian blur, with `sigma` in the units of `spacing`."""

    def blur(slab: np.ndarray, axis: int) -> None:
        voxels = sigma / spacing[axis]
        ndimage.gaussian_filter1d(slab, voxels, axis, output=slab, mode="nearest", truncate=2.5)

    result = values.copy()
    for axis in range(values.ndim):
        thread_map(partial(blur, axis=axis), slabs(result, whole=axis))
    return result


def local_level(
    values: np.ndarray, where: np.ndarray, spacing: Spacing, sigma: float
) -> np.ndarray:
    """The geometric mean of the positive `values[where]` around each point, on a coarse grid.

    A linear trend is taken out first, so that a slope carries on beyond `where`.
    """
    weight, coarse = regridded(where, spacing, sigma / 2)
    total = resized(np.log(values, where=where, out=np.zeros_like(values)), weight.shape)
    terms = np.stack([np.ones(weight.shape), *np.indices(weight.shape)], axis=-1)
    used = weight > 0
    root = np.sqrt(weight[used])
    trend = terms @ np.linalg.lstsq(terms[used] * root[:, None], total[used] / root)[0]
    rest = blurred(total - weight * trend, sigma, coarse) / (blurred(weight, sigma, coarse) + 1e-4)
    return np.exp(trend + rest)
