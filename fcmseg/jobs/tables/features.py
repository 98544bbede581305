"""Which columns of a table are measurements, and which of its rows are samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fcmseg.errors import InputError
from fcmseg.io.tables.numbers import Numbers, read_numbers
from fcmseg.io.tables.reader import Table

# Matched against a column's name as lower-case words: "customerID" is "customer id".
_THING = (
    "(user|cust|customer|client|patient|subject|participant|respondent|member|student|emp|employee"
    "|sample|case|record|serial|order|invoice|account|item|product|movie|ticket|phone|row)"
)
_IDENTIFIER = re.compile(
    rf"^id |(^| )(id|uuid|guid|zipcode|postcode|(zip|postal) code|isbn|sku)$"
    rf"|^(index|idx|row|unnamed 0|zip|phone|{_THING} ?(id|no|nr|num|number|key))$"
)
# These name an identifier only if the values are whole, and for a key also all different.
_CODE = re.compile(r"(^| )(code|date|timestamp)$|^(label|class|target|group|category)$")
_KEY = re.compile(rf"^({_THING}|[ceprstu]id|mrn|ssn|(.* )?(no|nr)|number|key|column 1)$")
_ROW_COUNTERS = ("", "column 1", "idx", "index", "row", "unnamed 0")  # sorting renumbers these
_EARLIER_RESULT = re.compile(
    r"(input_)*(cluster|membership_\d+|previous_cluster|shift_from_previous)"
)
_SUMMARY = re.compile(
    r"(grand )?(totals?|totale|totaal|sum|summe|gesamt|average|mean|mittelwert|moyenne):?", re.I
)
_FEWEST_IN_A_COUNT = 8  # rows; fewer measurements may well be consecutive by chance
_TELLING_TIES = 12  # a measurement that should repeat this often does, but for 1 time in 100,000
_SERIAL_NUMBER = 1e9  # whole, distinct and all above this: an account, a phone or a time stamp


@dataclass(frozen=True)
class Features:
    """The measurements of a table."""

    table: Table  # with the measurements spelled plainly
    names: list[str]
    values: np.ndarray  # float64 (features, rows), not finite at gaps
    complete: np.ndarray  # bool (rows,): the samples, which are those that get a cluster
    gaps: dict[str, int]  # by column, for those that have any
    carried: dict[str, str]  # each other column, and why it is not clustered
    set_aside: dict[int, str]  # what the rows that are not samples hold, by row number

    @property
    def possible_keys(self) -> list[str]:
        """The columns that may name a row, the likeliest first."""
        names = [name for name, why in self.carried.items() if why in ("identifier", "text")]
        return sorted(names, key=lambda n: (_words(n) in _ROW_COUNTERS, self.carried[n] == "text"))

    @property
    def rows_with_gaps(self) -> int:
        return int(np.count_nonzero(~self.complete)) - len(self.set_aside)


@dataclass(frozen=True)
class Scaling:
    """What is taken from each feature before the fit, and what it is then divided by."""

    offset: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, features: Features, standardize: bool) -> "Scaling":
        offset, scale = np.zeros(len(features.names)), np.ones(len(features.names))
        for feature, column in enumerate(features.values if standardize else ()):
            values = column[features.complete]
            offset[feature], span = values.mean(), np.ptp(values)
            scale[feature] = (values / span).std() * span if span else 1  # squares could overflow
        return cls(offset, scale)

    def samples(self, features: Features) -> np.ndarray:
        """The complete rows as the fit sees them: (samples, features)."""
        values = features.values.compress(features.complete, axis=1)
        values -= self.offset[:, None]
        values /= self.scale[:, None]
        return values.T

    def restored(self, centers: np.ndarray) -> np.ndarray:
        return centers * self.scale + self.offset


def find_features(
    table: Table,
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    decimal: str | None = None,
) -> Features:
    """Take the `columns` named, or else every column of numbers that measures something."""
    chosen = None if columns is None else column_names(table, columns)
    carried = dict.fromkeys(column_names(table, exclude), "excluded")
    for name in table.columns:
        if reason := _reason_by_name(name, chosen):
            carried.setdefault(name, reason)
    candidates = [name for name in chosen or table.columns if name not in carried]
    numbers = read_numbers(table, candidates, decimal)
    set_aside = _rows_that_are_not_samples(table, list(numbers.values()))
    samples = np.ones(len(table), bool)
    samples[list(set_aside)] = False
    for name in candidates:
        if reason := _reason_by_content(table, name, numbers.get(name), samples, bool(chosen)):
            carried[name] = reason
    names = [name for name in candidates if name not in carried]
    _check_usable(table, names, carried, chosen)
    for name in names:
        _check_readable(table, name, numbers[name], samples)
    values = np.stack([numbers[name].values for name in names])
    present = np.isfinite(values)
    gaps = np.count_nonzero(~present & samples, axis=1).tolist()
    return Features(
        table=replace(table, columns=table.columns | {name: numbers[name].cells for name in names}),
        names=names,
        values=values,
        complete=present.all(axis=0) & samples,
        gaps={name: count for name, count in zip(names, gaps, strict=True) if count},
        carried={name: carried[name] for name in table.columns if name in carried},
        set_aside={int(table.row_numbers[row]): holds for row, holds in set_aside.items()},
    )


def column_names(table: Table, wanted: Sequence[str]) -> list[str]:
    """The table's spelling of each name. One entry may list several, with commas."""
    known = {name.casefold(): name for name in table.columns} | {n: n for n in table.columns}
    names = []
    for entry in [wanted] if isinstance(wanted, str) else map(str, wanted):
        for part in [entry] if entry.strip().casefold() in known else entry.split(","):
            name = known.get(part.strip()) or known.get(part.strip().casefold())
            if name is None:
                raise InputError(
                    f"{table.name} has no column {part.strip()!r}; its columns are "
                    f"{listed(list(table.columns))}."
                )
            names.append(name)
    return list(dict.fromkeys(names))


def listed(items: Sequence[str], most: int = 30) -> str:
    """The items on one line, whatever they hold."""
    shown = (item if item.isprintable() else repr(item) for item in items[:most])
    return ", ".join(shown) + f" and {len(items) - most:,} more" * (len(items) > most)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _reason_by_name(name: str, chosen: list[str] | None) -> str | None:
    if chosen is not None:
        return None if name in chosen else "not chosen"
    if _EARLIER_RESULT.fullmatch(name):
        return "earlier result"
    return "identifier" if _IDENTIFIER.search(_words(name)) or name == "#" else None


def _reason_by_content(
    table: Table, name: str, numbers: Numbers | None, samples: np.ndarray, chosen: bool
) -> str | None:
    if numbers is None:
        return "text"
    values = numbers.values[samples & np.isfinite(numbers.values)]
    if not len(values):
        return "empty"
    if chosen:
        return None
    if values.min() == values.max() and not len(numbers.unreadable):
        return "constant"
    return "identifier" if _identifies(name, table.columns[name], values) else None


def _identifies(name: str, cells: pa.ChunkedArray, values: np.ndarray) -> bool:
    if not np.array_equal(values, np.floor(values)):
        return False
    padded = pc.match_substring_regex(cells[:1000].cast(pa.string()), r"^0\d{3,}$")
    if _CODE.search(_words(name)) or pc.any(padded).as_py():
        return True
    steps, count = np.diff(np.sort(values)), len(values)
    if not steps.all():
        return False
    consecutive = count >= _FEWEST_IN_A_COUNT and steps.max() == 1
    missing_ties = count**2 / 2 > _TELLING_TIES * steps.sum()
    serial = values.min() >= _SERIAL_NUMBER and values.max() < 1.5 * values.min()
    return bool(consecutive or missing_ties or serial or _KEY.search(_words(name)))


def _rows_that_are_not_samples(table: Table, numbers: list[Numbers]) -> dict[int, str]:
    """Units under the header and totals at the foot, by position."""
    found: dict[int, str] = {}
    if len(table) < 4:
        return found
    no_number = not any(np.isfinite(column.values[0]) for column in numbers)
    if no_number and sum(0 in column.unreadable[:1] for column in numbers) > 1:
        found[0] = "units or more names"
    for row in range(len(table) - 1, max(len(table) - 4, 2), -1):
        if not _sums_up(table, numbers, row):
            break
        found[row] = "totals"
    return found


def _sums_up(table: Table, numbers: list[Numbers], row: int) -> bool:
    cells = (str(column[row].as_py()).strip() for column in table.columns.values())
    if _SUMMARY.fullmatch(next((cell for cell in cells if cell), "")):
        return True
    stated = [column.values for column in numbers if np.isfinite(column.values[row])]
    sums = sum(
        bool(np.isclose(values[row], np.nansum(values[:row]), rtol=1e-4, atol=0))
        for values in stated
        if np.count_nonzero(values[: row + 1]) > 3 and values[row]
    )
    return sums >= max(2, len(stated) / 2)


def _check_usable(
    table: Table, names: list[str], carried: dict[str, str], chosen: list[str] | None
) -> None:
    for name in chosen or ():
        if carried.get(name) in ("text", "empty"):
            raise InputError(
                f"{table.name}: column {name!r} holds no numbers to cluster (it starts with "
                f"{table.columns[name][0].as_py()!r:.40}); leave it out of --columns."
            )
    if not names:
        reasons = listed([f"{name} ({reason})" for name, reason in carried.items()], 8)
        raise InputError(
            f"{table.name} has no column of measurements, only {reasons}; name the columns to "
            f"cluster with --columns, or check the separator and --header-row."
        )


def _check_readable(table: Table, name: str, numbers: Numbers, samples: np.ndarray) -> None:
    rows = numbers.unreadable[samples[numbers.unreadable]]
    if len(rows):
        others = f", like {len(rows) - 1:,} more of its cells" * (len(rows) > 1)
        raise InputError(
            f"{table.name}: {table.columns[name][rows[0]].as_py()!r:.60} (row "
            f"{table.row_numbers[rows[0]]}, column {name!r}) is not a number{others}; correct or "
            f"empty it, or leave the column out with --exclude."
        )
