"""A consensus of several raters, by vote or by STAPLE, and how well each rater follows it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fcmseg.metrics.ballots import ABSTAIN, Ballots, Candidates
from fcmseg.metrics.counting import join_keys, split_keys
from fcmseg.metrics.overlap import Overlap

# The probability of each candidate of some ballots, from their votes.
Rule = Callable[[np.ndarray, Candidates], np.ndarray]

# STAPLE stops when a step moves less probability than this, per voxel in dispute.
_TOLERANCE = 1e-6
_MOST_STEPS = 1000
# Voxels added to each cell of a rater's confusion matrix, so that no vote is a veto.
_PSEUDOCOUNT = 1e-6
# Disputes foretold for each one seen. Independent errors give 1.00, those of outline up to 1.2.
_MOST_FORETOLD = 1.03


def vote(votes: np.ndarray, candidates: Candidates) -> np.ndarray:
    """Each label's share of the votes cast."""
    support = np.zeros(candidates.labels.size)
    for rater in votes:
        support += rater[candidates.ballots] == candidates.labels
    return candidates.shares(support)


class _Rater(NamedTuple):
    """A sparse confusion matrix: log P(vote | true label), by the keys of (true label, vote)."""

    cells: np.ndarray
    log_chances: np.ndarray


@dataclass(frozen=True)
class Staple:
    """P(label | votes), proportional to prior[label] times the product of P(vote | label).

    Warfield, Zou and Wells (2004), with the prior estimated too, as by Dawid and Skene (1979).
    """

    name: ClassVar = "STAPLE"
    log_prior: np.ndarray
    raters: list[_Rater]
    n_iter: int
    converged: bool

    @classmethod
    def fit(cls, ballots: Ballots) -> "Staple":
        """Expectation-maximisation, starting from the vote."""
        candidates = Candidates.of(ballots.votes)
        counts, chances = ballots.counts[candidates.ballots], vote(ballots.votes, candidates)
        enough = _TOLERANCE * (counts * chances)[chances < 1].sum()
        keys = (_cell_keys(rater, candidates) for rater in ballots.votes)
        cells, places = zip(*(np.unique(k, return_inverse=True) for k in keys), strict=True)
        n_iter, moved = 0, np.inf
        while moved > enough and n_iter < _MOST_STEPS:
            mass = counts * chances
            log_prior = np.log(np.bincount(candidates.labels, mass) + _PSEUDOCOUNT)
            raters = [_rate(*one, mass) for one in zip(cells, places, strict=True)]
            before, chances = chances, _posterior(candidates, log_prior, raters, places)
            n_iter, moved = n_iter + 1, (counts * np.abs(chances - before)).sum()
        return cls(log_prior, raters, n_iter, bool(moved <= enough))

    def __call__(self, votes: np.ndarray, candidates: Candidates) -> np.ndarray:
        """For ballots that were among those fitted."""
        places = tuple(
            np.searchsorted(rater.cells, _cell_keys(own, candidates))
            for rater, own in zip(self.raters, votes, strict=True)
        )
        return _posterior(candidates, self.log_prior, self.raters, places)

    def explains(self, ballots: Ballots) -> bool:
        """Whether the raters err independently, as STAPLE takes them to.

        Errors that gather at the same voxels leave fewer in dispute than their rates foretell.
        """
        candidates = Candidates.of(ballots.votes)
        log_unanimous = np.zeros(candidates.labels.size)
        for rater, own in zip(self.raters, ballots.votes, strict=True):
            abstains = own[candidates.ballots] == ABSTAIN
            cells = join_keys(candidates.labels, np.where(abstains, ABSTAIN, candidates.labels))
            places = np.searchsorted(rater.cells, cells).clip(max=rater.cells.size - 1)
            ever_cast = rater.cells[places] == cells
            log_unanimous += np.where(ever_cast, rater.log_chances[places], -np.inf)
        counts, chances = ballots.counts[candidates.ballots], self(ballots.votes, candidates)
        foretold = (counts * chances) @ -np.expm1(log_unanimous)
        disputed = ballots.counts[np.bincount(candidates.ballots, None, ballots.counts.size) > 1]
        return bool(foretold <= _MOST_FORETOLD * disputed.sum())


def _cell_keys(votes: np.ndarray, candidates: Candidates) -> np.ndarray:
    return join_keys(candidates.labels, votes[candidates.ballots])


def _rate(cells: np.ndarray, places: np.ndarray, mass: np.ndarray) -> _Rater:
    truths, votes = split_keys(cells)
    cast = votes != ABSTAIN
    sums = np.bincount(places, mass) + _PSEUDOCOUNT
    log_chances = np.zeros(cells.size)  # an abstention speaks for no label
    log_chances[cast] = np.log(sums[cast] / np.bincount(truths, sums * cast)[truths[cast]])
    return _Rater(cells, log_chances)


def _posterior(
    candidates: Candidates,
    log_prior: np.ndarray,
    raters: list[_Rater],
    places: tuple[np.ndarray, ...],
) -> np.ndarray:
    logs = log_prior[candidates.labels]
    for rater, at in zip(raters, places, strict=True):
        logs += rater.log_chances[at]
    return candidates.shares(np.exp(candidates.below_best(logs)))


def decide(votes: np.ndarray, rule: Rule, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities (labels, ballots) of these labels, and each ballot's likeliest label.

    `labels` is sorted and starts with 0, which also goes to a ballot without votes.
    """
    table = np.zeros((labels.size, votes.shape[1]), np.float32)
    candidates = Candidates.of(votes)
    if candidates.labels.size:
        rows = np.searchsorted(labels, candidates.labels)
        table[rows, candidates.ballots] = rule(votes, candidates)
    return table, labels[table.argmax(axis=0)]


def tied_voxels(ballots: Ballots, rule: Rule) -> int:
    """The number of voxels at which no one label is the likeliest."""
    candidates = Candidates.of(ballots.votes)
    leading = candidates.below_best(rule(ballots.votes, candidates).astype(np.float32)) == 0
    return int(
        ballots.counts[np.bincount(candidates.ballots, leading, ballots.counts.size) > 1].sum()
    )


def expected_overlaps(ballots: Ballots, rule: Rule) -> list[dict[int, Overlap]]:
    """Each rater's overlap with the truth, by label, as expected where that rater has data."""
    candidates = Candidates.of(ballots.votes)
    counts = ballots.counts[candidates.ballots]
    mass = counts * rule(ballots.votes, candidates)
    labels, places = np.unique(candidates.labels, return_inverse=True)
    overlaps = []
    for rater in ballots.votes:
        own = rater[candidates.ballots]
        chosen = own == candidates.labels
        weights = counts * chosen, mass * (own != ABSTAIN), mass * chosen
        sums = np.array([np.bincount(places, weight) for weight in weights]).T.tolist()
        rows = zip(labels.tolist(), sums, strict=True)
        overlaps.append({label: Overlap(*row) for label, row in rows if label})
    return overlaps
