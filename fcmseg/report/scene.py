"""The QC picture of a scene: a composite, the classes, the uncertainty and the class spectra."""

from collections.abc import Sequence

import numpy as np

from fcmseg.report import sheet as paper
from fcmseg.report.sheet import HEADER, MARGIN, Sheet, Summary

PANEL = 640  # pixels along the longest side of the scene
_GAP = 44
_SPECTRA_HEIGHT = 320  # pixels, at the least
_MOST_NAMED_BANDS = 16
_BRIGHTER = (255 * np.linspace(0, 1, 256) ** 0.7).astype(np.uint8)  # lifts forest and water


def draw_scene(
    composite: np.ndarray,
    labels: np.ndarray,
    uncertainty: np.ndarray,
    *,
    summary: Summary,
    shown: Sequence[str],
    centers: np.ndarray | None,
    band_names: Sequence[str],
    wavelengths: Sequence[float] | None = None,
    aspect: float = 1.0,
) -> bytes:
    """A PNG from overviews of the scene, each with its first row at the top.

    `composite` has the bands `shown` first; `aspect` is a pixel's height over its width.
    """
    extent = np.array([labels.shape[1], labels.shape[0] * aspect])
    width, height = np.maximum(np.rint(extent * PANEL / extent.max()), 1).astype(int).tolist()
    lower = max(height, _SPECTRA_HEIGHT)
    sheet = Sheet(2 * (MARGIN + PANEL) + MARGIN, height + _GAP + lower + MARGIN, summary)

    bands = paper.shortened(", ".join(shown), 64)
    second_column, second_row = 2 * MARGIN + PANEL, HEADER + height + _GAP
    doubt = paper.HEAT[paper.to_bytes(uncertainty)]
    for left, top, title, pixels in (
        (MARGIN, HEADER, f"image ({bands})", _stretched(composite, labels)),
        (second_column, HEADER, "classes", summary.paint(labels)),
        (MARGIN, second_row, "uncertainty (black: sure; pale: two classes tie)", doubt),
    ):
        sheet.write(left + PANEL / 2, top - 14, title, ha="center")
        sheet.paste(left + (PANEL - width) // 2, top, paper.resized(pixels, width, height))
    if centers is not None:
        sheet.write(second_column + PANEL / 2, second_row - 14, "class centres", ha="center")
        box = (second_column + 64, second_row, PANEL - 72, lower - 56)
        _spectra(sheet, box, centers, band_names, wavelengths, summary.colors)
    return sheet.png()


def _stretched(composite: np.ndarray, labels: np.ndarray) -> np.ndarray:
    inside = labels > 0
    bands = [paper.to_bytes(band, *paper.display_range(band[inside])) for band in composite]
    rgb = np.stack([bands[index % len(bands)] for index in range(3)], axis=-1)
    return rgb if len(bands) == 1 else _BRIGHTER[rgb]


def _spectra(
    sheet: Sheet,
    box: tuple[int, int, int, int],
    centers: np.ndarray,
    band_names: Sequence[str],
    wavelengths: Sequence[float] | None,
    colors: Sequence[str],
) -> None:
    left, top, width, height = box
    place = np.array([left, sheet.height - top - height, width, height])
    axes = sheet.figure.add_axes(tuple(place / (2 * [sheet.width, sheet.height])), facecolor="none")
    few = len(band_names) <= _MOST_NAMED_BANDS
    bands = np.arange(1, len(band_names) + 1) if few or not wavelengths else wavelengths
    for center, color in zip(centers, colors, strict=False):  # a noise class has no centre
        axes.plot(bands, center, color=color, marker="o" if few else None, markersize=5)
    if few:
        names = [name if len(name) <= 10 else "…" + name[-9:] for name in band_names]
        slant = 30 if sum(map(len, names)) > 48 else 0
        axes.set_xticks(bands, names, parse_math=False, rotation=slant)
    else:
        axes.set_xlabel("wavelength, nm" if wavelengths else "band", color=paper.FAINT_INK)
    axes.tick_params(colors=paper.FAINT_INK, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(paper.FAINT_INK)
