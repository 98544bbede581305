"""`fcmseg fuse`."""

from pathlib import Path
from typing import Literal

from fcmseg.cli.options import DEFAULTS, Common, Output
from fcmseg.cli.results import Saving, print_result
from fcmseg.cli.terminal import print_table

_USUAL_SAVING = Saving()


def fuse(
    labels: list[Path],
    /,
    *,
    output: Output,
    method: Literal["auto", "staple", "vote"] = "auto",
    image: Path | None = None,
    resample: bool = False,
    saving: Saving = _USUAL_SAVING,
    common: Common = DEFAULTS,
) -> None:
    """Fuse several raters' labels into a consensus, and rate the raters.

    Parameters
    ----------
    labels
        One label image per rater, all numbered alike.
    method
        staple learns each rater's errors and weighs the votes by them; vote counts all alike.
        auto is STAPLE unless the raters err at the same places, which misleads it; then GLAD.
    image
        The scan that was labelled. The picture shows it, and the result takes its grid.
    resample
        Put the raters on one grid if theirs differ, instead of refusing.
    """
    from fcmseg.jobs.fuse import fuse

    with common.applied():
        result = fuse(labels, method=method, image=image, resample=resample)
        paths = result.save(output, overwrite=common.overwrite, **saving.keywords())
        rows = [(rater.name, f"{rater.reliability:.4f}") for rater in result.raters]
        print_table(("rater", "reliability"), rows)
        print()
        print_result(result, paths)
