"""Choosing the number of clusters and m: fit each on a sample, and compare their indices."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fcmseg.core.collapse import has_collapsed
from fcmseg.core.fitting import fit
from fcmseg.core.frame import unit_length
from fcmseg.core.labelling import label
from fcmseg.core.model import Model
from fcmseg.core.progress import shown_by, track
from fcmseg.core.recommendation import Candidate, Selection, recommend
from fcmseg.core.sums import NOT_FINITE
from fcmseg.core.validity import Validity, sample_rows, validity
from fcmseg.errors import FcmsegWarning, InputError, OptionError

Counts = int | Literal["auto"] | Iterable[int]
Fuzziness = float | Literal["search"] | Iterable[float] | None

AUTO_COUNTS = range(2, 16)
SEARCHED_M = (1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0)

_SAMPLE_SIZE = 20_000  # rows: a cluster of 1 in 500 still has 40 of them
_SILHOUETTE_ROWS = 1500  # costs its square for each candidate; good to about 0.01
_SHARP_M = 1.5  # low enough for a group an eighth the size of its neighbour to keep its centre
_TOL = 1e-4  # of the data's spread: moves no index by as much as sampling does
_MOST_LEVELS = 30  # distinct values of a feature; finer steps open no gap that can be seen
_FEWEST_PER_CLUSTER = 3  # samples; with fewer, every index rewards clusters of one


def search(
    samples: ArrayLike,
    n_clusters: Counts = "auto",
    m: Fuzziness = None,
    *,
    sample_size: int = _SAMPLE_SIZE,
    random_state: int | None = 0,
    **settings: Any,
) -> Selection:
    """Try several numbers of clusters, or values of m, or both, and recommend one.

    For each count, m is the one with the lowest Xie-Beni index that does not collapse. The count
    is the one with the highest fuzzy silhouette, unless more clusters are all still distinct:
    a silhouette alone joins groups that lie near each other but far from the rest.

    Parameters
    ----------
    samples
        (samples, features), scaled as they will be for the fit.
    n_clusters
        The counts to try; "auto" is 2 to 15.
    m
        The values to try; "search" is seven from 1.1 to 3. None is each count's default,
        or 1.5 where only that keeps its clusters distinct.
    sample_size
        Beyond this many samples, the search uses a random choice of them.
    settings
        For every fit, as `FuzzyCMeans` has them: `distance`, `noise`, `n_init`, `device`, ...
    """
    rows = _sample(np.asarray(samples), sample_size, random_state)
    asked = _values(n_clusters, "n_clusters", "auto", AUTO_COUNTS)
    counts = _bearable(asked, rows)
    grid = list(product(counts, _values(m, "m", "search", SEARCHED_M)))
    settings = {"tol": _TOL, "random_state": random_state} | settings
    restore = None
    if rows.shape[1] > len(rows) and settings.get("distance", "euclidean") == "euclidean":
        rows, restore = _in_their_span(rows)
    blurred = _without_steps(rows)

    def tried(count: int, value: float | None) -> Candidate:
        one = _candidate(rows, blurred, count, value, settings)
        return replace(one, model=restore(one.model)) if restore else one

    with warnings.catch_warnings(action="ignore", category=FcmsegWarning):
        candidates = [tried(*pair) for pair in track(grid, "Searching", len(grid))]
        if m is None:
            _sharpen(candidates, tried)
    best, reason = recommend(candidates)
    doubts = _doubts(best, asked)
    for doubt in doubts:
        warnings.warn(doubt, FcmsegWarning, stacklevel=2)
    return Selection(tuple(candidates), best, reason, len(rows), doubts)


def indices_of(model: Model, rows: NDArray[Any], sample_size: int = _SILHOUETTE_ROWS) -> Validity:
    """The indices of a model, in the space where its clusters are round."""
    memberships, centers = label(model, rows)[0].T, model.centers
    if model.distance == "spectral-angle":
        rows, centers = unit_length(rows), unit_length(centers)
    elif model.covariances is not None:
        whitening = np.linalg.inv(np.linalg.cholesky(model.covariances.mean(axis=0))).T
        rows, centers = rows @ whitening, centers @ whitening
    return validity(rows, memberships, centers, m=model.m, sample_size=sample_size)


def _sample(samples: NDArray[Any], size: int, random_state: int | None) -> NDArray[np.float64]:
    if samples.dtype == object:  # as from pandas's nullable columns
        with suppress(TypeError, ValueError):
            samples = samples.astype(np.float64)
    if samples.ndim != 2 or not samples.size or samples.dtype.kind not in "biuf":
        raise InputError(
            f"The samples have the shape {samples.shape} and the type {samples.dtype}; pass "
            f"numbers, as (samples, features)."
        )
    rows = samples[sample_rows(len(samples), size, random_state)].astype(np.float64)
    if not np.isfinite(rows).all():
        raise InputError(NOT_FINITE)
    return rows


def _values(given: Any, name: str, keyword: str, usual: Iterable[Any]) -> list[Any]:
    if isinstance(given, str):
        values = list(usual) if given == keyword else []
    else:
        values = sorted(set(given)) if isinstance(given, Iterable) else [given]
    if not values:
        raise OptionError(f"{name} must be a number, several, or {keyword!r}, not {given!r}.")
    return values


def _bearable(counts: list[int], rows: NDArray[np.float64]) -> list[int]:
    """The counts asked for that the data can bear; else the least, for the fit to refuse."""
    distinct = len(np.unique(rows[:200], axis=0))
    if distinct < counts[-1]:
        distinct = len(np.unique(rows, axis=0))
    most = min(distinct, len(rows) // _FEWEST_PER_CLUSTER)
    return [count for count in counts if count <= most] or counts[:1]


def _without_steps(rows: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Spread ratings and counts over their steps, whose gaps are not gaps between clusters."""
    steps = np.zeros(rows.shape[1])
    for feature, column in enumerate(rows.T):
        levels = np.unique(column)
        if 1 < len(levels) <= min(_MOST_LEVELS, len(rows) / 4):
            steps[feature] = np.diff(levels).min()
    if not steps.any():
        return None
    return rows + steps * np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape)


def _in_their_span(
    rows: NDArray[np.float64],
) -> tuple[NDArray[np.float64], Callable[[Model], Model]]:
    """Few rows of many features, turned so that they need few; and the way back for a model."""
    origin = rows.mean(axis=0)
    basis = np.linalg.qr((rows - origin).T)[0]

    def restore(model: Model) -> Model:
        return replace(model, centers=model.centers @ basis.T + origin).in_rising_order()

    return (rows - origin) @ basis, restore


def _candidate(
    rows: NDArray[np.float64],
    blurred: NDArray[np.float64] | None,
    n_clusters: int,
    m: float | None,
    settings: dict[str, Any],
) -> Candidate:
    with shown_by(None):
        found = fit(rows, n_clusters, m=m, **settings)
    model = found.model
    indices = indices_of(model, rows)
    if blurred is not None and indices.silhouette < 1:  # at 1, each cluster is a single value
        indices = replace(indices, overlap=indices_of(model, blurred, sample_size=2).overlap)
    return Candidate(
        n_clusters=int(n_clusters),
        m=float(model.m),
        objective=found.objective / len(rows),
        collapsed=has_collapsed(model, rows),
        indices=indices,
        model=model,
    )


def _sharpen(candidates: list[Candidate], tried: Callable[[int, float], Candidate]) -> None:
    """Retry the next counts at a lower m, for as long as that gives distinct clusters.

    At the usual m, a large group can draw two centres and leave a small one with none.
    """
    best, _ = recommend(candidates)
    for index in range(candidates.index(best) + 1, len(candidates)):
        usual = candidates[index]
        if usual.m <= _SHARP_M or not (sharp := tried(usual.n_clusters, _SHARP_M)).is_distinct:
            break
        candidates[index] = sharp


def _doubts(best: Candidate, asked: list[int]) -> tuple[str, ...]:
    if len(asked) == 1 or best.n_clusters < asked[-1]:
        return ()
    return (f"{best.n_clusters} clusters, the most that were tried, did best; more may do better.",)
