"""Scoring a segmentation against a reference."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from fcmseg.core.threads import thread_map
from fcmseg.errors import FcmsegWarning, OptionError
from fcmseg.io.atomic import PathLike
from fcmseg.io.grid import Grid
from fcmseg.io.load import Source
from fcmseg.jobs.scoring.inputs import Pair, Strip, on_one_grid
from fcmseg.jobs.scoring.label_maps import LabelMap, mapped
from fcmseg.jobs.scoring.record import LabelScores, Scores
from fcmseg.metrics.distances import Distances, compare_surfaces
from fcmseg.metrics.matching import best_matching, spare_codes
from fcmseg.metrics.overlap import Confusion, Overlap
from fcmseg.metrics.surfaces import Surface, find_surfaces, join_surfaces
from fcmseg.spatial.windows import stream_map

Ignore = int | Iterable[int] | None


def dice(predicted: Source, reference: Source, ignore: Ignore = None) -> dict[int, float]:
    """{label: Dice} for every label that either image holds, background aside.

    Parameters
    ----------
    predicted, reference
        Label images: arrays, Images, nibabel images or paths.
    ignore
        A value of the reference, or several, at which nothing is scored. For a reference that
        labels only some pixels and declares no no-data value, pass 0.
    """
    ignored = _as_set(ignore)
    plain = not ignored and _are_plain_arrays(predicted, reference)
    confusion = Confusion.of_small(predicted, reference) if plain else None
    if confusion is None:
        confusion = Confusion.total(_open_pair(predicted, reference, ignored).each_strip(_count))
    return {label: o.dice for label, o in confusion.overlaps().items() if label not in ignored}


def score(
    predicted: Source,
    reference: Source,
    *,
    match: bool = False,
    ignore: Ignore = None,
    labels: Iterable[int] | None = None,
    names: Mapping[int, str] | None = None,
    predicted_map: LabelMap | None = None,
    reference_map: LabelMap | None = None,
    tolerance: float | None = None,
    spacing: Iterable[float] | None = None,
    resample: bool = False,
    figure: PathLike | None = None,
    overwrite: bool = False,
) -> Scores:
    """Overlap, surface distances and the confusion matrix of two label images.

    Their grids are compared in world space. Nothing is scored where the reference has no data.

    Parameters
    ----------
    predicted, reference
        Label images: arrays, Images, nibabel images or paths.
    match
        The predicted labels are unnamed clusters: first pair them one to one with the
        reference's classes, so that as many voxels as possible agree.
    ignore
        A value of the reference, or several, at which nothing is scored.
    labels
        The labels to report and to average Dice over. By default, all that either image holds.
    names
        What to call each label. By default, what the files call them.
    predicted_map, reference_map
        Merge or renumber labels first: {old: new}, "2=3,41=3", a table with the columns `from`
        and `to`, or "freesurfer" or "bids" to turn that numbering into fcmseg's brain labels.
    tolerance
        The distance within which surface Dice takes two surfaces to agree. By default 1 mm for
        volumes, and one pixel for anything else.
    spacing
        The voxel size along each axis, for images that state none.
    resample
        Put the prediction on the reference's grid if they differ, instead of refusing.
    figure
        A PNG file in which to show where the two disagree; `overwrite` lets it replace one.
    """
    if tolerance is not None and not 0 <= tolerance < inf:
        raise OptionError(f"tolerance is a distance of 0 or more, not {tolerance}.")
    ignored = _as_set(ignore)
    pair = _open_pair(predicted, reference, ignored, predicted_map, reference_map, resample)
    steps, unit = _steps(pair.grid, spacing)
    if tolerance is None:
        tolerance = 1.0 if unit == "mm" else float(np.linalg.norm(steps, axis=0).max())

    survey = _survey(pair)
    matching, unmatched = _matching(survey.confusion) if match else (None, ())
    survey = survey.renumbered(matching or {})
    overlaps = survey.confusion.overlaps()
    reported = sorted((overlaps.keys() if labels is None else _as_set(labels)) - ignored - {0})
    distances = survey.distances(reported, steps[:, pair.axes], tolerance)

    names = _names(pair, names, matching, unmatched)
    voxel, size_unit = _voxel_size(pair.grid)
    scores = Scores(
        labels={
            label: _row(names.get(label), overlaps.get(label, Overlap()), apart, voxel)
            for label, apart in zip(reported, distances, strict=True)
        },
        confusion=survey.confusion,
        matching=matching,
        unmatched=unmatched,
        tolerance=tolerance,
        distance_unit=unit,
        size_unit=size_unit,
        unscored=survey.unscored,
    )
    if not survey.confusion.reference.any():
        warnings.warn(f"{pair.reference.name} holds no labels.", FcmsegWarning, stacklevel=2)
    if figure is not None:
        from fcmseg.jobs.scoring.figure import save_figure

        matched = replace(pair, predicted=mapped(pair.predicted, matching))
        save_figure(figure, matched, scores, overwrite=overwrite)
    return scores


class _Survey(NamedTuple):
    """All that the scores need, from one pass over the images."""

    confusion: Confusion
    predicted: dict[int, Surface]
    reference: dict[int, Surface]
    unscored: int

    def renumbered(self, codes: Mapping[int, int]) -> "_Survey":
        surfaces = {codes.get(label, label): surface for label, surface in self.predicted.items()}
        return self._replace(confusion=self.confusion.renumbered(codes), predicted=surfaces)

    def distances(self, labels: list[int], steps: np.ndarray, tolerance: float) -> list[Distances]:
        def compare(label: int) -> Distances:
            surfaces = self.predicted.get(label), self.reference.get(label)
            return compare_surfaces(*surfaces, steps, tolerance)

        # A few labels share the threads better one after the other, each cut into tasks.
        return thread_map(compare, labels) if len(labels) > 8 else list(map(compare, labels))


def _survey(pair: Pair) -> _Survey:
    def survey(strip: Strip) -> _Survey:
        # Beside the distances, `of_small` would save less time than it takes to compile.
        return _Survey(
            Confusion.of(strip.predicted[1:-1], strip.reference[1:-1]),
            find_surfaces(strip.predicted, strip.start),
            find_surfaces(strip.reference, strip.start),
            strip.unscored,
        )

    confusions, predicted, reference, unscored = zip(
        *stream_map(survey, pair.strips_in_context()), strict=True
    )
    surfaces = thread_map(join_surfaces, (predicted, reference))
    return _Survey(Confusion.total(confusions), surfaces[0], surfaces[1], sum(unscored))


def _open_pair(
    predicted: Source,
    reference: Source,
    ignored: set[int],
    predicted_map: LabelMap | None = None,
    reference_map: LabelMap | None = None,
    resample: bool = False,
) -> Pair:
    sources = {"the reference": reference, "the prediction": predicted}
    reference, predicted = on_one_grid(sources, resample=resample)
    reference = mapped(mapped(reference, reference_map), dict.fromkeys(ignored))
    return Pair(mapped(predicted, predicted_map), reference)


def _are_plain_arrays(predicted: Source, reference: Source) -> bool:
    """If so, opening them as images would take longer than counting them."""
    return all(
        type(labels) in (np.ndarray, np.memmap)
        and labels.shape == predicted.shape
        and labels.dtype.char in "?bBhHiIlLqQfd"  # the types that Numba knows
        for labels in (predicted, reference)
    )


def _count(strip: Strip) -> Confusion:
    labels = strip.predicted, strip.reference
    return Confusion.of_small(*labels) or Confusion.of(*labels)


def _as_set(labels: Ignore) -> set[int]:
    values = np.array(list(labels) if isinstance(labels, Iterable) else labels)
    if labels is None or not values.size:
        return set()
    if values.ndim > 1 or values.dtype.kind not in "iuf" or (values % 1 != 0).any():
        raise OptionError("labels to ignore or report are whole numbers: give one, or a list.")
    return set(map(int, values.ravel()))


def _matching(confusion: Confusion) -> tuple[dict[int, int], tuple[int, ...]]:
    paired = best_matching(confusion)
    unpaired = set(confusion.predicted.tolist()) - paired.keys() - {0}
    spare = spare_codes(unpaired, confusion.reference.tolist())
    return dict(sorted((paired | spare).items())), tuple(spare)


def _names(
    pair: Pair,
    given: Mapping[int, str] | None,
    matching: Mapping[int, int] | None,
    unmatched: Iterable[int],
) -> dict[int, str]:
    known = {**pair.reference.label_names, **(given or {})}
    if matching is None:
        return {**pair.predicted.label_names, **known}
    return known | {matching[cluster]: f"cluster {cluster}" for cluster in unmatched}


def _steps(grid: Grid, spacing: Iterable[float] | None) -> tuple[np.ndarray, str]:
    """The move in space along each axis, as columns, and its unit."""
    ndim = len(grid.shape)
    if spacing is None:
        directions = grid.affine[:3, :ndim] if grid.scaled else np.eye(ndim)
        return directions / np.linalg.norm(directions, axis=0) * grid.spacing, grid.unit
    if grid.scaled:
        raise OptionError(f"the images state their own voxel size ({grid}); leave spacing out.")
    sizes = np.array(list(spacing), float)
    if sizes.shape != (ndim,) or not ((sizes > 0) & (sizes < inf)).all():
        raise OptionError(
            f"spacing needs {ndim} sizes above 0, one per axis, not {sizes.tolist()}."
        )
    return np.diag(sizes), "unit"


def _voxel_size(grid: Grid) -> tuple[float, str]:
    if grid.voxel_ml is not None:
        return grid.voxel_ml, "mL"
    if isinstance(area := grid.pixel_ha((slice(0, 2), slice(0, 2))), float):
        return area, "ha"
    return 1, "voxels" if len(grid.shape) == 3 else "pixels"


def _row(name: str | None, overlap: Overlap, distances: Distances, voxel: float) -> LabelScores:
    return LabelScores(
        name=name,
        dice=overlap.dice,
        jaccard=overlap.jaccard,
        precision=overlap.precision,
        recall=overlap.recall,
        volume_difference=overlap.volume_difference,
        **distances._asdict(),
        predicted_size=overlap.predicted * voxel,
        reference_size=overlap.reference * voxel,
    )
