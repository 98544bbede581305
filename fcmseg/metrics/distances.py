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

    leaves = 1 << (target_keys.size - 1).bit_length()
    boxes = np.full((2 * leaves, 6), inf)
    _fit_boxes(target.corners, target_masks, target.offsets, boxes)
    tree = target.corners, target_masks, target.offsets, boxes
    enough = (target.closest * (1 + _ROUNDING)) ** 2

    def measure(span: slice) -> Tally:
        squares, stack = np.empty(_voxel_count(apart[span])), np.empty(64, np.int64)
        _search(source.corners[span], apart[span], nearby[span], *tree, enough, stack, squares)
        distinct, counts = np.unique(squares, return_counts=True)
        return np.sqrt(distinct), counts

    touching = np.zeros(1), np.array([_voxel_count(shared)])
    return add_tallies([touching, *thread_map(measure, spans(keys.size, _TASK))])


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
def _to_box(boxes: Any, node: int, x: float, y: float, z: float) -> float:
    dx = max(max(boxes[node, 0] - x, boxes[node, 3] + x), 0.0)
    dy = max(max(boxes[node, 1] - y, boxes[node, 4] + y), 0.0)
    dz = max(max(boxes[node, 2] - z, boxes[node, 5] + z), 0.0)
    return dx * dx + dy * dy + dz * dz


@kernel
def _search(
    from_corners: Any,
    from_masks: Any,
    nearby: Any,
    corners: Any,
    masks: Any,
    offsets: Any,
    boxes: Any,
    enough: float,
    stack: Any,
    squares: Any,
) -> None:
    """Find each voxel's squared distance to the surface in the tree.

    A search starts at a nearby brick and climbs, entering only those boxes on the way that could
    hold something nearer. It ends early at `enough`, which nothing can beat.
    """
    leaves = len(boxes) // 2
    done = 0
    for brick in range(from_masks.size):
        waiting, start = from_masks[brick], leaves + nearby[brick]
        while waiting:
            bit = _lowest_bit(waiting)
            waiting &= waiting - 1
            x = from_corners[brick, 0] + offsets[bit, 0]
            y = from_corners[brick, 1] + offsets[bit, 1]
            z = from_corners[brick, 2] + offsets[bit, 2]
            best, climber, stack[0], depth = np.inf, start, start, 1
            while best > enough and (depth or climber > 1):
                if depth:
                    depth -= 1
                    node = stack[depth]
                else:
                    node, climber = climber ^ 1, climber >> 1
                if _to_box(boxes, node, x, y, z) >= best:
                    continue
                if node < leaves:
                    left = 2 * node
                    to_left = _to_box(boxes, left, x, y, z)
                    nearer = left + (_to_box(boxes, left + 1, x, y, z) < to_left)
                    stack[depth], stack[depth + 1] = nearer ^ 1, nearer
                    depth += 2
                    continue
                leaf = node - leaves
                u, v, w = corners[leaf, 0] - x, corners[leaf, 1] - y, corners[leaf, 2] - z
                mask, before = masks[leaf], best
                while mask:
                    at = np.uint64(_lowest_bit(mask))
                    mask &= mask - 1
                    dx, dy, dz = u + offsets[at, 0], v + offsets[at, 1], w + offsets[at, 2]
                    best = min(best, dx * dx + dy * dy + dz * dz)
                if best < before:
                    start = node  # the next voxel's nearest is likely to be here too
            squares[done] = best
            done += 1
