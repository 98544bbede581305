"""CSV files in which no cell becomes a formula when a spreadsheet opens them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fcmseg.core.threads import spans, thread_count, thread_map

_BLOCK_CELLS = 500_000  # cells formatted at a time by one thread: memory against calls into Arrow
_FORMULA = r"^\s*([=+@\t\r]|-([^0-9]|[0-9.]+[^0-9.]))"  # all that starts so, but for plain -1.5
_SIGNED_NUMBER = r"^ *[+-]([0-9.,]*[0-9]\.?([eE][+-]?[0-9]+)?%?|inf)? *$"
# Semicolons and tabs too: a spreadsheet set to split at them would start a new cell there.
_NEEDS_QUOTES = r'[",;\t\r\n]'
# Two halves of a fraction's eight bytes, each zero where the other has its digits.
_FIRST_DIGITS = np.array([f"{n / 1000:.3f}" for n in range(1001)], "S8").view(np.uint64)
_LAST_DIGITS = np.array([f"\0\0\0\0\0{n:03}" for n in range(1000)], "S8").view(np.uint64)

_matches = pc.match_substring_regex


def write_csv(path: Path, table: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
    """Write columns by name, or a list of rows, as comma-separated UTF-8.

    None and NaN are left empty. Text that a spreadsheet would evaluate (it starts with =, +, -
    or @, and is not a number) gets an apostrophe before it.
    """
    if not isinstance(table, Mapping):
        names = dict.fromkeys(name for row in table for name in row)
        table = {name: [row.get(name) for row in table] for name in names}
    columns = [_as_arrow(column) for column in table.values()]
    blocks = spans(len(columns[0]), max(_BLOCK_CELLS // len(columns), 1000)) if columns else []

    def lines(block: slice) -> pa.Buffer:
        cells = [_cells(column[block]) for column in columns]
        return _joined(pc.binary_join_element_wise(*cells, ",", null_handling="replace"), "\n")

    with path.open("wb") as file:
        file.writelines([_joined(_cells(pa.array(list(table), pa.string())), ","), b"\n"])
        for turn in spans(len(blocks), 4 * thread_count()):
            for text in thread_map(lines, blocks[turn]):
                file.writelines([text, b"\n"])


def fractions(values: np.ndarray) -> pa.Array:
    """Values from 0 to 1 with six decimals, for `write_csv`: ten times faster than any float."""
    known = ~np.isnan(values)
    millionths = np.rint(np.where(known, values, 0) * 1e6).astype(np.int32)
    thousandths, rest = np.divmod(millionths, 1000)
    digits = _FIRST_DIGITS[thousandths] | _LAST_DIGITS[rest]
    return pa.array(digits.view("S8"), pa.binary(8), mask=~known)


def _as_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True)  # which reads NaN as missing
    return pa.array([_text(value) for value in column], pa.string())


def _text(value: object) -> str:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    return str(value).encode(errors="backslashreplace").decode()  # file names may not be Unicode


def _cells(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    text = column.cast(pa.string())
    if isinstance(text, pa.ChunkedArray):
        text = pa.concat_arrays(text.chunks)
    if pa.types.is_primitive(column.type) or pa.types.is_fixed_size_binary(column.type):
        return text
    suspect = _matches(text, f"{_FORMULA}|{_NEEDS_QUOTES}").fill_null(False)
    if not suspect.true_count:
        return text
    return pc.replace_with_mask(text, suspect, _escaped(text.filter(suspect)))


def _escaped(text: pa.Array) -> pa.Array:
    formula = pc.and_not(_matches(text, _FORMULA), _matches(text, _SIGNED_NUMBER))
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(_matches(text, _NEEDS_QUOTES), quoted, text)


def _joined(text: pa.Array, separator: str) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text), separator)[0].as_buffer()
