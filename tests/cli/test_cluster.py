import csv
import json

import numpy as np
import pytest

TABLE = """Umsatz 2024

Nr;Kunde;Umsatz;Rabatt;cluster
001;=1+1;1.200,50;-0,5;a
002;"Bo; Ltd";1.100;-0,4;a
003;Cy;;0,1;b

004;Di;9.000,25;3,5;b
005;Ed;9.100;3,25;b
"""


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def table(tmp_path):
    (tmp_path / "sales.csv").write_text(TABLE, "utf-8-sig")
    return tmp_path / "sales.csv"


def test_a_spreadsheet_s_rows_come_back_with_their_clusters(run, table, tmp_path):
    out = tmp_path / "out"
    outcome = run("cluster", table, "-o", out, "-c", 2)
    assert outcome.code == 0
    assert "Clustered, standardised: Umsatz, Rabatt." in outcome.out
    assert "Rows unassigned for gaps: 1, in Umsatz (1)." in outcome.out
    rows = rows_of(out / "sales_memberships.csv")
    assert [list(row.values())[:6] for row in rows] == [
        ["001", "'=1+1", "1200.50", "-0.5", "a", "1"],
        ["002", "Bo; Ltd", "1100", "-0.4", "a", "1"],
        ["003", "Cy", "", "0.1", "b", ""],
        ["004", "Di", "9000.25", "3.5", "b", "2"],
        ["005", "Ed", "9100", "3.25", "b", "2"],
    ]
    assert list(rows[0])[4:] == [
        "input_cluster",
        "cluster",
        "membership_1",
        "membership_2",
        "profile",
    ]
    assert float(rows[0]["membership_1"]) + float(rows[0]["membership_2"]) == pytest.approx(1)
    centers = [float(row["Umsatz"]) for row in rows_of(out / "sales_centers.csv")]
    np.testing.assert_allclose(centers, [1150.25, 9050.125], rtol=1e-3)
    record = json.loads((out / "sales_result.json").read_text())
    assert (record["format_version"], record["rows"], record["unassigned"]) == (1, 5, 1)
    assert (out / "sales_qc.png").read_bytes().startswith(b"\x89PNG")

    again = run("cluster", table, "-o", out, "-c", 2)
    assert (again.code, again.out) == (1, "")
    assert "--overwrite" in again.err


def test_searching_with_another_distance_and_noise(run, samples, tmp_path):
    options = ["-c", "2-4", "-m", "search", "--distance", "gustafson-kessel", "--noise", "-q"]
    options += ["--exclude", "live_share"]
    outcome = run("cluster", samples / "simulated_viewers.csv", "-o", tmp_path, *options)
    assert (outcome.code, outcome.err) == (0, "")
    assert "* 3 clusters at m" in outcome.out
    record = json.loads((tmp_path / "simulated_viewers_result.json").read_text())
    assert len(record["selection"]["candidates"]) == 21
    assert record["carried"]["live_share"] == "excluded"
    assert record["classes"][-1]["name"] == "noise"


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("-c many", 2, "-c takes"),
        ("-c 0", 2, "n_clusters must be"),
        ("-c 2 -m soft", 2, "-m takes"),
        ("-c 2 -m 0.5", 2, "m must be"),
        ("-c 9", 1, "sales.csv: There are 4 samples"),
        ("-c 2 --columns Gewinn", 1, "no column 'Gewinn'"),
    ],
)
def test_refusals_are_one_line_and_write_nothing(run, table, tmp_path, options, code, message):
    outcome = run("cluster", table, "-o", tmp_path / "out", *options.split())
    assert outcome.code == code
    assert message in outcome.err.splitlines()[-1]
    assert not (tmp_path / "out").exists()
