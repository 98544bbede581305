"""The one iteration: sums give the next model, until the centres stand still."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from fcmseg.core.frame import Frame, unit_length
from fcmseg.core.kernels import Doubles
from fcmseg.core.model import Model
from fcmseg.core.progress import track
from fcmseg.core.sums import Source, Sums

MAX_ITER = 300
TOL = 1e-6  # of the data's spread; about ten times what float32 sums can resolve
SHRINKAGE = 0.1  # share of the pooled covariance in each cluster's: steadies small clusters

_RIDGE = 1e-6  # of the mean variance; keeps constant features invertible
# The least eigenvalue of a cluster's correlation matrix. Thinner axes are float32's rounding, which
# would change the volume on every pass, so that the fit never settled.
_THINNEST = 1e-5
_ROUNDING = 1e-6  # a smaller relative rise of the objective is float32's, not the step's
_REMEMBERED_STEPS = 8


@dataclass(frozen=True, eq=False)
class Fit:
    """A model and how it was reached. `history` has the objective that each pass started from."""

    model: Model
    objective: float
    history: tuple[float, ...]
    converged: bool
    warnings: tuple[str, ...] = ()
    device: str = "cpu"  # where the passes over all samples ran; starts always run on the CPU
    glance: Doubles = field(default_factory=lambda: np.empty((0, 0)))  # some samples, at random

    @property
    def n_iter(self) -> int:
        return len(self.history)


def solve(
    source: Source,
    model: Model,
    *,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    shrinkage: float = SHRINKAGE,
) -> Fit:
    """Iterate from `model` until no centre moves by more than `tol` of the data's spread.

    With `tol=0` these are exactly `max_iter` plain passes. Otherwise steps are extrapolated where
    the objective is smooth in the centres, and taken back if it rises.
    """
    frame = source.frame
    smooth = tol > 0 and model.m > 1 and model.covariances is None
    extrapolation = _Anderson(frame)
    history: list[float] = []
    plain = model  # where the last good pass led, without extrapolation
    for _ in track(range(max_iter), "Fitting"):
        sums = source.sums(model)
        if model is not plain and sums.objective > history[-1] * (1 + _ROUNDING):
            history.append(history[-1])
            model, extrapolation = plain, _Anderson(frame)
            continue
        history.append(sums.objective)
        plain = next_model(model, sums, frame, shrinkage)
        if tol > 0 and _has_settled(model, plain, frame, tol):
            return Fit(plain, sums.objective, tuple(history), converged=True)
        model = extrapolation.leap(model, plain) if smooth else plain
    return Fit(plain, source.sums(plain).objective, tuple(history), converged=False)


def next_model(model: Model, sums: Sums, frame: Frame, shrinkage: float = SHRINKAGE) -> Model:
    """Each centre becomes the u^m-weighted mean of the samples. One that has none stays."""
    mass = np.where(sums.mass > 0, sums.mass, np.inf)[:, None]
    step = sums.moment / mass
    if frame.angular:
        return replace(model, centers=unit_length(unit_length(model.centers) + step))
    if sums.scatter is None:
        return replace(model, centers=model.centers + step)
    shares = np.maximum(sums.mass / (sums.mass.sum() or 1), np.finfo(np.float32).tiny)
    own = sums.scatter / mass[:, None] - step[:, :, None] * step[:, None, :]
    pooled = np.einsum("k,kij->ij", shares, own)
    variance = max(np.trace(pooled) / len(pooled), _RIDGE * frame.scale**2)
    covariances = _invertible((1 - shrinkage) * own + shrinkage * pooled, _RIDGE * variance)
    priors = shares if model.distance == "gath-geva" else None
    return replace(model, centers=model.centers + step, covariances=covariances, priors=priors)


def _invertible(covariances: Doubles, ridge: float) -> Doubles:
    """Give every axis some width (Babuska, van der Veen and Kaymak 2002)."""
    covariances = covariances + ridge * np.eye(covariances.shape[1])
    sides = np.sqrt(np.maximum(np.diagonal(covariances, axis1=1, axis2=2), ridge))
    scales = sides[:, :, None] * sides[:, None, :]
    widths, axes = np.linalg.eigh(covariances / scales)
    widened = np.einsum("kia,kja->kij", axes * np.maximum(widths, _THINNEST)[:, None], axes)
    return (widened + widened.mT) / 2 * scales


def _has_settled(before: Model, after: Model, frame: Frame, tol: float) -> bool:
    # A centre far from the bulk of the data is known less finely, in proportion.
    spread = frame.scale + np.abs(after.centers - frame.origin)
    return bool((np.abs(after.centers - before.centers) <= tol * spread).all())


class _Anderson:
    """Anderson mixing (Anderson 1965): combine recent steps so that their residuals cancel."""

    def __init__(self, frame: Frame) -> None:
        self._scale = frame.scale
        self._last: tuple[Doubles, Doubles] | None = None
        self._moves: deque[Doubles] = deque(maxlen=_REMEMBERED_STEPS)
        self._changes: deque[Doubles] = deque(maxlen=_REMEMBERED_STEPS)

    def leap(self, before: Model, after: Model) -> Model:
        end = after.centers.ravel() / self._scale
        residual = end - before.centers.ravel() / self._scale
        last, self._last = self._last, (end, residual)
        if last is None:
            return after
        self._moves.append(end - last[0])
        self._changes.append(residual - last[1])
        changes = np.array(self._changes)
        gram = np.einsum("ip,jp->ij", changes, changes)  # BLAS would wake threads that then spin
        gram.flat[:: len(gram) + 1] *= 1 + 1e-8
        gram.flat[:: len(gram) + 1] += 1e-30  # two equal residuals must not make it singular
        mix = np.linalg.solve(gram, np.einsum("ip,p->i", changes, residual))
        leap = -np.einsum("i,ip->p", mix, self._moves)
        if np.einsum("p,p", residual + leap, residual) <= 0:
            leap = -leap  # against the plain step lies a saddle; away from it, the objective falls
        return replace(after, centers=((end + leap) * self._scale).reshape(after.centers.shape))
