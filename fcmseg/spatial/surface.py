"""The region whose surface is cheapest: a continuous minimum cut."""

import numpy as np

from fcmseg.core.jit import kernel
from fcmseg.spatial.morphology import Spacing

# The primal step against the dual one. Any value converges; this one soonest for costs near 0.1.
STEP_RATIO = 4.0


def cheapest_region(
    cost: np.ndarray, gain: np.ndarray, spacing: Spacing, start: np.ndarray, sweeps: int
) -> np.ndarray:
    """The volume u, from 0 to 1, that minimises the integral of `cost * |grad u| - gain * u`.

    `cost` is per unit of area and `gain` per unit of volume. The problem is convex, and `u > 0.5`
    is its best region. The array's faces cost nothing. Each sweep is one primal-dual step of
    Chambolle and Pock from `start`, and carries news one voxel further.
    """
    slopes = 1 / np.asarray(spacing, np.float64)
    step = 1 / (2 * np.linalg.norm(slopes))
    region, cost, push = (
        np.array(a, np.float32, order="C") for a in (start, cost, gain * (step * STEP_RATIO))
    )
    flow = np.zeros((3, *np.add(region.shape, 1)), np.float32)
    dual, primal = (np.float32(slopes * step * ratio) for ratio in (1 / STEP_RATIO, STEP_RATIO))
    ahead = np.pad(region, (0, 1), mode="edge")
    for _ in range(sweeps):
        _sweep(region, ahead, flow, cost, push, dual, primal)
    # A voxel's cost weighs the step to the next one, so the solution lies half a voxel late.
    for axis in range(3):
        lines = np.moveaxis(region, axis, 0)
        lines[:-1] = (lines[:-1] + lines[1:]) / 2
    return region


@kernel(fastmath={"nnan", "nsz", "arcp", "afn"})
def _sweep(
    region: np.ndarray,
    ahead: np.ndarray,
    flow: np.ndarray,
    cost: np.ndarray,
    push: np.ndarray,
    dual: np.ndarray,
    primal: np.ndarray,
) -> None:
    """`ahead` is the extrapolated region, and `flow[:, i + 1, j + 1, k + 1]` leaves (i, j, k)."""
    planes, rows, length = region.shape
    zero, one, tiny = np.float32(0), np.float32(1), np.float32(1e-12)
    dual_x, dual_y, dual_z = dual[0], dual[1], dual[2]
    primal_x, primal_y, primal_z = primal[0], primal[1], primal[2]
    for i in range(planes):
        for j in range(rows):
            here, limit = ahead[i, j], cost[i, j]
            next_x, next_y = ahead[min(i + 1, planes - 1), j], ahead[i, min(j + 1, rows - 1)]
            out_x, out_y, out_z = (
                flow[0, i + 1, j + 1],
                flow[1, i + 1, j + 1],
                flow[2, i + 1, j + 1],
            )
            here[length] = here[length - 1]
            for k in range(length):
                x = out_x[k + 1] + dual_x * (next_x[k] - here[k])
                y = out_y[k + 1] + dual_y * (next_y[k] - here[k])
                z = out_z[k + 1] + dual_z * (here[k + 1] - here[k])
                scale = min(one, limit[k] / np.sqrt(x * x + y * y + z * z + tiny))
                out_x[k + 1], out_y[k + 1], out_z[k + 1] = x * scale, y * scale, z * scale
            in_x, in_y, share, drive = (
                flow[0, i, j + 1],
                flow[1, i + 1, j],
                region[i, j],
                push[i, j],
            )
            for k in range(length):
                moved = share[k] + drive[k] + primal_x * (out_x[k + 1] - in_x[k + 1])
                moved += primal_y * (out_y[k + 1] - in_y[k + 1])
                moved += primal_z * (out_z[k + 1] - out_z[k])
                moved = min(one, max(zero, moved))
                here[k], share[k] = moved + moved - share[k], moved
