"""The fits that a search made, and the rule that picks one of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fcmseg.core.model import Model
from fcmseg.core.validity import Validity

# Clusters are distinct below this overlap: two equal Gaussians, 3.5 standard deviations apart.
_DISTINCT = 0.6
_DISTINCT_BONUS = 0.02  # of fuzzy silhouette: settles near ties in favour of distinct clusters
# From this overlap one group was cut in two, for which the silhouette rewards elongated clusters.
_CUT, _CUT_PENALTY = 1.0, 0.08


@dataclass(frozen=True, eq=False)
class Candidate:
    """One fit of a search. `objective` is per sample; `collapsed` means that centres merged."""

    n_clusters: int
    m: float
    objective: float
    collapsed: bool
    indices: Validity
    model: Model = field(repr=False)

    @property
    def is_distinct(self) -> bool:
        return not self.collapsed and self.indices.overlap < _DISTINCT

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


def _best_of_each_count(candidates: Iterable[Candidate]) -> list[Candidate]:
    best: dict[int, Candidate] = {}
    for one in sorted(candidates, key=lambda one: (one.collapsed, one.indices.xie_beni)):
        best.setdefault(one.n_clusters, one)
    return [best[count] for count in sorted(best)]


def recommend(candidates: list[Candidate]) -> tuple[Candidate, str]:
    """The best candidate, and the reason."""
    finalists = _best_of_each_count(candidates)
    tried_m = len(candidates) > len(finalists)
    of_m = "m has the lowest Xie-Beni index"
    if len(finalists) == 1:
        return finalists[0], of_m if tried_m else "nothing else could be tried"

    any_distinct = any(one.is_distinct for one in finalists)

    def merit(one: Candidate) -> tuple[bool, float]:
        silhouette = one.indices.fuzzy_silhouette + _DISTINCT_BONUS * one.is_distinct
        silhouette -= _CUT_PENALTY * (any_distinct and one.indices.overlap >= _CUT)
        return not one.collapsed, -math.inf if math.isnan(silhouette) else silhouette

    best, reason = max(finalists, key=merit), "this count does best by the fuzzy silhouette"
    if any(one.indices.fuzzy_silhouette > best.indices.fuzzy_silhouette for one in finalists):
        reason += " and the overlap"
    for one in finalists:
        if one.n_clusters > best.n_clusters and one.is_distinct:
            best, reason = one, "this is the largest count whose clusters are all distinct"
    if not any_distinct:
        reason += " (none gives clusters that are all distinct)"
    return best, f"{reason}, and {of_m}" if tried_m else reason
