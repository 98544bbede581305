"""Clustering the rows of a table."""

import logging
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fcmseg.core.backends import Device
from fcmseg.core.fitting import fit
from fcmseg.core.labelling import label
from fcmseg.core.model import Distance, Model
from fcmseg.core.recommendation import Selection
from fcmseg.core.selection import Counts, Fuzziness, search
from fcmseg.core.solver import Fit
from fcmseg.errors import FcmsegWarning, InputError, OptionError
from fcmseg.io.tables.reader import Table, read_table
from fcmseg.jobs.tables.features import Features, Scaling, column_names, find_features, listed
from fcmseg.jobs.tables.result import Clustering

log = logging.getLogger("fcmseg")

_DECIMAL_MARKS = {None: None, "point": ".", "comma": ","}
_MOST_CLUSTERS = 255  # each is a column of the output, and each pair is compared
_MANY_GAPS = 0.2  # of the rows: leaving out more than this deserves a warning, not just a count
_WILD = 0.9  # of a column's variance: one value that makes more leaves the others no say
_FEWEST_TO_TELL_WILD = 20  # rows


def cluster(
    table: Any,
    n_clusters: Counts = "auto",
    *,
    m: Fuzziness = None,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    standardize: bool = True,
    distance: Distance = "euclidean",
    noise: bool = False,
    previous: Any = None,
    key: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str = "utf-8",
    random_state: int | None = 0,
    device: Device = "cpu",
) -> Clustering:
    """Give each row of a table its cluster and its membership in every cluster.

    Parameters
    ----------
    table
        A CSV, TSV or xlsx file, a DataFrame, or an array of (samples, features).
    n_clusters, m
        One value each, or several to choose from, or "auto" and "search"; see `search`. Near 1,
        m gives almost hard clusters. By default it is 2, lowered where the fit would collapse.
    columns, exclude
        The columns to cluster, or to leave out. By default, every column of numbers that is
        neither an identifier nor constant is clustered.
    standardize
        Give each column a mean of 0 and a standard deviation of 1, so that its unit does not
        matter. Never done for the spectral angle, which it would distort.
    distance, noise, device
        As for `FuzzyCMeans`.
    previous, key
        An earlier snapshot of the table, to find the rows that moved, and the column that names
        a row in both. By default that is the first identifier that is unique in both.
    sheet, header_row, decimal, encoding
        How to read a file, where it cannot be told. `header_row` counts from 1; 0 means none.
    """
    if decimal not in _DECIMAL_MARKS:
        raise OptionError(f"decimal must be 'point' or 'comma', not {decimal!r}.")
    if isinstance(n_clusters, Integral) and n_clusters > _MOST_CLUSTERS:
        raise OptionError(
            f"A table can have at most {_MOST_CLUSTERS} clusters, not {n_clusters}; for more, use "
            "fcmseg.FuzzyCMeans."
        )
    if key is not None and previous is None:
        raise OptionError("--key matches rows to an earlier snapshot; pass --previous too.")
    if device == "cuda":
        from fcmseg.core.cuda import require_cuda

        require_cuda()
    reading: dict[str, Any] = {"sheet": sheet, "header_row": header_row, "encoding": encoding}
    mark = _DECIMAL_MARKS[decimal]
    if columns is None and key is not None:
        exclude = [*([exclude] if isinstance(exclude, str) else exclude), key]
    opened = _open(table, reading)
    if columns is None and isinstance(table, np.ndarray) and table.dtype.kind in "iuf":
        columns = list(opened.columns)  # a bare array has no identifiers to guess at
    features = find_features(opened, columns=columns, exclude=exclude, decimal=mark)
    doubts = _report(features)
    earlier = None
    if previous is not None:
        earlier = find_features(_open(previous, reading), columns=features.names, decimal=mark)
    standardize = standardize and distance != "spectral-angle"
    scaling = Scaling.of(features, standardize)
    samples = scaling.samples(features)
    settings = {"distance": distance, "noise": noise, "random_state": random_state}
    try:
        found, selection = _fit(samples, n_clusters, m, settings | {"device": device})
    except InputError as error:
        raise InputError(f"{features.table.name}: {error}") from error
    model = _in_table_terms(found.model, samples, scaling)
    before = None
    if earlier is not None:
        before = _earlier_memberships(features, earlier, key, scaling, model)
    return Clustering(
        features=features,
        scaling=scaling,
        samples=samples,
        fit=replace(found, model=model),
        selection=selection,
        before=before,
        settings=settings | {"standardize": standardize, "device": device},
        warnings=[*doubts, *(selection.warnings if selection else ()), *found.warnings],
        inputs=[Path(source) for source in (table, previous) if _is_path(source)],
        stem=Path(table).stem if _is_path(table) else "table",
        frame=table if hasattr(table, "iloc") else None,
    )


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _open(source: Any, reading: dict[str, Any]) -> Table:
    if _is_path(source):
        return read_table(source, **reading)
    from fcmseg.io.tables.memory import table_from

    return table_from(source)


def _report(features: Features) -> list[str]:
    """Say what will be clustered. Returns the doubts about it, which were issued as warnings."""
    table, doubts = features.table, []
    gaps = listed([f"{name} ({count:,})" for name, count in features.gaps.items()], 8)
    if not features.complete.any():
        raise InputError(
            f"{table.name}: every row has a gap, in {gaps}; fill the gaps, or leave the emptiest "
            f"columns out with --exclude."
        )
    log.debug("%s: %d rows, and measurements in %s", table.name, len(table), listed(features.names))
    for row, holds in features.set_aside.items():
        doubts.append(f"Row {row} seems to hold {holds}, not a sample, so it has no cluster.")
    if features.rows_with_gaps > _MANY_GAPS * len(table):
        doubts.append(
            f"{features.rows_with_gaps:,} of {len(table):,} rows have no cluster because of gaps "
            f"in {gaps}; leaving a column out with --exclude would bring its rows back."
        )
    doubts += _wild_values(features)
    for doubt in doubts:
        warnings.warn(doubt, FcmsegWarning, stacklevel=3)
    return doubts


def _wild_values(features: Features) -> Iterator[str]:
    """Such as 99999 for "unknown". Only the user can tell it from a true value."""
    rows = features.table.row_numbers[features.complete]
    if len(rows) < _FEWEST_TO_TELL_WILD:
        return
    for name, column in zip(features.names, features.values, strict=True):
        values = column[features.complete]
        squares = np.square((values - values.mean()) / (np.ptp(values) or 1))
        at = squares.argmax()
        if squares[at] > _WILD * squares.sum() and np.ptp(np.delete(values, at)):
            yield (
                f"{values[at]:g} (row {rows[at]}, column {name!r}) is so far out that the rest of "
                f"its column hardly counts; if it is a mistake or stands for a gap, empty the cell."
            )


def _fit(
    samples: np.ndarray, n_clusters: Any, m: Any, settings: dict[str, Any]
) -> tuple[Fit, Selection | None]:
    if not isinstance(n_clusters, Iterable) and not isinstance(m, Iterable):
        return fit(samples, n_clusters, m=m, **settings), None
    selection = search(samples, n_clusters, m, **settings)
    if not samples.shape[1] <= selection.n_samples == len(samples):  # sampled, or turned
        return fit(samples, selection.n_clusters, init=selection.model, **settings), selection
    # The same start again, so that asking for the recommended settings gives the same bits.
    return fit(samples, selection.n_clusters, m=selection.m, **settings), selection


def _in_table_terms(model: Model, samples: np.ndarray, scaling: Scaling) -> Model:
    """Clusters in rising order of their centres in the table's units, not the standardised."""
    if model.distance == "spectral-angle":  # a direction has no size: give it that of its rows
        memberships = label(model, samples)[0][: len(model.centers)]
        lengths = memberships @ np.linalg.norm(samples, axis=1) / memberships.sum(axis=1)
        model = replace(model, centers=model.centers * lengths[:, None])
    return model.reordered(np.argsort(scaling.restored(model.centers).mean(axis=1), kind="stable"))


def _earlier_memberships(
    features: Features, earlier: Features, key: str | None, scaling: Scaling, model: Model
) -> np.ndarray:
    """(classes, rows of the present table); NaN where a row is new or had gaps."""
    memberships = np.full((model.n_classes, len(earlier.table) + 1), np.nan, np.float32)
    memberships[:, np.flatnonzero(earlier.complete)] = label(model, scaling.samples(earlier))[0]
    return memberships[:, _matching_rows(features, earlier.table, key)]


def _matching_rows(features: Features, earlier: Table, key: str | None) -> np.ndarray:
    """Where each row stood in the earlier table; -1 if nowhere."""
    table = features.table
    if key is None:
        pairs = [(name, name) for name in features.possible_keys if name in earlier.columns]
    else:
        pairs = [(column_names(table, [key])[0], column_names(earlier, [key])[0])]
    for name, earlier_name in pairs:
        now, then = _keys(table, name), _keys(earlier, earlier_name)
        if all(
            pc.count_distinct(keys).as_py() == len(keys) - keys.null_count for keys in (now, then)
        ):
            rows = pc.index_in(now, then, skip_nulls=True)
            if rows.null_count < len(rows):
                log.info("Matching rows to %s by %s.", earlier.name, listed([name]))
                return rows.fill_null(-1).to_numpy()
    if pairs or len(table) != len(earlier):
        raise InputError(
            f"The rows of {table.name} cannot be matched to those of {earlier.name}; pass --key "
            f"with a column whose values occur in both, once each."
        )
    log.info("Matching rows to %s by their order.", earlier.name)
    return np.arange(len(table))


def _keys(table: Table, name: str) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(table.columns[name].cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)
