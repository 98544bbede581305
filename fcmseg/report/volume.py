"""The QC picture of a volume: three planes, right way up and to scale."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation

from fcmseg.metrics.uncertainty import uncertainty
from fcmseg.report import sheet as paper
from fcmseg.report.sheet import HEADER, MARGIN, Sheet, Summary
from fcmseg.spatial.windows import Window, whole

_PANEL = 290  # pixels along the longest side of the region shown
_NARROWEST = 210  # pixels between columns, so that their titles fit
_GAP = 6
_MOST_MAPS = 4  # more classes than this share one panel of uncertainty
_SURROUND = 0.08  # of the labelled region's extent, shown beyond it so that a cut mask is seen
_OFF_MIDLINE = 0.08  # of the region's width: the midline of a brain holds little but CSF


class Plane(NamedTuple):
    cut: int  # axes of the volume once it is in RAS order
    across: int
    up: int
    sides: str  # what lies to the left and to the right


PLANES = (Plane(2, 0, 1, "LR"), Plane(1, 0, 2, "LR"), Plane(0, 1, 2, "PA"))


def draw_volume(
    values: np.ndarray,
    labels: np.ndarray,
    probabilities_in: Callable[[Window], np.ndarray],
    affine: np.ndarray,
    summary: Summary,
    *,
    anatomical: bool = True,
    focus: int | None = None,
) -> bytes:
    """A PNG of axial, coronal and sagittal planes: the image, outlines, classes and maps.

    The planes pass through the most voxels of the label `focus`, else through the middle of all
    labels. With `anatomical`, their sides are named; the patient's left is on the left.
    """
    orientation = io_orientation(affine)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.argsort(orientation[:, 0])]
    stored_shape = labels.shape
    values, labels = (apply_orientation(np.atleast_3d(v), orientation) for v in (values, labels))
    box, point = _region(labels, focus)
    extent = spacing * [side.stop - side.start for side in box]
    thick = [axis for axis in range(3) if labels.shape[axis] > 1]
    planes = [p for p in PLANES if p.across in thick and p.up in thick] or [PLANES[0]]
    scale = _PANEL / max(extent[axis] for p in planes for axis in (p.across, p.up))
    pixels = np.maximum(np.rint(extent * scale), 1).astype(int).tolist()

    def cut(volume: np.ndarray, plane: Plane) -> np.ndarray:
        at = point[plane.cut] % volume.shape[plane.cut]  # the maps come as this slice alone
        return volume[tuple(at if axis == plane.cut else box[axis] for axis in range(3))].T[::-1]

    def maps_on(plane: Plane) -> np.ndarray:
        maps = probabilities_in(_stored_slice(stored_shape, orientation, plane.cut, point))
        return np.array(
            [cut(apply_orientation(np.atleast_3d(m), orientation), plane) for m in maps]
        )

    limits = _display_range(
        *(np.concatenate([cut(one, p).ravel() for p in planes]) for one in (values, labels))
    )
    titles = ["image", "outlines", "classes"]
    titles += summary.names if len(summary.names) <= _MOST_MAPS else ["uncertainty"]
    pitch = max(_NARROWEST, *(pixels[p.across] for p in planes)) + _GAP
    body = sum(pixels[p.up] + _GAP for p in planes)
    sheet = Sheet(2 * MARGIN + len(titles) * pitch - _GAP, body, summary)
    for column, title in enumerate(titles):
        middle = MARGIN + (column + 0.5) * pitch
        sheet.write(middle, HEADER - 14, paper.shortened(title, 24), ha="center")

    top = HEADER
    for plane in planes:
        width, height = pixels[plane.across], pixels[plane.up]
        left = MARGIN + (pitch - _GAP - width) // 2
        grey = paper.to_bytes(cut(values, plane), *limits)
        panels = _panels(grey, cut(labels, plane), maps_on(plane), summary, width, height)
        for column, panel in enumerate(panels):
            sheet.paste(left + column * pitch, top, panel)
        if anatomical:
            for x, side in zip((left + 8, left + width - 8), plane.sides, strict=True):
                sheet.write(x, top + 12, side, ha="center", color=paper.WARNING_INK)
        top += height + _GAP
    return sheet.png()


def _stored_slice(
    shape: tuple[int, ...], orientation: np.ndarray, cut: int, point: list[int]
) -> Window:
    """The window, in the volume's own axes, of the slice through `point` across RAS axis `cut`."""
    window = list(whole(shape))
    for axis, (target, direction) in enumerate(orientation[: len(shape)]):
        if target == cut:
            index = point[cut] if direction > 0 else shape[axis] - 1 - point[cut]
            window[axis] = slice(index, index + 1)
    return tuple(window)


def _region(labels: np.ndarray, focus: int | None) -> tuple[list[slice], list[int]]:
    """The box to show, and the voxel that the planes pass through."""
    box, point = [], []
    for axis, occupied in enumerate(_profiles(labels)):
        first, last = np.flatnonzero(occupied)[[0, -1]] if occupied.any() else (0, len(occupied))
        border = int(np.ceil(_SURROUND * (last - first)))
        box.append(slice(max(first - border, 0), min(last + 1 + border, len(occupied))))
        wanted = first + (last - first) * (0.5 + _OFF_MIDLINE * (axis != 1))
        candidates = np.where(occupied, np.arange(len(occupied)), np.inf)
        point.append(int(np.abs(candidates - wanted).argmin()))
    if focus is not None and (chosen := labels == focus).any():
        point = [int(np.bincount(along).argmax()) for along in np.nonzero(chosen)]
    return box, point


def _profiles(labels: np.ndarray) -> list[np.ndarray]:
    """For each axis, which of its slices hold a label."""
    shadow = labels.max(axis=2)
    return [shadow.any(axis=1), shadow.any(axis=0), labels.max(axis=1).any(axis=0)]


def _display_range(values: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """That of the labelled pixels, widened towards the rest so that no class is shown as black."""
    low, high = paper.display_range(values[labels > 0])
    return float(np.clip(paper.display_range(values)[0], low - (high - low) / 2, low)), high


def _panels(
    grey: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    summary: Summary,
    width: int,
    height: int,
) -> Iterator[np.ndarray]:
    image = paper.GREYS[paper.resized(grey, width, height, smooth=True)]
    labels = paper.resized(labels, width, height)
    classes = summary.paint(labels)
    yield image
    yield np.where(_outlines(labels)[..., None], classes, image)
    yield classes
    if len(shares) <= _MOST_MAPS:
        layers = [
            (s, paper.ramp("#000000", c)) for s, c in zip(shares, summary.colors, strict=True)
        ]
    else:
        layers = [(uncertainty(shares), paper.HEAT)]
    for layer, table in layers:
        yield table[paper.resized(paper.to_bytes(layer), width, height, smooth=True)]


def _outlines(labels: np.ndarray) -> np.ndarray:
    """Each border once, one pixel wide, on the side of the higher label."""
    around = np.pad(labels, 1, mode="edge")
    neighbours = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    return labels > np.minimum.reduce(neighbours)
