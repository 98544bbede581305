"""What scoring returns."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from math import isnan
from typing import Any

from fcmseg.jobs.records import strict_json
from fcmseg.metrics.overlap import Confusion, ratio


@dataclass(frozen=True, kw_only=True)
class LabelScores:
    """The scores of one label. NaN is undefined. `docs/scoring.md` has the formulas."""

    name: str | None
    dice: float
    jaccard: float
    precision: float
    recall: float
    volume_difference: float
    hausdorff: float
    hd95: float
    assd: float
    surface_dice: float
    predicted_size: float
    reference_size: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Scores:
    """How a prediction agrees with its reference.

    Attributes
    ----------
    labels
        The scores of each label, background aside.
    confusion
        `confusion.matrix()` gives the labels and the counts, with the reference in the rows.
    matching
        With `match`, the label that each cluster was scored as.
    unmatched
        The clusters that found no class, and were scored under a spare label.
    tolerance
        The distance within which surface Dice takes two surfaces to agree.
    unscored
        The number of voxels left out because the reference has no data there.
    """

    labels: Mapping[int, LabelScores]
    confusion: Confusion
    matching: Mapping[int, int] | None
    unmatched: tuple[int, ...]
    tolerance: float
    distance_unit: str
    size_unit: str
    unscored: int

    @property
    def mean_dice(self) -> float:
        """Over the labels that either image holds."""
        return defined_mean(row.dice for row in self.labels.values())

    @property
    def accuracy(self) -> float:
        """The share of voxels that agree, among those that either image labels."""
        return self.confusion.accuracy

    @property
    def kappa(self) -> float:
        """Cohen's kappa, over the same voxels as `accuracy`."""
        return self.confusion.kappa

    def rows(self) -> list[dict[str, Any]]:
        """A row for each label, ready for `pandas.DataFrame`."""
        summary = self._summary()
        return [{"label": label} | asdict(row) | summary for label, row in self.labels.items()]

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON: an undefined or infinite value is None."""
        confusion: dict[int, dict[int, int]] = {}
        for reference, predicted, count in self.confusion.cells():
            confusion.setdefault(reference, {})[predicted] = count
        return strict_json(
            {
                "labels": {label: asdict(row) for label, row in self.labels.items()},
                **self._summary(),
                "unscored": self.unscored,
                "matching": self.matching,
                "unmatched": list(self.unmatched),
                "confusion": confusion,
            }
        )

    def _summary(self) -> dict[str, Any]:
        return {
            "mean_dice": self.mean_dice,
            "accuracy": self.accuracy,
            "kappa": self.kappa,
            "tolerance": self.tolerance,
            "distance_unit": self.distance_unit,
            "size_unit": self.size_unit,
        }

    def __repr__(self) -> str:
        count = len(self.labels)
        return (
            f"<Scores of {count} labels: Dice {self.mean_dice:.4f}, accuracy {self.accuracy:.4f}>"
        )


@dataclass(frozen=True)
class SoftScores:
    """The soft Dice of each map, by its name."""

    soft_dice: Mapping[str, float]

    @property
    def mean_soft_dice(self) -> float:
        return defined_mean(self.soft_dice.values())

    def rows(self) -> list[dict[str, Any]]:
        return [{"label": name, "soft_dice": value} for name, value in self.soft_dice.items()]

    def to_dict(self) -> dict[str, Any]:
        labels = {name: {"soft_dice": value} for name, value in self.soft_dice.items()}
        return strict_json({"labels": labels, "mean_soft_dice": self.mean_soft_dice})


def defined_mean(values: Iterable[float]) -> float:
    defined = [value for value in values if not isnan(value)]
    return ratio(sum(defined), len(defined))
