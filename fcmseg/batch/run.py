"""A batch from start to end: plan, run, summarise."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fcmseg.batch.cases import Case, absolute, as_list
from fcmseg.batch.derivatives import check_root, describe_dataset
from fcmseg.batch.finding import find_cases
from fcmseg.batch.freshness import FINISHED
from fcmseg.batch.naming import Names
from fcmseg.batch.patterns import take_patterns
from fcmseg.batch.records import Folder, Record
from fcmseg.batch.settings import Settings
from fcmseg.batch.summary import LOOKUP, REPORT, SUMMARY, still_stands, write_summary
from fcmseg.batch.supervising import Pool, Supervisor
from fcmseg.batch.task import Task
from fcmseg.batch.workers import LocalPool, jobs_in_memory, share_cores
from fcmseg.core.threads import thread_count
from fcmseg.errors import OptionError
from fcmseg.io.atomic import PathLike, check_free

log = logging.getLogger("fcmseg")


@dataclass(frozen=True, repr=False)
class Batch:
    """What a batch did, or in a dry run would do.

    Attributes
    ----------
    plan
        Each case of this run, and what was found at the start: "finished", or why it had to run.
    rows
        The rows of `summary.csv`, ready for `pandas.DataFrame`. They cover the whole folder.
    failed
        The error of each case of this run that failed, by its id.
    done
        The ids of the cases that this run segmented.
    """

    output: Path
    plan: list[tuple[Case, str]]
    rows: list[dict[str, Any]]
    failed: dict[str, str]
    done: list[str]

    @property
    def summary(self) -> Path:
        return self.output / SUMMARY

    @property
    def report(self) -> Path:
        return self.output / REPORT

    def __repr__(self) -> str:
        return f"<Batch of {len(self.plan)} cases in {self.output}: {len(self.failed)} failed>"


def run_batch(
    job: Literal["brain", "segment"],
    inputs: Any,
    output: PathLike,
    *,
    jobs: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    timeout: float | None = None,
    participants: str | Sequence[str] = (),
    encoding: str = "utf-8",
    overwrite: bool = False,
    dry_run: bool = False,
    random_state: int = 0,
    **options: Any,
) -> Batch:
    """Segment many cases into one folder, skipping those that it already holds.

    A case that fails raises nothing: it is in `Batch.failed`, the summary and the report.

    Parameters
    ----------
    job
        "brain" runs `segment_brain` on each case, and "segment" runs `segment`.
    inputs
        Files, globs, folders, manifests, or one BIDS dataset. An item that is itself a list
        holds the channels of one case.
    jobs, threads
        Cases at a time, and threads for each. By default they fill the usable cores, with no
        more jobs than there are gigabytes of memory.
    scheduler
        The address of a Dask scheduler, or a client. Its workers must see the same files.
    timeout
        Seconds after which a case is given up.
    participants
        Labels to pick from a BIDS dataset.
    encoding
        Of a manifest.
    overwrite
        Redo finished cases, and replace files that no batch wrote.
    dry_run
        Only make the plan.
    options
        Keywords of the job and of `Segmentation.save`. Those that name files (`mask`, `reference`,
        `priors`, `train`, `model`) take patterns, such as "{dir}/{stem}_mask.nii.gz".
    """
    _check_limits(jobs=jobs, threads=threads, timeout=timeout)
    patterns = take_patterns(options)
    settings = Settings.checked(job, options | {"random_state": random_state})
    folder = Folder(absolute(output))
    records = folder.records()
    cases = find_cases(
        [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs),
        output=folder.path,
        written=_written(folder, records),
        patterns=patterns,
        settings=settings,
        participants=as_list(participants),
        encoding=encoding,
    )
    _check_output(folder, cases, settings, overwrite)
    cases = Names(folder, records).given_to(cases) if dry_run else _enrolled(cases, folder, records)
    tasks = list(_tasks(cases, settings, folder, records, overwrite))
    states = [task.state(records.get(task.case.stem), read=dry_run) for task in tasks]
    plan = list(zip(cases, states, strict=True))
    if dry_run:
        return Batch(folder.path, plan, [], {c.id: c.problem for c in cases if c.problem}, [])

    pending = [task for task, state in zip(tasks, states, strict=True) if state != FINISHED]
    log.info(
        "%d cases: %d finished, %d to do.", len(tasks), len(tasks) - len(pending), len(pending)
    )
    supervisor = Supervisor(pending, is_whole_batch=len(pending) == len(tasks))
    if pending:
        with _pool(len(pending), jobs, threads, scheduler, timeout) as pool:
            _supervise(supervisor, pool, folder)
    rows = _summarise(folder, supervisor.failures)
    failed = {record.id: record.error or "" for record in supervisor.failures.values()}
    return Batch(folder.path, plan, rows, failed, supervisor.done)


def _check_limits(**limits: float | None) -> None:
    for name, value in limits.items():
        if value is not None and not value > 0:
            raise OptionError(f"{name} must be above 0, not {value}.")


def _written(folder: Folder, records: dict[str, Record]) -> set[Path]:
    names = [name for record in records.values() for name in record.files]
    return {folder.path / name for name in (*names, SUMMARY, REPORT)} if records else set()


def _check_output(folder: Folder, cases: list[Case], settings: Settings, overwrite: bool) -> None:
    names = [SUMMARY, REPORT]
    if cases[0].bids_folder:
        if settings.options.get("format", "nii") not in ("nii", "nii.gz"):
            raise OptionError("BIDS derivatives are NIfTI files; leave out --format.")
        check_root(folder.path)
        names.append(LOOKUP)
    # Looked for first: another job may make the state, and then the summary, at any moment.
    present = [name for name in names if (folder.path / name).exists()]
    manifests = {case.origin for case in cases if case.origin}
    check_free(folder.path, present, overwrite=overwrite or folder.state.exists(), inputs=manifests)


def _enrolled(cases: list[Case], folder: Folder, records: dict[str, Record]) -> list[Case]:
    """The cases under the names that the folder now keeps for them."""
    with folder.lock():
        names = Names(folder, records)
        cases = names.given_to(cases)
        names.save()
        _forget_withdrawn(cases, folder, records)
        if cases[0].bids_folder and cases[0].origin:
            describe_dataset(folder.path, cases[0].origin)
    return cases


def _forget_withdrawn(cases: list[Case], folder: Folder, records: dict[str, Record]) -> None:
    """A failure that was taken off its manifest leaves the summary too."""
    manifests = {str(case.origin) for case in cases if case.origin and not case.bids_folder}
    for stem in records.keys() - {case.stem for case in cases}:
        if records[stem].origin in manifests and not records[stem].files:
            folder.forget(stem)


def _tasks(
    cases: list[Case],
    settings: Settings,
    folder: Folder,
    records: dict[str, Record],
    overwrite: bool,
) -> Iterator[Task]:
    for case in cases:
        record = records.get(case.stem)
        yield Task(case, settings, folder, overwrite, record.time if record else None)


def _pool(
    pending: int, jobs: int | None, threads: int | None, scheduler: Any, timeout: float | None
) -> AbstractContextManager[Pool]:
    if scheduler is not None:
        from fcmseg.batch.cluster import cluster_pool

        return cluster_pool(scheduler, jobs, threads, timeout)
    at_once = pending if jobs else min(pending, jobs_in_memory())
    fitted = share_cores(thread_count(), at_once, jobs, threads)
    log.info("Running %d job(s) of %d thread(s).", *fitted)
    return nullcontext(LocalPool(*fitted, timeout))


def _supervise(supervisor: Supervisor, pool: Pool, folder: Folder) -> None:
    with folder.lock():  # if this run is killed, the last one's summary must not speak for it
        for name in (SUMMARY, REPORT):
            (folder.path / name).unlink(missing_ok=True)
    try:
        supervisor.run(pool)
    except BaseException as error:
        with suppress(OSError):
            _summarise(folder, {} if isinstance(error, OptionError) else supervisor.given_up())
        raise


def _summarise(folder: Folder, failures: dict[str, Record]) -> list[dict[str, Any]]:
    with folder.lock():
        standing = {
            stem: one for stem, one in folder.records().items() if still_stands(one, folder)
        }
        records = sorted((standing | failures).values(), key=lambda one: _natural_order(one.id))
        return write_summary(folder, records) if records else []


def _natural_order(name: str) -> list[Any]:
    """`case2` before `case10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
