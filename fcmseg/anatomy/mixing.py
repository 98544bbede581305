"""Partial volume: how much of each tissue a voxel holds.

A voxel with the fractions f has the value f . levels, plus Gaussian scatter. Its map values are the
posterior mean of f, under a prior that puts most voxels on the pure tissues and spreads the
rest over mixtures of two. That mean depends on the value alone, so it is worked out once, in a
table over the line (one channel) or the plane (several) that the three levels span.
"""

from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from fcmseg.anatomy.contrast import CSF, GM, WM
from fcmseg.anatomy.levels import Levels

_PURE_SHARE = 0.7  # of voxels, a priori: more makes crisper maps, and less makes them linear
_RARE = 0.03  # the prior of a rare kind of mixture, against a common kind's
# A voxel that is half CSF is taken to look this much more than halfway to grey matter. Sulci are
# thinner than the blur of scanner and smoothing, which fills them in. Tuned on simulated scans:
# more keeps more sulci, and takes more from the cortex.
_SULCUS_FILL = 0.05
_LEAST_PRIOR = 0.01  # no atlas is sure enough to rule a tissue out

_STEPS = 32  # fractions that a mixture can take
_CELLS = {1: 4096, 2: 192}  # along each side of the table, by its dimensions
_MARGIN = 4.0  # standard deviations beyond the levels, where the fractions have saturated


class _States(NamedTuple):
    """What a voxel may be: its fractions (states, 3), its value (states, channels), its prior."""

    fractions: np.ndarray
    values: np.ndarray
    prior: np.ndarray


class Unmixer:
    """Turns values into tissue fractions, by table.

    `origin` is each channel's value for no signal. `white=False` is for voxels that are known to
    hold no white matter.
    """

    def __init__(self, levels: Levels, origin: np.ndarray, *, white: bool = True) -> None:
        self._states = _states(levels.values, origin, white)
        grey = levels.values[GM]
        directions = np.linalg.svd((levels.values - grey) / levels.scatter, full_matrices=False)[2]
        projection = directions[:2] / levels.scatter
        self._places = projection @ (self._states.values - grey).T
        low, high = self._places.min(axis=1) - _MARGIN, self._places.max(axis=1) + _MARGIN
        self._cells = _CELLS[len(projection)]
        self._axes = np.linspace(low, high, self._cells).T
        per_unit = (self._cells - 1) / (high - low)
        self._grey = grey.astype(np.float32)[:, None]
        self._projection = (per_unit[:, None] * projection).astype(np.float32)
        self._shift = (0.5 - low * per_unit).astype(np.float32)[:, None]
        self._table = self._expected(self._states.fractions.T)

    def fractions(self, values: np.ndarray, priors: np.ndarray | None = None) -> np.ndarray:
        """float32 (3, n) from `values`, (channels, n), and an atlas's `priors`, (3, n)."""
        cells = self._cells_of(values)
        if priors is None:
            return self._table.take(cells, axis=1)
        # An atlas weighs each state f by f . prior, so the mean becomes E[f f^T] prior, rescaled.
        total = priors.sum(axis=0)
        priors = priors / np.where(total > 0, total, 1) + np.float32(_LEAST_PRIOR)
        weighed = np.einsum("ijn,jn->in", self._products.take(cells, axis=2), priors)
        return weighed / weighed.sum(axis=0)

    def _cells_of(self, values: np.ndarray) -> np.ndarray:
        places = np.einsum("ac,cn->an", self._projection, values - self._grey)
        places += self._shift
        cells = places.clip(0, self._cells - 1, out=places).astype(np.intp)
        return cells[0] if len(cells) == 1 else cells[0] * self._cells + cells[1]

    @cached_property
    def _products(self) -> np.ndarray:
        fractions = self._states.fractions.T
        return self._expected((fractions[:, None] * fractions).reshape(9, -1)).reshape(3, 3, -1)

    def _expected(self, quantities: np.ndarray) -> np.ndarray:
        """The posterior mean in each cell, (k, cells), of `quantities`, (k, states)."""
        squares = (
            np.square(axis - places[:, None], dtype=np.float32)
            for axis, places in zip(self._axes, self._places, strict=True)
        )
        energy = reduce(lambda rows, columns: rows[:, :, None] + columns[:, None], squares)
        energy = energy.reshape(len(energy), -1)
        energy -= energy.min(axis=0)
        likelihood = np.exp(-0.5 * energy.clip(max=100))  # float32 would turn slow, then to 0
        weights = (np.vstack([quantities, np.ones(len(energy))]) * self._states.prior).astype("f4")
        sums = np.einsum("ks,sc->kc", weights, likelihood)
        means = sums[:-1] / sums[-1]
        return np.where(means < 1e-6, 0, np.minimum(means, 1))


def _states(levels: np.ndarray, origin: np.ndarray, white: bool) -> _States:
    pure = np.eye(3)
    shares = (np.arange(_STEPS)[:, None] + 0.5) / _STEPS

    def mixture(one: int, other: int, weight: float, fill: float = 0.0) -> _States:
        seen = shares + 4 * fill * shares * (1 - shares)
        return _States(
            pure[one] + shares * (pure[other] - pure[one]),
            levels[one] + seen * (levels[other] - levels[one]),
            np.full(_STEPS, weight * (1 - _PURE_SHARE) / (2 * _STEPS)),
        )

    kinds = [
        _States(pure, levels, np.full(3, _PURE_SHARE / 3)),
        mixture(CSF, GM, 1, _SULCUS_FILL),
        mixture(GM, WM, 1),
    ]
    if len(origin) > 1:  # one channel could not tell these from the common mixtures
        beside_bone = levels[CSF] + shares / 2 * (origin - levels[CSF])
        kinds += [mixture(CSF, WM, _RARE), mixture(CSF, CSF, _RARE)._replace(values=beside_bone)]
    fractions, values, prior = map(np.concatenate, zip(*kinds, strict=True))
    kept = white | (fractions[:, WM] == 0)
    return _States(fractions[kept], values[kept], prior[kept])
