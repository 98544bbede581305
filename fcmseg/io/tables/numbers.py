"""Numbers as people spell them: 1,234.5 and 1.234,5, (12), 12-, $12 and 12 %."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fcmseg.core.threads import thread_map
from fcmseg.errors import InputError
from fcmseg.io.tables.reader import Table

_PROBE_CELLS = 500  # a first look at a column, which spares plain numbers and text the slow one
_GAP = r"(?i)^(|[-.?]|--|—|n[./]?a\.?|[-+]?nan|null|none|missing|[-+]?inf(inity)?|#[a-z/0]+[!?]?)$"
_UNIT = r"[%$€£¥₹₩₽]"
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}"


def _spelling(mark: str) -> str:
    """The pattern of a number that has this decimal mark."""
    group = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+"
    if mark == ".":
        whole += r"|[1-9]\d?(,\d\d)+,\d{3}"  # as in India: 12,34,567
    return rf"^[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


_NO_TEXT = pa.chunked_array([], pa.string())  # of a column whose values no decimal mark changes
_matches = pc.match_substring_regex


@dataclass(frozen=True)
class Numbers:
    """A column in which most cells are numbers."""

    values: np.ndarray  # float64, not finite at gaps and at unreadable cells
    unreadable: np.ndarray  # positions of the cells that are neither numbers nor gaps
    cells: pa.ChunkedArray  # as read, but respelled plainly unless that would lose a unit


@dataclass(frozen=True)
class _Digits:
    cells: pa.ChunkedArray
    text: pa.ChunkedArray  # without spaces, units or unusual signs; null at gaps
    mark: str | None  # the decimal mark, if some cell can be read in one way only
    values: np.ndarray | None = None  # known already, should the mark be a point
    has_unit: bool = False


def read_numbers(
    table: Table, names: Sequence[str], decimal: str | None = None
) -> dict[str, Numbers]:
    """Those of the named columns that hold mostly numbers.

    A column in which every cell can be read both ways (1.234) takes its decimal mark from
    `decimal`, else from the other columns.
    """
    looks = thread_map(lambda name: _digits(table.columns[name]), names)
    found = {name: digits for name, digits in zip(names, looks, strict=True) if digits}
    marks = {digits.mark for digits in found.values()} - {None}
    usual = decimal or (marks.pop() if len(marks) == 1 else None)

    def read(name: str) -> Numbers:
        digits = found[name]
        return _parsed(digits, digits.mark or usual or _safe_mark(table, name, digits.text))

    return dict(zip(found, thread_map(read, found), strict=True))


def _digits(cells: pa.ChunkedArray) -> _Digits | None:
    if pa.types.is_dictionary(cells.type):
        return None
    if not pa.types.is_string(cells.type):
        return _Digits(cells, _NO_TEXT, None, cells.cast(pa.float64(), safe=False).to_numpy())
    probe = cells.take(np.arange(0, len(cells), len(cells) // _PROBE_CELLS + 1))
    if _plain_values(probe) is not None and (values := _plain_values(cells)) is not None:
        mark = _certain_mark(probe)
        if mark is None and not _count(pc.match_substring(cells, ".")):
            return _Digits(cells, _NO_TEXT, None, values)
        return _Digits(cells, cells, mark or _certain_mark(cells), values)
    probed, _ = _cleaned(probe)
    if probed.null_count < len(probed) / 2 and _numeric_share(probed) < 0.25:
        return None
    text, has_unit = _cleaned(cells)
    if _numeric_share(text) < 0.5:
        return None
    return _Digits(cells, text, _certain_mark(text), _plain_values(text), has_unit)


def _plain_values(text: pa.ChunkedArray) -> np.ndarray | None:
    """The values, if every cell is empty or spelled as programs spell numbers."""
    empty = pc.equal(text, "")
    if _count(empty):
        text = pc.if_else(empty, None, text)
    try:
        return text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _cleaned(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, bool]:
    text = cells
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
        text = pc.replace_substring(text, "\N{EN DASH}", "-")
    text = pc.utf8_trim_whitespace(text)
    odd = text.filter(_matches(text, rf"{_UNIT}|^\(|.-$"))
    with_unit = odd.filter(_matches(odd, _UNIT))
    if len(with_unit):  # only the first unit goes, so that a second currency is unreadable
        unit = re.findall(_UNIT, with_unit[0].as_py())[0]
        text = pc.replace_substring_regex(text, f" ?[{unit}] ?", "")
    if len(odd):
        text = pc.replace_substring_regex(text, r"^\((.+)\)$|^(.*\d)-$", r"-\1\2")
    return pc.if_else(_matches(text, _GAP), None, text), len(with_unit) > 0


def _count(flags: pa.ChunkedArray) -> int:
    return pc.sum(flags, min_count=0).as_py()


def _numeric_share(text: pa.ChunkedArray) -> float:
    """Of the cells that are not gaps. A column of gaps counts as numeric, to be called empty."""
    present = len(text) - text.null_count
    return (
        _count(_matches(text, f"{_spelling('.')}|{_spelling(',')}")) / present if present else 1.0
    )


def _certain_mark(text: pa.ChunkedArray) -> str | None:
    point, comma = (_count(_matches(text, _spelling(mark))) for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def _safe_mark(table: Table, name: str, text: pa.ChunkedArray) -> str:
    """A point, unless 1,234 or (in a file with semicolons) 1.234 leaves that in doubt."""
    doubtful = pc.index(_matches(text, "[.,]" if table.separator == ";" else ","), True).as_py()
    if doubtful >= 0:
        raise InputError(
            f"{table.name}: {text[doubtful].as_py()!r} (row {table.row_numbers[doubtful]}, column "
            f"{name!r}) may have a decimal mark or a thousands separator; pass --decimal point "
            f"or --decimal comma."
        )
    return "."


def _parsed(digits: _Digits, mark: str) -> Numbers:
    if digits.values is not None and (mark == "." or digits.text is _NO_TEXT):
        return Numbers(digits.values, np.empty(0, int), _respelled(digits, digits.text))
    readable = _matches(digits.text, _spelling(mark))
    plain = pc.if_else(readable, digits.text, None)
    for grouping in _OTHER_MARK[mark] + _SPACERS:
        plain = pc.replace_substring(plain, grouping, "")
    plain = pc.replace_substring(plain, mark, ".")
    unreadable = np.flatnonzero(~readable.fill_null(True).to_numpy())
    return Numbers(plain.cast(pa.float64()).to_numpy(), unreadable, _respelled(digits, plain))


def _respelled(digits: _Digits, plain: pa.ChunkedArray) -> pa.ChunkedArray:
    if digits.has_unit or plain is digits.cells or plain is _NO_TEXT:
        return digits.cells
    return pc.coalesce(plain, digits.cells)
