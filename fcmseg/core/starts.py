"""Where a fit begins."""

import math
from typing import Literal, get_args

import numpy as np

from fcmseg.core.frame import Frame
from fcmseg.core.kernels import Doubles, Singles
from fcmseg.core.model import Model
from fcmseg.core.solver import next_model, solve
from fcmseg.core.sums import MemorySource

Start = Literal["k-means++", "k-means", "random"]
STARTS: tuple[Start, ...] = get_args(Start)

# The share of samples that may be outliers without drawing a seed. A true cluster that is smaller
# gets none either, and has to be found by the iteration.
OUTLIER_SHARE = 0.005
_FEWEST_OUTLIERS = 5


class Starter:
    """Draws one set of first centres after another from the same rows."""

    def __init__(
        self,
        rows: Doubles,
        frame: Frame,
        n_clusters: int,
        rng: np.random.Generator,
        outlier_share: float = OUTLIER_SHARE,
    ) -> None:
        self._rows, self._frame, self._n_clusters, self._rng = rows, frame, n_clusters, rng
        self._source = MemorySource(rows, frame)
        outliers = max(_FEWEST_OUTLIERS, int(outlier_share * len(rows)))
        self._n_outliers = min(outliers, len(rows) // (4 * n_clusters))
        self._n_trials = 3 + int(2 * math.log(n_clusters))

    def draw(self, start: Start, m: float) -> Doubles:
        if start == "random":
            return self._from_random_memberships(m)
        seeds, cap = self._seeds()
        # One k-means step lifts the centres off the samples, where a large m would pin them.
        model = Model(seeds, 1.0, noise_distance=2 * cap * self._frame.scale**2)
        if start == "k-means":
            return solve(self._source, model, tol=1e-4).model.centers
        return next_model(model, self._source.sums(model), self._frame).centers

    def _from_random_memberships(self, m: float) -> Doubles:
        memberships = self._rng.dirichlet(np.ones(self._n_clusters), len(self._rows)).T
        pulls = (memberships / memberships.max(axis=1, keepdims=True)) ** m
        return np.einsum("kn,nd->kd", pulls / pulls.sum(axis=1, keepdims=True), self._rows)

    def _seeds(self) -> tuple[Doubles, float]:
        """Greedy k-means++ (Arthur and Vassilvitskii 2007), then swaps for as long as they help.

        Squared distances are capped at the largest that is no outlier's, so a far sample is no
        likelier to be drawn, and gains no more by being chosen, than an ordinary one.
        """
        chosen = [int(self._rng.integers(len(self._rows)))]
        distances = np.empty((self._n_clusters, len(self._rows)), np.float32)
        nearest = distances[0] = self._distances(chosen)[0]
        for cluster in range(1, self._n_clusters):
            cap = self._cap(nearest)
            trials, to_trials = self._trials(np.minimum(nearest, cap))
            best = np.minimum(to_trials, np.minimum(nearest, cap)).sum(axis=1).argmin()
            chosen.append(trials[best])
            distances[cluster] = to_trials[best]
            nearest = np.minimum(nearest, to_trials[best])
        for _ in range(self._n_clusters):
            if not self._swap(chosen, distances):
                break
        return self._rows[chosen], self._cap(distances.min(axis=0))

    def _swap(self, chosen: list[int], distances: Singles) -> bool:
        """Move the seed that is missed least to where it is needed most, if that clearly pays."""
        owner, nearest = distances.argmin(axis=0), distances.min(axis=0)
        cap = self._cap(nearest)
        others = distances.copy()
        others[owner, np.arange(len(owner))] = cap
        nearest, second = np.minimum(nearest, cap), others.min(axis=0)
        trials, to_trials = self._trials(nearest)
        kept = np.minimum(to_trials, nearest)
        best = kept.sum(axis=1).argmin()
        orphaned = np.minimum(to_trials[best], second) - kept[best]
        losses = np.bincount(owner, orphaned, self._n_clusters)
        cluster = losses.argmin()
        if kept[best].sum() + losses[cluster] >= nearest.sum() * (1 - 0.25 / self._n_clusters):
            return False
        chosen[cluster], distances[cluster] = trials[best], to_trials[best]
        return True

    def _cap(self, nearest: Singles) -> float:
        rank = len(nearest) - 1 - self._n_outliers
        return float(np.partition(nearest, rank)[rank] or nearest.max() or 1)

    def _trials(self, odds: Singles) -> tuple[list[int], Singles]:
        ladder = odds.cumsum(dtype=np.float64)
        trials = ladder.searchsorted(self._rng.random(self._n_trials) * ladder[-1]).tolist()
        return trials, self._distances(trials)

    def _distances(self, rows: list[int]) -> Singles:
        return self._source.dissimilarities(Model(self._rows[rows], 1.0))
