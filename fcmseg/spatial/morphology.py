"""Shapes of boolean masks, with radii in the grid's own units.

Whole-array shifts do the work: they run at memory speed and need neither a compiler nor SciPy.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from fcmseg.core.threads import spans, thread_map

Spacing = Sequence[float]
Box = tuple[slice, ...]

# A squared radius in integer steps, such that the sum of two still fits in a byte.
_RADIUS_STEPS = 126

_SLAB_BYTES = 1 << 18

# Pieces are sought from this many evenly spread voxels, which bounds the time on a speckled mask.
_PROBES = 64


def neighbors(axis: int, step: int = 1) -> Iterator[tuple[Box, Box]]:
    """Index pairs that line each voxel up with the one `step` ahead, and then `step` behind."""
    ahead = (slice(None),) * axis + (slice(step, None),)
    behind = (slice(None),) * axis + (slice(None, -step),)
    yield behind, ahead
    yield ahead, behind


def slabs(values: np.ndarray, *, whole: int) -> list[np.ndarray]:
    """Views that fit in the cache, each with the full length of the axis `whole`."""
    axis = 1 if whole == 0 else 0
    rows = max(1, _SLAB_BYTES * values.shape[axis] // values.nbytes)
    return [values[(slice(None),) * axis + (span,)] for span in spans(values.shape[axis], rows)]


def grow(values: np.ndarray) -> np.ndarray:
    """The maximum over each voxel and those that share a face with it."""
    grown = values.copy(order="K")
    for axis in range(values.ndim):
        for here, there in neighbors(axis):
            np.maximum(grown[here], values[there], out=grown[here])
    return grown


def box_maximum(values: np.ndarray, reach: float, spacing: Spacing) -> np.ndarray:
    """The maximum over a box that extends `reach`, and at least one voxel, each way."""
    for axis, size in enumerate(spacing):
        source, values = values, values.copy(order="K")
        for step in range(1, max(1, round(reach / size)) + 1):
            for here, there in neighbors(axis, step):
                np.maximum(values[here], source[there], out=values[here])
    return values


def dilate(mask: np.ndarray, radius: float, spacing: Spacing) -> np.ndarray:
    """All voxels within `radius` of the mask: a separable distance transform, cut off there."""
    squared = ~mask * np.uint8(_RADIUS_STEPS + 1)
    for axis, size in enumerate(spacing):
        steps = range(1, min(int(radius / size * 1.001) + 1, mask.shape[axis]))
        costs = [np.uint8(round(_RADIUS_STEPS * (step * size / radius) ** 2)) for step in steps]
        thread_map(partial(_spread, axis=axis, costs=costs), slabs(squared, whole=axis))
    return squared <= _RADIUS_STEPS


def _spread(squared: np.ndarray, axis: int, costs: list[np.uint8]) -> None:
    """Let each voxel be reached from those 1, 2, ... steps away along an axis, at these costs."""
    # With the axis first, a shift is one run of memory, however short the rows are.
    lines = np.moveaxis(squared, axis, 0)
    source = lines.copy()
    least = source.copy()
    for step, cost in enumerate(costs, 1):
        farther = source + cost
        for here, there in neighbors(0, step):
            np.minimum(least[here], farther[there], out=least[here])
    lines[...] = least


def erode(mask: np.ndarray, radius: float, spacing: Spacing) -> np.ndarray:
    """The voxels deeper than `radius`. The array's edge is a cut, not a surface."""
    return ~dilate(~mask, radius, spacing)


def opened(mask: np.ndarray, radius: float, spacing: Spacing) -> np.ndarray:
    """The mask without the parts that a ball of this radius does not fit in."""
    return dilate(erode(mask, radius, spacing), radius, spacing)


def closed(mask: np.ndarray, radius: float, spacing: Spacing) -> np.ndarray:
    """The mask with the gaps that a ball of this radius cannot enter."""
    margins = [int(radius / size) + 1 for size in spacing]
    padded = np.pad(mask, [(margin, margin) for margin in margins], mode="edge")
    result = erode(dilate(padded, radius, spacing), radius, spacing)
    return result[tuple(slice(margin, -margin) for margin in margins)]


def flood(seeds: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The pieces of `within` that hold a seed."""
    reached, count = seeds & within, 0
    while (grown := int(np.count_nonzero(reached))) > count:
        reached, count = grow(reached) & within, grown
    return reached


def filled(mask: np.ndarray) -> np.ndarray:
    """The mask with its holes, including those that a face of the volume cuts open."""
    if mask.ndim == 3:
        mask = mask.copy(order="K")
        for axis, end in product(range(3), (0, -1)):
            face = np.moveaxis(mask, axis, 0)[end]
            face[...] = filled(face)
    # Whatever is in plain sight of the edge is outside, which leaves the flood little to do.
    empty, outside = ~mask, np.zeros_like(mask)
    for axis, direction in product(range(2), (1, -1)):
        gaps, seen = (np.moveaxis(array, axis, 0)[::direction] for array in (empty, outside))
        in_sight = gaps[0].copy()
        for plane in range(len(gaps)):
            in_sight &= gaps[plane]
            seen[plane] |= in_sight
    return ~flood(outside, empty)


def large_pieces(mask: np.ndarray, share: float) -> np.ndarray:
    """The connected pieces that are at least `share` of the size of the largest."""
    voxels = np.flatnonzero(mask)
    pieces, remaining = [np.zeros_like(mask)], mask.copy(order="K")
    for probe in voxels[:: max(1, len(voxels) // _PROBES)]:
        if remaining.flat[probe]:
            seed = np.zeros_like(mask)
            seed.flat[probe] = True
            pieces.append(flood(seed, remaining))
            remaining &= ~pieces[-1]
    sizes = np.array([np.count_nonzero(piece) for piece in pieces])
    return reduce(np.logical_or, (pieces[i] for i in np.flatnonzero(sizes >= share * sizes.max())))


def pooled(values: np.ndarray, factors: Sequence[int], combine: np.ufunc) -> np.ndarray:
    """One value for each block of `factors` voxels. Blocks at the far edges may be smaller."""
    for axis in np.argsort(np.abs(values.strides))[::-1]:  # the slow axes first: whole rows at once
        lines = np.moveaxis(values, axis, 0)
        blocks = lines[:: factors[axis]].copy(order="K")
        for offset in range(1, factors[axis]):
            part = lines[offset :: factors[axis]]
            combine(blocks[: len(part)], part, out=blocks[: len(part)])
        values = np.moveaxis(blocks, 0, axis)
    return values


def unpooled(blocks: np.ndarray, factors: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """Each block's value in all of its voxels."""
    for axis in reversed(range(blocks.ndim)):
        blocks = blocks.take(np.arange(shape[axis]) // factors[axis], axis)
    return blocks


def block_factors(size: float, spacing: Spacing) -> list[int]:
    """How many voxels along each axis make a block of about this size."""
    return [max(1, round(size / step)) for step in spacing]


def bounding_box(mask: np.ndarray, margin: float, spacing: Spacing) -> Box:
    """The box around a mask that is not empty, `margin` wider where the array allows."""
    box = []
    for axis, size in enumerate(spacing):
        used = np.flatnonzero(mask.any(axis=tuple(a for a in range(mask.ndim) if a != axis)))
        extra = int(np.ceil(margin / size))
        box.append(slice(max(used[0] - extra, 0), min(used[-1] + 1 + extra, mask.shape[axis])))
    return tuple(box)
