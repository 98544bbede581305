"""Tables as people and spreadsheets save them, read with every cell kept as its text."""

import csv
import datetime
import io
import logging
import os
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fcmseg.errors import InputError, MissingFileError, OptionError
from fcmseg.io.tables.layout import (
    HEAD_ROWS,
    Row,
    filled,
    find_header,
    find_separator,
    has_spaces,
    unique_names,
)

log = logging.getLogger("fcmseg")

MAX_COLUMNS = 50_000  # Excel holds 16,384, and a table of genes about 20,000
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".json", ".gz", ".zip")
_BATCH_ROWS = 20_000  # rows held as Python strings at a time: memory against calls into Arrow


@dataclass(frozen=True)
class Table:
    """Named columns of equal length. Those read from a file hold text, "" where empty."""

    name: str
    columns: dict[str, pa.ChunkedArray]
    row_numbers: np.ndarray  # of each row in its file, as a spreadsheet counts them
    separator: str | None = None

    def __len__(self) -> int:
        return len(self.row_numbers)

    def records(self) -> list[tuple[int, dict[str, str]]]:
        """Each row's number, and its cells by column without the spaces around them."""
        cells = {name: pc.utf8_trim_whitespace(column) for name, column in self.columns.items()}
        return list(zip(self.row_numbers.tolist(), pa.table(cells).to_pylist(), strict=True))


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header_row: int | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Read a CSV, TSV or xlsx file, without its titles, empty rows and unnamed empty columns.

    `sheet` is by default the first that holds a table. `header_row` counts from 1, with 0 for a
    table that has no header; by default it is found.
    """
    path = Path(path)
    if not path.exists():
        raise MissingFileError(f"{path} does not exist; check the path.")
    if path.is_dir() or path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path} is not a CSV, TSV or xlsx file; save the table as one of them.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} may not be read; check its permissions.")
    if path.suffix.lower() in _WORKBOOKS:
        return _read_workbook(path, sheet, header_row)
    if sheet is not None:
        raise OptionError(f"{path.name} is not a workbook, so it has no sheets; omit --sheet.")
    return _read_delimited(path.name, read_text(path, encoding).encode(), header_row)


def read_text(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise OptionError(f"{encoding!r} is not a text encoding; try cp1252 or utf-16.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path.name} is not {encoding} text; save it as CSV UTF-8, or name its encoding "
            f"with --encoding (such as cp1252 or utf-16)."
        ) from error


def _read_delimited(name: str, data: bytes, header_row: int | None) -> Table:
    def lines() -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8")
        return ("\n" if line.startswith("```") else line for line in text)

    first_lines = list(islice(lines(), HEAD_ROWS)) or [""]
    separator = find_separator(first_lines)
    spaced = has_spaces(first_lines, separator)
    rows = _split(lines(), separator, spaced, name)
    header, first, rows = _take_header(rows, header_row, name)
    columns = None if spaced else _regular_columns(data, separator, first, len(header))
    return _tidied(name, header, first, columns or _columns(rows, header, first, name), separator)


def _split(lines: Iterable[str], separator: str, spaced: bool, name: str) -> Iterator[Row]:
    done = 0
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True):
            yield row
            done += 1
    except csv.Error as error:
        raise InputError(
            f"{name}: row {done + 1} has a quote that is not closed where its cell ends "
            f"({error}); close or remove it."
        ) from error


def _regular_columns(
    data: bytes, separator: str, first: int, width: int
) -> list[pa.ChunkedArray] | None:
    """The columns, ten times faster, of a file that has one full row on each line; else None."""
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=first, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    # Arrow skips lines, not rows, so a name or title that spans lines would shift the start.
    whole_lines = all(line.count(b'"') % 2 == 0 for line in islice(io.BytesIO(data), first))
    return table.columns if whole_lines and first + len(table) == lines else None


def _read_workbook(path: Path, sheet: str | None, header_row: int | None) -> Table:
    from openpyxl import load_workbook

    try:
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # all about styles
            closing(load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            page = _choose_sheet(workbook.worksheets, sheet, path.name)
            name = path.name + f" (sheet {page.title!r})" * (len(workbook.worksheets) > 1)
            header, first, rows = _take_header(_sheet_rows(page), header_row, name)
            return _tidied(name, header, first, _columns(rows, header, first, name), None)
    except (BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise InputError(
            f"{path.name} is empty, damaged or protected, or not an xlsx workbook; open it in a "
            f"spreadsheet and save it again."
        ) from error


def _choose_sheet(pages: list[Any], wanted: str | None, name: str) -> Any:
    titles = ", ".join(repr(page.title) for page in pages)
    if wanted is not None:
        for page in pages:
            if page.title.casefold() == wanted.casefold():
                return page
        raise InputError(f"{name} has no sheet {wanted!r}; choose one of {titles}.")

    def likeness_to_a_table(page: Any) -> tuple[bool, bool, bool]:
        counts = [filled(row) for row in islice(_sheet_rows(page), HEAD_ROWS)]
        return page.sheet_state == "visible", sum(n > 1 for n in counts) > 3, any(counts)

    page = max(pages, key=likeness_to_a_table)
    if len(pages) > 1:
        log.info("%s: reading sheet %r of %s.", name, page.title, titles)
    return page


def _sheet_rows(page: Any) -> Iterator[Row]:
    page.reset_dimensions()  # some programs declare a wrong size, which would cut the table
    rows = ([_cell_text(cell) for cell in row] for row in page.iter_rows(values_only=True))
    head = list(islice(rows, HEAD_ROWS))
    # A sheet's rows end at their last cell, be it blank but formatted or under no name.
    width = max((at for row in head for at, cell in enumerate(row, 1) if cell), default=0)
    return chain(([*row, *[""] * width][:width] for row in head), rows)


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)


def _take_header(
    rows: Iterator[Row], header_row: int | None, name: str
) -> tuple[Row, int, Iterator[Row]]:
    """The header, the count of rows down to it, and the rows below it."""
    head = list(islice(rows, HEAD_ROWS + max(header_row or 0, 0)))
    if not any(map(filled, head)):
        raise InputError(f"{name} is empty; export the table again.")
    first = find_header(head, name) + 1 if header_row is None else header_row
    if not 0 <= first <= len(head):
        raise OptionError(f"{name} has no row {first}; --header-row counts from 1.")
    header = head[first - 1] if first else [""] * max(map(len, head))
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{name} has over {MAX_COLUMNS:,} columns; put one sample in each row.")
    if any(filled(row) and not row[0].startswith("sep=") for row in head[: max(first - 1, 0)]):
        log.info("%s: the header is row %d; the text above it is left out.", name, first)
    return header, first, chain(head[first:], rows)


def _columns(rows: Iterator[Row], header: Row, first: int, name: str) -> list[pa.ChunkedArray]:
    width = len(header)

    def fitted(row: Row, number: int) -> Row:
        if filled(row[width:]):
            extra = next(cell for cell in row[width:] if cell.strip())
            raise InputError(
                f"{name}: row {number} has a cell ({extra[:40]!r}) beyond the {width} columns of "
                f"the header in row {first}; name that column, or put quotes around a cell that "
                f"holds the separator."
            )
        return [*row[:width], *[""] * (width - len(row))]

    even = (row if len(row) == width else fitted(row, n) for n, row in enumerate(rows, first + 1))
    chunks: list[list[pa.Array]] = [[] for _ in header]
    while batch := list(islice(even, _BATCH_ROWS)):
        for chunk, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            chunk.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]


def _tidied(
    name: str, header: Row, first: int, columns: list[pa.ChunkedArray], separator: str | None
) -> Table:
    used_rows = np.zeros(len(columns[0]) if columns else 0, bool)
    names, kept = [], []
    for title, column in zip(header, columns, strict=True):
        if not title.strip() or not used_rows.all():
            used = pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
            used_rows |= used
            if not title.strip() and not used.any():
                continue
        names.append(title)
        kept.append(column)
    if not used_rows.any():
        raise InputError(f"{name} has no rows below its header; export the table again.")
    if not used_rows.all():
        kept = [column.filter(used_rows) for column in kept]
    named = dict(zip(unique_names(names), kept, strict=True))
    return Table(name, named, np.flatnonzero(used_rows) + first + 1, separator)
