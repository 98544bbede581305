import numpy as np
import pytest

from fcmseg import profile
from fcmseg.errors import InputError

MEMBERSHIPS = np.array(
    [[0.9, 0.05, 0.05], [0.1, 0.2, 0.7], [0.45, 0.05, 0.5], [0.36, 0.34, 0.3], [0.6, 0.4, 0]]
)


def test_each_sample_is_of_one_kind():
    found = profile(MEMBERSHIPS)
    kinds = np.stack([found.core, found.leaning, found.torn, found.marginal])
    assert kinds.argmax(axis=0).tolist() == [0, 1, 2, 3, 2]
    assert (kinds.sum(axis=0) == 1).all()
    assert found.counts() == {"core": 1, "leaning": 1, "torn": 2, "marginal": 1}


def test_the_most_ambiguous_come_first():
    assert profile(MEMBERSHIPS).most_ambiguous(2).tolist() == [3, 2]
    assert profile(MEMBERSHIPS).most_ambiguous(99).tolist() == [3, 2, 4, 1, 0]


def test_a_sample_far_from_both_clusters_is_marginal_rather_than_torn():
    found = profile([[0.5, 0.5]] * 2, typicalities=[[0.3, 0.3], [0.01, 0.01]])
    assert (found.torn.tolist(), found.marginal.tolist()) == ([True, False], [False, True])


def test_moves_between_snapshots():
    found = profile([[0.9, 0.1], [0.2, 0.8]], before=[[0.8, 0.2], [0.9, 0.1]])
    assert found.shift == pytest.approx([0.1, 0.7])
    assert found.moved.tolist() == [False, True]
    with pytest.raises(InputError, match="same samples"):
        profile(MEMBERSHIPS, before=MEMBERSHIPS[1:])
