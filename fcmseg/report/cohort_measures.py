"""The figures by which a cohort's cases are compared, and which cases stand out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

OUTLIER_Z = 3.5  # robust standard deviations: missed faults against needless looks
FEWEST_CASES = 5  # below this, the cohort says nothing about what is usual
_MAD_TO_SD = 1.4826  # for normal data
# The least spread that is assumed, so that near-identical cases do not make trifles into outliers.
_LEAST_SPREAD = {"total": 0.02, "share": 0.005, "score": 0.005}  # for totals, of the median
_NEUTRAL = "#8494a5"


class Measure(NamedTuple):
    title: str
    kind: str  # "total", "size", "share" or "score"
    color: str = _NEUTRAL

    def text(self, value: float) -> str:
        if self.kind in ("share", "score"):
            return f"{value:.1%}" if self.kind == "share" else f"{value:.3f}"
        if float(value).is_integer() or abs(value) >= 10_000:
            return f"{value:,.0f}"
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


@dataclass(frozen=True)
class Entry:
    """One case. `result` is its result's record, or None if it failed."""

    id: str
    result: Mapping[str, Any] | None
    error: str | None
    seconds: float | None
    picture: str | None  # from the report's folder
    settings: Mapping[str, Any]

    @cached_property
    def figures(self) -> dict[Measure, float]:
        found = _figures(self.result) if self.result else ()
        return {measure: value for measure, value in found if value is not None}


def by_measure(entries: Sequence[Entry]) -> dict[Measure, dict[str, float]]:
    """Each measure's values, by case."""
    values: dict[Measure, dict[str, float]] = defaultdict(dict)
    for entry in entries:
        for measure, value in entry.figures.items():
            values[measure][entry.id] = value
    return values


def outliers(entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Why each unusual case is so, the most unusual first.

    Classes are judged by their shares, since a large head is large in every tissue.
    """
    found = []
    for measure, values in by_measure(entries).items():
        if measure.kind not in _LEAST_SPREAD or len(values) < FEWEST_CASES:
            continue
        middle = median(values.values())
        spread = _MAD_TO_SD * median(abs(value - middle) for value in values.values())
        spread = max(
            spread, _LEAST_SPREAD[measure.kind] * (middle if measure.kind == "total" else 1)
        )
        for case, value in values.items():
            z = (value - middle) / spread if spread else 0.0
            if z < -OUTLIER_Z or (z > OUTLIER_Z and measure.kind != "score"):
                reason = f"{measure.title}: {measure.text(value)} (median {measure.text(middle)})"
                found.append((-abs(z), case, reason))
    reasons = defaultdict(list)
    for _, case, reason in sorted(found):
        reasons[case].append(reason)
    return dict(reasons)


def _figures(result: Mapping[str, Any]) -> Iterator[tuple[Measure, float | None]]:
    unit = result["unit"]
    yield Measure(f"Total, {unit}", "total"), result["total"]
    for one in result["classes"]:
        name = one["name"][:1].upper() + one["name"][1:]
        yield Measure(f"{name}, {unit}", "size", one["color"]), one["size"]
        yield Measure(f"{name} share", "share", one["color"]), one["share"]
    if result["scores"]:
        yield Measure("Mean Dice", "score"), result["scores"]["mean_dice"]
