"""The figure of a prediction beside its reference, and of where they disagree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation

from fcmseg.metrics.overlap import Confusion, ratio
from fcmseg.metrics.renumbering import renumber
from fcmseg.report import sheet as paper
from fcmseg.report.colors import NOISE_COLOR, class_colors, to_rgb
from fcmseg.report.sheet import HEADER, LINE, MARGIN, Sheet, Summary
from fcmseg.report.volume import PLANES

PICTURE_SIDE = 560  # pixels along the longer side of a 2-D image's panel
_PLANE_SIDE = 380  # and along the longest side of a volume
_NARROWEST = 290  # pixels between columns, so that their titles and the key fit
_GAP = 8
_SURROUND = 0.05  # of the labelled region's extent, shown beyond it

# In the order of `_outcomes`. The colours are none of the classes', and differ in lightness too.
_OUTCOMES = {
    "agree": "#4A4A4A",
    "wrong label": "#FF4D3D",
    "missed": "#3DDCFF",
    "extra": "#FFFFFF",
}


@dataclass(frozen=True)
class Caption:
    """The names of the two images, and each label's name and Dice."""

    predicted: str
    reference: str
    names: Mapping[int, str]
    dice: Mapping[int, float]
    confusion: Confusion
    notes: Sequence[str]


class _View(NamedTuple):
    predicted: np.ndarray
    reference: np.ndarray
    size: tuple[int, int]  # width and height on the sheet
    sides: str = ""


def draw_planes(
    predicted: np.ndarray,
    reference: np.ndarray,
    affine: np.ndarray,
    caption: Caption,
    *,
    anatomical: bool,
) -> bytes:
    """A PNG of the axial, coronal and sagittal slices that hold the most disagreement."""
    orientation = io_orientation(affine)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(orientation[:, 0])]
    predicted, reference = (apply_orientation(v, orientation) for v in (predicted, reference))
    planes = [p for p in PLANES if min(predicted.shape[p.across], predicted.shape[p.up]) > 1]
    labelled = (predicted != 0) | (reference != 0)
    box = tuple(_span(counts) for counts in _slice_counts(labelled))
    predicted, reference = predicted[box], reference[box]
    differs = predicted != reference
    busiest = [int(c.argmax()) for c in _slice_counts(differs if differs.any() else labelled[box])]
    pixels = _fitted(spacing * predicted.shape, _PLANE_SIDE)

    views = []
    for plane in planes or PLANES[:1]:
        guessed, true = (
            v.take(busiest[plane.cut], plane.cut).T[::-1] for v in (predicted, reference)
        )
        size = pixels[plane.across], pixels[plane.up]
        views.append(_View(guessed, true, size, plane.sides if anatomical else ""))
    return _draw(views, caption, ["The slices shown are those with the most disagreement."])


def draw_picture(
    predicted: np.ndarray, reference: np.ndarray, spacing: Sequence[float], caption: Caption
) -> bytes:
    """A PNG of a raster or picture."""
    height, width = _fitted(np.multiply(spacing, predicted.shape), PICTURE_SIDE)
    return _draw([_View(predicted, reference, (width, height))], caption, [])


def _slice_counts(marked: np.ndarray) -> list[np.ndarray]:
    shadow = marked.sum(axis=2)
    return [shadow.sum(axis=1), shadow.sum(axis=0), marked.sum(axis=(0, 1))]


def _span(counts: np.ndarray) -> slice:
    if not counts.any():
        return slice(None)
    first, last = np.flatnonzero(counts)[[0, -1]]
    border = int(np.ceil(_SURROUND * (last + 1 - first)))
    return slice(max(first - border, 0), last + 1 + border)


def _fitted(extent: np.ndarray, longest: int) -> list[int]:
    return np.maximum(np.rint(extent * longest / extent.max()), 1).astype(int).tolist()


def _outcomes(predicted: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """0 where both are background, and otherwise the place in `_OUTCOMES`, from 1."""
    cases = [(predicted == 0) & (reference == 0), predicted == reference, predicted == 0]
    return np.select([*cases, reference == 0], [0, 1, 3, 4], 2)


def _draw(views: Sequence[_View], caption: Caption, notes: list[str]) -> bytes:
    codes = list(caption.names)
    summary = Summary(
        title=f"{_tail(caption.predicted)} against {_tail(caption.reference)}",
        names=list(caption.names.values()),
        codes=codes,
        colors=class_colors(len(codes)),
        sizes=[f"Dice {caption.dice[code]:.3f}".replace("nan", "undefined") for code in codes],
        notes=[*caption.notes, *notes],
    )
    pitch = max(_NARROWEST, *(view.size[0] for view in views)) + _GAP
    body = sum(view.size[1] + _GAP for view in views)
    sheet = Sheet(2 * MARGIN + 3 * pitch - _GAP, body + 2 * LINE, summary)
    for column, title in enumerate(("reference", "prediction", "disagreement")):
        sheet.write(MARGIN + (column + 0.5) * pitch, HEADER - 14, title, ha="center")

    top = HEADER
    for view in views:
        width, height = view.size
        left = MARGIN + (pitch - _GAP - width) // 2
        for column, panel in enumerate(_panels(view, summary)):
            sheet.paste(left + column * pitch, top, paper.resized(panel, width, height))
        for x, side in zip((left + 8, left + width - 8), view.sides, strict=False):
            sheet.write(x, top + 12, side, ha="center", color=paper.WARNING_INK)
        top += height + _GAP
    _write_key(sheet, top + LINE // 2, caption.confusion)
    return sheet.png()


def _panels(view: _View, summary: Summary) -> list[np.ndarray]:
    """The reference, the prediction and their disagreement, as RGB."""
    order = np.argsort([0, *summary.codes])
    codes = np.array([0, *summary.codes])[order]
    colors = to_rgb(["#000000", *summary.colors, NOISE_COLOR])  # grey for labels not reported
    classes = [colors[renumber(v, codes, order, -1)] for v in (view.reference, view.predicted)]
    outcomes = _outcomes(view.predicted, view.reference)
    return [*classes, to_rgb(["#000000", *_OUTCOMES.values()])[outcomes]]


def _write_key(sheet: Sheet, y: int, confusion: Confusion) -> None:
    """Each outcome's colour, and its share of the whole image rather than of the slices shown."""
    outcomes = _outcomes(confusion.predicted, confusion.reference)
    counts = np.bincount(outcomes, confusion.counts, len(_OUTCOMES) + 1)[1:].tolist()
    for place, (name, color) in enumerate(_OUTCOMES.items()):
        x = sheet.width - MARGIN - (len(_OUTCOMES) - place) * 200
        sheet.paste(x, y - 8, np.broadcast_to(to_rgb([color]), (14, 14, 3)))
        share = ratio(counts[place], sum(counts) or 1)
        sheet.write(x + 22, y, f"{name}: {100 * share:.3g} %")


def _tail(name: str) -> str:
    """The end of a path says more than its start."""
    return name if len(name) <= 36 else "…" + name[-35:]
