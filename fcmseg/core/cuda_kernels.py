"""The GPU kernels, compiled per shape so that a sample's distances stay in registers.

Samples are read where they lie, (samples, features) of any type, and put into working units on the
way. A model comes as one float32 vector, so that a pass costs one upload: see `flatten`. A pass
fills a float64 table with a row per cluster, [mass, moment, scatter], and a last row whose first
entry is the objective.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numpy import float32, float64

from fcmseg.core import formulas
from fcmseg.core.frame import Terms

THREADS = 128  # per block; a power of two
# A thread has 255 registers. Up to this many sums, each thread keeps all of them for itself.
_MOST_PRIVATE_SUMS = 112
# The shared memory that a block may declare is 48 KB, and each class takes THREADS floats of it.
MOST_CLASSES = 88
# A block's threads share the table as local memory, which the driver reserves for every thread that
# the card can run at once: this many sums take 16 KB each, and about 4 GB of an H100.
MOST_SUMS = 2**18

_kernel = cuda.jit(fastmath=True)
_device = cuda.jit(device=True, fastmath=True)
_closeness = _device(formulas.closeness)
_pull_and_cost = _device(formulas.pull_and_cost)


class Shape(NamedTuple):
    """What is fixed at compile time."""

    n_clusters: int
    n_features: int
    n_classes: int
    shaped: bool
    logarithmic: bool
    square: bool  # m = 2, which needs no powers

    @classmethod
    def of(cls, terms: Terms) -> "Shape":
        k, d = terms.centers.shape
        shaped = terms.whiteners is not None
        return cls(k, d, len(terms.offsets), shaped, terms.logarithmic, bool(terms.m == 2))

    @property
    def n_columns(self) -> int:
        return 1 + self.n_features + self.shaped * self.n_features**2


class Kernels(NamedTuple):
    add_sums: Any
    write_memberships: Any


def flatten(terms: Terms) -> np.ndarray:
    """[centres, offsets, m, exponent, lift, ceiling, whiteners]"""
    powers = terms.m, terms.exponent, terms.lift, terms.ceiling
    parts = terms.centers, terms.offsets, powers, terms.whiteners
    return np.concatenate([np.ravel(part) for part in parts if part is not None])


@_kernel
def gather(samples: Any, index: Any, out: Any) -> None:
    for row in range(cuda.grid(1), len(index), cuda.gridsize(1)):
        for feature in range(samples.shape[1]):
            out[row, feature] = samples[index[row], feature]


@cache
def kernels_for(shape: Shape, threads: int) -> Kernels:
    k, d, n_classes, shaped, logarithmic, square = shape
    n_columns = shape.n_columns
    n_slots = -(-n_columns // threads)
    offsets_at = k * d
    m_at = offsets_at + n_classes
    whiteners_at = m_at + 4

    @_device
    def read(samples: Any, sample: int, feature: int, frame: Any) -> Any:
        return float32((samples[sample, feature] - frame[feature]) * frame[d])

    @_device
    def measure(samples: Any, sample: int, frame: Any, model: Any, out: Any) -> Any:
        """Fill `out` with the sample's distances, and return the least."""
        for row in range(n_classes):
            out[row] = model[offsets_at + row] if shaped or row == k else float32(0)
        for axis in range(d):
            x = read(samples, sample, axis, frame)
            for cluster in range(k):
                gap = x - model[cluster * d + axis]
                if shaped:
                    row = whiteners_at + (cluster * d + axis) * d
                    gap *= model[row + axis]
                    for feature in range(axis):
                        other = read(samples, sample, feature, frame) - model[cluster * d + feature]
                        gap += other * model[row + feature]
                out[cluster] += gap * gap
        nearest = out[0]
        for row in range(1, n_classes):
            nearest = min(nearest, out[row])
        return nearest

    @_device
    def to_closeness(values: Any, nearest: Any, model: Any, raised: bool) -> Any:
        """Turn distances into c, or c^m if `raised`, and return sum(c)."""
        exponent = float32(1) if square else model[m_at + 1]
        summed = float32(0)
        for row in range(n_classes):
            close = power = float32(1)  # a GPU's quick division may not give x / x = 1
            if values[row] != nearest:
                close, power = _closeness(values[row], nearest, exponent, logarithmic)
                if not square:  # nor its quick logarithm a negative one just under 1
                    close, power = min(close, float32(1)), min(power, float32(1))
            values[row] = power if raised else close
            summed += close
        return summed

    @_device
    def find_pulls(
        samples: Any, sample: int, weights: Any, frame: Any, model: Any, out: Any
    ) -> Any:
        """Fill `out` with weight * u^m, and return the sample's part of the objective."""
        nearest = measure(samples, sample, frame, model, out)
        summed = to_closeness(out, nearest, model, True)
        m, lift, ceiling = float32(2) if square else model[m_at], model[m_at + 2], model[m_at + 3]
        pull, cost = _pull_and_cost(summed, nearest, m, lift, ceiling, logarithmic)
        weight = weights[sample] if len(weights) else float32(1)
        for cluster in range(k):
            out[cluster] *= pull * weight
        return cost * weight

    @_device
    def add_across_block(value: Any, table: Any, row: int, column: int) -> None:
        values, thread = cuda.shared.array(threads, float32), cuda.threadIdx.x
        values[thread] = value
        half = threads // 2
        while half:
            cuda.syncthreads()
            if thread < half:
                values[thread] += values[thread + half]
            half //= 2
        if thread == 0:
            cuda.atomic.add(table, (row, column), float64(values[0]))
        cuda.syncthreads()

    @_kernel
    def sums_by_sample(samples: Any, weights: Any, frame: Any, model: Any, table: Any) -> None:
        """Few sums: each thread adds up its own samples, and the threads meet once, at the end."""
        pulls = cuda.local.array(n_classes, float32)
        sums = cuda.local.array((k, n_columns), float32)
        for cluster in range(k):
            for column in range(n_columns):
                sums[cluster, column] = 0
        objective = float32(0)
        for sample in range(cuda.grid(1), len(samples), cuda.gridsize(1)):
            objective += find_pulls(samples, sample, weights, frame, model, pulls)
            for column in range(n_columns):
                x = read(samples, sample, column - 1, frame) if column else float32(1)
                for cluster in range(k):
                    sums[cluster, column] += pulls[cluster] * x
        # The last loop is too long to unroll: reading `sums` itself would move it out of registers.
        totals = cuda.local.array((k, n_columns), float64)
        for cluster in range(k):
            for column in range(n_columns):
                totals[cluster, column] = sums[cluster, column]
        for cluster in range(k):
            for column in range(n_columns):
                add_across_block(totals[cluster, column], table, cluster, column)
        add_across_block(objective, table, k, 0)

    @_device
    def add_column(tile: Any, pulls: Any, column: int, frame: Any, model: Any, out: Any) -> None:
        """Add one column of the table, for every cluster, over a tile of samples."""
        sums = cuda.local.array(k, float32)
        for cluster in range(k):
            sums[cluster] = 0
        if shaped and column > d:
            a, b = divmod(column - d - 1, d)
            for sample in range(len(tile)):
                x, y = read(tile, sample, a, frame), read(tile, sample, b, frame)
                for cluster in range(k):
                    product = (x - model[cluster * d + a]) * (y - model[cluster * d + b])
                    sums[cluster] += pulls[sample, cluster] * product
        else:
            for sample in range(len(tile)):
                x = read(tile, sample, column - 1, frame) if column else float32(1)
                for cluster in range(k):
                    sums[cluster] += pulls[sample, cluster] * x
        for cluster in range(k):
            out[cluster] += sums[cluster]

    @_kernel
    def sums_by_column(samples: Any, weights: Any, frame: Any, model: Any, table: Any) -> None:
        """Many sums: in each tile a thread takes first one sample, then some of the columns."""
        pulls = cuda.local.array(n_classes, float32)
        shared_pulls = cuda.shared.array((threads, k), float32)
        sums = cuda.local.array((n_slots, k), float64)
        for slot in range(n_slots):
            for cluster in range(k):
                sums[slot, cluster] = 0
        thread, objective = cuda.threadIdx.x, float32(0)
        for first in range(cuda.blockIdx.x * threads, len(samples), cuda.gridsize(1)):
            if first + thread < len(samples):
                objective += find_pulls(samples, first + thread, weights, frame, model, pulls)
                for cluster in range(k):
                    shared_pulls[thread, cluster] = pulls[cluster]
            cuda.syncthreads()
            for slot in range(n_slots):
                column = slot * threads + thread
                if column < n_columns:
                    tile = samples[first : first + threads]
                    add_column(tile, shared_pulls, column, frame, model, sums[slot])
            cuda.syncthreads()
        for slot in range(n_slots):
            column = slot * threads + thread
            if column < n_columns:
                for cluster in range(k):
                    cuda.atomic.add(table, (cluster, column), sums[slot, cluster])
        add_across_block(objective, table, k, 0)

    @_kernel
    def write_memberships(
        samples: Any, frame: Any, model: Any, out: Any, labels: Any, spoilt: Any
    ) -> None:
        values = cuda.local.array(n_classes, float32)
        for sample in range(cuda.grid(1), len(samples), cuda.gridsize(1)):
            nearest = measure(samples, sample, frame, model, values)
            if not math.isfinite(values[0]):
                spoilt[0] = 1
            share = float32(1) / to_closeness(values, nearest, model, False)
            best = -1
            for row in range(n_classes):
                out[row, sample] = values[row] * share
                best = row if best < 0 and values[row] == 1 else best
            labels[sample] = best

    private = not shaped and k * n_columns <= _MOST_PRIVATE_SUMS
    return Kernels(sums_by_sample if private else sums_by_column, write_memberships)
