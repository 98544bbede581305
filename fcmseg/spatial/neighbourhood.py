"""Letting each voxel's neighbours weigh in on its memberships."""

from collections.abc import Sequence

import numpy as np

from fcmseg.core.jit import helper, kernel
from fcmseg.core.threads import spans, thread_map
from fcmseg.spatial.windows import Window, shape_of

_TASK = 2**19  # voxels for one thread at a time


def radii(radius: int, spacing: Sequence[float]) -> list[int]:
    """The same reach in the world along every axis, so that thick slices do not mix."""
    return [int(radius * min(spacing) / step + 0.4) for step in spacing]


def with_neighbours(
    memberships: np.ndarray, reach: Sequence[int], inner: Window
) -> tuple[np.ndarray, np.ndarray]:
    """New memberships in the window `inner`, and the class with the largest, from 0 (-1 for none).

    With h a class's memberships u summed over the box that extends `reach` voxels each way, the
    new ones are in proportion to u h^4 (Chuang et al. 2006). A voxel that is sure of its class
    keeps it whatever surrounds it, so roads and streams survive while speckle goes.
    """
    shape = shape_of(inner)
    lacking = 3 - len(shape)
    source = np.ascontiguousarray(memberships).reshape(-1, *[1] * lacking, *memberships.shape[1:])
    out = np.empty((len(memberships), *[1] * lacking, *shape), np.float32)
    best = np.empty(out.shape[1:], np.int32)
    corner = np.array([0] * lacking + [side.start for side in inner])
    steps = np.array([0] * lacking + list(reach))
    tasks = spans(best.shape[0] * best.shape[1], max(1, _TASK // shape[-1]))
    thread_map(lambda rows: _weigh(source, corner, steps, rows.start, rows.stop, out, best), tasks)
    return out.reshape(-1, *shape), best.reshape(shape)


@kernel
def _weigh(
    source: np.ndarray,
    corner: np.ndarray,
    reach: np.ndarray,
    first_row: int,
    last_row: int,
    out: np.ndarray,
    best: np.ndarray,
) -> None:
    width = out.shape[3]
    work = np.zeros((4, source.shape[3] + 2 * reach[2]), np.float32)
    columns, support, total, largest = work[0], work[1], work[2], work[3]
    for row in range(first_row, last_row):
        z, y = divmod(row, out.shape[2])
        winner = best[z, y]
        for x in range(width):
            total[x], largest[x], winner[x] = 0, 0, -1
        for k in range(len(source)):
            for x in range(len(columns)):
                columns[x] = support[x] = 0
            _add_around(source[k], z + corner[0], y + corner[1], reach, columns[reach[2] :])
            _add_runs(columns, corner[2], 1, 2 * reach[2] + 1, width, support)
            own, weighed = source[k, z + corner[0], y + corner[1], corner[2] :], out[k, z, y]
            # A loop over more arrays than these is not vectorised.
            for x in range(width):
                near, mine = support[x], own[x]
                # Dropping the negligible keeps the product clear of the slow subnormal numbers.
                counts = (mine > np.float32(1e-12)) & (near > np.float32(1e-3))
                square = near * near if counts else np.float32(0)
                weighed[x] = mine * (square * square)
            for x in range(width):
                total[x] += weighed[x]
            for x in range(width):
                value, so_far, leader = weighed[x], largest[x], winner[x]
                winner[x] = np.int32(k) if value > so_far else leader
                largest[x] = max(so_far, value)
        for x in range(width):
            total[x] = np.float32(1) / max(total[x], np.float32(1e-30))
        for k in range(len(source)):
            weighed = out[k, z, y]
            for x in range(width):
                weighed[x] = min(weighed[x] * total[x], np.float32(1))


@helper
def _add_around(volume: np.ndarray, z: int, y: int, reach: np.ndarray, out: np.ndarray) -> None:
    """Add the rows around (z, y), always in one order, so that tiles give the same bits."""
    depth, height, width = volume.shape
    top, bottom = max(y - reach[1], 0), min(y + reach[1] + 1, height)
    for near_z in range(max(z - reach[0], 0), min(z + reach[0] + 1, depth)):
        _add_runs(volume.ravel(), (near_z * height + top) * width, width, bottom - top, width, out)


@helper
def _add_runs(
    flat: np.ndarray, start: int, step: int, count: int, width: int, out: np.ndarray
) -> None:
    """Add `count` runs of `width` values that lie `step` apart; five at a time is the usual box."""
    at, gap = np.uintp(start), np.uintp(step)  # unsigned indices need no check of their sign
    for _ in range(count // 5):
        b, c = at + gap, at + gap + gap
        d, e = c + gap, c + gap + gap
        for x in range(np.uintp(width)):
            out[x] += flat[at + x] + flat[b + x] + flat[c + x] + flat[d + x] + flat[e + x]
        at = e + gap
    for _ in range(count % 5):
        for x in range(np.uintp(width)):
            out[x] += flat[at + x]
        at += gap
