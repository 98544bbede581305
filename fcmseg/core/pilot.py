"""The subsample on which a fit is started, so that the whole data needs only the last passes."""

from dataclasses import dataclass

import numpy as np

from fcmseg.core.backends import Samples
from fcmseg.core.frame import unit_length
from fcmseg.core.kernels import Doubles
from fcmseg.core.sums import NOT_FINITE
from fcmseg.core.threads import spans
from fcmseg.errors import InputError

PILOT_ROWS = 8192  # puts centres within about 2 % of a cluster's width of their final place
SEED_ROWS = 2048  # seeding costs clusters^2 times this
GLANCE_ROWS = 512  # enough for a median
_ROWS_PER_CLUSTER = 64
_SCANNED_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Pilot:
    """Rows in random order, drawn by weight so that they need none."""

    drawn: Doubles
    rare: Doubles  # different rows that had to be searched for, in data that is mostly repeats
    n_clusters: int

    def rows(self, count: int) -> Doubles:
        """About `count` rows, among which there are enough different ones for every cluster."""
        rows = self.drawn[: max(count, _ROWS_PER_CLUSTER * self.n_clusters)]
        return np.concatenate([rows, self.rare]) if len(self.rare) else rows


def draw_pilot(
    samples: Samples,
    weights: Doubles | None,
    n_clusters: int,
    size: int,
    angular: bool,
    rng: np.random.Generator,
) -> Pilot:
    """Also refuses data that cannot give every cluster a centre of its own."""
    n_samples = samples.shape[0]
    size = max(size, _ROWS_PER_CLUSTER * n_clusters)
    if weights is None:
        index = np.sort(rng.choice(n_samples, min(size, n_samples), replace=False, shuffle=False))
    else:
        ladder = weights.cumsum()
        size = min(size, 8 * n_samples)
        index = ladder.searchsorted((np.arange(size) + 0.5) * (ladder[-1] / size))
    drawn = rng.permutation(samples.rows(index))
    if not np.isfinite(drawn).all():
        raise InputError(NOT_FINITE)

    def as_fitted(rows: Doubles) -> Doubles:
        return unit_length(rows).astype(np.float32).astype(np.float64) if angular else rows

    drawn = as_fitted(drawn)
    distinct = _more_distinct([], drawn[: 4 * n_clusters], n_clusters)
    common = len(distinct)
    for span in spans(n_samples, max(1, _SCANNED_VALUES // samples.shape[1])):
        if len(distinct) == n_clusters:
            break
        rows = samples.rows(span) if weights is None else samples.rows(span)[weights[span] > 0]
        distinct = _more_distinct(distinct, as_fitted(rows), n_clusters)
    if len(distinct) < n_clusters:
        what = "direction" if angular else "value"
        raise InputError(
            f"The data has {len(distinct)} distinct {what}{'s' * (len(distinct) != 1)}, fewer than "
            f"the {n_clusters} clusters asked for; ask for fewer clusters, or check the input."
        )
    return Pilot(drawn, np.array(distinct[common:]), n_clusters)


def _more_distinct(found: list[Doubles], rows: Doubles, wanted: int) -> list[Doubles]:
    found = list(found)
    for known in range(wanted):
        if known == len(found):
            if not len(rows):
                break
            found.append(rows[0])
        rows = rows[(rows != found[known]).any(axis=1)]
    return found
