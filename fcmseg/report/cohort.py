"""The page that a person opens the morning after a batch."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from statistics import median
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, StrictUndefined

from fcmseg.report.cohort_measures import FEWEST_CASES, OUTLIER_Z, Entry, Measure, by_measure
from fcmseg.report.cohort_methods import methods

_BINS = 24
_LEAST_RANGE = 0.02  # of the median: a narrower histogram would magnify rounding errors
_KINDS = ("total", "size", "share", "score")
_STATES = ("failed", "outlier", "warning", "ok")  # in the order in which they need a look


class Row(NamedTuple):
    entry: Entry
    state: str
    notes: list[str]
    picture: str | None


class Histogram(NamedTuple):
    measure: Measure
    bars: list[tuple[int, int]]  # in each bin, the usual cases and the outliers
    low: float
    middle: float
    high: float


def render_report(entries: Sequence[Entry], outliers: Mapping[str, list[str]]) -> str:
    """One HTML page, which needs nothing but the cases' pictures beside it."""
    rank = {case: position for position, case in enumerate(outliers)}
    rows = [_row(entry, outliers.get(entry.id, [])) for entry in entries]
    rows.sort(key=lambda row: (_STATES.index(row.state), rank.get(row.entry.id, 0)))
    values = by_measure(entries)
    measures = sorted(values, key=lambda measure: _KINDS.index(measure.kind))
    environment = Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined
    )
    source = files(__package__).joinpath("cohort.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        rows=rows,
        states=_STATES,
        counts=Counter(row.state for row in rows),
        columns=[measure for measure in measures if measure.kind != "share"],
        histograms=[_histogram(measure, values[measure], outliers) for measure in measures],
        methods=methods(entries),
        outlier_z=OUTLIER_Z,
        fewest_cases=FEWEST_CASES,
    )


def _row(entry: Entry, unusual: list[str]) -> Row:
    if entry.result is None:
        return Row(entry, "failed", [entry.error or ""], None)
    doubts = entry.result["warnings"]
    state = "outlier" if unusual else "warning" if doubts else "ok"
    picture = quote(os.fsencode(entry.picture)) if entry.picture else None
    return Row(entry, state, [*unusual, *doubts], picture)


def _histogram(
    measure: Measure, values: dict[str, float], outliers: Mapping[str, Any]
) -> Histogram:
    middle = median(values.values())
    least = abs(middle) * _LEAST_RANGE / 2
    low, high = min(*values.values(), middle - least), max(*values.values(), middle + least)
    if measure.kind in ("share", "score"):
        high = min(high, 1)
    counts = Counter(
        (_bin((value - low) / (high - low) if high > low else 0.5), case in outliers)
        for case, value in values.items()
    )
    bars = [(counts[index, False], counts[index, True]) for index in range(_BINS)]
    return Histogram(measure, bars, low, middle, high)


def _bin(fraction: float) -> int:
    return min(int(fraction * _BINS), _BINS - 1)
