"""Doing one case, so that whenever the process dies its record tells the truth."""

import json
import logging
import os
import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fcmseg.batch.cases import Case
from fcmseg.batch.derivatives import as_derivatives
from fcmseg.batch.fingerprints import digest, stamp
from fcmseg.batch.freshness import FINISHED, companions_of, every_input, state_of
from fcmseg.batch.records import Folder, Record
from fcmseg.batch.settings import Settings
from fcmseg.errors import FcmsegError, InputError, OptionError, UnavailableError
from fcmseg.io.atomic import check_free, writing

log = logging.getLogger("fcmseg")

_SUMMARISED = ("unit", "total", "classes", "scores", "warnings", "contrast", "whole_head")


class Outcome(NamedTuple):
    """How a task ended. "busy": another job has the case. "refused": the options do not fit it."""

    kind: Literal["done", "skipped", "busy", "failed", "refused", "crashed"]
    error: str | None = None
    seconds: float | None = None
    messages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    case: Case
    settings: Settings
    folder: Folder
    overwrite: bool = False
    earlier: float | None = None  # the time of the record that was there when the run began
    wait: bool = False  # for another job that has the case

    @property
    def target(self) -> Path:
        return self.folder.path / (self.case.bids_folder or "")

    def is_finished(self, record: Record | None, *, read: bool) -> bool:
        return self.state(record, read=read) == FINISHED

    def state(self, record: Record | None, *, read: bool) -> str:
        if record and self.overwrite and record.time == self.earlier:
            return "overwrite"
        return state_of(self.case, self.settings.of(self.case), record, self.folder, read=read)

    def record(self, status: Literal["failed", "writing"], **facts: Any) -> Record:
        case = self.case
        return Record(
            id=case.id,
            status=status,
            images=list(map(str, case.images)),
            origin=str(case.origin) if case.origin else None,
            settings=self.settings.of(case),
            **facts,
        )


def attempt(task: Task) -> Outcome:
    """Never raises: whatever goes wrong is this case's alone."""
    start = time.perf_counter()
    try:
        return Outcome(_claimed(task))
    except (FcmsegError, OSError) as error:
        message, refused = str(error), isinstance(error, OptionError)
    except MemoryError:
        return Outcome("crashed", "it ran out of memory; use fewer jobs, or a larger machine.")
    except Exception as error:
        log.debug("%s", traceback.format_exc())
        message, refused = f"{type(error).__name__}: {error} (-v shows where)", False
    return Outcome("refused" if refused else "failed", message, time.perf_counter() - start)


def record_failure(task: Task, failure: Record) -> None:
    """Earlier results no longer stand for the case, but are not thrown away."""
    stem = task.case.stem
    with task.folder.claim(stem) as ours:
        earlier = task.folder.record(stem)
        if not ours or task.is_finished(earlier, read=False):
            return  # another job is trying it, or has succeeded
        if earlier and earlier.files:
            task.folder.keep(stem, replace(failure, files=earlier.files))
            _set_aside(task.folder, reversed(earlier.files))
        task.folder.keep(stem, failure)


def _claimed(task: Task) -> Literal["done", "skipped", "busy"]:
    case, folder = task.case, task.folder
    if not folder.state.is_dir():
        raise UnavailableError(f"a worker cannot see {folder.path}; use a shared file system.")
    with folder.claim(case.stem, wait=task.wait) as ours:
        if not ours:
            return "busy"
        earlier = folder.record(case.stem)
        if earlier and task.is_finished(earlier, read=True):
            fresh = stamp(every_input(case, earlier.companions))
            images = list(map(str, case.images))
            if fresh != earlier.stamp:  # copied or moved: next time, a glance will do
                folder.keep(case.stem, replace(earlier, stamp=fresh, images=images))
            return "skipped"
        _run(task, earlier)
        return "done"


def _run(task: Task, earlier: Record | None) -> None:
    case, start = task.case, time.perf_counter()
    if case.problem:
        raise InputError(case.problem)
    if missing := [path for path in case.inputs if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist; check the path.")
    if not (earlier and earlier.files):  # refuse before the fit what would be refused after it
        check_free(task.target, [f"{case.stem}_result.json"], overwrite=task.overwrite)
    before = stamp(case.inputs)
    result = task.settings.segment(case)
    # The stem names the files and titles the picture. `read` serves what is already in memory.
    result.image = replace(result.image, stem=case.stem, reader=result.image.read)
    saved = result.save(task.folder.scratch(case.stem), **task.settings.saving)
    facts = json.loads(saved[-1].read_bytes())
    if case.bids_folder:
        with writing(task.target):
            saved = as_derivatives(case, saved, facts)

    companions = companions_of(case, [*result.image.paths, *result.inputs])
    inputs = every_input(case, companions)
    files = {Path(case.bids_folder or "", path.name).as_posix(): path for path in saved}
    record = task.record(
        "writing",
        files={name: path.stat().st_size for name, path in files.items()},
        file_digests={name: digest([path]) for name, path in files.items()},
        companions=companions,
        stamp=stamp(inputs),
        digest=digest(inputs),
        result={key: facts.get(key) for key in _SUMMARISED},
        seconds=round(time.perf_counter() - start, 3),
    )
    if stamp(case.inputs) != before:
        raise InputError(f"an input of {case.id} changed while it was read; run the batch again.")
    with writing(task.target):
        _install(task, saved, record, earlier)


def _install(task: Task, saved: list[Path], record: Record, earlier: Record | None) -> None:
    folder, stem, target = task.folder, task.case.stem, task.target
    own = earlier.files if earlier else {}
    inputs = every_input(task.case, record.companions)
    foreign = [Path(name).name for name in record.files if name not in own]
    check_free(target, foreign, overwrite=task.overwrite, inputs=inputs)
    check_free(target, [Path(name).name for name in own], overwrite=True, inputs=inputs)
    if earlier and earlier.status == "ok":  # a map that someone has corrected is their work
        _set_aside(folder, _edited(folder, earlier))

    folder.keep(stem, replace(record, files=own | record.files))
    for name in reversed(own):  # <stem>_result.json goes first, and comes back last
        (folder.path / name).unlink(missing_ok=True)
    target.mkdir(parents=True, exist_ok=True)
    for path in saved:
        with path.open("rb+") as file:  # or a power cut could leave the record without the data
            os.fsync(file.fileno())
        path.replace(target / path.name)
    folder.keep(stem, replace(record, status="ok"))


def _edited(folder: Folder, record: Record) -> list[str]:
    present = (name for name in record.files if (folder.path / name).exists())
    return [name for name in present if digest([folder.path / name]) != record.file_digests[name]]


def _set_aside(folder: Folder, names: Iterable[str]) -> None:
    for name in names:
        if (folder.path / name).exists():
            ends = chain([".old"], (f".{number}.old" for number in count(2)))
            places = (folder.path / f"{name}{end}" for end in ends)
            (folder.path / name).replace(next(place for place in places if not place.exists()))
