from collections import Counter
from itertools import permutations

import numpy as np
import pytest

from fcmseg.metrics.matching import best_matching
from fcmseg.metrics.overlap import Confusion, Overlap
from fcmseg.metrics.renumbering import renumber


def counted(predicted, reference):
    pairs = Counter(zip(reference.ravel().tolist(), predicted.ravel().tolist(), strict=True))
    del pairs[0, 0]
    return dict(pairs)


def cells(confusion):
    return {(true, guessed): count for true, guessed, count in confusion.cells()}


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (bool, 0, 1),
        (np.uint8, 0, 3),
        (np.uint8, 0, 7),
        (np.uint8, 0, 8),
        (np.int8, -128, 3),
        (">i2", 0, 4),
        (np.int16, 254, 258),
        (np.int64, -3, 3),
        (np.float32, 0, 5),
        (np.int32, -(2**31) + 1, 2**31 - 1),
    ],
)
def test_counts_every_pair(dtype, low, high):
    values = np.random.default_rng(0).integers(low, high, (2, 23, 31, 29), endpoint=True)
    predicted, reference = values.astype(dtype)
    pair = predicted, np.asfortranarray(reference)
    assert cells(Confusion.of(*pair)) == counted(*pair)
    if low == 0 and high < 8:
        assert cells(Confusion.of_small(*pair)) == counted(*pair)
    else:
        assert Confusion.of_small(*pair) is None


@pytest.mark.parametrize("stranger", [np.uint8(8), np.int16(257), 1.5, 257.0, -255.0, np.nan])
def test_the_count_of_small_labels_notices_one_that_is_not(stranger):
    ones = np.ones(3_000_000, type(stranger))
    other = ones.copy()
    assert cells(Confusion.of_small(ones, other)) == {(1, 1): ones.size}
    other[2_500_000] = stranger
    assert Confusion.of_small(ones, other) is None


def test_overlap_scores_by_hand():
    overlap = Overlap(predicted=4, reference=6, shared=3)
    assert (overlap.dice, overlap.jaccard) == (0.6, 3 / 7)
    assert (overlap.precision, overlap.recall, overlap.volume_difference) == (0.75, 0.5, -1 / 3)


def test_accuracy_and_kappa_leave_out_shared_background():
    from sklearn.metrics import cohen_kappa_score, confusion_matrix

    random = np.random.default_rng(0)
    reference = random.integers(0, 4, 500)
    predicted = np.where(random.random(500) < 0.7, reference, random.integers(0, 5, 500))
    kept = (reference != 0) | (predicted != 0)
    confusion = Confusion.of(predicted, reference)
    assert confusion.accuracy == pytest.approx((predicted == reference)[kept].mean())
    assert confusion.kappa == pytest.approx(cohen_kappa_score(reference[kept], predicted[kept]))
    labels, matrix = confusion.matrix()
    assert labels == [0, 1, 2, 3, 4]
    assert (matrix == confusion_matrix(reference[kept], predicted[kept])).all()


def test_kappa_of_a_single_label_is_undefined():
    assert np.isnan(Confusion.of(np.array([0, 1, 1, 0]), np.array([0, 1, 1, 1])).kappa)


@pytest.mark.parametrize("seed", range(10))
def test_matching_finds_the_best_of_all_pairings(seed):
    predicted, reference = np.random.default_rng(seed).integers(0, [[6], [5]], (2, 25))
    matching = best_matching(Confusion.of(predicted, reference))

    def agreed(pairs):
        return sum(((predicted == a) & (reference == b)).sum() for a, b in pairs)

    every = (zip(order, range(1, 5), strict=True) for order in permutations(range(1, 6), 4))
    assert agreed(matching.items()) == max(map(agreed, every))
    assert len(set(matching.values())) == len(matching)
    assert 0 not in {*matching, *matching.values()}


@pytest.mark.parametrize("stranger", [5, -5, 10**9])
def test_renumbering_is_not_chained(stranger):
    labels, old, new = np.array([1, 2, stranger] * 3), np.array([1, 2]), np.array([2, 7])
    assert renumber(labels, old, new)[:3].tolist() == [2, 7, stranger]
    assert renumber(labels, old, new, others=0)[:3].tolist() == [2, 7, 0]
