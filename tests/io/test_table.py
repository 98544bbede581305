import csv
import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcmseg.errors import InputError, MissingFileError, OptionError
from fcmseg.io.tables.numbers import read_numbers
from fcmseg.io.tables.reader import read_table
from fcmseg.io.tables.writer import fractions, write_csv

CLEAN = "id,name,size\n007,Zoë,1.5\n008,NA,-2\n009,Bo,30\n"
ROWS = [
    {"id": "007", "name": "Zoë", "size": "1.5"},
    {"id": "008", "name": "NA", "size": "-2"},
    {"id": "009", "name": "Bo", "size": "30"},
]
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "declared separator": "sep=|\n" + CLEAN.replace(",", "|"),
    "title": "Sizes, by name\n\n" + CLEAN,
    "padded title": "Sizes,,\n,,\n" + CLEAN,
    "title of two lines": '"Sizes\nby name",,\n' + CLEAN,
    "export details": "Exported,2024-01-02\nRows,3\n" + CLEAN,
    "group names": "Who,,What\n" + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n\n  \n,,\n008") + "\n,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return saved


def cells(table):
    return [row for _, row in table.records()]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_clean_cells(saved, form):
    assert cells(read_table(saved(SAVED_AS[form]))) == ROWS


def test_rows_are_numbered_as_a_spreadsheet_shows_them(saved):
    table = read_table(saved('Title\n\na,b\n1,"two\nlines"\n\n3,x\n'))
    assert table.records() == [(4, {"a": "1", "b": "two\nlines"}), (6, {"a": "3", "b": "x"})]


def test_short_rows_are_filled(saved):
    assert cells(read_table(saved("image,mask\na.nii,m.nii\nb.nii\nc.nii\n")))[1] == {
        "image": "b.nii",
        "mask": "",
    }


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",a,b\n0,,2\n1,3,4\n2,5,6\n", ["column_1", "a", "b"]),
        ("a,a,b\n1,2,3\n", ["a", "a_2", "b"]),
        ("land,2019,2020\nPeru,1.5,2\nChad,3,4\n", ["land", "2019", "2020"]),
        ("0,1,2\n1.5,2,3\n4,5,6\n", ["0", "1", "2"]),
        ("By,Ann\n\nx,y\n1,2\n3,4\n", ["x", "y"]),
        ("Height, cm;Weight, kg\n1,5;2,5\n3,5;4,5\n", ["Height, cm", "Weight, kg"]),
        ("size\n1\n2\n", ["size"]),
    ],
)
def test_the_header_is_found(saved, text, names):
    assert list(read_table(saved(text)).columns) == names


def test_a_first_row_of_numbers_is_not_taken_for_names(saved):
    path = saved("5.1,3.5,setosa\n4.9,3.0,setosa\n")
    with pytest.raises(InputError, match=r"row 1 holds numbers.*--header-row 0"):
        read_table(path)
    assert len(read_table(path, header_row=0)) == 2
    assert list(read_table(path, header_row=1).columns) == ["5.1", "3.5", "setosa"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows below its header"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", r"row 4 has a cell \('7'\) beyond the 2 columns"),
        ('a,b\n1,"x\n2,y\n', "row 2 has a quote that is not closed"),
        ("a,b\n" + "1,x\n" * 300 + '1,"x\n2,y\n', "row 302 has a quote"),
    ],
    ids=["empty", "header only", "long row", "open quote", "late open quote"],
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_table(saved(text))


def test_another_encoding_has_to_be_named(saved):
    path = saved(CLEAN, encoding="cp1252")
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert cells(read_table(path, encoding="cp1252")) == ROWS
    with pytest.raises(OptionError, match="not a text encoding"):
        read_table(path, encoding="excel")


def test_files_that_are_no_tables(saved, tmp_path):
    with pytest.raises(MissingFileError):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="not a CSV, TSV or xlsx"):
        read_table(saved("", "old.xls"))
    with pytest.raises(InputError, match="not an xlsx workbook"):
        read_table(saved(CLEAN, "renamed.xlsx"))


def test_a_workbook_with_notes_a_title_and_a_margin(tmp_path):
    day = datetime.datetime(2024, 1, 2)
    rows = [[None, "Title"], [], [None, "id", "day", "size"]]
    rows += [[None, f"00{n}", day, n + 0.25] for n in range(4)]
    rows[4].append("a remark")
    path = workbook(tmp_path / "book.XLSX", Notes=[["Read me"], ["first"]], Data=rows)
    number, row = read_table(path).records()[1]
    assert (number, row) == (
        5,
        {"id": "001", "day": "2024-01-02", "size": "1.25", "column_4": "a remark"},
    )
    assert cells(read_table(path, sheet="notes")) == [{"Read me": "first"}]
    with pytest.raises(InputError, match="choose one of 'Notes', 'Data'"):
        read_table(path, sheet="Sums")


def numbers(saved, *column, separator="\t", beside="x", decimal=None):
    text = "".join(f'"{cell}"{separator}{beside}\n' for cell in column)
    table = read_table(saved(f"value{separator}other\n{text}"))
    return read_numbers(table, list(table.columns), decimal).get("value")


@pytest.mark.parametrize(
    "column",
    [
        ("1234.5", "-2"),
        ("1.2345E3", " -2.0 "),
        ("1234,5", "-2"),
        ("1,234.5", "(2)"),
        ("1.234,5", "2-"),
        ("1\N{NO-BREAK SPACE}234,5", "\N{MINUS SIGN}2"),
        ("1'234.5", "-\N{FULLWIDTH DIGIT TWO}"),
        ("$1,234.50", "-$2"),
        ("1234,5 %", "-2 %"),
    ],
)
def test_spellings_of_numbers(saved, column):
    assert numbers(saved, *column).values.tolist() == [1234.5, -2]


def test_gaps_are_told_from_mistakes(saved):
    found = numbers(saved, "1", "", "n/a", "#DIV/0!", "-", "inf", "about 2", "3", "4")
    assert np.flatnonzero(np.isfinite(found.values)).tolist() == [0, 7, 8]
    assert found.unreadable.tolist() == [6]
    assert numbers(saved, "$1", "$2", "€3").unreadable.tolist() == [2]
    assert numbers(saved, "2024-01-02", "31.01.2024", "7") is None


def test_an_ambiguous_mark_is_never_guessed(saved):
    with pytest.raises(InputError, match=r"'1,234' \(row 3, column 'value'\).*--decimal"):
        numbers(saved, "950", "1,234")
    with pytest.raises(InputError, match="--decimal"):
        numbers(saved, "950", "1.234", separator=";")
    assert numbers(saved, "950", "1.234", separator=",").values[1] == 1.234
    assert numbers(saved, "950", "1.234", separator=";", beside="0,5").values[1] == 1234
    assert numbers(saved, "950", "1,234", beside="0.5").values[1] == 1234
    assert numbers(saved, "950", "1,234", decimal=",").values[1] == 1.234


def written(path, table):
    write_csv(path, table)
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-1-2", "-A1", "@SUM(A1)", " =1", "\t1", "-1e3+A1"]
)
def test_no_cell_or_name_becomes_a_formula(tmp_path, text):
    assert written(tmp_path / "out.csv", {text: [text]}) == [[f"'{text}"]] * 2


@pytest.mark.parametrize("text", ["-1.5", "-1e-05", "+3", "-2,5", "-12%", "-", "a=b", 'a,"b"\nc'])
def test_harmless_cells_are_untouched(tmp_path, text):
    assert written(tmp_path / "out.csv", {"a": [text]})[1] == [text]


def test_rows_with_different_keys_and_gaps(tmp_path):
    rows = [{"a": 1, "b": None}, {"b": float("nan"), "c": -0.5}]
    assert written(tmp_path / "out.csv", rows) == [["a", "b", "c"], ["1", "", ""], ["", "", "-0.5"]]


def test_many_rows_keep_their_order(tmp_path):
    values = np.arange(600_000)
    write_csv(tmp_path / "out.csv", {"n": values, "half": values / 2})
    table = read_table(tmp_path / "out.csv")
    np.testing.assert_array_equal(read_numbers(table, ["half"])["half"].values, values / 2)


@given(st.lists(st.text('ab ,;"\n', max_size=6), min_size=1, max_size=5))
def test_text_survives_a_round_trip(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("trip") / "out.csv"
    write_csv(path, {"n": np.arange(len(texts)), "x": np.ones(len(texts)), "text": texts})
    assert read_table(path).columns["text"].to_pylist() == texts


def test_fractions_have_six_decimals(tmp_path):
    values = np.array([0, 1, 0.5, 1.2e-6, 0.9999996, 0.0123456, np.nan], np.float32)
    write_csv(tmp_path / "out.csv", {"u": fractions(values)})
    written = (tmp_path / "out.csv").read_text().splitlines()[1:]
    assert written == ["0.000000", "1.000000", "0.500000", "0.000001", "1.000000", "0.012346", ""]
