"""What an output folder remembers of each case, and the locks that let jobs share it."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from shutil import rmtree
from typing import Any, Literal

from filelock import FileLock, Timeout

from fcmseg.errors import InputError
from fcmseg.io.atomic import staged, writing

FORMAT_VERSION = 1
STATE = ".fcmseg"


@dataclass(frozen=True, kw_only=True)
class Record:
    """The last thing that happened to a case. It alone says that a case is finished.

    Attributes
    ----------
    status
        "writing" while the files move into place: they are the batch's own, but not yet whole.
    files
        The size of each file that the batch has written, by its path in the output folder.
    file_digests
        Their content, by which a file that someone has corrected is told before it is replaced.
    companions
        Files that the readers opened besides the inputs, from the first image's folder.
    """

    id: str
    status: Literal["ok", "failed", "writing"]
    images: list[str]
    origin: str | None = None  # the manifest or BIDS dataset that lists it
    settings: dict[str, Any] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    file_digests: dict[str, str] = field(default_factory=dict)
    companions: list[str] = field(default_factory=list)
    stamp: str = ""
    digest: str = ""
    error: str | None = None
    seconds: float | None = None
    result: dict[str, Any] | None = None
    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Folder:
    """An output folder. A case's record and files change only under that case's lock."""

    path: Path

    @property
    def state(self) -> Path:
        return self.path / STATE

    def record(self, stem: str) -> Record | None:
        stored = read_stored(self._record_path(stem))
        if stored is None or stored.keys() != {one.name for one in fields(Record)}:
            return None
        return Record(**stored)

    def records(self) -> dict[str, Record]:
        stems = sorted(path.stem for path in (self.state / "cases").glob("*.json"))
        return {stem: record for stem in stems if (record := self.record(stem))}

    def keep(self, stem: str, record: Record) -> None:
        store(self._record_path(stem), vars(record))

    def forget(self, stem: str) -> None:
        self._record_path(stem).unlink(missing_ok=True)

    def scratch(self, stem: str) -> Path:
        return self.state / "unfinished" / stem

    def tidy(self, stem: str) -> None:
        """Clear away what a stopped worker left half written."""
        if self.scratch(stem).exists():
            with self.claim(stem):
                pass

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The lock on what all cases share: their names, the summary and the report."""
        with writing(self.path), FileLock(self.state / "folder.lock"):
            yield

    @contextmanager
    def claim(self, stem: str, *, wait: bool = False) -> Iterator[bool]:
        """Whether the case is now this process's. The system frees the lock if its holder dies."""
        lock = FileLock(self.state / "locks" / f"{stem}.lock")
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            yield False
            return
        try:
            rmtree(self.scratch(stem), ignore_errors=True)
            yield True
        finally:
            rmtree(self.scratch(stem), ignore_errors=True)
            lock.release()

    def _record_path(self, stem: str) -> Path:
        return self.state / "cases" / f"{stem}.json"


def read_stored(path: Path) -> dict[str, Any] | None:
    """None if the file is absent, or was torn by a power cut."""
    try:
        stored = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    if stored.pop("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer fcmseg; upgrade, or use another folder.")
    return stored


def store(path: Path, content: dict[str, Any]) -> None:
    publish(path, json_text({"format_version": FORMAT_VERSION, **content}))


def publish(path: Path, text: str) -> None:
    with staged(path.parent, [path.name], overwrite=True) as scratch:
        (scratch / path.name).write_text(text, encoding="utf-8")


def json_text(content: object) -> str:
    return json.dumps(content, indent=2) + "\n"
