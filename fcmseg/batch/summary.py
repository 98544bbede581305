"""The cohort's table and report, built from the cases' records alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fcmseg.batch.derivatives import lookup_table
from fcmseg.batch.freshness import size_of
from fcmseg.batch.records import Folder, Record
from fcmseg.io.atomic import staged

SUMMARY, REPORT, LOOKUP = "summary.csv", "report.html", "dseg.tsv"


def still_stands(record: Record, folder: Folder) -> bool:
    """Whether a case of another run belongs in the summary: the user may have removed it."""
    if record.status == "failed":
        return bool(record.origin) or all(Path(image).exists() for image in record.images)
    return record.status == "ok" and all(size_of(folder.path / name) for name in record.files)


def write_summary(folder: Folder, records: Sequence[Record]) -> list[dict[str, Any]]:
    """Write the table and the report. Returns the table's rows."""
    from fcmseg.io.tables.writer import write_csv
    from fcmseg.report.cohort import render_report
    from fcmseg.report.cohort_measures import Entry, outliers

    entries = [
        Entry(one.id, one.result, one.error, one.seconds, _picture(one), one.settings)
        for one in records
    ]
    unusual = outliers(entries)
    rows = _rows(records, unusual)
    texts = {REPORT: render_report(entries, unusual)}
    if in_bids := [r.result for r in records if r.result and "/" in next(iter(r.files))]:
        texts[LOOKUP] = lookup_table(one for result in in_bids for one in result["classes"])
    with staged(folder.path, [*texts, SUMMARY], overwrite=True) as scratch:
        write_csv(scratch / SUMMARY, rows)
        for name, text in texts.items():
            (scratch / name).write_text(text, encoding="utf-8", errors="backslashreplace")
    return rows


def _picture(record: Record) -> str | None:
    pictures = (name for name in record.files if name.endswith("_qc.png"))
    return next(pictures, None) if record.result else None


def _rows(records: Sequence[Record], unusual: Mapping[str, list[str]]) -> list[dict[str, Any]]:
    """Every row has every column."""
    sizes = [_sizes(record.result) if record.result else {} for record in records]
    scores = [_scores(record.result) if record.result else {} for record in records]
    blanks = dict.fromkeys(name for figures in (*sizes, *scores) for name in figures)
    return [
        {"id": record.id, "status": record.status, "error": record.error}
        | (blanks | own_sizes | own_scores)
        | {
            "seconds": record.seconds,
            "outlier": "; ".join(unusual.get(record.id, ())) or None,
            "warnings": " ".join((record.result or {}).get("warnings", ())) or None,
            "images": ";".join(record.images),
        }
        for record, own_sizes, own_scores in zip(records, sizes, scores, strict=True)
    ]


def _column(key: str) -> str:
    return f"class_{key}" if key.isdecimal() else key


def _sizes(result: Mapping[str, Any]) -> dict[str, float]:
    amounts = {_column(one["key"]): one["size"] for one in result["classes"]}
    amounts["total"] = result["total"]
    return {f"{name}_{result['unit'].lower()}": _rounded(size) for name, size in amounts.items()}


def _scores(result: Mapping[str, Any]) -> dict[str, float]:
    if not (scores := result["scores"]):
        return {}
    # After matching, the scores are by the reference's codes, which are not the classes'.
    keys = {} if scores["matching"] else {str(one["code"]): one["key"] for one in result["classes"]}
    each = {
        f"{measure}_{keys.get(code, code)}": row[measure]
        for measure in ("dice", "hd95")
        for code, row in scores["labels"].items()
    }
    figures = {"mean_dice": scores["mean_dice"], "accuracy": scores["accuracy"], **each}
    return {name: _rounded(value) for name, value in figures.items() if value is not None}


def _rounded(value: float) -> float:
    return float(f"{value:.9g}") if isinstance(value, float) else value
