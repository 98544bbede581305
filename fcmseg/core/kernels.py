"""The CPU kernels.

Samples are packed as (blocks, features, BLOCK) float32, so that a block is read from memory once
and every step on it then runs from the cache, across samples. No membership outlives its block.
An argument that is None removes its branch at compile time: the Euclidean kernels compile alone.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcmseg.core import formulas
from fcmseg.core.jit import helper, kernel
from fcmseg.core.simd import LANES, load, prefetch, splat, store, total

# Samples. An odd number of cache-line pairs, so that a block's rows fall into different cache sets.
BLOCK = 9 * 32
# In units of the data's spread. Farther values are held here, so that their squares stay finite.
FARTHEST = 1e15

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]

_closeness = helper(formulas.closeness)
_pull_and_cost = helper(formulas.pull_and_cost)


@kernel
def pack(samples: NDArray[Any], origin: Doubles, gain: float, blocks: Singles) -> bool:
    """Fill `blocks` with (samples - origin) * gain and then zeros. False if any is not finite."""
    n_samples, n_features = samples.shape
    finite = True
    for index in range(len(blocks)):
        first = np.uintp(index * BLOCK)  # unsigned indices need no check of their sign
        size = min(BLOCK, n_samples - index * BLOCK)
        for feature in range(n_features):
            row, shift = blocks[index, feature], origin[feature]
            for at in range(np.uintp(size)):
                row[at] = (samples[first + at, feature] - shift) * gain
            for sample in range(size, BLOCK):
                row[np.uintp(sample)] = 0
            ordinary = True
            for sample in range(BLOCK):
                ordinary &= abs(row[sample]) <= np.float32(FARTHEST)
            if not ordinary:
                for at in range(np.uintp(size)):
                    finite &= math.isfinite(samples[first + at, feature])
                    row[at] = max(-FARTHEST, min(FARTHEST, row[at]))
    return finite


@helper
def _euclidean(block: Singles, centers: Singles, out: Singles) -> None:
    """Three runs of lanes at a time, whose sums overlap in the processor."""
    for at in range(0, BLOCK, 3 * LANES):
        for cluster in range(len(centers)):
            center = centers[cluster]
            first = second = third = splat(0)
            for feature in range(len(block)):
                value = splat(center[feature])
                a = load(block, feature, at) - value
                b = load(block, feature, at + LANES) - value
                c = load(block, feature, at + 2 * LANES) - value
                first, second, third = first + a * a, second + b * b, third + c * c
            store(out, cluster, at, first)
            store(out, cluster, at + LANES, second)
            store(out, cluster, at + 2 * LANES, third)


@helper
def _mahalanobis(
    block: Singles, centers: Singles, whiteners: Singles, offsets: Singles, out: Singles
) -> None:
    """offset + |W (x - centre)|^2, each W being lower triangular."""
    for cluster in range(len(centers)):
        center, whitener = centers[cluster], whiteners[cluster]
        for at in range(0, BLOCK, LANES):
            distance = splat(offsets[cluster])
            for axis in range(len(block)):
                white = splat(0)
                for feature in range(axis + 1):
                    white += (load(block, feature, at) - center[feature]) * whitener[axis, feature]
                distance += white * white
            store(out, cluster, at, distance)


@helper
def _distances(
    block: Singles, centers: Singles, whiteners: Singles | None, offsets: Singles, out: Singles
) -> None:
    """One row per centre; a further row of `out` is the noise class, at a constant distance."""
    if whiteners is None:
        _euclidean(block, centers, out)
    else:
        _mahalanobis(block, centers, whiteners, offsets, out)
    for noise in range(len(centers), len(out)):
        for at in range(0, BLOCK, LANES):
            store(out, noise, at, splat(offsets[noise]))


@helper
def _to_closeness(
    rows: Singles, exponent: float, logarithmic: bool, raised: bool, notes: Singles
) -> None:
    """Turn distances into c, or c^m if `raised`; note each sample's nearest distance and sum(c)."""
    for at in range(0, BLOCK, LANES):
        nearest = load(rows, 0, at)
        for row in range(1, len(rows)):
            nearest = min(nearest, load(rows, row, at))
        summed = splat(0)
        for row in range(len(rows)):
            close, power = _closeness(load(rows, row, at), nearest, exponent, logarithmic)
            store(rows, row, at, power if raised else close)
            summed += close
        store(notes, 0, at, nearest)
        store(notes, 1, at, summed)


@helper
def _add_products(left: Singles, right: Singles, out: Doubles) -> None:
    """out += left[: len(out)] @ right.T, two rows of each at a time."""
    n_rows, n_columns = out.shape
    for c in range(0, n_columns, 2):
        d = min(c + 1, n_columns - 1)
        for a in range(0, n_rows, 2):
            b = min(a + 1, n_rows - 1)
            ac = ad = bc = bd = splat(0)
            for at in range(0, BLOCK, LANES):
                left_a, left_b = load(left, a, at), load(left, b, at)
                right_c, right_d = load(right, c, at), load(right, d, at)
                ac += left_a * right_c
                ad += left_a * right_d
                bc += left_b * right_c
                bd += left_b * right_d
            # Read before writing: a repeated row or column is then added once.
            old_ac, old_ad, old_bc, old_bd = out[a, c], out[a, d], out[b, c], out[b, d]
            out[a, c], out[a, d] = old_ac + total(ac), old_ad + total(ad)
            out[b, c], out[b, d] = old_bc + total(bc), old_bd + total(bd)


@helper
def _add_scatter(
    block: Singles, centers: Singles, pulls: Singles, spare: Singles, out: Doubles
) -> None:
    """out[k] += the sum of u_k^m (x - centre_k)(x - centre_k)^T."""
    gaps, pulled = spare[: len(block)], spare[len(block) :]
    for cluster in range(len(centers)):
        for feature in range(len(block)):
            for at in range(0, BLOCK, LANES):
                gap = load(block, feature, at) - centers[cluster, feature]
                store(gaps, feature, at, gap)
                store(pulled, feature, at, gap * load(pulls, cluster, at))
        _add_products(pulled, gaps, out[cluster])


@kernel
def add_sums(
    blocks: Singles,
    weights: Singles,
    centers: Singles,
    whiteners: Singles | None,
    offsets: Singles,
    m: float,
    exponent: float,
    lift: float,
    ceiling: float,
    logarithmic: bool,
    scratch: Singles,
    mass: Doubles,
    moment: Doubles,
    scatter: Doubles | None,
) -> float:
    """One pass: add up u^m, u^m x and the scatter, and return the objective.

    The rows of `weights` belong to the last blocks; any blocks before those share its first row.
    Sums are float32 inside a block and float64 across blocks.
    """
    pulls, notes = scratch[: len(offsets)], scratch[len(offsets) :]
    logarithmic = whiteners is not None and logarithmic
    objective = 0.0
    for index in range(len(blocks)):
        block = blocks[index]
        _distances(block, centers, whiteners, offsets, pulls)
        _to_closeness(pulls, exponent, logarithmic, True, notes)
        weight_row = max(0, index + len(weights) - len(blocks))
        costs = splat(0)
        for at in range(0, BLOCK, LANES):
            weight = load(weights, weight_row, at)
            pull, cost = _pull_and_cost(
                load(notes, 1, at), load(notes, 0, at), m, lift, ceiling, logarithmic
            )
            store(notes, 1, at, pull * weight)
            costs += cost * weight
        objective += total(costs)
        coming = blocks[min(index + 1, len(blocks) - 1)]
        for cluster in range(len(centers)):
            # Otherwise memory idles while a block is worked on, and then the processor waits.
            for feature in range(cluster, len(block), len(centers)):
                for at in range(0, BLOCK, LANES):
                    prefetch(coming, feature, at)
            summed = splat(0)
            for at in range(0, BLOCK, LANES):
                pull = load(pulls, cluster, at) * load(notes, 1, at)
                store(pulls, cluster, at, pull)
                summed += pull
            mass[cluster] += total(summed)
        _add_products(pulls, block, moment)
        if scatter is not None:
            _add_scatter(block, centers, pulls, notes, scatter)
    return objective


@kernel
def write_distances(
    blocks: Singles, centers: Singles, whiteners: Singles | None, offsets: Singles, out: Singles
) -> None:
    """Fill `out`, (blocks, classes, BLOCK)."""
    for index in range(len(blocks)):
        _distances(blocks[index], centers, whiteners, offsets, out[index])


@kernel
def write_memberships(
    distances: Singles,
    exponent: float,
    logarithmic: bool,
    where: NDArray[np.bool_],
    notes: Singles,
    memberships: Singles,
    start: int,
    labels: NDArray[np.int32],
) -> None:
    """Use up blocks of distances: fill `labels`, and `memberships` from column `start` on."""
    for index in range(len(distances)):
        rows, first = distances[index], index * BLOCK
        wanted, best = where[first : first + BLOCK], labels[first : first + BLOCK]
        _to_closeness(rows, exponent, logarithmic, False, notes)
        for at in range(0, BLOCK, LANES):
            store(notes, 1, at, 1 / load(notes, 1, at))
        for sample in range(len(best)):
            best[sample] = -1
        for row in range(len(rows) - 1, -1, -1):  # backwards, so that the first of a tie wins
            close, share, out = rows[row], notes[1], memberships[row, start + first :]
            for sample in range(len(best)):
                # Everything is read first, so that the choices compile to vector selects.
                membership = close[sample] * share[sample]
                keep, so_far = wanted[sample], best[sample]
                out[sample] = membership if keep else np.float32(0)
                best[sample] = np.int32(row) if keep & (close[sample] == 1) else so_far
