"""A smooth multiplicative field, such as an MR coil's, estimated together with the clustering.

The model is value - origin = gain(x) (centre - origin), where log gain is a cubic polynomial. Each
round fits the centres to the corrected sample, then takes a Gauss-Newton step on the polynomial.

A true field scales every class alike, and anatomy does not. So the step is also worked out for each
class alone, and the more these disagree, the stronger the ridge that holds the polynomial back.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from fcmseg.core.fitting import fit
from fcmseg.core.frame import Frame
from fcmseg.core.labelling import label
from fcmseg.core.model import Model
from fcmseg.core.progress import shown_by
from fcmseg.core.solver import Fit, solve
from fcmseg.core.sums import MemorySource
from fcmseg.spatial.sampling import Sample, draw_sample
from fcmseg.spatial.windows import Window, whole

_DEGREE = 3  # a fourth degree follows anatomy more than it follows coils
# By degree, per unit of disagreement (a variance of log gain). A weaker ridge removes more of a
# strong field; a stronger one takes less anatomy for a field.
_RIDGE = np.array([0, 30, 300, 3000])
# A field is kept only if it takes this share off the variance within the classes.
_MIN_BENEFIT = 0.03

_MAX_ROUNDS = 30
_SETTLED = 1e-3  # root mean square change of log gain in a round
_CENTER_TOL = 1e-4
_MIN_VOXELS = 1000  # with fewer, 19 coefficients would follow the noise
_MIN_WEIGHT = 0.02  # of an edge voxel in the clustering: a class of thin sheets has no others
_TINY = 1e-6  # keeps matrices invertible: relative to their diagonals


@dataclass(frozen=True, eq=False)
class BiasField:
    """One field for each channel of an image of the spatial `shape`.

    Attributes
    ----------
    coefficients
        (channels, 4, 4[, 4]): log gain, in Legendre polynomials over the grid. Its mean over the
        fitted voxels is 0.
    limits
        (channels, 2): the range of log gain on the fitted voxels, which holds beyond them too.
    origin
        (channels,): the value that the field leaves unchanged.
    """

    shape: tuple[int, ...]
    coefficients: np.ndarray
    limits: np.ndarray
    origin: np.ndarray

    @classmethod
    def none(cls, n_channels: int, shape: tuple[int, ...]) -> "BiasField":
        coefficients = np.zeros((n_channels, *[_DEGREE + 1] * len(shape)))
        return cls(shape, coefficients, np.zeros((n_channels, 2)), np.zeros(n_channels))

    def gain(self, window: Window | None = None) -> np.ndarray:
        """float32, (channels, *window shape)."""
        sides = zip(window or whole(self.shape), self.shape, strict=True)
        gain = self.coefficients.astype(np.float32)
        for side, size in sides:
            polynomials = _polynomials(np.arange(size)[side], size).astype(np.float32)
            gain = np.tensordot(gain, polynomials, (1, 1))
        for channel, limits in zip(gain, self.limits.astype(np.float32), strict=True):
            np.exp(channel.clip(*limits, out=channel), out=channel)
        return gain

    def correct(self, values: np.ndarray, window: Window | None = None) -> np.ndarray:
        """`values`, (channels, *window shape), without the field; float32."""
        origin = self.origin.astype(np.float32).reshape(-1, *[1] * len(self.shape))
        corrected = np.subtract(values, origin, dtype=np.float32)
        if self.coefficients.any():
            corrected /= self.gain(window)
        return np.add(corrected, origin, out=corrected) if origin.any() else corrected

    def correct_at(self, values: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """`values`, (channels, n), of the voxels at `indices`, (axes, n), without the field."""
        terms = _terms(self.shape)
        log_gain = self.coefficients[:, *terms.T] @ _design(indices, self.shape, terms)
        origin = self.origin[:, None]
        return (values - origin) * np.exp(-log_gain.clip(*self.limits.T[..., None])) + origin

    def to_dict(self) -> dict[str, Any]:
        return {"gain_range": np.exp(self.limits).tolist(), "origin": self.origin.tolist()}


@dataclass(frozen=True, eq=False)
class Clustering:
    """A sample's field, and the fit to its corrected values, with centres in the image's units."""

    field: BiasField
    fit: Fit
    memberships: np.ndarray
    n_iter: int  # passes of the solver, over all rounds
    rounds: int
    settled: bool


def estimate_bias(
    values: np.ndarray, valid: np.ndarray, n_clusters: int, *, random_state: int = 0
) -> BiasField:
    """The field of each channel of `values`, (channels, *shape): exactly 1 where none shows."""
    sample = draw_sample(values, valid, random_state)
    scales = sample.values.std(axis=1, keepdims=True)
    scales[scales == 0] = 1
    start = fit((sample.values / scales).T, n_clusters, random_state=random_state).model
    start = replace(start, centers=start.centers * scales.T)
    return cluster_with_field(sample, start, zero_level(sample.values)).field


def zero_level(values: np.ndarray) -> np.ndarray:
    """The value that stands for no signal in (channels, n): 0, unless the image was shifted."""
    return np.minimum(np.quantile(values, 0.001, axis=1), 0)


def cluster_with_field(
    sample: Sample, start: Model, origin: np.ndarray, *, bias: bool = True
) -> Clustering:
    """Alternate fuzzy c-means on the purer voxels with steps on the field, until both settle.

    Distances are measured in the covariance within the classes, so that each channel counts for
    as much as it tells them apart.
    """
    signal = sample.values - origin[:, None]
    clusters = _Clusters(sample.purity, replace(start, centers=start.centers - origin), signal)
    plain = clusters.result(BiasField.none(len(signal), sample.shape), origin, 0, settled=True)
    if not bias or signal.shape[1] < _MIN_VOXELS or len(_terms(sample.shape)) == 1:
        return plain

    basis = _Basis(sample)
    weights = np.zeros((len(signal), len(basis.degrees)))
    rounds, change = 0, np.inf
    while change > _SETTLED and rounds < _MAX_ROUNDS:
        steps = basis.steps(clusters, weights)
        weights += steps
        clusters.refit(signal * np.exp(-basis.log_gain(weights)))
        rounds, change = rounds + 1, np.linalg.norm(steps, axis=1).max()

    # Each channel answers for itself, on the classes that they found together.
    before = clusters.within_variances(signal)
    useless = clusters.variances >= (1 - _MIN_BENEFIT) * before
    if useless.all():
        return plain
    if useless.any():
        weights[useless] = 0
        clusters.refit(signal * np.exp(-basis.log_gain(weights)))
    return clusters.result(basis.field(weights, origin), origin, rounds, change <= _SETTLED)


class _Clusters:
    """Fuzzy c-means on values that change a little from round to round."""

    def __init__(self, purity: np.ndarray, start: Model, values: np.ndarray) -> None:
        self.purity, self.model, self.n_iter = purity, start, 0
        self.covariance = np.diag(values.var(axis=1))
        for _ in range(
            1 if len(values) == 1 else 3
        ):  # the metric and the classes inform each other
            self.refit(values)

    def refit(self, values: np.ndarray) -> None:
        root = metric_root(self.covariance, values.var(axis=1))
        whitener = np.linalg.inv(root)
        rows = (whitener @ values).T
        start = replace(self.model, centers=self.model.centers @ whitener.T)
        source = MemorySource(rows, Frame.around(start.centers), self.purity + _MIN_WEIGHT)
        with shown_by(None):
            self.fit = solve(source, start, tol=_CENTER_TOL)
        self.n_iter += self.fit.n_iter
        self.memberships = label(self.fit.model, rows)[0]
        self.model = replace(self.fit.model, centers=self.fit.model.centers @ root.T)
        self.values = values
        self.weights = np.square(self.memberships) * self.purity
        self.covariance = self._within(values)

    @property
    def variances(self) -> np.ndarray:
        return self.covariance.diagonal()

    def within_variances(self, values: np.ndarray) -> np.ndarray:
        return self._within(values).diagonal()

    def _within(self, values: np.ndarray) -> np.ndarray:
        deviations = (values - (values @ w / w.sum())[:, None] for w in self.weights)
        scatter = sum(d * w @ d.T for d, w in zip(deviations, self.weights, strict=True))
        return scatter / self.weights.sum()

    def result(
        self, field: BiasField, origin: np.ndarray, rounds: int, settled: bool
    ) -> Clustering:
        found = replace(self.fit, model=replace(self.model, centers=self.model.centers + origin))
        return Clustering(field, found, self.memberships, self.n_iter, rounds, bool(settled))


def metric_root(covariance: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The Cholesky factor of a covariance, made to exist for clean, constant or repeated channels.

    `spread` is each channel's whole variance.
    """
    return np.linalg.cholesky(covariance + np.diag(np.where(spread > 0, 1e-4 * spread, 1)))


class _Basis:
    """The polynomials, without the constant, made orthonormal over the sample degree by degree."""

    def __init__(self, sample: Sample) -> None:
        self.shape, self.terms = sample.shape, _terms(sample.shape)
        design = _design(sample.indices, sample.shape, self.terms)
        gram = design @ design.T / design.shape[1]
        root = np.linalg.cholesky(gram + 1e-10 * np.eye(len(gram)))
        self.transform = np.linalg.inv(root)[1:]
        self.degrees = self.terms.sum(axis=1)[1:]
        # A class has its own level, and its own drift towards its neighbours on rough voxels.
        nuisance = [np.ones(design.shape[1]), sample.roughness]
        self.rows = np.vstack([self.transform @ design, *nuisance]).astype(np.float32)

    def log_gain(self, weights: np.ndarray) -> np.ndarray:
        return weights.astype(np.float32) @ self.rows[:-2]

    def steps(self, clusters: _Clusters, weights: np.ndarray) -> np.ndarray:
        """A ridged Gauss-Newton step for each channel's weights, (channels, terms)."""
        classes = zip(clusters.weights, clusters.model.centers, strict=True)
        equations = [self._equations(w, clusters.values, center) for w, center in classes]
        hessians, gradients, variances = map(np.array, zip(*equations, strict=True))
        masses, steps = clusters.weights.sum(axis=1), np.zeros_like(weights)
        for channel, variance in enumerate(variances.T):
            if not np.isfinite(variance).any():
                continue
            # Dark or uneven classes say little about gain, but no class may speak alone.
            trust = 1 / (variance + variance.min() + _TINY)
            trust /= trust @ masses
            own, pull = hessians * trust[:, None, None], gradients[:, channel] * trust[:, None]
            hessian, gradient = own.sum(axis=0), pull.sum(axis=0)
            disagreement = sum(map(_gain_of_step, own, pull)) - _gain_of_step(hessian, gradient)
            ridge = max(disagreement, 0) * _RIDGE[self.degrees] + _TINY
            steps[channel] = np.linalg.solve(
                hessian + np.diag(ridge), gradient - ridge * weights[channel]
            )
        return steps

    def _equations(self, weights: np.ndarray, values: np.ndarray, center: np.ndarray) -> tuple:
        """One class's normal equations with the nuisance terms solved out, and its variances."""
        lit = center > 0
        errors = np.zeros(values.shape, np.float32)
        errors[lit] = values[lit] / center[lit, None] - 1
        weighted = self.rows * weights.astype(np.float32)
        hessian, gradients = ((rows @ weighted.T).astype(float) for rows in (self.rows, errors))
        explained = np.linalg.pinv(hessian[-2:, -2:], _TINY) @ hessian[-2:, :-2]
        return (
            hessian[:-2, :-2] - hessian[:-2, -2:] @ explained,
            gradients[:, :-2] - gradients[:, -2:] @ explained,
            np.where(lit, np.square(errors) @ weights / weights.sum(), np.inf),
        )

    def field(self, weights: np.ndarray, origin: np.ndarray) -> BiasField:
        coefficients = BiasField.none(len(weights), self.shape).coefficients
        coefficients[:, *self.terms.T] = weights @ self.transform
        log_gain = self.log_gain(weights).astype(np.float64)
        limits = np.column_stack([log_gain.min(axis=1), log_gain.max(axis=1)])
        return BiasField(self.shape, coefficients, limits, origin)


def _gain_of_step(hessian: np.ndarray, gradient: np.ndarray) -> float:
    """How much a full Gauss-Newton step would take off the squared error."""
    return gradient @ np.linalg.solve(hessian + _TINY * np.eye(len(hessian)), gradient)


def _terms(shape: tuple[int, ...]) -> np.ndarray:
    """The degree of each term along each axis, (terms, axes), lowest first."""
    degrees = product(*(range(min(_DEGREE, (size - 1) // 2) + 1) for size in shape))
    return np.array(sorted((term for term in degrees if sum(term) <= _DEGREE), key=sum))


def _design(indices: np.ndarray, shape: tuple[int, ...], terms: np.ndarray) -> np.ndarray:
    axes = zip(indices, shape, terms.T, strict=True)
    return reduce(np.multiply, (_polynomials(at, size).T[degrees] for at, size, degrees in axes))


def _polynomials(indices: np.ndarray, size: int) -> np.ndarray:
    return legvander((2 * indices + 1) / size - 1, _DEGREE)
