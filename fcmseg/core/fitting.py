"""A whole fit: check the request, start on a subsample, choose m, and finish on all the data."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.core import checks
from fcmseg.core.backends import Device, HostSamples, Samples, place
from fcmseg.core.collapse import has_collapsed, lowered
from fcmseg.core.frame import Frame
from fcmseg.core.histogram import histogram
from fcmseg.core.kernels import Doubles
from fcmseg.core.model import Distance, Model
from fcmseg.core.opening import Opening
from fcmseg.core.pilot import GLANCE_ROWS, PILOT_ROWS, SEED_ROWS, Pilot, draw_pilot
from fcmseg.core.progress import shown_by
from fcmseg.core.solver import MAX_ITER, SHRINKAGE, TOL, Fit, solve
from fcmseg.core.starts import Start
from fcmseg.core.sums import MemorySource, Source
from fcmseg.errors import FcmsegWarning

USUAL_M = 2.0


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
    checks.check_settings(n_clusters, m, n_init, max_iter, tol, distance, shrinkage, noise)
    data = place(samples, device)
    checks.check_covariances(distance, n_clusters, data.shape[1])
    init = checks.checked_init(init, n_clusters, data.shape)
    weights = checks.checked_weights(weights, data.shape[0])
    given = not isinstance(init, str)
    whole = data.shape[0] <= PILOT_ROWS
    shortcuts = tol > 0 and not whole

    rng = checks.generator(random_state)
    size = GLANCE_ROWS if given and m is not None and not (shortcuts or noise) else PILOT_ROWS
    pilot = draw_pilot(data, weights, n_clusters, size, distance == "spectral-angle", rng)
    glance = pilot.rows(GLANCE_ROWS)
    frame = Frame.around(glance, distance)
    checks.check_spread(frame)
    if not isinstance(init, str):
        checks.check_reach(init.centers if isinstance(init, Model) else init, frame)
    source = _source(data, weights, frame, shortcuts)
    rehearsal = _rehearsal(data, weights, pilot, source)

    noise = bool(noise) if isinstance(noise, np.bool_) else noise
    opening = Opening(rehearsal, pilot, distance, noise, shrinkage, max_iter)
    with shown_by(None):
        if isinstance(init, str):
            start, history = opening.search(init, n_init, m, usual_m, rng)
        else:
            start, history = opening.adopt(init, m, usual_m, rehearse=shortcuts), ()
    # Passes over the whole data count, whether they served to choose a start or not.
    history = history[: max_iter - 1] if whole else ()
    finish = partial(solve, source, tol=tol, shrinkage=shrinkage)
    found = finish(start, max_iter=max_iter - len(history))
    checks.check_reach(found.model.centers, frame)
    # Centres that a rough fit of a subsample kept apart can still merge on the way to the end.
    while (collapsed := has_collapsed(found.model, glance)) and m is None and tol > 0:
        start = replace(start, m=lowered(start.m, glance))
        found, history = finish(start, max_iter=max_iter), ()

    found = replace(
        found,
        model=found.model if given else found.model.in_rising_order(),
        history=history + found.history,
        device=data.device,
        glance=pilot.rows(SEED_ROWS),
    )
    usable_m = lowered(found.model.m, glance) if collapsed else None
    if usable_m and tol > 0:  # try it before recommending it
        with shown_by(None):
            usable_m = opening.search("k-means++", 1, None, usable_m, rng)[0].m
    return _with_warnings(found, usable_m, tol)


def _source(data: Samples, weights: Doubles | None, frame: Frame, shortcuts: bool) -> Source:
    if shortcuts and data.shape[1] == 1 and isinstance(data, HostSamples):
        bins = histogram(data.array[:, 0], weights, frame.scale)
        if bins is not None:
            return MemorySource(bins[0], frame, bins[1])
    return data.source(frame, weights)


def _rehearsal(data: Samples, weights: Doubles | None, pilot: Pilot, source: Source) -> Source:
    """Where starts are tried: on the CPU, and on all the data only if there is little."""
    if data.shape[0] > PILOT_ROWS:
        return MemorySource(pilot.rows(PILOT_ROWS), source.frame)
    if data.device == "cpu":
        return source
    return MemorySource(data.rows(slice(None)), source.frame, weights)


def _with_warnings(found: Fit, usable_m: float | None, tol: float) -> Fit:
    """`usable_m` is given only for a fit that collapsed."""
    doubts = []
    if usable_m:
        doubts.append(
            f"The fit collapsed at m = {found.model.m:g}: some centres merged, so their "
            f"memberships are alike everywhere. Use m = {usable_m:g} or less, or leave m unset."
        )
    if tol > 0 and not found.converged:
        doubts.append(
            f"The centres were still moving after {found.n_iter} passes; raise max_iter, or ask "
            "for fewer clusters."
        )
    for doubt in doubts:
        warnings.warn(doubt, FcmsegWarning, stacklevel=4)
    return replace(found, warnings=tuple(doubts))
