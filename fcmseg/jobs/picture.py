"""Choosing a result's QC picture, and the words on it."""

from pathlib import Path

import numpy as np

from fcmseg.jobs.result import Segmentation
from fcmseg.jobs.survey import Overview
from fcmseg.report.sheet import Summary, shortened

_MOST_SCORES = 24  # labels whose Dice is written on the picture; the result file has them all


def draw(result: Segmentation, overview: Overview | None) -> bytes:
    image, summary = result.image, _summary(result)
    if overview:
        from fcmseg.report.scene import draw_scene

        height, width = image.grid.spacing
        layers = (overview.composite, overview.labels, overview.uncertainty)
        # Rows usually run from north to south. Where they do not, north still goes on top.
        rows = slice(None, None, -1 if image.grid.crs and image.affine[1, 0] > 0 else 1)
        return draw_scene(
            *(layer[..., rows, :] for layer in layers),
            summary=summary,
            shown=overview.band_names,
            centers=result.centers,
            wavelengths=image.wavelengths,
            band_names=image.channel_names,
            aspect=height / width,
        )

    from fcmseg.report.volume import draw_volume

    return draw_volume(
        image.data if image.n_channels == 1 else image.data[..., result.backdrop],
        result.labels,
        lambda window: result.maps(window).probabilities,
        image.affine if image.grid.kind == "volume" else np.diag([*image.grid.spacing, 1]),
        summary,
        anatomical=image.grid.placed,
        focus=result.focus,
    )


def _summary(result: Segmentation) -> Summary:
    sizes, unit = result.sizes.values(), result.unit
    total = result.size_text(sum(size.amount for size in sizes))
    return Summary(
        title=f"{shortened(Path(result.image.stem).name, 60)}:  {total} {unit} labelled",
        names=list(result.names.values()),
        codes=list(result.names),
        colors=result.colors,
        sizes=[f"{result.size_text(size.amount)} {unit} ({size.share:.1%})" for size in sizes],
        notes=[*result.notes, *_score_lines(result)],
        warnings=result.warnings,
    )


def _score_lines(result: Segmentation) -> list[str]:
    if result.scores is None:
        return []
    scores = result.scores.to_dict()
    names = {} if result.scores.matching else result.names
    each = [
        f"{row.get('name') or names.get(int(code), f'reference {code}')} {row['dice']:.3f}"
        for code, row in scores["labels"].items()
        if row["dice"] is not None
    ]
    if len(each) > _MOST_SCORES:
        each[_MOST_SCORES:] = [f"and {len(each) - _MOST_SCORES:,} more"]
    overall = [
        f"{title} {scores[key]:.3f}"
        for key, title in (("mean_dice", "mean Dice"), ("accuracy", "accuracy"))
        if scores[key] is not None
    ]
    matched = ", after matching classes" if result.scores.matching else ""
    return [f"Against the reference{matched}: {', '.join(overall)}.  Dice: {', '.join(each)}."]
