"""Turning a case's files into BIDS derivatives, and describing the dataset that they make."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fcmseg import __version__
from fcmseg.batch.cases import Case
from fcmseg.batch.records import json_text, publish
from fcmseg.errors import OutputExistsError

BIDS_VERSION = "1.10.0"
_DESCRIPTION = "dataset_description.json"
_ABBREVIATIONS = {"csf": "CSF", "gm": "GM", "wm": "WM", "lesion": "L"}  # the standard's own
# BIDS has no names for these files, so the validator is told to pass over them.
_OUTSIDE_BIDS = (
    "summary.csv",
    "report.html",
    "*_qc.png",
    "*_result.json",
    "*_model.json",
    "*_bias*",
    "*_corrected*",
    "*_uncertainty.*",
    "*.old",
)
_IN_PLACE = {"SpatialReference": "orig", "Manual": False}
_README = f"""\
Fuzzy c-means segmentations made by fcmseg {__version__}.

*_dseg.nii.gz holds each voxel's likeliest class, as dseg.tsv names them, and *_probseg.nii.gz the
probability of one class. summary.csv has a row for each scan. report.html shows the cohort, and
the settings.
"""


def check_root(output: Path) -> None:
    """Refuse to write into a dataset that something else made, the source among them."""
    if not (output / _DESCRIPTION).exists():
        return
    with suppress(ValueError, LookupError, TypeError):
        if json.loads((output / _DESCRIPTION).read_bytes())["GeneratedBy"][0]["Name"] == "fcmseg":
            return
    raise OutputExistsError(
        f"{output} is another BIDS dataset; write to {output / 'derivatives' / 'fcmseg'} instead."
    )


def describe_dataset(output: Path, source: Path) -> None:
    """Write the top-level files that are not there yet. Users may add to them."""
    inside = output.is_relative_to(source)
    description = {
        "Name": "fcmseg segmentations",
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "fcmseg", "Version": __version__}],
        "DatasetLinks": {"raw": os.path.relpath(source, output) if inside else source.as_uri()},
    }
    texts = {
        "README": _README,
        ".bidsignore": "".join(f"{pattern}\n" for pattern in _OUTSIDE_BIDS),
        "dseg.json": json_text({"Description": "The likeliest class.", **_IN_PLACE}),
        _DESCRIPTION: json_text(description),
    }
    for name, text in texts.items():
        if not (output / name).exists():
            publish(output / name, text)


def lookup_table(classes: Iterable[Mapping[str, Any]]) -> str:
    """The text of a `dseg.tsv`."""
    by_code = {one["code"]: one for one in classes}
    rows = [
        (str(code), " ".join(one["name"].split()), _label(one["key"]), one["color"].lower())
        for code, one in sorted(by_code.items())
    ]
    return "".join(
        "\t".join(row) + "\n" for row in [("index", "name", "abbreviation", "color"), *rows]
    )


def as_derivatives(case: Case, saved: Sequence[Path], result: dict[str, Any]) -> list[Path]:
    """Rename the saved files and add their sidecars. The result's record stays last."""
    assert case.origin is not None
    sources = [f"bids:raw:{image.relative_to(case.origin).as_posix()}" for image in case.images]
    shared = {"Sources": sources, **_IN_PLACE}
    names = {one["key"]: one["name"] for one in result["classes"]}
    paths = []
    for path in saved:
        end, _, extension = path.name.removeprefix(f"{case.stem}_").partition(".")
        stem, sidecar = _derivative(case.stem, end, names)
        if sidecar:
            paths.append(path.with_name(f"{stem}.json"))
            paths[-1].write_text(json_text(sidecar | shared), encoding="utf-8")
        if end == "labels":
            paths.append(path.with_name(f"{stem}.tsv"))
            paths[-1].write_text(lookup_table(result["classes"]), encoding="utf-8")
        paths.append(path.rename(path.with_name(f"{stem}.{extension}")))
    listed = result | {"files": [path.name for path in paths]}
    paths[-1].write_text(json_text(listed), encoding="utf-8")
    return paths


def _derivative(stem: str, end: str, names: Mapping[str, str]) -> tuple[str, dict[str, Any]]:
    """A file's name without its extension and, if BIDS knows its kind, its sidecar."""
    start, _, variant = stem.partition("_desc-")  # which comes last, after the label
    if end == "labels":
        return f"{stem}_dseg", {"Description": "The likeliest class."}
    if end == "mask":
        sidecar = {"Description": "The voxels that were segmented.", "Type": "Brain"}
        return f"{start}_desc-{variant + 'Brain' if variant else 'brain'}_mask", sidecar
    if end.startswith("prob_"):
        key = end.removeprefix("prob_")
        entities = f"{start}_label-{_label(key)}" + (f"_desc-{variant}" if variant else "")
        return f"{entities}_probseg", {"Description": f"Probability: {names[key]}."}
    return f"{stem}_{end}", {}


def _label(key: str) -> str:
    return _ABBREVIATIONS.get(key, re.sub(r"[^A-Za-z0-9]", "", key))
