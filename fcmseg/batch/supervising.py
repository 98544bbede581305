"""Seeing every case through: what to do after each outcome."""

import logging
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Protocol

from fcmseg.batch.records import Record
from fcmseg.batch.task import Outcome, Task, record_failure
from fcmseg.core.progress import track
from fcmseg.errors import OptionError

log = logging.getLogger("fcmseg")

_ENOUGH_REFUSALS = 3  # in the same words, with no success, to blame the options and stop


class Pool(Protocol):
    def outcomes(
        self, tasks: Sequence[Task], *, alone: bool = False
    ) -> Generator[tuple[Task, Outcome]]: ...


class Supervisor:
    """Until a case succeeds, the command itself may be at fault, which must cost no result."""

    def __init__(self, tasks: Sequence[Task], *, is_whole_batch: bool) -> None:
        self.done: list[str] = []
        self.failures: dict[str, Record] = {}
        self._open = {task.case.stem: task for task in tasks}
        self._total = len(tasks)
        self._is_proven = not is_whole_batch
        self._held: list[tuple[Task, Outcome]] = []

    def run(self, pool: Pool) -> None:
        with closing(self._final_outcomes(pool)) as outcomes:
            for task, outcome in track(outcomes, "Segmenting", self._total):
                for message in outcome.messages:
                    log.debug("%s: %s", task.case.id, message)
                self._is_proven |= outcome.error is None
                if outcome.kind != "refused" and task.earlier is None:
                    self._settle(task, outcome)  # it has no results to lose
                else:
                    self._held.append((task, outcome))
                while self._is_proven and self._held:
                    self._settle(*self._held.pop(0))
                self._check_options()
        errors = Counter(outcome.error for _, outcome in self._held)
        for task, outcome in self._held:
            self._settle(task, outcome, is_own_fault=errors[outcome.error] == 1)

    def given_up(self) -> dict[str, Record]:
        """The failures, with the cases that a stopped run leaves unfinished."""
        unfinished = {}
        for stem, task in self._open.items():
            task.folder.tidy(stem)
            if not task.is_finished(task.folder.record(stem), read=False):
                error = "the batch stopped before this case was done; run the same command again."
                unfinished[stem] = task.record("failed", error=error)
        return unfinished | self.failures

    def _final_outcomes(self, pool: Pool) -> Generator[tuple[Task, Outcome]]:
        """A case that another job has, or that crashed, gets a second turn at the end."""
        again = []
        with closing(pool.outcomes(list(self._open.values()))) as outcomes:
            for task, outcome in outcomes:
                if outcome.kind == "crashed":
                    log.info("%s lost its worker, and will be tried again alone.", task.case.id)
                if outcome.kind in ("busy", "crashed"):
                    again.append(replace(task, wait=True))
                else:
                    yield task, outcome
        yield from pool.outcomes(again, alone=True)

    def _check_options(self) -> None:
        """Options that fit no case are wrong usage."""
        refusals = [outcome.error for _, outcome in self._held if outcome.kind == "refused"]
        alike = len(refusals) >= _ENOUGH_REFUSALS and len(set(refusals)) == 1
        if alike or len(refusals) == self._total:
            raise OptionError(refusals[0])

    def _settle(self, task: Task, outcome: Outcome, *, is_own_fault: bool = True) -> None:
        case = task.case
        del self._open[case.stem]
        count = f"[{self._total - len(self._open)}/{self._total}]"
        if outcome.error is None:
            self.done += [case.id] * (outcome.kind == "done")
            log.info("%s %s: %s", count, case.id, outcome.kind)
            return
        log.warning("%s %s failed: %s", count, case.id, outcome.error)
        seconds = outcome.seconds and round(outcome.seconds, 3)
        self.failures[case.stem] = task.record("failed", error=outcome.error, seconds=seconds)
        if is_own_fault or task.earlier is None:
            with suppress(OSError):  # on a full disk: this run reports it, and the next retries
                record_failure(task, self.failures[case.stem])
