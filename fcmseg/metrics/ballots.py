"""Raters' votes, with the voxels that got the same votes counted as one ballot.

Votes are arrays of (raters, voxels), which hold a label or `ABSTAIN`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

ABSTAIN = -1  # a rater's vote where that rater has no data

# Keys below this are told apart with a table, which is faster than a sort.
_TABLE = 1 << 20


class Ballots(NamedTuple):
    votes: np.ndarray  # (raters, distinct ballots)
    counts: np.ndarray  # the voxels that cast each

    @classmethod
    def of(cls, votes: np.ndarray) -> "Ballots":
        distinct, places = distinct_votes(votes)
        return cls(distinct, np.bincount(places))

    @classmethod
    def total(cls, parts: Iterable["Ballots"]) -> "Ballots":
        votes, counts = (np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))
        distinct, places = distinct_votes(votes)
        return cls(distinct, np.bincount(places, counts))


def distinct_votes(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct columns of `votes`, and which of them each voxel has."""
    base = int(votes.max()) + 1 - ABSTAIN
    keys, size = np.zeros(votes.shape[1], np.int64), 1
    for rater in votes:
        if size * base >= 2**63:
            keys, size = _compact(keys, size)
        keys *= base
        keys += rater - ABSTAIN
        size *= base
    keys, size = _compact(keys, size)
    examples = np.empty(size, np.intp)
    examples[keys] = np.arange(keys.size)
    return votes[:, examples], keys


def _compact(keys: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    """Number the keys, all below `size`, from 0 without gaps."""
    if size > _TABLE:
        distinct = np.unique(keys)
        return np.searchsorted(distinct, keys), distinct.size
    seen = np.zeros(size, bool)
    seen[keys] = True
    return (np.cumsum(seen) - 1)[keys], int(np.count_nonzero(seen))


class Candidates(NamedTuple):
    """The labels that each ballot names, in the order of the ballots and then of the labels.

    Only these can be its true label, so the work does not grow with the number of labels.
    """

    ballots: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, votes: np.ndarray) -> "Candidates":
        ordered = np.sort(votes.T, axis=1)
        new = np.diff(ordered, axis=1, prepend=ABSTAIN) > 0
        return cls(np.nonzero(new)[0], ordered[new].astype(np.intp))

    def shares(self, weights: np.ndarray) -> np.ndarray:
        """`weights`, scaled to sum to 1 over each ballot's candidates."""
        return weights / np.bincount(self.ballots, weights)[self.ballots]

    def below_best(self, values: np.ndarray) -> np.ndarray:
        """`values`, less the largest among each ballot's candidates."""
        best = np.full(self.ballots[-1] + 1, -np.inf)
        np.maximum.at(best, self.ballots, values)
        return values - best[self.ballots]
