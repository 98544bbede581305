"""Telling whether files have changed: at a glance where possible, else by their content."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from fcmseg.batch.records import STATE


def stamp(paths: Iterable[Path]) -> str:
    """Changes whenever a file is written, copied or moved. Reads no file."""
    summary = hashlib.sha256()
    for file in _files(paths):
        status = os.stat(file)  # noqa: PTH116
        # Tools can set the modification time back, but not the change time.
        summary.update(
            repr((file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
        )
    return summary.hexdigest()


def digest(paths: Iterable[Path]) -> str:
    """Changes only with the files' content."""
    summary = hashlib.sha256()
    for file in _files(paths):
        with open(file, "rb") as stream:  # noqa: PTH123
            summary.update(hashlib.file_digest(stream, "sha256").digest())
    return summary.hexdigest()


def _files(paths: Iterable[Path]) -> Iterator[str]:
    """As text, since a cohort of DICOM folders has 200,000 and a Path costs as much as a stat."""
    for path in paths:
        if not path.is_dir():
            yield str(path)
        for parent, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if _is_input(parent, name))
            yield from (f"{parent}/{name}" for name in sorted(names) if name[0] != ".")


def _is_input(parent: str, name: str) -> bool:
    return name[0] != "." and not Path(parent, name, STATE).exists()
