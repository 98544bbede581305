"""Who is at the heart of a cluster, who is between two, who is in none, and who moved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fcmseg.errors import InputError

KINDS = ("core", "leaning", "torn", "marginal")


@dataclass(frozen=True, eq=False)
class Profiles:
    """One entry per sample. Each is of exactly one of the four kinds.

    Attributes
    ----------
    core, leaning, torn, marginal
        Boolean masks: clearly in one cluster; none of the others; shared by two; typical of none.
    ambiguity
        1 minus the lead of the largest membership over the second: 1 on a border, 0 at a centre.
    shift, moved
        Given an earlier snapshot: the share of membership that changed cluster, 0 to 1, and
        where that reaches the threshold.
    """

    core: NDArray[np.bool_]
    leaning: NDArray[np.bool_]
    torn: NDArray[np.bool_]
    marginal: NDArray[np.bool_]
    ambiguity: NDArray[np.floating]
    shift: NDArray[np.floating] | None = None
    moved: NDArray[np.bool_] | None = None

    def counts(self) -> dict[str, int]:
        """The number of samples of each kind, and of those that moved."""
        masks = {kind: getattr(self, kind) for kind in (*KINDS, "moved")}
        return {kind: int(mask.sum()) for kind, mask in masks.items() if mask is not None}

    def most_ambiguous(self, count: int = 10) -> NDArray[np.intp]:
        """The positions of the samples nearest to a border, the nearest first."""
        known = np.flatnonzero(~np.isnan(self.ambiguity))
        if len(known) > count > 0:
            least = np.partition(self.ambiguity[known], -count)[-count]
            known = known[self.ambiguity[known] >= least]
        return known[np.argsort(-self.ambiguity[known], kind="stable")[:count]]

    def __repr__(self) -> str:
        return f"Profiles({', '.join(f'{kind}={n}' for kind, n in self.counts().items())})"


def profile(
    memberships: ArrayLike,
    *,
    typicalities: ArrayLike | None = None,
    before: ArrayLike | None = None,
    core: float = 0.8,
    torn: tuple[float, float] = (0.4, 0.6),
    atypical: float = 0.1,
    moved: float = 0.3,
) -> Profiles:
    """Sort samples by how they belong, from memberships of shape (samples, clusters).

    Parameters
    ----------
    typicalities
        Memberships sum to 1, so a sample far from everything can look torn, or even core. With
        typicalities it is marginal, if all of its own are below `atypical`. Without them, a
        marginal sample is one whose memberships are all below the `torn` range.
    before
        The same samples' memberships in the same clusters at an earlier time: apply one fitted
        model to both snapshots, since two fits need not number their clusters alike.
    core
        The least membership of a core sample.
    torn
        The range in which both of a torn sample's largest memberships lie.
    moved
        The least shift, half the summed change in its memberships, of a sample that moved.
    """
    shares = as_memberships(memberships)
    _, first, second = top_two(shares)
    if typicalities is None:
        is_marginal = first < torn[0]
    else:
        is_marginal = _like(typicalities, shares, "typicalities", 1).max(axis=1) < atypical
    is_torn = (first <= torn[1]) & (second >= torn[0]) & ~is_marginal
    is_core = (first >= core) & ~is_marginal & ~is_torn
    shift = None
    if before is not None:
        shift = np.abs(shares - _like(before, shares, "before", 2)).sum(axis=1) / 2
    return Profiles(
        core=is_core,
        leaning=~(is_core | is_torn | is_marginal),
        torn=is_torn,
        marginal=is_marginal,
        ambiguity=1 - (first - second),
        shift=shift,
        moved=None if shift is None else shift >= moved,
    )


def as_memberships(memberships: ArrayLike) -> NDArray[Any]:
    """As a float array, once it is sure to be (samples, clusters) with rows that sum to 1."""
    shares = np.asarray(memberships)
    if shares.dtype.kind != "f":
        shares = shares.astype(np.float64)
    # The tolerance admits memberships that were rounded to two decimals.
    if shares.ndim != 2 or not shares.size or not np.abs(shares.sum(axis=1) - 1).max() < 0.05:
        raise InputError(
            f"memberships of shape {shares.shape} are not (samples, clusters) with rows that sum "
            f"to 1; transpose them, or leave out the rows that have none."
        )
    return shares


def top_two(memberships: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any], NDArray[Any]]:
    """Each sample's cluster, its largest membership and its second largest."""
    labels = np.zeros(len(memberships), np.int32)
    first, second = np.zeros((2, len(memberships)), memberships.dtype)
    for cluster, column in enumerate(memberships.T):
        np.copyto(labels, cluster, where=column > first)
        np.maximum(second, np.minimum(first, column), out=second)
        np.maximum(first, column, out=first)
    return labels, first, second


def _like(other: ArrayLike, memberships: NDArray[Any], name: str, axes: int) -> NDArray[Any]:
    array = np.asarray(other)
    if array.ndim != 2 or array.shape[:axes] != memberships.shape[:axes]:
        raise InputError(
            f"{name} has shape {array.shape} but the memberships {memberships.shape}; give the "
            f"same samples in the same order."
        )
    return array
