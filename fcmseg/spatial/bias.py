"""A bias field, such as an MR coil's, estimated together with the clustering.

The model is value - origin = gain(x) (centre - origin), where log gain is a cubic polynomial. Each
round fits the centres to the corrected sample, then takes a Gauss-Newton step on the polynomial.

A true field scales every class alike, and anatomy does not. So a class is heard only where another
is near to confirm it, and the more the classes disagree, the harder a ridge holds the field back.
"""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.core.fitting import fit
from fcmseg.core.frame import Frame
from fcmseg.core.labelling import label
from fcmseg.core.model import Model
from fcmseg.core.progress import shown_by
from fcmseg.core.solver import Fit, solve
from fcmseg.core.sums import MemorySource
from fcmseg.core.threads import thread_map
from fcmseg.spatial.blas import serial_blas
from fcmseg.spatial.field import BiasField, design_matrix, terms_for
from fcmseg.spatial.sampling import Sample, draw_sample

# The ridge on a degree's terms is _CAUTION * disagreement / (usual size^2 + present size^2), so a
# field that has shown itself to be strong is hardly held back. Sizes are root mean squares of log
# gain. More caution takes less anatomy for a field, and leaves more of a true one.
_CAUTION = 0.45
_USUAL_SIZES = np.array([0.05, 0.015, 0.01])  # of degrees 1, 2 and 3
# The classes also disagree while a strong field still muddles them, so the ridge comes in slowly.
_BOLD_ROUNDS = 8
_CELLS = 8  # along each axis: within one, classes count as near; about 2 cm in a head
_UNCONFIRMED = 0.03  # the weight of a class alone in its cell: enough to outvote its own outliers
_MIN_BENEFIT = 0.02  # a field must take this share off the variance within the classes
_MAX_BLUR = 0.02  # and may take this share off the memberships; a true one takes next to none
_MIN_VOXELS = 1000  # with fewer, 19 coefficients would follow the noise

# An edge voxel's weight in the clustering, against about 1 for a pure one. With less, a class made
# of thin sheets loses its cluster; with more, mixtures gain one.
_EDGE_WEIGHT = 0.3

_MAX_ROUNDS = 30
_SETTLED = 1e-3  # root mean square change of log gain in a round
_CENTER_TOL = 1e-4
_TINY = 1e-6  # against diagonals of about 1: keeps matrices invertible


@dataclass(frozen=True, eq=False)
class Clustering:
    """A sample's field, and the fit to its corrected values, with centres in the image's units."""

    field: BiasField
    fit: Fit
    memberships: np.ndarray
    n_iter: int  # passes of the solver, over all rounds
    rounds: int
    converged: bool


@serial_blas()
def estimate_bias(
    values: np.ndarray, valid: np.ndarray, n_clusters: int, *, random_state: int = 0
) -> BiasField:
    """The field of each channel of `values`, (channels, *shape): exactly 1 where none shows."""
    sample = draw_sample(values, valid, random_state)
    start = fit((sample.values / sample.grain[:, None]).T, n_clusters, random_state=random_state)
    model = replace(start.model, centers=start.model.centers * sample.grain)
    return cluster_with_field(sample, model, zero_level(sample.values)).field


def zero_level(values: np.ndarray) -> np.ndarray:
    """The value that stands for no signal in (channels, n): 0, unless the image was shifted."""
    return np.minimum(np.quantile(values, 0.001, axis=1), 0)


def cluster_with_field(
    sample: Sample, start: Model, origin: np.ndarray, *, bias: bool = True
) -> Clustering:
    """Alternate fuzzy c-means, weighted to pure voxels, with steps on the field until both settle.

    Distances are measured in the covariance within the classes, so that each channel counts for
    as much as it tells them apart.
    """
    signal = sample.values - origin[:, None]
    clusters = _Clusters(sample, replace(start, centers=start.centers - origin))
    for _ in range(1 if len(signal) == 1 else 3):  # the metric and the classes inform each other
        clusters.refit(signal)
    plain = clusters.result(BiasField.none(len(signal), sample.shape), origin)
    if not bias or signal.shape[1] < _MIN_VOXELS:
        return plain

    regression, crispness = _Regression(sample), clusters.weights.sum()
    rounds, change = 0, np.inf
    while change > _SETTLED and rounds < _MAX_ROUNDS:
        rounds += 1
        change = regression.step(clusters, _CAUTION * min(1, rounds / _BOLD_ROUNDS) ** 2)
        clusters.refit(signal * np.exp(-regression.log_gain()))

    before = clusters.covariance_of(signal).diagonal()
    useless = clusters.covariance.diagonal() >= (1 - _MIN_BENEFIT) * before
    # A field that has taken one class for a shaded other also lowers the variance, but blurs them.
    if useless.all() or clusters.weights.sum() < (1 - _MAX_BLUR) * crispness:
        return plain
    if useless.any():
        regression.weights[useless] = 0
        clusters.refit(signal * np.exp(-regression.log_gain()))
    found = clusters.result(regression.field(origin), origin)
    return replace(found, rounds=rounds, converged=found.converged and change <= _SETTLED)


class _Clusters:
    """Fuzzy c-means on values that change a little from round to round."""

    def __init__(self, sample: Sample, start: Model) -> None:
        self.purity, self.spread, self.model, self.n_iter = sample.purity, sample.spread, start, 0
        self.covariance = np.diag(np.square(sample.grain))

    def refit(self, values: np.ndarray) -> None:
        floor = np.diag(np.square(0.01 * self.spread))  # for clean or repeated channels
        root = np.linalg.cholesky(self.covariance + floor)
        whitener = np.linalg.inv(root)
        rows = np.einsum("ij,jn->ni", whitener, values)
        start = replace(self.model, centers=self.model.centers @ whitener.T)
        source = MemorySource(rows, Frame.around(start.centers), self.purity + _EDGE_WEIGHT)
        with shown_by(None):
            self.fit = solve(source, start, tol=_CENTER_TOL)
        self.n_iter += self.fit.n_iter
        self.model = replace(self.fit.model, centers=self.fit.model.centers @ root.T)
        self.values, (self.memberships, nearest) = values, label(self.fit.model, rows)
        own = nearest == np.arange(len(self.memberships))[:, None]
        self.weights = np.square(self.memberships) * own * self.purity + _TINY**2
        self.covariance = self.covariance_of(values)

    def covariance_of(self, values: np.ndarray) -> np.ndarray:
        """The covariance within the present classes."""
        deviations = (values - (values @ w / w.sum())[:, None] for w in self.weights)
        scatter = sum(d * w @ d.T for d, w in zip(deviations, self.weights, strict=True))
        return scatter / self.weights.sum()

    def result(self, field: BiasField, origin: np.ndarray) -> Clustering:
        found = replace(self.fit, model=replace(self.model, centers=self.model.centers + origin))
        return Clustering(field, found, self.memberships, self.n_iter, 0, found.converged)


class _Regression:
    """Log gain as `weights`, (channels, terms), of polynomials orthonormal over the sample."""

    def __init__(self, sample: Sample) -> None:
        self.shape, self.terms = sample.shape, terms_for(sample.shape)
        design = design_matrix(sample.indices, self.shape, self.terms)
        gram = design @ design.T / design.shape[1]
        self.transform = np.linalg.inv(np.linalg.cholesky(gram + _TINY**2 * np.eye(len(gram))))[1:]
        self.degrees = self.terms.sum(axis=1)[1:] - 1
        self.weights = np.zeros((len(sample.values), len(self.degrees)))
        # A class has its own level, and its own drift towards its neighbours on rough voxels.
        nuisance = [np.ones(design.shape[1]), sample.roughness]
        self.rows = np.vstack([self.transform @ design, *nuisance]).astype(np.float32)
        cells = sample.indices * _CELLS // np.array(self.shape)[:, None]
        numbers = np.ravel_multi_index(tuple(cells), (_CELLS,) * len(cells))
        self.cells = np.unique(numbers, return_inverse=True)[1]

    def log_gain(self) -> np.ndarray:
        return self.weights.astype(np.float32) @ self.rows[:-2]

    def step(self, clusters: _Clusters, caution: float) -> float:
        """Improve each channel's weights. Returns the largest change of a channel's log gain."""
        channels = zip(self.weights, clusters.values, clusters.model.centers.T, strict=True)
        changes = [0.0]
        for weights, values, centers in channels:
            if (lit := centers > 0).any():
                errors = (values / centers[lit, None] - 1).astype(np.float32)
                heard = self._heard(clusters.weights[lit], errors)
                change = self._change(weights, errors, heard, caution)
                weights += change
                changes.append(float(np.linalg.norm(change)))
        return max(changes)

    def _heard(self, weights: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """How much each voxel's error from each class says about the gain; they sum to 1."""
        variances = np.einsum("kn,kn->k", weights, np.square(errors)) / weights.sum(axis=1)
        # Dark or uneven classes say little, but the most even one may not drown the others.
        weights = weights / (variances + variances.min() + _TINY)[:, None]
        masses, totals = self._by_cell(weights), self._by_cell(weights * errors)
        others = 1 - masses / masses.sum(axis=0)
        trust = (others + _UNCONFIRMED) * _agreement(masses, totals)
        weights *= trust.take(self.cells, axis=1)
        return (weights / weights.sum()).astype(np.float32)

    def _by_cell(self, rows: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.cells, row) for row in rows])

    def _change(
        self, weights: np.ndarray, errors: np.ndarray, heard: np.ndarray, caution: float
    ) -> np.ndarray:
        classes = zip(errors, heard, strict=True)
        hessians, gradients = zip(*thread_map(self._normal_equations, classes), strict=True)
        hessian, gradient = np.sum(hessians, axis=0), np.sum(gradients, axis=0)
        # What a field for each class would explain, beyond what one for them all does.
        disagreement = sum(map(_explained, hessians, gradients)) - _explained(hessian, gradient)
        sizes = np.square(_USUAL_SIZES) + np.bincount(
            self.degrees, np.square(weights), len(_USUAL_SIZES)
        )
        ridge = caution * max(disagreement, 0) / sizes[self.degrees] + _TINY
        return np.linalg.solve(hessian + np.diag(ridge), gradient - ridge * weights)

    def _normal_equations(self, of_class: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
        """One class's, with its two nuisance terms solved out."""
        errors, heard = of_class
        weighted = self.rows * heard
        hessian, gradient = (weighted @ self.rows.T).astype(float), weighted @ errors
        shared = np.linalg.pinv(hessian[-2:, -2:], _TINY) @ hessian[-2:, :-2]
        reduced = hessian[:-2, :-2] - hessian[:-2, -2:] @ shared
        return reduced, gradient[:-2] - gradient[-2:] @ shared

    def field(self, origin: np.ndarray) -> BiasField:
        coefficients = BiasField.none(len(self.weights), self.shape).coefficients
        coefficients[:, *self.terms.T] = self.weights @ self.transform
        log_gain = self.log_gain().astype(np.float64)
        limits = np.column_stack([log_gain.min(axis=1), log_gain.max(axis=1)])
        return BiasField(self.shape, coefficients, limits, origin)


def _agreement(masses: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """For each cell, 1 if its classes have the same mean error, and a quarter at the usual gap.

    Both are (classes, cells). No field changes the contrast in a cell, so one with an unusual
    contrast, as the cerebellum has, is showing its anatomy.
    """
    means = totals / masses - totals.sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
    shared = np.average(means, axis=0, weights=masses)
    gaps = np.average(np.square(means - shared), axis=0, weights=masses)
    return 1 / np.square(1 + gaps / (np.average(gaps, weights=masses.sum(axis=0)) + _TINY**2))


def _explained(hessian: np.ndarray, gradient: np.ndarray) -> float:
    """How much a full Gauss-Newton step would take off the mean squared error."""
    return gradient @ np.linalg.solve(hessian + _TINY * np.eye(len(hessian)), gradient)
