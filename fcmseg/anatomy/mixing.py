"""Partial volume: the level of each pure tissue, and how much of each a voxel holds.

A voxel with the fractions f has the value f . levels, plus Gaussian scatter. Its map values are the
posterior mean of f, under a prior that puts half of all voxels on the pure tissues and spreads the
rest over mixtures of two. That mean depends on the value alone, so it is worked out once, in a
table over the line (one channel) or the plane (several) that the three levels span.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fcmseg.anatomy.contrast import CSF, GM, WM
from fcmseg.spatial.bias import metric_root
from fcmseg.spatial.sampling import Sample

_PURE_SHARE = 0.5  # of voxels, a priori: more makes crisper maps, and less makes them linear
_RARE_MIXTURE = 0.03  # CSF meets white matter at the ventricles only: a share of the others' prior
_STEPS = 32  # fractions that a mixture can take
_CELLS = {1: 4096, 2: 256}  # along each side of the table, by its dimensions
_MARGIN = 4.0  # standard deviations beyond the levels, where the fractions have saturated
_MIN_VOXELS = 10  # to take a level from; with fewer, the fuzzy centre stands
_LEAST_PRIOR = 0.01  # no atlas is sure enough to rule a tissue out


@dataclass(frozen=True, eq=False)
class Mixture:
    """`levels`, (3, channels), of CSF, grey and white matter, and the scatter about them."""

    levels: np.ndarray
    root: np.ndarray  # the Cholesky factor of the scatter's covariance

    @classmethod
    def of(cls, sample: Sample, unsmoothed: np.ndarray, centers: np.ndarray) -> "Mixture":
        """Move the fuzzy `centers`, which mixed voxels pull together, to the pure tissues."""
        spread = sample.values.var(axis=1)
        mixture = cls(centers, metric_root(np.diag(spread), spread))
        for _ in range(2):
            mixture = mixture._refined(sample, unsmoothed)
        return mixture

    def _refined(self, sample: Sample, unsmoothed: np.ndarray) -> "Mixture":
        values, levels = sample.values, self.levels.copy()
        offsets = values[None] - levels[:, :, None]
        nearest = np.square(np.linalg.inv(self.root) @ offsets).sum(axis=1).argmin(axis=0)
        roughness = np.where(sample.interior, sample.roughness, np.inf)

        # CSF is mostly thin sheets, so its purest voxels are those amid the most CSF. Their values
        # from before smoothing are independent of that choice.
        fluid = _lower_half(self._along(sample.around, CSF, GM), nearest == CSF)
        # Flat grey matter is mostly the deep nuclei, which are unlike the cortex. Mixing with
        # either neighbour pulls both ways, so the middle of the whole class serves better.
        grey = (nearest == GM) & (np.abs(self._along(values, GM, WM)) < 0.5)
        white = _lower_half(roughness, nearest == WM)
        for tissue, source, chosen in (
            (CSF, unsmoothed, fluid),
            (GM, values, grey),
            (WM, values, white),
        ):
            if np.count_nonzero(chosen) >= _MIN_VOXELS:
                levels[tissue] = _middle(source[:, chosen])

        flat = white | _lower_half(roughness, nearest == GM)
        deviations = values[:, flat] - levels.T[:, nearest[flat]]
        covariance = deviations @ deviations.T / max(deviations.shape[1], 1)
        return Mixture(levels, metric_root(covariance, values.var(axis=1)))

    def _along(self, values: np.ndarray, start: int, end: int) -> np.ndarray:
        """The best linear estimate of how far each value is from one tissue (0) to another (1)."""
        step = self.levels[end] - self.levels[start]
        direction = np.linalg.solve(self.root @ self.root.T, step)
        return direction @ (values - self.levels[start][:, None]) / (direction @ step or 1)

    def separation(self, one: int, other: int) -> float:
        """The distance between two tissues' levels, in standard deviations of the scatter."""
        step = self.levels[one] - self.levels[other]
        return float(np.linalg.norm(np.linalg.solve(self.root, step)))


class Unmixer:
    """Turns values into tissue fractions, by table."""

    def __init__(self, mixture: Mixture) -> None:
        whitener = np.linalg.inv(mixture.root)
        points = (mixture.levels - mixture.levels[GM]) @ whitener.T
        directions = np.linalg.svd(points, full_matrices=False)[2][:2]
        self._points = points @ directions.T
        self._cells = _CELLS[len(directions)]
        low, high = self._points.min(axis=0) - _MARGIN, self._points.max(axis=0) + _MARGIN
        self._axes = np.linspace(low, high, self._cells).T
        per_unit = (self._cells - 1) / (high - low)
        self._grey = mixture.levels[GM].astype(np.float32)
        self._projection = (per_unit[:, None] * directions @ whitener).astype(np.float32)
        self._shift = (0.5 - low * per_unit).astype(np.float32)
        self._states, self._prior = _states(with_rare=len(directions) > 1)
        self._table = self._expected(self._states)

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
        places = np.einsum("ac,cn->an", self._projection, values - self._grey[:, None])
        places += self._shift[:, None]
        cells = places.clip(0, self._cells - 1, out=places).astype(np.intp)
        return cells[0] if len(cells) == 1 else cells[0] * self._cells + cells[1]

    @cached_property
    def _products(self) -> np.ndarray:
        pairs = self._states[:, :, None] * self._states[:, None, :]
        return self._expected(pairs.reshape(-1, 9)).reshape(3, 3, -1)

    def _expected(self, quantities: np.ndarray) -> np.ndarray:
        """The posterior mean, in each cell, of quantities that each state has: (k, cells)."""
        places = (self._states @ self._points).T
        squares = [
            np.square(at[:, None] - axis) for at, axis in zip(places, self._axes, strict=True)
        ]
        if len(squares) == 2:
            squares = [np.add(squares[0][:, :, None], squares[1][:, None, :], dtype=np.float32)]
        energy = squares[0].reshape(len(self._states), -1).astype(np.float32, copy=False)
        energy -= energy.min(axis=0)
        likelihood = np.exp(-0.5 * energy.clip(max=100))
        weights = np.column_stack([quantities, np.ones(len(quantities))]).T * self._prior
        sums = weights.astype(np.float32) @ likelihood
        return sums[:-1] / sums[-1]


def _states(with_rare: bool) -> tuple[np.ndarray, np.ndarray]:
    """The fractions that a voxel may have, (states, 3), and the prior weight of each."""
    pure = np.eye(3)
    shares = (np.arange(_STEPS)[:, None] + 0.5) / _STEPS
    pairs = [(CSF, GM, 1.0), (GM, WM, 1.0), (CSF, WM, _RARE_MIXTURE)][: 2 + with_rare]
    mixed = [shares * pure[one] + (1 - shares) * pure[other] for one, other, _ in pairs]
    weights = np.repeat([weight for *_, weight in pairs], _STEPS)
    prior = np.append(np.full(3, _PURE_SHARE / 3), (1 - _PURE_SHARE) * weights / weights.sum())
    return np.vstack([pure, *mixed]), prior


def _lower_half(key: np.ndarray, among: np.ndarray) -> np.ndarray:
    return among & (key <= np.median(key[among])) if among.any() else among


def _middle(values: np.ndarray) -> np.ndarray:
    """The mean of the middle half of each row: as robust as a median, and finer on integers."""
    quarter = values.shape[1] // 4
    return np.sort(values, axis=1)[:, quarter : values.shape[1] - quarter].mean(axis=1)
