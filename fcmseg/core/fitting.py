"""A whole fit: check the request, start on a subsample, choose m, and finish on all the data."""

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.core import collapse
from fcmseg.core.backends import Device, HostSamples, Samples, place
from fcmseg.core.frame import Frame
from fcmseg.core.histogram import histogram
from fcmseg.core.kernels import Doubles
from fcmseg.core.labelling import dissimilarities
from fcmseg.core.model import DISTANCES, WITH_COVARIANCES, Distance, Model
from fcmseg.core.pilot import PILOT_ROWS, Pilot, draw_pilot
from fcmseg.core.progress import shown_by
from fcmseg.core.solver import MAX_ITER, SHRINKAGE, TOL, Fit, next_model, solve
from fcmseg.core.starts import OUTLIER_SHARE, STARTS, Start, Starter
from fcmseg.core.sums import MemorySource, Source
from fcmseg.errors import FcmsegWarning, InputError, OptionError

USUAL_M = 2.0
MOST_CLUSTERS = 4096

_MOST_STARTS = 4  # by default; local minima multiply with the clusters, and few have hardly any
_SEED_ROWS = 2048  # seeding costs clusters^2 times this
_GLANCE_ROWS = 512  # enough for a median
_ROUGH_TOL = 1e-3  # enough to tell which start is the best
_MOST_LOWERINGS = 8
_NOISE_SHARE = 0.1  # of the samples: what seeding passes over when there is a noise class
# The noise class lies this many interquartile ranges beyond the upper quartile of the samples'
# nearest dissimilarities: about 3 standard deviations in one feature, and rarer still in more.
_NOISE_FENCE = 6


def fit(
    samples: Any,
    n_clusters: int,
    *,
    m: float | None = None,
    usual_m: float = USUAL_M,
    weights: ArrayLike | None = None,
    init: Start | ArrayLike | Model = "k-means++",
    n_init: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    distance: Distance = "euclidean",
    shrinkage: float = SHRINKAGE,
    noise: bool | float = False,
    random_state: Any = 0,
    device: Device = "cpu",
) -> Fit:
    """Fit fuzzy c-means to (samples, features). `FuzzyCMeans` describes the settings.

    With no `m`, it is `usual_m`, lowered until no centres merge. Clusters come in rising order
    unless `init` gives them; a `Model` as `init` also brings its distance, noise class and m.
    What deserves a look is issued as an `FcmsegWarning` and kept in the result.
    """
    if isinstance(init, Model):
        distance, m = init.distance, init.m if m is None else m
    _check_settings(n_clusters, m, n_init, max_iter, tol, distance, shrinkage, noise)
    data = place(samples, device)
    init = _checked_init(init, n_clusters, data.shape)
    weights = checked_weights(weights, data.shape[0])
    given = not isinstance(init, str)
    shortcuts = tol > 0 and data.shape[0] > PILOT_ROWS

    rng = _generator(random_state)
    size = _GLANCE_ROWS if given and m is not None and not (shortcuts or noise) else PILOT_ROWS
    pilot = draw_pilot(data, weights, n_clusters, size, distance == "spectral-angle", rng)
    frame = Frame.around(pilot.rows(_GLANCE_ROWS), distance)
    source = _source(data, weights, frame, shortcuts)
    whole = data.shape[0] <= PILOT_ROWS and isinstance(source, MemorySource)
    rehearsal = source if whole else MemorySource(pilot.rows(PILOT_ROWS), frame)

    opening = _Opening(rehearsal, pilot, distance, noise, shrinkage, max_iter)
    with shown_by(None):
        if isinstance(init, str):
            n_init = n_init or min(max(1, n_clusters // 2), _MOST_STARTS)
            start, history = opening.search(init, n_init, m, usual_m, rng)
        else:
            start, history = opening.adopt(init, m, usual_m, rehearse=shortcuts), ()
    # Passes over the whole data count, whether they served to choose a start or not.
    history = history[: max_iter - 1] if whole else ()
    found = solve(source, start, max_iter=max_iter - len(history), tol=tol, shrinkage=shrinkage)
    found = replace(
        found,
        model=found.model if given else found.model.in_rising_order(),
        history=history + found.history,
    )
    doubts = _doubts(found, pilot, tol)
    for doubt in doubts:
        warnings.warn(doubt, FcmsegWarning, stacklevel=3)
    return replace(found, warnings=doubts, device=data.device, glance=pilot.rows(_SEED_ROWS))


def _source(data: Samples, weights: Doubles | None, frame: Frame, shortcuts: bool) -> Source:
    if shortcuts and data.shape[1] == 1 and isinstance(data, HostSamples):
        bins = histogram(data.array[:, 0], weights, frame.scale)
        if bins is not None:
            return MemorySource(bins[0], frame, bins[1])
    return data.source(frame, weights)


@dataclass(frozen=True)
class _Opening:
    """Finds the model that the final passes start from, on a source that is cheap to pass over."""

    source: Source
    pilot: Pilot
    distance: Distance
    noise: bool | float
    shrinkage: float
    max_iter: int

    def search(
        self, start: Start, n_init: int, m: float | None, usual_m: float, rng: np.random.Generator
    ) -> tuple[Model, tuple[float, ...]]:
        """The best of several starts, and the objectives that led to it."""
        share = _NOISE_SHARE if self.noise else OUTLIER_SHARE
        rows = self.pilot.rows(_SEED_ROWS)
        starter = Starter(rows, self.source.frame, self.pilot.n_clusters, rng, share)
        starts = [starter.draw(start, m or usual_m) for _ in range(n_init)]
        best = self._best(starts, m, usual_m)
        if self.distance in WITH_COVARIANCES:
            return self._rough(self._shaped(best.model, m or usual_m)).model, ()
        if self.noise is True:
            return self._fenced(best.model), ()
        return best.model, best.history

    def adopt(
        self, init: Doubles | Model, m: float | None, usual_m: float, rehearse: bool
    ) -> Model:
        """The model of given centres, moved closer to the answer only if `rehearse`."""
        if isinstance(init, Model):
            model = replace(init, m=m or init.m)
        else:
            model = self._round(init, m or self._best([init], None, usual_m).model.m)
            if self.distance in WITH_COVARIANCES:
                model = self._shaped(model, m or usual_m)
        return self._rough(model).model if rehearse else model

    def _best(self, starts: list[Doubles], m: float | None, usual_m: float) -> Fit:
        """The best rough fit with round clusters, at `m` or else at one that does not collapse."""
        tried = 1.0 if self.distance == "gath-geva" else m or usual_m
        for _ in range(_MOST_LOWERINGS):
            first = self._round(starts[0], tried)  # its noise distance makes objectives comparable
            fits = (self._rough(replace(first, centers=centers)) for centers in starts)
            best = min(fits, key=lambda found: found.objective)
            if m or not collapse.has_collapsed(best.model, self.pilot.rows(_GLANCE_ROWS)):
                break
            tried = collapse.lowered(tried, self.pilot.rows(_SEED_ROWS))
        return best

    def _rough(self, model: Model) -> Fit:
        return solve(
            self.source, model, max_iter=self.max_iter, tol=_ROUGH_TOL, shrinkage=self.shrinkage
        )

    def _round(self, centers: Doubles, m: float) -> Model:
        if self.distance in WITH_COVARIANCES:
            return replace(self, noise=bool(self.noise))._fenced(Model(centers, m))
        return self._fenced(Model(centers, m, self.distance))

    def _shaped(self, round_model: Model, m: float) -> Model:
        """Give each cluster the covariance of the samples that it has now."""
        n_clusters, n_features = round_model.centers.shape
        spheres = np.tile(np.eye(n_features), (n_clusters, 1, 1))
        model = replace(round_model, distance="gustafson-kessel", covariances=spheres)
        sums = self.source.sums(model)
        model = replace(
            model, distance=self.distance, m=m if self.distance == "gath-geva" else model.m
        )
        return self._fenced(next_model(model, sums, self.source.frame, self.shrinkage))

    def _fenced(self, model: Model) -> Model:
        """The model with the noise class that was asked for, if any."""
        if self.noise is not True:
            return replace(model, noise_distance=float(self.noise) if self.noise else None)
        bare = replace(model, noise_distance=None)
        nearest = dissimilarities(bare, self.pilot.rows(PILOT_ROWS)).min(axis=0)
        lower, upper = np.quantile(nearest, [0.25, 0.75])
        reach = _NOISE_FENCE * (upper - lower) or self.source.frame.unit(model)
        return replace(model, noise_distance=float(upper + reach))


def _doubts(found: Fit, pilot: Pilot, tol: float) -> tuple[str, ...]:
    doubts = []
    if collapse.has_collapsed(found.model, pilot.rows(_GLANCE_ROWS)):
        usable = collapse.lowered(found.model.m, pilot.rows(_GLANCE_ROWS))
        doubts.append(
            f"The fit collapsed at m = {found.model.m:g}: some centres merged, so their "
            f"memberships are alike everywhere. Use m = {usable:g} or less, or leave m unset."
        )
    if tol > 0 and not found.converged:
        doubts.append(
            f"The centres were still moving after {found.n_iter} passes; raise max_iter, or ask "
            "for fewer clusters."
        )
    return tuple(doubts)


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise OptionError(f"The seed must be 0 or more and whole, not {random_state!r}.") from None


def _check_settings(
    n_clusters: int,
    m: float | None,
    n_init: int | None,
    max_iter: int,
    tol: float,
    distance: str,
    shrinkage: float,
    noise: bool | float,
) -> None:
    for name, value, kind, low, high in (
        ("n_clusters", n_clusters, Integral, 1, MOST_CLUSTERS),
        ("m", 1 if m is None else m, Real, 1, math.inf),
        ("n_init", 1 if n_init is None else n_init, Integral, 1, math.inf),
        ("max_iter", max_iter, Integral, 1, math.inf),
        ("tol", tol, Real, 0, math.inf),
        ("shrinkage", shrinkage, Real, 0, 1),
        ("noise", noise, Real, 0, math.inf),
    ):
        if not (isinstance(value, kind) and math.isfinite(value) and low <= value <= high):
            number = "a whole number" if kind is Integral else "a number"
            bounds = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
            raise OptionError(f"{name} must be {number} {bounds}, not {value!r}.")
    if distance not in DISTANCES:
        raise OptionError(f"distance must be one of {', '.join(DISTANCES)}, not {distance!r}.")


def _checked_init(init: Any, n_clusters: int, shape: tuple[int, ...]) -> Start | Doubles | Model:
    if shape[0] < n_clusters:
        raise InputError(
            f"There are {shape[0]} samples (n_samples={shape[0]}), fewer than the {n_clusters} "
            "clusters asked for; ask for fewer clusters."
        )
    if isinstance(init, str):
        if init not in STARTS:
            raise OptionError(f"init must be centres or one of {', '.join(STARTS)}, not {init!r}.")
        return init
    centers = init.centers if isinstance(init, Model) else np.array(init, np.float64)
    if centers.shape != (n_clusters, shape[1]) or not np.isfinite(centers).all():
        raise OptionError(
            f"init has the shape {centers.shape}, but {n_clusters} clusters of this data need "
            f"finite centres of the shape {(n_clusters, shape[1])}."
        )
    return init if isinstance(init, Model) else centers


def checked_weights(weights: ArrayLike | None, n_samples: int) -> Doubles | None:
    if weights is None:
        return None
    array = np.ascontiguousarray(weights, np.float64)
    if array.shape != (n_samples,):
        raise InputError(f"The weights have the shape {array.shape}; pass one per sample.")
    if not (array.min() >= 0 and 0 < array.max() < math.inf):
        raise InputError("The weights must be finite and not negative, and cannot all be zero.")
    return array
