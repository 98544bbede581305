"""Where the table is in a file: its separator, and the header under any titles."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_low

from fcmseg.errors import InputError

Row = Sequence[str]

# Rows from which the layout is told: a header is looked for in the first half of them.
HEAD_ROWS = 200
# On a tie the earlier wins, since commas are the likeliest to stand inside cells.
_SEPARATORS = "\t;,|"
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d([eE][-+]?\d+)?")  # noqa: RUF001
_YEAR = re.compile(r"(19|20)\d\d")


def find_separator(lines: Sequence[str]) -> str:
    """The separator that cuts the most of these lines into equally many cells."""
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE):
        return declared[1]

    def agreeing_rows(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            widths = [len(row) for row in rows if filled(row)]
        except csv.Error:  # a long line that this separator does not cut
            return 0
        counts = Counter(width for width in widths if width > 1)
        return max(counts.values()) if counts.total() > len(widths) / 3 else 0

    best = max(_SEPARATORS, key=agreeing_rows)
    return best if agreeing_rows(best) else ","


def has_spaces(lines: Sequence[str], separator: str) -> bool:
    """Whether a space follows every separator, so that it is no part of the next cell."""
    last = "".join([line for line in lines if separator in line][-3:])
    return separator != "\t" and last.count(f"{separator} ") == last.count(separator) > 0


def find_header(rows: Sequence[Row], name: str) -> int:
    """The index of the row of column names: the first that is as full as the rows of data."""
    used = [index for index, row in enumerate(rows) if filled(row)]
    usual = median_low(filled(rows[index]) for index in used[len(used) // 2 :])
    wide = any(filled(rows[index]) > 1 for index in used[len(used) // 2 :])
    starts_left = bool(rows[used[-1]][0].strip())

    def is_full(row: Row) -> bool:
        # pandas and R leave the name of their index blank.
        has_index = starts_left and not row[0].strip() and filled(row) == len(row) - 1 > 1
        return filled(row) + has_index >= max(usual, 1 + wide)

    full = [index for index in used if is_full(rows[index])]
    header = _past_export_details(rows, full) if usual <= 2 else full[0]
    below = [rows[index] for index in used if index > header]
    if not _reads_as_data(rows[header], below):
        return header
    above = rows[header - 1] if header else ()
    if filled(above) >= max(2, usual / 2) and not _numbers(above):
        return header - 1  # a header that leaves some columns unnamed
    raise InputError(
        f"{name}: row {header + 1} holds numbers where column names were expected; pass "
        f"--header-row 0 if the table has no header, or --header-row N if row N is the header."
    )


def unique_names(header: Row) -> list[str]:
    """The header's names, with a number given to those that are blank or repeated."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip() or f"column_{position}"
        while name in names:
            name += f"_{position}"
        names[name] = None
    return list(names)


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _numbers(row: Row) -> dict[int, str]:
    return {at: cell.strip() for at, cell in enumerate(row) if _NUMBER.fullmatch(cell.strip())}


def _past_export_details(rows: Sequence[Row], full: list[int]) -> int:
    """Lines such as "Exported by,Ann" are as full as a narrow table; an empty row ends them."""
    for index in full[1:10]:
        heads_numbers = index + 1 < len(rows) and _numbers(rows[index + 1])
        if not filled(rows[index - 1]) and not _numbers(rows[index]) and heads_numbers:
            return index
    return full[0]


def _reads_as_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has numbers where the next does, other than years or 0, 1, 2, ..."""
    numbers = _numbers(row)
    if not numbers or not below or not _numbers(below[0]).keys() <= numbers.keys():
        return False
    cells = list(numbers.values())
    years = all(map(_YEAR.fullmatch, cells)) and len(set(cells)) == len(cells) > 1
    return not (years or (len(cells) > 1 and cells == [str(n) for n in range(len(cells))]))
