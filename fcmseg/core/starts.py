"""Where a fit begins."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from fcmseg.core.frame import Frame
from fcmseg.core.kernels import Doubles, Singles
from fcmseg.core.model import Model
from fcmseg.core.solver import next_model, solve
from fcmseg.core.sums import MemorySource
from fcmseg.core.threads import spans
from fcmseg.errors import InputError

Start = Literal["k-means++", "k-means", "random"]
STARTS: tuple[Start, ...] = get_args(Start)

# The share of samples that may be outliers without drawing a seed. A true cluster that is smaller
# gets none either, and has to be found by the iteration.
OUTLIER_SHARE = 0.005
_FEWEST_OUTLIERS = 5
_LEAST_GAIN = 0.25  # of a cluster's mean cost: what a swap of seeds must save
_RANKED_ROWS = 4096


class _Ranks(NamedTuple):
    """Each row's nearest seed, and its squared distances to that seed and to the next."""

    owner: NDArray[np.intp]
    nearest: Singles
    second: Singles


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
        nearest = self._distances(chosen)[0]
        while len(chosen) < self._n_clusters:
            if not nearest.any():
                raise InputError(
                    f"To seven digits of its spread the data has {len(chosen)} distinct values, "
                    f"fewer than the {self._n_clusters} clusters asked for; ask for fewer "
                    "clusters, or drop the rows that hold a huge no-data code."
                )
            seed, to_seed = self._best_trial(np.minimum(nearest, self._cap(nearest)))
            chosen.append(seed)
            nearest = np.minimum(nearest, to_seed)
        ranks = self._ranked(chosen, np.arange(len(self._rows)))
        for _ in range(self._n_clusters):
            if not self._swap(chosen, ranks):
                break
        return self._rows[chosen], self._cap(ranks.nearest)

    def _swap(self, chosen: list[int], ranks: _Ranks) -> bool:
        """Move the seed that is missed least to where it is needed most, if that clearly pays."""
        cap = self._cap(ranks.nearest)
        nearest, second = np.minimum(ranks.nearest, cap), np.minimum(ranks.second, cap)
        seed, to_seed = self._best_trial(nearest)
        kept = np.minimum(to_seed, nearest)
        losses = np.bincount(ranks.owner, np.minimum(to_seed, second) - kept, self._n_clusters)
        cluster = losses.argmin()
        if kept.sum() + losses[cluster] >= nearest.sum() * (1 - _LEAST_GAIN / self._n_clusters):
            return False
        to_dropped = self._distances([chosen[cluster]])[0]
        chosen[cluster] = seed
        touched = np.flatnonzero(np.minimum(to_dropped, to_seed) <= ranks.second)
        owner, nearest, second = ranks
        owner[touched], nearest[touched], second[touched] = self._ranked(chosen, touched)
        return True

    def _ranked(self, chosen: list[int], index: NDArray[np.intp]) -> _Ranks:
        """For these rows, a span at a time: all their distances would be clusters^2 values."""
        seeds, parts = Model(self._rows[chosen], 1.0), []
        for span in spans(len(index), _RANKED_ROWS):
            distances = MemorySource(self._rows[index[span]], self._frame).dissimilarities(seeds)
            owner, nearest = distances.argmin(axis=0), distances.min(axis=0)
            distances[owner, np.arange(len(owner))] = np.inf
            parts.append((owner, nearest, distances.min(axis=0)))
        return _Ranks(*map(np.concatenate, zip(*parts, strict=True)))

    def _cap(self, nearest: Singles) -> float:
        rank = len(nearest) - 1 - self._n_outliers
        return float(np.partition(nearest, rank)[rank] or nearest.max() or 1)

    def _best_trial(self, nearest: Singles) -> tuple[int, Singles]:
        """Of a few rows drawn by `nearest`, the one that lowers it most, and its distances."""
        ladder = nearest.cumsum(dtype=np.float64)
        trials = ladder.searchsorted(self._rng.random(self._n_trials) * ladder[-1]).tolist()
        distances = self._distances(trials)
        best = np.minimum(distances, nearest).sum(axis=1).argmin()
        return trials[best], distances[best]

    def _distances(self, rows: list[int]) -> Singles:
        return self._source.dissimilarities(Model(self._rows[rows], 1.0))
