"""The confusion matrix, and the scores that follow from it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np

from fcmseg.metrics.counting import (
    Tally,
    add_tallies,
    count_pairs,
    count_small_pairs,
    join_keys,
    split_keys,
)

# The gain in accuracy from renumbering that no mere error of segmentation would explain.
_MISNUMBERED = 0.3


def ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else nan


class Overlap(NamedTuple):
    """The voxels of one label: in the prediction, in the reference, and in both."""

    predicted: float = 0
    reference: float = 0
    shared: float = 0

    @property
    def dice(self) -> float:
        return ratio(2 * self.shared, self.predicted + self.reference)

    @property
    def jaccard(self) -> float:
        return ratio(self.shared, self.predicted + self.reference - self.shared)

    @property
    def precision(self) -> float:
        return ratio(self.shared, self.predicted)

    @property
    def recall(self) -> float:
        return ratio(self.shared, self.reference)

    @property
    def volume_difference(self) -> float:
        """Relative to the reference, and positive where the prediction is the larger."""
        return ratio(self.predicted - self.reference, self.reference)


@dataclass(frozen=True, eq=False)
class Confusion:
    """The cells of a confusion matrix that are not empty. Voxels that are 0 in both are left out.

    `counts[i]` voxels have the label `reference[i]` and were given the label `predicted[i]`.
    """

    reference: np.ndarray
    predicted: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, predicted: np.ndarray, reference: np.ndarray) -> "Confusion":
        """Count two arrays of one shape, whose labels fit in 32 signed bits."""
        return cls._of(count_pairs(*_flat(reference, predicted)))

    @classmethod
    def of_small(cls, predicted: np.ndarray, reference: np.ndarray) -> "Confusion | None":
        """The same sooner, for any numbers; None unless they are all labels from 0 to 7."""
        table = count_small_pairs(*_flat(reference, predicted))
        if table is None:
            return None
        table[0, 0] = 0
        rows, columns = np.nonzero(table)
        return cls(rows, columns, table[rows, columns])

    @classmethod
    def total(cls, parts: Iterable["Confusion"]) -> "Confusion":
        return cls._of(add_tallies((join_keys(p.reference, p.predicted), p.counts) for p in parts))

    @classmethod
    def _of(cls, tally: Tally) -> "Confusion":
        keys, counts = tally
        return cls(*split_keys(keys[keys != 0]), counts[keys != 0])

    def renumbered(self, codes: Mapping[int, int]) -> "Confusion":
        """The matrix after the predicted labels have taken these codes."""
        predicted = np.array([codes.get(label, label) for label in self.predicted.tolist()], int)
        return self.total([Confusion(self.reference, predicted, self.counts)])

    def cells(self) -> Iterable[tuple[int, int, int]]:
        """(reference label, predicted label, count) for each cell."""
        columns = self.reference, self.predicted, self.counts
        return zip(*(column.tolist() for column in columns), strict=True)

    def overlaps(self) -> dict[int, Overlap]:
        """The overlap of each label that either image holds, background aside."""
        sums: dict[int, list[int]] = defaultdict(lambda: [0, 0, 0])
        for reference, predicted, count in self.cells():
            sums[predicted][0] += count
            sums[reference][1] += count
            if predicted == reference:
                sums[reference][2] = count
        return {label: Overlap(*sums[label]) for label in sorted(sums) if label}

    def matrix(self) -> tuple[list[int], np.ndarray]:
        """The labels, and the full matrix with a row for each as the reference has it."""
        labels, places = np.unique([self.reference, self.predicted], return_inverse=True)
        matrix = np.zeros((labels.size, labels.size), np.int64)
        matrix[tuple(places)] = self.counts
        return labels.tolist(), matrix

    def looks_misnumbered(self) -> bool:
        """Whether many more voxels would agree if only the labels had other numbers."""
        both = (self.predicted != 0) & (self.reference != 0)
        counts, places = self.counts[both], np.unique(self.predicted[both], return_inverse=True)[1]
        largest = np.zeros_like(counts)
        np.maximum.at(largest, places, counts)
        agreed = self.counts[self.predicted == self.reference].sum()
        return bool(largest.sum() - agreed > _MISNUMBERED * counts.sum())

    @property
    def accuracy(self) -> float:
        agreed = self.counts[self.predicted == self.reference]
        return ratio(int(agreed.sum()), int(self.counts.sum()))

    @property
    def kappa(self) -> float:
        """Cohen's kappa over the voxels that `accuracy` counts.

        It is undefined for a single label, where agreement on the background is all that would
        tell skill from chance.
        """
        overlaps = self.overlaps().values()
        if len(overlaps) < 2:
            return nan
        unlabelled = [int(self.counts[x == 0].sum()) for x in (self.predicted, self.reference)]
        by_chance = sum(o.predicted * o.reference for o in overlaps) + unlabelled[0] * unlabelled[1]
        chance = by_chance / int(self.counts.sum()) ** 2
        return ratio(self.accuracy - chance, 1 - chance)


def memory_order(array: np.ndarray) -> list[int]:
    """The axes from the slowest in memory to the fastest."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def _flat(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    axes = memory_order(first)
    return first.transpose(axes).ravel(), second.transpose(axes).ravel()


def soft_overlap(predicted: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The sums of two fuzzy sets and of their intersection, which is the smaller of the two."""
    maps = predicted, reference, np.minimum(predicted, reference)
    return np.array([fuzzy_set.sum(dtype=np.float64) for fuzzy_set in maps])
