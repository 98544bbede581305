"""How good a fuzzy partition is, in time and memory linear in the samples."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fcmseg.core.labelling import dissimilarities
from fcmseg.core.model import Model
from fcmseg.core.profiles import as_memberships, top_two
from fcmseg.core.threads import spans
from fcmseg.errors import InputError, OptionError

Doubles = NDArray[np.floating]

_BLOCK_CELLS = 2**17  # numbers worked on at a time, so that they stay in the processor's cache
_SILHOUETTE_ROWS = 128  # whose distances to all others are held at a time
_BINS = 16  # between two centres, for the density along the line that joins them
_WINDOW = 4  # bins that are counted together: noise against the narrowest dip that can be seen
_CAUTION = 1.5  # standard errors added to a dip: false gaps against missed ones in small clusters


@dataclass(frozen=True)
class Validity:
    """Validity indices. Those that compare clusters are NaN where there is only one.

    Attributes
    ----------
    partition_coefficient
        Mean of sum u^2 (Bezdek 1974): 1 if crisp, 1 / clusters if blurred. Favours few clusters.
    partition_entropy
        Mean of -sum u ln u (Bezdek 1975). Lower is crisper.
    xie_beni
        Mean of sum u^2 d^2, over the least squared distance between centres (Xie and Beni 1991).
        Lower is better, and values at different m can be compared.
    fukuyama_sugeno
        Sum of u^m (d^2 - |centre - grand mean|^2) (Fukuyama and Sugeno 1989). Lower is better.
    silhouette
        Mean of (b - a) / max(a, b), with a and b the mean distances to the samples of the own and
        the next cluster (Rousseeuw 1987). Up to 1; higher is better.
    fuzzy_silhouette
        The same on squared distances, each sample weighted by the lead of its largest membership
        over its second (Campello and Hruschka 2006).
    overlap
        For the least distinct pair of clusters, the density between them over that at the
        sparser centre: near 0 with a gap, and 1 or more where one group was cut in two. Infinite
        if a cluster wins no sample.
    """

    partition_coefficient: float
    partition_entropy: float
    xie_beni: float
    fukuyama_sugeno: float
    silhouette: float
    fuzzy_silhouette: float
    overlap: float

    def to_dict(self) -> dict[str, float | None]:
        """With None for what is undefined or infinite, as JSON needs."""
        return {name: value if np.isfinite(value) else None for name, value in vars(self).items()}


def validity(
    samples: ArrayLike,
    memberships: ArrayLike,
    centers: ArrayLike,
    *,
    m: float = 2.0,
    sample_size: int = 5000,
    random_state: int | None = 0,
) -> Validity:
    """The validity indices of a partition, with Euclidean distances.

    Parameters
    ----------
    samples, memberships, centers
        Shapes (samples, features), (samples, clusters) and (clusters, features). One more column
        of memberships is a noise class, whose samples the last three indices leave out.
    m
        The fuzziness of the fit, which Fukuyama-Sugeno needs.
    sample_size
        The silhouette compares every pair, so beyond this many samples it is estimated from a
        random choice. The other indices always use all.
    """
    points, shares, middles = as_partition(samples, memberships, centers)
    labels, first, second = top_two(shares)
    clustered = np.flatnonzero(labels < len(middles))
    groups = _Groups(points, labels, len(middles))
    few = clustered[sample_rows(len(clustered), sample_size, random_state)]
    return Validity(
        *_fuzzy_indices(points, shares, middles, m),
        silhouette=silhouette(points[few], labels[few]),
        fuzzy_silhouette=_fuzzy_silhouette(groups, first - second),
        overlap=np.inf if len(groups.sizes) < len(middles) else _overlap(groups),
    )


def as_partition(
    samples: ArrayLike, memberships: ArrayLike, centers: ArrayLike
) -> tuple[NDArray[Any], NDArray[Any], Doubles]:
    """The three as arrays, once it is sure that they belong together."""
    points, middles = np.asarray(samples), np.asarray(centers, np.float64)
    shares = as_memberships(memberships)
    if not (
        points.ndim == middles.ndim == 2
        and points.shape == (len(shares), middles.shape[1])
        and shares.shape[1] - len(middles) in (0, 1)
    ):
        raise InputError(
            f"samples {points.shape}, memberships {shares.shape} and centers {middles.shape} do "
            f"not fit; give (samples, features), (samples, clusters) and (clusters, features)."
        )
    if points.dtype.kind not in "biuf" or not np.isfinite([points.min(), points.max()]).all():
        raise InputError("samples must be finite numbers; leave out text and rows with gaps.")
    return points, shares, middles


def sample_rows(count: int, most: int, random_state: int | None) -> NDArray[np.intp]:
    """At most `most` of `count` rows, chosen at random, in their order."""
    if most < 2:
        raise OptionError(f"sample_size must be 2 or more, not {most}.")
    if count <= most:
        return np.arange(count)
    if random_state is not None and random_state < 0:
        raise OptionError(f"The seed must be 0 or more, not {random_state}.")
    return np.sort(np.random.default_rng(random_state).choice(count, most, replace=False))


def silhouette(samples: NDArray[Any], labels: NDArray[Any]) -> float:
    """Rousseeuw's mean silhouette, over all pairs, a few rows of distances at a time."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return np.nan
    order = np.argsort(labels, kind="stable")
    points, labels = samples[order].astype(np.float64), labels[order]
    total = 0.0
    for rows in spans(len(points), _SILHOUETTE_ROWS):
        distances = _squared_distances(points[rows], points)
        sums = np.add.reduceat(np.sqrt(distances, out=distances), np.cumsum(sizes) - sizes, axis=1)
        total += _widths(sums.T, labels[rows], sizes).sum()
    return float(total / len(points))


def _widths(sums: Doubles, own: Any, sizes: NDArray[np.intp]) -> Doubles:
    """Each sample's silhouette from its summed distances to each cluster, (clusters, samples)."""
    at_own = own, np.arange(sums.shape[1])
    inside = sums[at_own] / np.maximum(sizes[own] - 1, 1)
    means = sums / sizes[:, None]
    means[at_own] = np.inf
    outside = means.min(axis=0)
    larger = np.maximum(inside, outside)
    defined = (larger > 0) & (sizes[own] > 1)
    return np.divide(outside - inside, larger, out=np.zeros_like(larger), where=defined)


def _squared_distances(centers: NDArray[Any], points: NDArray[Any]) -> Doubles:
    """(centres, samples)."""
    return dissimilarities(Model(centers, 1.0), np.asarray(points, np.float64))


def _blocks(count: int, width: int) -> list[slice]:
    return spans(count, _BLOCK_CELLS // width + 16)


def _fuzzy_indices(
    points: NDArray[Any], memberships: NDArray[Any], centers: Doubles, m: float
) -> tuple[float, float, float, float]:
    count, k = len(points), len(centers)
    spread = np.square(centers - points.mean(axis=0, dtype=np.float64)).sum(axis=1)
    coefficient = entropy = compactness = fukuyama_sugeno = 0.0
    for rows in _blocks(count, k + points.shape[1]):
        u = np.array(memberships[rows].T, np.float64, order="C")
        squares, distances = u * u, _squared_distances(centers, points[rows])
        coefficient += squares.sum()
        entropy -= np.einsum("ij,ij", u, np.log(np.maximum(u, 1e-300)))
        compactness += np.einsum("ij,ij", squares[:k], distances)
        fukuyama_sugeno += np.einsum("ij,ij", u[:k] ** m, distances - spread[:, None])
    apart = min((np.square(a - b).sum() for a, b in combinations(centers, 2)), default=np.nan)
    xie_beni = compactness / count / apart if apart else np.inf
    return (
        float(coefficient / count),
        float(entropy / count),
        float(xie_beni),
        float(fukuyama_sugeno),
    )


class _Groups:
    """The samples that each cluster wins, for the clusters that win any."""

    def __init__(self, points: NDArray[Any], labels: NDArray[Any], n_clusters: int) -> None:
        self.points = points
        self.rows = [r for own in range(n_clusters) if len(r := np.flatnonzero(labels == own))]
        self.sizes = np.array([len(rows) for rows in self.rows])
        self.means = np.zeros((len(self.rows), points.shape[1]))
        self.variances = np.zeros(len(self.rows))
        for own, size in enumerate(self.sizes):
            for rows in self.blocks(own):
                self.means[own] += points[rows].sum(axis=0, dtype=np.float64) / size
            for rows in self.blocks(own):
                self.variances[own] += np.square(points[rows] - self.means[own]).sum() / size

    def blocks(self, own: int) -> list[NDArray[np.intp]]:
        width = len(self.rows) + self.points.shape[1]
        return [self.rows[own][block] for block in _blocks(self.sizes[own], width)]


def _fuzzy_silhouette(groups: _Groups, leads: NDArray[Any]) -> float:
    """Exact in one pass: a mean squared distance is that to the mean, plus the variance."""
    if len(groups.sizes) < 2:
        return np.nan
    total = weight = 0.0
    for own in range(len(groups.sizes)):
        for rows in groups.blocks(own):
            means = _squared_distances(groups.means, groups.points[rows])
            sums = (means + groups.variances[:, None]) * groups.sizes[:, None]
            total += (_widths(sums, own, groups.sizes) * leads[rows]).sum()
            weight += leads[rows].sum(dtype=np.float64)
    return float(total / weight) if weight else 0.0


def _overlap(groups: _Groups) -> float:
    """Project each pair on the line through its means, and look for a dip between them."""
    k, margin = len(groups.sizes), _WINDOW // 2
    if k == 1:
        return np.nan
    counts = np.zeros((k, k, _BINS + _WINDOW + 2))  # the outer two take what lies beyond
    apart = _squared_distances(groups.means, groups.means)
    for own, size in enumerate(groups.sizes):
        for rows in groups.blocks(own):
            distances = _squared_distances(groups.means, groups.points[rows])
            along = _position(distances, own, apart[own][:, None], max(size - 1, 1))
            bins = np.clip(along * _BINS + margin + 1, 0, counts.shape[2] - 1).astype(np.intp)
            bins += np.arange(k)[:, None] * counts.shape[2]
            counts[own] += np.bincount(bins.ravel(), minlength=counts[own].size).reshape(k, -1)
    both = (counts + counts.transpose(1, 0, 2)[..., ::-1])[np.triu_indices(k, 1)][:, 1:-1]
    density = np.lib.stride_tricks.sliding_window_view(both, _WINDOW, axis=1).sum(axis=2)
    dip = density[:, _WINDOW:-_WINDOW].min(axis=1)
    peak = np.minimum(density[:, :_WINDOW].max(axis=1), density[:, -_WINDOW:].max(axis=1))
    # Counts are noisy: a dip among a handful of samples must not pass for a gap.
    return float(np.max((dip + _CAUTION * np.sqrt(dip + peak) + 1) / (peak + 1)))


def _position(distances: Doubles, own: int, apart: Doubles, others: int) -> Doubles:
    """Where samples lie between their own mean (0) and each other mean (1).

    Each is left out of its own mean, which it would else draw near: with many features that
    alone opens a gap between any two halves of a cloud.
    """
    toward = (distances[own] - distances + apart) / 2  # (x - own mean) . (other - own mean)
    pull = distances[own] / others
    length = apart + (2 * toward + pull) / others
    along = (toward + pull) * (1 + 1 / others)
    return np.divide(along, length, out=np.zeros_like(along), where=length > 0)
