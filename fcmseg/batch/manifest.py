"""A table with a row for each case: id, images, mask, reference."""

import glob
import logging
import os
import re
from pathlib import Path

from fcmseg.batch.cases import Case, absolute
from fcmseg.errors import InputError
from fcmseg.io.formats import is_image_name, shared_stem, stem_of
from fcmseg.io.tables.reader import read_table, read_text

log = logging.getLogger("fcmseg")

_CONTRASTS = r"(t1|t2|pd|flair)w?"
# What people call each column, in lower case, without punctuation or a final "path" or "file".
_TITLES = {
    "id": r"(case|subject|participant|patient|scan|scene)?(id)?|name",
    "image": rf"(images?|scans?|inputs?|channel|band|path|file|filename)\d*|{_CONTRASTS}(image)?",
    "mask": r"(brain)?masks?",
    "reference": r"references?|ref|labels|(ground)?truth",
    "volume": r"volume",
}
_REFERENCE_IF_FILES = r"label(map)?|seg(mentation)?s?|gt|annotations?"  # else a diagnosis, say


def read_manifest(path: Path, encoding: str) -> list[Case]:
    """Paths start from the manifest's own folder."""
    rows = _bare_list(path, encoding) or read_table(path, encoding=encoding).records()
    columns = _columns(rows[0][1], path.name)
    cases: list[Case] = []
    first_rows: dict[str, int] = {}
    for number, row in rows:
        case = _case(row, columns, path, number)
        if first_rows.setdefault(case.identity, number) != number:
            raise InputError(
                f"{path.name}: rows {first_rows[case.identity]} and {number} are both "
                f"{case.id!r}; give each case an id of its own."
            )
        cases.append(case)
    return cases


def _bare_list(path: Path, encoding: str) -> list[tuple[int, dict[str, str]]]:
    """The rows of a file of images alone, whose separators part channels and not columns."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return []
    lines = enumerate(map(str.strip, read_text(path, encoding).splitlines()), 1)
    rows = [(number, line) for number, line in lines if line]
    first = rows[0][1] if rows else ""
    if not re.search(r"[,;|\t]", first) and re.fullmatch(_TITLES["image"], _word(first)):
        return [(number, {first: line}) for number, line in rows[1:]]
    named = _paths(first, path.parent)
    if named and all(map(os.path.exists, named)):  # no header, as `ls` writes it
        return [(number, {"images": line}) for number, line in rows]
    return []


def _word(title: str) -> str:
    return re.sub(r"(?<=.)(paths?|files?|filenames?)$", "", re.sub(r"[\W_]", "", title.lower()))


def _columns(first: dict[str, str], name: str) -> dict[str, list[str]]:
    """The titles that play each role, from the first row."""
    titles = list(first)
    columns: dict[str, list[str]] = {role: [] for role in _TITLES}
    likely = []
    for title in titles:
        roles = [role for role, words in _TITLES.items() if re.fullmatch(words, _word(title))]
        holds_files = is_image_name(Path(first[title]))
        if roles and _word(title):  # "scan" may head ids or files: its first cell tells which
            columns[roles[-1] if holds_files or len(titles) == 1 else roles[0]].append(title)
        elif holds_files and re.fullmatch(_REFERENCE_IF_FILES, _word(title)):
            likely.append(title)
    columns["reference"] = columns["reference"] or likely
    if not columns["image"]:
        raise InputError(
            f"{name} has no column called images (it has {', '.join(titles[:8])}); "
            "start it with the header id,images,mask,reference."
        )
    for role in ("mask", "reference", "volume"):
        if len(columns[role]) > 1:
            raise InputError(
                f"{name} has two {role} columns ({', '.join(columns[role])}); keep one."
            )
    columns["id"] = sorted(columns["id"], key=lambda title: _word(title) != "id")[:1]
    if unused := [t for t in titles if not any(t in found for found in columns.values())]:
        log.info("%s: not using the columns %s.", name, ", ".join(unused))
    return columns


def _case(row: dict[str, str], columns: dict[str, list[str]], manifest: Path, number: int) -> Case:
    cells = {role: row[titles[0]] for role, titles in columns.items() if titles and row[titles[0]]}
    images = [path for title in columns["image"] for path in _paths(row[title], manifest.parent)]
    files = {
        role: _path(cells[role], manifest.parent)
        for role in ("mask", "reference")
        if cells.get(role, "-").lower() not in ("-", "na", "n/a", "nan", "none")
    }
    options: dict[str, object] = {}
    problem = None if images else f"{manifest.name}: row {number} names no image; fill it in."
    named = [re.match(_CONTRASTS, _word(title)) for title in columns["image"] if row[title]]
    if all(named) and len(named) == len(images):
        options["contrast"] = [found[1] for found in named if found]
    if "volume" in cells and cells["volume"].isdecimal():
        options["volume"] = int(cells["volume"])
    elif "volume" in cells:
        problem = f"{manifest.name}: the volume in row {number} is not a whole number; mend it."
    listed_as = cells.get("id") or (None if images else f"row_{number}")
    return Case(
        id=listed_as or shared_stem([stem_of(image) for image in images]),
        images=tuple(images),
        files=files,
        options=options,
        origin=manifest,
        listed_as=listed_as,
        problem=problem,
    )


def _paths(cell: str, folder: Path) -> list[Path]:
    """A cell may list channels, with whichever separator is not part of their names, or a glob."""
    for separator in (None, r"[;|\n]", r"[;|\n,]", r"[;|,\s]"):
        parts = re.split(separator, cell) if separator else [cell]
        paths = [_path(part, folder) for part in parts if part.strip()]
        if all(map(os.path.exists, paths)):
            return paths
    if matches := glob.glob(cell, root_dir=folder):  # noqa: PTH207
        return [_path(match, folder) for match in sorted(matches)]
    return [_path(part, folder) for part in re.split(r"[;|\n]", cell) if part.strip()]


def _path(text: str, folder: Path) -> Path:
    """As typed or pasted: perhaps in quotes, or with the backslashes of Windows."""
    text = text.strip().strip('"').replace("\\", "/")
    return absolute(text if text.startswith("~") else folder / text)
