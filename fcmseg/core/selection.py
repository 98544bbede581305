"""Choosing the number of clusters and m: fit each on a sample, and compare their indices."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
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
from fcmseg.core.sums import NOT_FINITE
from fcmseg.core.validity import Validity, sample_rows, validity
from fcmseg.errors import FcmsegWarning, InputError, OptionError

Counts = int | Literal["auto"] | Iterable[int]
Fuzziness = float | Literal["search"] | Iterable[float] | None

AUTO_COUNTS = range(2, 16)
SEARCHED_M = (1.1, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0)
# Clusters are distinct below this overlap: two equal Gaussians, 3.5 standard deviations apart.
DISTINCT = 0.6

_SAMPLE_SIZE = 20_000  # rows: a cluster of 1 in 500 still has 40 of them
_SILHOUETTE_ROWS = 1500  # costs its square for each candidate; good to about 0.01
_SHARP_M = 1.5  # low enough for a group an eighth the size of its neighbour to keep its centre
_DISTINCT_BONUS = 0.02  # of fuzzy silhouette: settles near ties in favour of distinct clusters
_TOL = 1e-4  # of the data's spread: moves no index by as much as sampling does
_MOST_LEVELS = 30  # distinct values of a feature; finer steps open no gap that can be seen
_FEWEST_PER_CLUSTER = 3  # samples; with fewer, every index rewards clusters of one


@dataclass(frozen=True, eq=False)
class Candidate:
    """One fit of a search. `objective` is per sample; `collapsed` means that centres merged."""

    n_clusters: int
    m: float
    objective: float
    collapsed: bool
    indices: Validity
    model: Model = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        settings = {"n_clusters": self.n_clusters, "m": self.m, "objective": self.objective}
        return settings | self.indices.to_dict() | {"collapsed": self.collapsed}


@dataclass(frozen=True, eq=False)
class Selection:
    """Every fit that a search made, and the one that it recommends, with the reason."""

    candidates: tuple[Candidate, ...]
    best: Candidate
    reason: str
    n_samples: int  # that the fits and their indices saw
    warnings: tuple[str, ...] = ()

    @property
    def n_clusters(self) -> int:
        return self.best.n_clusters

    @property
    def m(self) -> float:
        return self.best.m

    @property
    def model(self) -> Model:
        return self.best.model

    @property
    def table(self) -> Any:
        """A DataFrame with a row for each candidate."""
        import pandas as pd

        rows = [one.to_dict() | {"recommended": one is self.best} for one in self.candidates]
        return pd.DataFrame(rows)

    def finalists(self) -> list[Candidate]:
        """Each count at its best m or, where only one count was tried, that count at each m."""
        by_count = _best_of_each_count(self.candidates)
        return by_count if len(by_count) > 1 else list(self.candidates)

    def to_dict(self) -> dict[str, Any]:
        return {
            "n_clusters": self.n_clusters,
            "m": self.m,
            "reason": self.reason,
            "n_samples": self.n_samples,
            "candidates": [candidate.to_dict() for candidate in self.candidates],
        }

    def __str__(self) -> str:
        return f"{self.n_clusters} clusters at m = {self.m:g}: {self.reason}."

    def __repr__(self) -> str:
        return f"<Selection of {self}>"

    def _repr_html_(self) -> str:
        return f"<p>{self}</p>{self.table.to_html(index=False, float_format='{:.4g}'.format)}"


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
    best, reason = _recommend(_best_of_each_count(candidates), tried_m=len(grid) > len(counts))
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
    best, _ = _recommend(candidates, tried_m=False)
    for index in range(candidates.index(best) + 1, len(candidates)):
        usual = candidates[index]
        if usual.m <= _SHARP_M or not _is_distinct(sharp := tried(usual.n_clusters, _SHARP_M)):
            break
        candidates[index] = sharp


def _best_of_each_count(candidates: Iterable[Candidate]) -> list[Candidate]:
    best: dict[int, Candidate] = {}
    for one in sorted(candidates, key=lambda one: (one.collapsed, one.indices.xie_beni)):
        best.setdefault(one.n_clusters, one)
    return [best[count] for count in sorted(best)]


def _recommend(finalists: list[Candidate], tried_m: bool) -> tuple[Candidate, str]:
    of_m = "m has the lowest Xie-Beni index"
    if len(finalists) == 1:
        return finalists[0], of_m if tried_m else "nothing else could be tried"

    def merit(one: Candidate) -> tuple[bool, float]:
        silhouette = one.indices.fuzzy_silhouette + _DISTINCT_BONUS * _is_distinct(one)
        return not one.collapsed, -math.inf if math.isnan(silhouette) else silhouette

    best, reason = max(finalists, key=merit), "this count does best by the fuzzy silhouette"
    for one in finalists:
        if one.n_clusters > best.n_clusters and _is_distinct(one):
            best, reason = one, "this is the largest count whose clusters are all distinct"
    if not any(map(_is_distinct, finalists)):
        reason += " (none gives clusters that are all distinct)"
    return best, f"{reason}, and {of_m}" if tried_m else reason


def _is_distinct(candidate: Candidate) -> bool:
    return not candidate.collapsed and candidate.indices.overlap < DISTINCT


def _doubts(best: Candidate, asked: list[int]) -> tuple[str, ...]:
    if len(asked) == 1 or best.n_clusters < asked[-1]:
        return ()
    return (f"{best.n_clusters} clusters, the most that were tried, did best; more may do better.",)
