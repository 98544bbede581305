"""A consensus for raters who err at the same places, as they do along outlines."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fcmseg.metrics.ballots import ABSTAIN, Ballots, Candidates
from fcmseg.metrics.fusion import vote

# How easy a voxel can be: from a toss of a coin to one that even a poor rater gets right.
_EASES = 2.0 ** np.arange(-3, 5)
# The fit stops when a step moves less probability than this, per voxel in dispute.
_TOLERANCE = 1e-4
_MOST_STEPS = 1000
# Voxels added to each level of ease, so that none is ruled out.
_PSEUDOCOUNT = 1e-6


@dataclass(frozen=True)
class Glad:
    """A rater is right with probability sigmoid(skill * ease), and each voxel has its own ease.

    Whitehill et al. (2009), with the share of each level of ease estimated, not each voxel's ease.
    """

    name: ClassVar = "GLAD"
    skills: np.ndarray
    log_shares: np.ndarray
    n_iter: int
    converged: bool

    @classmethod
    def fit(cls, ballots: Ballots) -> "Glad":
        """Expectation-maximisation, starting from equal skills."""
        ballots = _who_agrees(ballots)
        candidates = Candidates.of(ballots.votes)
        right, wrong = _verdicts(ballots.votes, candidates)
        counts, chances = ballots.counts[candidates.ballots], vote(ballots.votes, candidates)
        enough = _TOLERANCE * (counts * chances)[chances < 1].sum()
        skills, log_shares = np.ones(len(right)), np.zeros(_EASES.size)
        n_iter, moved = 0, np.inf
        while moved > enough and n_iter < _MOST_STEPS:
            joint = _posterior(candidates, right, wrong, skills, log_shares)
            mass = joint * counts[:, np.newaxis]
            log_shares = np.log(mass.sum(axis=0) + _PSEUDOCOUNT)
            skills = _improved(skills, right @ mass, wrong @ mass)
            before, chances = chances, joint.sum(axis=1)
            n_iter, moved = n_iter + 1, (counts * np.abs(chances - before)).sum()
        return cls(skills, log_shares, n_iter, bool(moved <= enough))

    def __call__(self, votes: np.ndarray, candidates: Candidates) -> np.ndarray:
        verdicts = _verdicts(votes, candidates)
        return _posterior(candidates, *verdicts, self.skills, self.log_shares).sum(axis=1)


def _who_agrees(ballots: Ballots) -> Ballots:
    """Far fewer ballots, in which a label is known only by the last rater who voted for it."""
    renamed = ballots.votes.copy()
    for number, own in enumerate(ballots.votes):
        renamed[(ballots.votes == own) & (own != ABSTAIN)] = number
    return Ballots.total([Ballots(renamed, ballots.counts)])


def _verdicts(votes: np.ndarray, candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """Which raters are right, and which wrong, if a candidate is true: (raters, candidates)."""
    cast = votes[:, candidates.ballots]
    right = cast == candidates.labels
    return right, ~right & (cast != ABSTAIN)


def _posterior(
    candidates: Candidates,
    right: np.ndarray,
    wrong: np.ndarray,
    skills: np.ndarray,
    log_shares: np.ndarray,
) -> np.ndarray:
    """P(candidate and ease | votes): (candidates, eases)."""
    odds = np.outer(skills, _EASES)
    logs = log_shares - right.T @ np.logaddexp(0, -odds) - wrong.T @ np.logaddexp(0, odds)
    totals = np.logaddexp.reduce(logs, axis=1)
    chances = candidates.shares(np.exp(candidates.below_best(totals)))
    return np.exp(logs - totals[:, np.newaxis]) * chances[:, np.newaxis]


def _improved(skills: np.ndarray, hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """One Newton step on the counts (raters, eases), held short so that skills stay positive."""
    chances = 1 / (1 + np.exp(-np.outer(skills, _EASES)))
    slope = (hits * (1 - chances) - misses * chances) @ _EASES
    curvature = ((hits + misses) * chances * (1 - chances)) @ _EASES**2 + _PSEUDOCOUNT
    return skills + np.clip(slope / curvature, -skills / 2, skills / 2)
