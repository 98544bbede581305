"""Exact distances between two surfaces, at a cost set by the surfaces and not by the grid."""

from dataclasses import dataclass
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from fcmseg.core.jit import helper, kernel
from fcmseg.core.threads import spans, thread_map
from fcmseg.metrics.counting import Tally, add_tallies
from fcmseg.metrics.surfaces import Surface, brick_corners, brick_voxels

# Bricks per task, which bounds the distances that are held at once to 64 times as many.
_TASK = 4096
# Headers store voxel sizes in float32, so a distance may pass its true value by about this share.
_ROUNDING = 1e-6


class Distances(NamedTuple):
    """How far apart two surfaces lie. `docs/scoring.md` defines each value."""

    hausdorff: float = nan
    hd95: float = nan
    assd: float = nan
    surface_dice: float = nan


def compare_surfaces(
    first: Surface | None, second: Surface | None, steps: np.ndarray, tolerance: float
) -> Distances:
    """Compare two surfaces, of which either may be absent.

    Column `i` of `steps` is the move in space from one voxel to the next along axis `i`, so
    sheared grids are measured rightly too.
    """
    if first is None or second is None:
        return Distances() if first is second else Distances(inf, inf, inf, 0.0)
    one, other = _Placed.of(first, steps), _Placed.of(second, steps)
    directed = _directed(one, other), _directed(other, one)
    values, counts = add_tallies(directed)
    return Distances(
        hausdorff=float(values[-1]),
        hd95=max(_percentile(tally, 0.95) for tally in directed),
        assd=float((values * counts).sum() / counts.sum()),
        surface_dice=float(counts[values <= tolerance * (1 + _ROUNDING)].sum() / counts.sum()),
    )


@dataclass(frozen=True)
class _Placed:
    """A surface in space, always with three coordinates."""

    surface: Surface
    corners: np.ndarray  # (bricks, 3)
    offsets: np.ndarray  # (64, 3), from a brick's corner to each of its voxels
    closest: float  # no two voxels are nearer than this

    @classmethod
    def of(cls, surface: Surface, steps: np.ndarray) -> "_Placed":
        ndim = steps.shape[1]
        upright = np.zeros((ndim, 3))  # the grid turned onto the axes, where boxes fit it tightly
        upright[:, :ndim] = np.linalg.cholesky(steps.T @ steps)
        corners = np.einsum("ij,jk->ik", brick_corners(surface.keys, ndim), upright, order="C")
        return cls(surface, corners, brick_voxels(ndim) @ upright, upright.diagonal().min())


def _directed(source: _Placed, target: _Placed) -> Tally:
    """The distances from each voxel of `source` to the nearest of `target`."""
    keys, masks = source.surface
    target_keys, target_masks = target.surface
    nearby = np.searchsorted(target_keys, keys).clip(max=target_keys.size - 1)
    shared = np.where(target_keys[nearby] == keys, masks & target_masks[nearby], 0)
    apart = masks & ~shared

    tree = target.corners, target_masks, _box_heap(target.corners, target_masks, target.offsets)
    enough = (target.closest * (1 + _ROUNDING)) ** 2

    def measure(span: slice) -> Tally:
        corners, waiting = source.corners[span], apart[span]
        boxes = _box_heap(corners, waiting, source.offsets)
        bricks = corners, waiting, boxes[len(boxes) // 2 :], nearby[span]
        squares, work = (
            np.full(_voxel_count(waiting), inf),
            (np.empty((64, 3)), np.empty(64, np.int64)),
        )
        _search(bricks, tree, target.offsets, enough, work, squares)
        distinct, counts = np.unique(squares, return_counts=True)
        return np.sqrt(distinct), counts

    touching = np.zeros(1), np.array([_voxel_count(shared)])
    return add_tallies([touching, *thread_map(measure, spans(keys.size, _TASK))])


def _box_heap(corners: np.ndarray, masks: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    boxes = np.full((2 << (masks.size - 1).bit_length(), 6), inf)
    _fit_boxes(corners, masks, offsets, boxes)
    return boxes


def _voxel_count(masks: np.ndarray) -> int:
    return int(np.bitwise_count(masks.view(np.uint64)).sum())


def _percentile(tally: Tally, share: float) -> float:
    """What `np.quantile` gives for the values, each repeated as often as it was counted."""
    values, counts = tally
    ends = np.cumsum(counts)
    rank = share * (ends[-1] - 1)
    below, above = values[np.searchsorted(ends, [np.floor(rank), np.ceil(rank)], side="right")]
    return float(below + (above - below) * (rank % 1))


def _cttz(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return mask(mask), emit


_lowest_bit: Any = intrinsic(_cttz)


@kernel
def _fit_boxes(corners: Any, masks: Any, offsets: Any, boxes: Any) -> None:
    """Fill a binary heap of bounding boxes, whose leaves are the bricks.

    A box is its lower corner and its negated upper corner, so that both grow by taking minima.
    """
    leaves = len(boxes) // 2
    for brick in range(masks.size):
        mask = masks[brick]
        while mask:
            for axis in range(3):
                at = corners[brick, axis] + offsets[_lowest_bit(mask), axis]
                boxes[leaves + brick, axis] = min(boxes[leaves + brick, axis], at)
                boxes[leaves + brick, axis + 3] = min(boxes[leaves + brick, axis + 3], -at)
            mask &= mask - 1
    for node in range(leaves - 1, 0, -1):
        for side in range(6):
            boxes[node, side] = min(boxes[2 * node, side], boxes[2 * node + 1, side])


@helper
def _apart(boxes: Any, node: int, low: Any, high: Any) -> float:
    """The squared distance from a box in the heap to the box with these corners."""
    dx = max(max(boxes[node, 0] - high[0], boxes[node, 3] + low[0]), 0.0)
    dy = max(max(boxes[node, 1] - high[1], boxes[node, 4] + low[1]), 0.0)
    dz = max(max(boxes[node, 2] - high[2], boxes[node, 5] + low[2]), 0.0)
    return dx * dx + dy * dy + dz * dz


@helper
def _to_brick(x: float, y: float, z: float, mask: int, offsets: Any, best: float) -> float:
    """The squared distance from a point, relative to a brick's corner, to its nearest voxel."""
    while mask:
        bit = np.uint64(_lowest_bit(mask))
        mask &= mask - 1
        dx, dy, dz = x - offsets[bit, 0], y - offsets[bit, 1], z - offsets[bit, 2]
        square = dx * dx + dy * dy + dz * dz
        best = square if square < best else best
    return best


@kernel
def _search(source: Any, target: Any, offsets: Any, enough: float, work: Any, squares: Any) -> None:
    """Lower `squares` to each source voxel's squared distance from the target.

    The voxels of a brick search together. They start at a nearby leaf and climb, entering only the
    boxes that could hold something nearer, and end early at `enough`, which nothing can beat.
    """
    from_corners, from_masks, from_boxes, nearby = source
    corners, masks, boxes = target
    points, stack = work
    done = 0
    for brick in range(from_masks.size):
        mask, count = from_masks[brick], 0
        while mask:
            for axis in range(3):
                points[count, axis] = from_corners[brick, axis] + offsets[_lowest_bit(mask), axis]
            mask &= mask - 1
            count += 1
        low = from_boxes[brick, 0], from_boxes[brick, 1], from_boxes[brick, 2]
        high = -from_boxes[brick, 3], -from_boxes[brick, 4], -from_boxes[brick, 5]
        climber = stack[0] = len(boxes) // 2 + nearby[brick]
        worst, depth = np.inf if count else 0.0, 1
        while worst > enough and (depth or climber > 1):
            if depth:
                depth -= 1
                node = stack[depth]
            else:
                node, climber = climber ^ 1, climber >> 1
            if _apart(boxes, node, low, high) >= worst:
                continue
            leaf = node - len(boxes) // 2
            if leaf < 0:
                to_left = _apart(boxes, 2 * node, low, high)
                nearer = 2 * node + (_apart(boxes, 2 * node + 1, low, high) < to_left)
                stack[depth], stack[depth + 1] = nearer ^ 1, nearer
                depth += 2
                continue
            worst = 0.0
            for i in range(count):
                point, best = (points[i, 0], points[i, 1], points[i, 2]), squares[done + i]
                if best > enough and _apart(boxes, node, point, point) < best:
                    x, y = point[0] - corners[leaf, 0], point[1] - corners[leaf, 1]
                    z = point[2] - corners[leaf, 2]
                    squares[done + i] = best = _to_brick(x, y, z, masks[leaf], offsets, best)
                worst = best if best > worst else worst
        done += count
