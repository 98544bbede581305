"""Scoring two folders case by case."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fcmseg.core.progress import track
from fcmseg.errors import FcmsegError, OptionError
from fcmseg.io.atomic import PathLike, staged
from fcmseg.jobs.records import strict_json
from fcmseg.jobs.scoring.labels import score
from fcmseg.jobs.scoring.pairing import pair_files
from fcmseg.jobs.scoring.record import Scores, SoftScores, defined_mean
from fcmseg.jobs.scoring.soft import soft_dice
from fcmseg.metrics.overlap import Confusion
from fcmseg.spatial.windows import stream_map


@dataclass(frozen=True)
class Case:
    """One reference, and either its scores or why it has none."""

    name: str
    predicted: Path | None
    reference: Path
    scores: Scores | SoftScores | None = None
    error: str | None = None

    def heading(self) -> dict[str, Any]:
        return {
            "status": "failed" if self.error else "ok",
            "predicted": self.predicted and str(self.predicted),
            "reference": str(self.reference),
            "error": self.error,
        }


@dataclass(frozen=True)
class FolderScores:
    cases: list[Case]

    @property
    def failed(self) -> list[Case]:
        return [case for case in self.cases if case.error]

    @property
    def mean_dice(self) -> float:
        """The mean over the scored cases of each one's mean Dice, or mean soft Dice."""
        return defined_mean(
            s.mean_dice if isinstance(s, Scores) else s.mean_soft_dice
            for case in self.cases
            if (s := case.scores)
        )

    @property
    def confusion(self) -> Confusion:
        """The sum of the cases' confusion matrices."""
        scores = (case.scores for case in self.cases)
        return Confusion.total(one.confusion for one in scores if isinstance(one, Scores))

    def rows(self) -> list[dict[str, Any]]:
        """One table: a row for each label of each case, ready for `pandas.DataFrame`."""
        return [
            {"case": case.name} | row | case.heading()
            for case in self.cases
            for row in (case.scores and case.scores.rows()) or [{}]
        ]

    def means(self, keys: Sequence[str]) -> dict[Any, dict[str, float]]:
        """For each label, the mean of these scores over the cases in which they are defined."""
        by_label = defaultdict(list)
        for row in self.rows():
            if "label" in row:
                by_label[row["label"]].append(row)
        return {
            label: {key: defined_mean(row[key] for row in by_label[label]) for key in keys}
            for label in sorted(by_label)
        }

    def to_dict(self) -> dict[str, Any]:
        cases = {c.name: c.heading() | (c.scores.to_dict() if c.scores else {}) for c in self.cases}
        return strict_json({"cases": cases, "mean_dice": self.mean_dice})


def score_folders(
    predicted: PathLike, reference: PathLike, *, soft: bool = False, **options: Any
) -> FolderScores:
    """Score each reference in one folder against the prediction of the same case in another.

    Files are paired by the words in their paths, so `sub-01_labels.nii.gz` finds
    `sub-01/manual.nrrd`. A case that cannot be paired or scored fails alone.

    Parameters
    ----------
    soft
        The files are probability maps, to be scored by `soft_dice`.
    options
        Keywords of `score` or `soft_dice`. Here `figure` is a folder, for a PNG of each case.
    """
    figures = options.pop("figure", None)

    def scored(case: Case) -> Case:
        if case.error:
            return case
        files = case.predicted, case.reference
        figure = figures and Path(figures, f"{case.name.replace('/', '_')}_disagreement.png")
        try:
            if soft:
                return replace(case, scores=SoftScores(soft_dice(*files, **options)))
            return replace(case, scores=score(*files, figure=figure, **options))
        except OptionError:
            raise
        except FcmsegError as error:
            return replace(case, error=str(error))

    pairings = pair_files(Path(predicted), Path(reference), soft=soft)
    cases = [Case(**pairing._asdict()) for pairing in pairings]
    results = stream_map(scored, cases) if len(cases) > 1 else map(scored, cases)
    return FolderScores(list(track(results, "Scoring", len(cases))))


def save_table(
    path: Path, result: Scores | SoftScores | FolderScores, *, overwrite: bool, inputs: list[Path]
) -> None:
    from fcmseg.io.tables.writer import write_csv

    with staged(path.parent, [path.name], overwrite=overwrite, inputs=inputs) as scratch:
        write_csv(scratch / path.name, result.rows())
