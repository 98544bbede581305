"""Edge-preserving smoothing whose strength follows the noise.

Shrinking the cosine transform of every 3 x 3 x 3 block gives a guide that follows edges of any
direction. The mean of those neighbours that the guide says are like a voxel is a second estimate,
which errs the other way: it sharpens where the guide blurs. The result is halfway between the two,
plus the local mean of what the guide removed, which restores thin sheets (Tukey's twicing).

The kernels see a padded, flattened slab, in which a neighbour is a fixed offset and a voxel that
is not valid is NaN. Every inner loop is then a plain run over memory, which vectorises.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from fcmseg.core.jit import helper, kernel
from fcmseg.core.threads import spans, thread_count, thread_map
from fcmseg.spatial.morphology import bounding_box

#: How far from a voxel the input can change its result: 2 to fill gaps, 2 for blocks, 1 to average.
HALO = 5

# Both in noise standard deviations. More of either removes more noise, and more thin structure.
_SHRINKAGE = 1.75  # cosine coefficients below this are dropped
_LIKENESS = 0.65  # the width of the range kernel

_RUN = 2048  # voxels that a kernel works on at once, so that its sums stay in the cache
_SLAB_VOXELS = 1 << 20  # a thread's task: larger ones repeat less halo, and hold more memory
_MIN_SLAB = 4 * HALO

_COSINES = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype("f4")
_MIRRORED = _COSINES[:, ::-1].copy()
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


def smooth(
    values: np.ndarray,
    valid: np.ndarray,
    noise: np.ndarray,
    spacing: Sequence[float] | None = None,
) -> np.ndarray:
    """Remove noise and keep edges. Voxels that are not valid take no part, and come back as 0.

    Parameters
    ----------
    values
        (channels, *shape), with two or three spatial axes. The channels share their edges.
    valid
        bool (*shape).
    noise
        The standard deviation in each channel. A channel with 0 is returned as it is.
    spacing
        Voxel sizes. A neighbour counts by the inverse square of its distance, so thick slices
        hardly mix.

    Returns
    -------
    float32 (channels, *shape), in the memory order of `values`.
    """
    smoothed = np.zeros_like(values, np.float32)
    noisy = np.flatnonzero(noise)
    axes = [axis for axis in np.argsort(-np.abs(values.strides[1:])) if valid.shape[axis] > 1]
    for channel in range(len(values)):
        if channel not in noisy or len(axes) < 2:
            np.copyto(smoothed[channel], values[channel], where=valid, casting="unsafe")
    if not len(noisy) or len(axes) < 2:
        return smoothed

    def in_memory_order(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, axes, range(len(axes))).squeeze()

    inside = in_memory_order(valid)
    sources = [in_memory_order(values[channel]) for channel in noisy]
    targets = [in_memory_order(smoothed[channel]) for channel in noisy]
    sigmas = np.asarray(noise, np.float32)[noisy]
    sizes = np.ones(len(axes)) if spacing is None else np.asarray(spacing, float)[axes]

    def smooth_slab(rows: slice) -> None:
        first = max(rows.start - HALO, 0)
        reach = slice(first, rows.stop + HALO)
        if not inside[rows].any():
            return
        across = bounding_box(inside[reach], 0, sizes.tolist())[1:]
        window, kept = (reach, *across), slice(rows.start - first, rows.stop - first)
        slab = _Slab(inside[window], kept)
        results = slab.smoothed([source[window] for source in sources], sigmas, sizes)
        for target, result in zip(targets, results, strict=True):
            target[(rows, *across)] = result

    n_slabs = max(thread_count(), -(-inside.size // _SLAB_VOXELS))
    thread_map(smooth_slab, spans(len(inside), max(-(-len(inside) // n_slabs), _MIN_SLAB)))
    return smoothed


class _Slab:
    """The flat layout of one slab, of which only the rows `kept` are wanted."""

    def __init__(self, valid: np.ndarray, kept: slice) -> None:
        # The leading axis has room for the halo, and for offsets that run past either end.
        pads = [HALO + 4, *[2] * (valid.ndim - 1)]
        self.valid = valid
        self.shape = tuple(size + 2 * pad for size, pad in zip(valid.shape, pads, strict=True))
        self.inner = tuple(slice(pad, -pad) for pad in pads)
        self.rows = slice(kept.start + pads[0], kept.stop + pads[0])
        self.steps = np.cumprod([1, *self.shape[:0:-1]])[::-1].tolist()

    def smoothed(self, channels: list[np.ndarray], noise: np.ndarray, sizes: np.ndarray) -> list:
        values = np.full((len(channels), *self.shape), np.nan, np.float32)
        for padded, channel in zip(values, channels, strict=True):
            np.copyto(padded[self.inner], channel, where=self.valid, casting="unsafe")
        values = values.reshape(len(channels), -1)
        guides, means = np.zeros(values.shape, np.float32), np.zeros(values.shape, np.float32)
        for channel, sigma, guide, scratch in zip(values, noise, guides, means, strict=True):
            self._guide(channel, sigma, guide, scratch)

        moves = np.array(list(product((-1, 0, 1), repeat=len(sizes))))
        weights = 1 / np.square(moves * sizes / sizes.min()).sum(axis=1).clip(1)
        weights = np.float32(weights / weights.sum())
        # (1 - x / 8)^4 stands in for exp(-x / 2), with x the mean square over the channels.
        scales = 1 / (_LIKENESS * noise * np.sqrt(8 * len(noise)))
        offsets = moves @ self.steps
        _average(values, guides, np.float32(scales), offsets, weights, *self._run(0), means)
        return [mean.reshape(self.shape)[(self.rows, *self.inner[1:])] for mean in means]

    def _guide(self, values: np.ndarray, sigma: float, out: np.ndarray, spare: np.ndarray) -> None:
        # Blocks at the mask's edge see the nearest valid voxels, and so no step that is not there.
        buffers = [spare, np.zeros(len(values), np.float32)]
        for turn, step in enumerate(self.steps):
            otherwise = np.float32(0 if step == 1 else np.nan)
            _fill(values, step, otherwise, *self._run(4), buffers[turn % 2])
            values = buffers[turn % 2]
        middle = self.steps[1] if len(self.steps) == 3 else 0
        threshold = np.float32(_SHRINKAGE * sigma)
        _shrink(values, self.steps[0], middle, _COSINES, _MIRRORED, threshold, *self._run(1), out)

    def _run(self, margin: int) -> tuple[int, int]:
        return (self.rows.start - margin) * self.steps[0], (self.rows.stop + margin) * self.steps[0]


@kernel
def _fill(
    values: np.ndarray, step: int, otherwise: float, start: int, stop: int, out: np.ndarray
) -> None:
    """Replace each NaN by its nearest neighbours along one axis, up to two steps away."""
    here, filled = values[start:], out[start:]
    before, after = values[start - step :], values[start + step :]
    far_before, far_after = values[start - 2 * step :], values[start + 2 * step :]
    for i in range(stop - start):
        near, far = _mean_of_known(before[i], after[i]), _mean_of_known(far_before[i], far_after[i])
        filled[i] = _known(here[i], _known(near, _known(far, otherwise)))


@helper
def _known(value: float, otherwise: float) -> float:
    return value if value == value else otherwise


@helper
def _mean_of_known(a: float, b: float) -> float:
    return _HALF * (_known(a, b) + _known(b, a))


@kernel
def _shrink(
    values: np.ndarray,
    outer: int,
    middle: int,
    cosines: np.ndarray,
    mirrored: np.ndarray,
    threshold: float,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Transform every block, shrink its coefficients, and add the mean of the inverses to `out`.

    The axes have the offsets `outer`, `middle` (0 in two dimensions) and 1. Each voxel's terms are
    added in one order wherever a run begins, so that a tile gives the bits of the whole.
    """
    work = np.zeros((5, _RUN + 4 * middle + 4), np.float32)
    by_outer, by_middle, coefficients, inverse_inner, inverse_middle = (
        work[0], work[1], work[2], work[3], work[4],
    )  # fmt: skip
    # With no middle axis its three taps fall on one voxel, which magnifies the noise.
    limit = threshold if middle else threshold * np.float32(np.sqrt(3.0))
    run = min(_RUN, outer)
    for first in range(start - 2 * outer, stop, run):
        n = min(run, stop - first)
        wide = n + 2 * middle
        for a in range(3):
            source = values[first - 2 * middle - 2 :]
            _taps(by_outer, _ZERO, source, outer, cosines[a], wide + 2 * middle + 4)
            for b in range(3 if middle else 1):
                _taps(by_middle, _ZERO, by_outer, middle, cosines[b], wide + 4)
                for c in range(3):
                    _taps(coefficients, _ZERO, by_middle, 1, cosines[c], wide + 2)
                    if a + b + c:  # a block's mean is never shrunk
                        _garrote(coefficients, limit, wide + 2)
                    _taps(inverse_inner, np.float32(c > 0), coefficients, 1, mirrored[c], wide)
                _taps(inverse_middle, np.float32(b > 0), inverse_inner, middle, mirrored[b], n)
            for row in range(3):
                target, weight = out[first + row * outer :], cosines[a, row] / np.float32(27)
                for i in range(n):
                    target[i] += weight * inverse_middle[i]


@helper
def _taps(
    out: np.ndarray, keep: float, source: np.ndarray, step: int, taps: np.ndarray, n: int
) -> None:
    """Filter with three taps, `step` apart: into `out` if `keep` is 0, and onto it if 1."""
    second, third = source[step:], source[2 * step :]
    a, b, c = taps[0], taps[1], taps[2]
    for i in range(n):
        out[i] = keep * out[i] + a * source[i] + b * second[i] + c * third[i]


@helper
def _garrote(coefficients: np.ndarray, limit: float, n: int) -> None:
    """Drop what is under the limit, and leave what is far over it nearly as it is."""
    for i in range(n):
        value = coefficients[i]
        coefficients[i] = value - limit * (limit / value) if abs(value) > limit else _ZERO


@kernel
def _average(
    values: np.ndarray,
    guides: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Average each voxel's neighbours by nearness and likeness, and join that with its guide.

    The `weights` of nearness sum to 1.
    """
    work = np.zeros((3, _RUN), np.float32)
    likeness, total, removed = work[0], work[1], work[2]
    for first in range(start, stop, _RUN):
        n = min(_RUN, stop - first)
        for k in range(len(offsets)):
            other, weight = first + offsets[k], weights[k]
            for c in range(len(values)):
                mine, theirs, scale = guides[c][first:], guides[c][other:], scales[c]
                for i in range(n):
                    difference = (mine[i] - theirs[i]) * scale
                    likeness[i] = (likeness[i] if c else _ONE) - difference * difference
            for c in range(len(values)):
                own, theirs, sums = values[c][first:], values[c][other:], out[c][first:]
                for i in range(n):
                    difference, alike = theirs[i] - own[i], likeness[i] * likeness[i]
                    counts = (likeness[i] > 0) & (difference == difference)
                    share = weight * alike * alike if counts else _ZERO
                    sums[i] = (sums[i] if k else _ZERO) + (share * difference if counts else _ZERO)
                    total[i] = (total[i] if k + c else _ZERO) + (_ZERO if c else share)
        for c in range(len(values)):
            for k in range(len(offsets)):
                other, weight = first + offsets[k], weights[k]
                theirs, guide = values[c][other:], guides[c][other:]
                for i in range(n):
                    residual = _known(theirs[i] - guide[i], _ZERO)
                    removed[i] = (removed[i] if k else _ZERO) + weight * residual
            own, guide, sums = values[c][first:], guides[c][first:], out[c][first:]
            for i in range(n):
                mean = own[i] + sums[i] / total[i]
                sums[i] = _known(_HALF * (mean + guide[i]) + removed[i], _ZERO)
