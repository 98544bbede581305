import numpy as np
import pytest

from fcmseg.metrics import fusion
from fcmseg.metrics.ballots import ABSTAIN, Ballots, distinct_votes
from tests.metrics.phantoms import blobs, careless


@pytest.mark.parametrize(("n_raters", "top"), [(3, 2), (70, 1), (9, 60_000)])
def test_distinct_votes_rebuild_the_votes(n_raters, top):
    random = np.random.default_rng(0)
    votes = random.integers(ABSTAIN, top + 1, (n_raters, 40))[:, random.integers(0, 40, 500)]
    distinct, places = distinct_votes(votes)
    assert (distinct[:, places] == votes).all()
    assert distinct.shape == np.unique(votes, axis=1).shape


def test_vote_shares_leave_out_abstentions():
    votes = np.array([[7, 7, ABSTAIN], [7, ABSTAIN, ABSTAIN], [7, 7, ABSTAIN], [0, 7, ABSTAIN]])
    table, winners = fusion.decide(votes, fusion.vote, np.array([0, 7]))
    assert table.tolist() == [[0.25, 0, 0], [0.75, 1, 0]]
    assert winners.tolist() == [7, 7, 0]


def test_staple_recovers_known_error_rates():
    random = np.random.default_rng(0)
    truth = random.random(200_000) < 0.3
    rates = [(0.95, 0.99), (0.7, 0.98), (0.9, 0.8), (0.8, 0.9), (0.85, 0.95)]
    draws = random.random((len(rates), truth.size))
    votes = [np.where(truth, x < p, x > q) for x, (p, q) in zip(draws, rates, strict=True)]
    ballots = Ballots.of(np.array(votes, np.int32))
    staple = fusion.Staple.fit(ballots)
    found = [overlaps[1].recall for overlaps in fusion.expected_overlaps(ballots, staple)]
    assert staple.converged
    assert found == pytest.approx([sensitivity for sensitivity, _ in rates], abs=0.01)


def test_staple_agrees_with_simpleitk():
    import SimpleITK as sitk

    truth = blobs((20, 30, 25), 3)
    raters = [careless(truth, share, seed) for seed, share in enumerate((0.1, 0.2, 0.3, 0.4, 0.5))]
    votes = np.array([rater.ravel() for rater in raters], np.int32)
    _, ours = fusion.decide(votes, fusion.Staple.fit(Ballots.of(votes)), np.arange(4))
    theirs = sitk.MultiLabelSTAPLE([sitk.GetImageFromArray(rater) for rater in raters])
    assert (ours == sitk.GetArrayFromImage(theirs).ravel()).mean() > 0.995
