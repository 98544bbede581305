"""Whether a case's record still vouches for its files."""

import os
from pathlib import Path
from typing import Any

from fcmseg.batch.cases import Case, absolute
from fcmseg.batch.fingerprints import digest, stamp
from fcmseg.batch.records import Folder, Record

FINISHED = "finished"


def state_of(
    case: Case, settings: dict[str, Any], record: Record | None, folder: Folder, *, read: bool
) -> str:
    """FINISHED, or why the case must run. Unless `read`, a touched input counts as changed."""
    if record is None:
        return "new"
    if record.status != "ok":
        return "failed before" if record.status == "failed" else "interrupted"
    if record.settings != settings:
        return "settings changed"
    if case.problem or not has_same_inputs(case, record, read=read):
        return "inputs changed"
    if any(size_of(folder.path / name) != size for name, size in record.files.items()):
        return "outputs changed"
    return FINISHED


def has_same_inputs(case: Case, record: Record, *, read: bool) -> bool:
    try:
        paths = every_input(case, record.companions)
        return stamp(paths) == record.stamp or (read and digest(paths) == record.digest)
    except OSError:
        return False


def every_input(case: Case, companions: list[str]) -> list[Path]:
    return [*case.inputs, *(absolute(case.images[0].parent / name) for name in companions)]


def companions_of(case: Case, opened: list[Path]) -> list[str]:
    """What was opened without being named, such as the .img of a .hdr."""
    named = set(case.inputs)
    others = {path for path in map(absolute, opened) if named.isdisjoint([path, *path.parents])}
    return sorted(os.path.relpath(path, case.images[0].parent) for path in others)


def size_of(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None
