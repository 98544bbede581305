"""`fcmseg score`."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from math import isnan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from fcmseg.cli.terminal import messages_to_stderr, print_table
from fcmseg.core.threads import thread_limit
from fcmseg.errors import OptionError

if TYPE_CHECKING:
    from fcmseg.jobs.scoring.folders import FolderScores
    from fcmseg.jobs.scoring.record import Scores, SoftScores

log = logging.getLogger("fcmseg")

Labels = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Labels")
@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """How two label images are compared.

    Parameters
    ----------
    match
        First pair the prediction's unnamed clusters with the reference's classes.
    predicted_map
        Merge or renumber the prediction's labels: pairs such as 2=3,41=3, a table with the
        columns from and to, or freesurfer or bids to turn that numbering into fcmseg's.
    reference_map
        The same for the reference.
    ignore
        Values of the reference at which nothing is scored, such as 0 or 4,255.
    labels
        The labels to report, such as 2,3. By default, all.
    tolerance
        The distance within which surface Dice takes two surfaces to agree. By default 1 mm,
        or one pixel for rasters.
    figure
        A PNG in which to show where the two disagree; for two folders, a folder of them.
    """

    match: bool = False
    predicted_map: str | None = None
    reference_map: str | None = None
    ignore: Labels = None
    labels: Labels = None
    tolerance: float | None = None
    figure: Path | None = None

    def keywords(self) -> dict[str, Any]:
        lists = {name: _numbers(getattr(self, name), name) for name in ("ignore", "labels")}
        return asdict(self) | lists


_PLAIN = LabelOptions()


def score(
    predicted: Path,
    reference: Path,
    /,
    *,
    options: LabelOptions = _PLAIN,
    soft: bool = False,
    resample: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    confusion: bool = False,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overwrite: bool = False,
    threads: int | None = None,
    quiet: Annotated[bool, Parameter(alias="-q")] = False,
) -> int:
    """Score a segmentation against a reference, or two folders case by case.

    Parameters
    ----------
    predicted
        The labels to score, or a folder of them.
    reference
        The true labels, or a folder of them.
    soft
        The images are probability maps: give their soft Dice.
    resample
        Put the prediction on the reference's grid if they differ, instead of refusing.
    as_json
        Print every score as JSON, not as a table.
    confusion
        Also print the confusion matrix.
    output
        A CSV file to write the scores to.
    overwrite
        Replace an earlier table or figure.
    threads
        Threads to use. By default, every core that the process may use.
    quiet
        Show no progress and no messages, only results and errors.
    """
    from fcmseg.io.atomic import check_free
    from fcmseg.jobs.scoring.folders import FolderScores, save_table

    if soft and (options != _PLAIN or confusion):
        raise OptionError("--soft compares maps; leave out the options that are about labels.")
    if output is not None:
        if output.suffix.lower() != ".csv":
            raise OptionError(f"the scores are written as CSV; give {output} that extension.")
        check_free(output.parent, [output.name], overwrite=overwrite)
    keywords = {"resample": resample} | (
        {} if soft else options.keywords() | {"overwrite": overwrite}
    )
    with thread_limit(threads), messages_to_stderr(quiet=quiet):
        result = _run(predicted, reference, soft, keywords)
        if output is not None:
            maps = [Path(m) for m in (options.predicted_map, options.reference_map) if m]
            save_table(output, result, overwrite=overwrite, inputs=maps)
        if as_json:
            print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
        else:
            _print(result, confusion)
        failed = result.failed if isinstance(result, FolderScores) else []
        for case in failed:
            log.error("error: %s", case.error)
    return 1 if failed else 0


def print_scores(scores: Scores) -> None:
    """Print a row for each label, then the means and what was matched or left out."""
    unit = "" if scores.distance_unit == "unit" else f" {scores.distance_unit}"
    header = ["label", "Dice", "Jaccard", "precision", "recall", "size"]
    header += [f"HD{unit}", f"HD95{unit}", f"ASSD{unit}", "surface Dice"]
    rows = (
        [
            f"{label} {row.name or ''}".strip(),
            *_fixed(4, row.dice, row.jaccard, row.precision, row.recall),
            "-" if isnan(row.volume_difference) else f"{row.volume_difference:+.1%}",
            *_fixed(2, row.hausdorff, row.hd95, row.assd),
            *_fixed(4, row.surface_dice),
        ]
        for label, row in scores.labels.items()
    )
    print_table(header, rows)
    means = _fixed(4, scores.mean_dice, scores.accuracy, scores.kappa)
    print("mean Dice {}, accuracy {}, kappa {}".format(*means), end="; ")
    print(f"surface Dice within {scores.tolerance:.4g}{unit}")
    if scores.matching is not None:
        print("Clusters were matched to the reference's classes:", _matches(scores))
    if scores.unscored:
        print(f"Not scored: {scores.unscored:,} places where the reference has no data.")


def _run(
    predicted: Path, reference: Path, soft: bool, keywords: dict[str, Any]
) -> Scores | SoftScores | FolderScores:
    from fcmseg.jobs.scoring.folders import score_folders
    from fcmseg.jobs.scoring.labels import score
    from fcmseg.jobs.scoring.record import SoftScores
    from fcmseg.jobs.scoring.soft import soft_dice

    if predicted.is_dir() and reference.is_dir():
        return score_folders(predicted, reference, soft=soft, **keywords)
    if soft:
        return SoftScores(soft_dice(predicted, reference, **keywords))
    scores = score(predicted, reference, **keywords)
    if scores.matching is None and scores.confusion.looks_misnumbered():
        log.info("The two images seem to number their classes differently; --match pairs them.")
    return scores


def _print(result: Scores | SoftScores | FolderScores, confusion: bool) -> None:
    from fcmseg.jobs.scoring.record import Scores, SoftScores

    if isinstance(result, Scores):
        print_scores(result)
    elif isinstance(result, SoftScores):
        rows = ([name, *_fixed(4, value)] for name, value in result.soft_dice.items())
        print_table(["map", "soft Dice"], [*rows, ["mean", *_fixed(4, result.mean_soft_dice)]])
    else:
        _print_cases(result)
    if confusion and not isinstance(result, SoftScores):
        labels, counts = result.confusion.matrix()
        print()
        lines = ([label, *row] for label, row in zip(labels, counts.tolist(), strict=True))
        print_table(["reference \\ predicted", *map(str, labels)], lines)


def _print_cases(result: FolderScores) -> None:
    rows = result.rows()
    unit = "/".join(sorted({row["distance_unit"] for row in rows if "distance_unit" in row}))
    titles = {
        "dice": "Dice",
        "hd95": f"HD95 {unit}",
        "assd": f"ASSD {unit}",
        "soft_dice": "soft Dice",
    }
    shown = [key for key in titles if any(key in row for row in rows)]

    def cells(row: dict[str, Any]) -> Iterable[str]:
        return (_fixed(4, row[key])[0] if key in row else "" for key in shown)

    lines = [[row["case"], row.get("label", row["status"]), *cells(row)] for row in rows]
    lines += [["mean", label, *cells(means)] for label, means in result.means(shown).items()]
    print_table(["case", "label", *(titles[key] for key in shown)], lines)
    scored = len(result.cases) - len(result.failed)
    print(f"{scored} of {len(result.cases)} cases scored; mean Dice", *_fixed(4, result.mean_dice))


def _matches(scores: Scores) -> str:
    pairs = (scores.matching or {}).items()
    return ", ".join(f"{a} -> {b}" + " (no class)" * (a in scores.unmatched) for a, b in pairs)


def _fixed(digits: int, *values: float) -> list[str]:
    return ["-" if isnan(value) else f"{value:.{digits}f}" for value in values]


def _numbers(text: str | None, option: str) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise OptionError(f"--{option} takes whole numbers such as 2,3, not {text!r}.") from None
