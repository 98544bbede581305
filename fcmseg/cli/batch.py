"""`fcmseg batch`."""

import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from fcmseg.cli.brain import BrainOptions
from fcmseg.cli.options import Common, Output
from fcmseg.cli.results import Saving
from fcmseg.cli.segment import SegmentOptions
from fcmseg.cli.terminal import messages_to_stderr

if TYPE_CHECKING:
    from fcmseg.batch.run import Batch

batch = App(name="batch", help="Segment a cohort, on this machine or a Dask cluster.")


@Parameter(name="*", group="Cohort")
@dataclass(frozen=True, kw_only=True)
class Cohort:
    """Which cases a batch takes, and where it runs them.

    Parameters
    ----------
    mask
        One file, or a pattern such as `{dir}/{stem}_mask.nii.gz`. The other fields are
        {folder}, {prefix}, {id}, {subject} and {session}.
    reference
        Labels to score against: a file or a pattern, as for --mask.
    participants
        Labels to pick from a BIDS dataset, such as 01 02.
    encoding
        Text encoding of a manifest.
    jobs
        Cases at a time; by default one for each core. --threads is then for each job.
    scheduler
        Address of a Dask scheduler, whose workers see the same files.
    timeout
        Seconds after which a case is given up.
    dry_run
        Show the plan, and write nothing.
    """

    mask: str | None = None
    reference: str | None = None
    participants: Annotated[
        tuple[str, ...],
        Parameter(name=("--participant-label", "--participants"), consume_multiple=True),
    ] = ()
    encoding: str = "utf-8"
    jobs: Annotated[int | None, Parameter(alias="-j")] = None
    scheduler: str | None = None
    timeout: float | None = None
    dry_run: bool = False


@batch.command
def brain(
    inputs: list[str],
    /,
    *,
    output: Output,
    cohort: Cohort | None = None,
    options: BrainOptions | None = None,
    saving: Saving | None = None,
    common: Common | None = None,
) -> int:
    """Run `fcmseg brain` on every case. Run it again to resume.

    Parameters
    ----------
    inputs
        Files, globs, folders, DICOM folders, CSV manifests, or one BIDS dataset.
    """
    return _run("brain", inputs, output, cohort, common, _changed(options) | _changed(saving))


@batch.command
def segment(
    inputs: list[str],
    /,
    *,
    output: Output,
    cohort: Cohort | None = None,
    options: SegmentOptions | None = None,
    saving: Saving | None = None,
    common: Common | None = None,
) -> int:
    """Run `fcmseg segment` on every case. Run it again to resume.

    Parameters
    ----------
    inputs
        Files, globs, folders, DICOM folders, CSV manifests, or one BIDS dataset.
    """
    chosen = _changed(options or SegmentOptions()) | _changed(saving)
    return _run("segment", inputs, output, cohort, common, chosen)


def _changed(options: Any) -> dict[str, Any]:
    """What differs from the defaults, as in a call from Python: either resumes the other."""
    if options is None:
        return {}
    usual = asdict(type(options)())
    return {name: value for name, value in options.keywords().items() if value != usual.get(name)}


def _run(
    job: Literal["brain", "segment"],
    inputs: list[str],
    output: Output,
    cohort: Cohort | None,
    common: Common | None,
    options: dict[str, Any],
) -> int:
    from fcmseg.batch.run import run_batch

    cohort, common = cohort or Cohort(), common or Common()
    running: dict[str, Any] = {
        "threads": common.threads,
        "overwrite": common.overwrite,
        "random_state": common.seed,
    }
    with messages_to_stderr(quiet=common.quiet, verbose=common.verbose), _stopping_tidily():
        outcome = run_batch(job, inputs, output, **(asdict(cohort) | running | options))
    (_print_plan if cohort.dry_run else _print_outcome)(outcome)
    return 1 if outcome.failed else 0


@contextmanager
def _stopping_tidily() -> Iterator[None]:
    """A scheduler's time limit sends SIGTERM, which should leave a summary as Ctrl-C does."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)


def _print_plan(outcome: "Batch") -> None:
    width = max(len(case.id) for case, _ in outcome.plan)
    for case, state in outcome.plan:
        files = [*map(str, case.images), *(f"{role} {path}" for role, path in case.files.items())]
        action = "fail" if case.problem else "skip" if state == "finished" else "run"
        print(f"{case.id:{width}}  {action:4}  {state:16}  {case.problem or ', '.join(files)}")
    counts = Counter(state for _, state in outcome.plan)
    found = ", ".join(f"{count} {state}" for state, count in counts.items())
    print(f"{len(outcome.plan)} case(s) for {outcome.output}: {found}. Nothing was written.")


def _print_outcome(outcome: "Batch") -> None:
    for case, error in outcome.failed.items():
        print(f"failed  {case}: {error}")
    done, failed = len(outcome.done), len(outcome.failed)
    skipped = len(outcome.plan) - done - failed
    unusual = sum(bool(row["outlier"]) for row in outcome.rows)
    print(
        f"{done} segmented, {skipped} skipped as finished, {failed} failed; {unusual} outlier(s)."
    )
    print(f"Table:   {outcome.summary}\nReport:  {outcome.report}")
