"""What the QC pictures share: a sheet laid out in pixels, and the summary at its foot.

Panels are painted in NumPy and pasted in. That is several times quicker than an Axes for each.
"""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from PIL import Image as Picture

from fcmseg.report.colors import to_rgb

DPI = 100
MARGIN = 16  # pixels, as are all lengths here
LINE = 22
HEADER = 72
PAPER = 16  # grey level: dark, so that dim tissue stays visible beside it
INK = "#E8E8E8"
FAINT_INK = "#A0A0A0"
WARNING_INK = "#FFB454"

_LEGEND_WIDTH = 430
_LETTER_WIDTH = 9
_MOST_LEGEND_ROWS = 48
_WINDOW_PERCENTILES = (1, 99.5)  # of the values shown: wider keeps highlights but dulls the rest


@dataclass(frozen=True)
class Summary:
    """The words on a picture. `names`, `codes`, `colors` and `sizes` have one entry per class."""

    title: str
    names: Sequence[str]
    codes: Sequence[int]
    colors: Sequence[str]
    sizes: Sequence[str]
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def paint(self, labels: np.ndarray) -> np.ndarray:
        """Labels as RGB, black where they are 0."""
        table = np.zeros((max(self.codes) + 1, 3), np.uint8)
        table[list(self.codes)] = to_rgb(list(self.colors))
        return table[labels]


class Sheet:
    """A titled figure with `body` pixels of room for panels, and the summary below them."""

    def __init__(self, width: int, body: int, summary: Summary) -> None:
        columns = max(1, (width - 2 * MARGIN) // _LEGEND_WIDTH)
        rows = -(-min(len(summary.names), _MOST_LEGEND_ROWS) // columns)
        remarks = _remarks(summary, (width - 2 * MARGIN) // _LETTER_WIDTH)
        foot = HEADER + body + MARGIN
        self.width, self.height = width, foot + (rows + len(remarks)) * LINE + 2 * MARGIN
        self.figure = Figure((width / DPI, self.height / DPI), DPI, facecolor="none")
        self._pixels = np.full((self.height, width, 3), PAPER, np.uint8)
        self._from_top_left = Affine2D().scale(1, -1).translate(0, self.height)

        self.write(MARGIN, MARGIN + 8, summary.title, size=14, weight="bold")
        self._legend(summary, foot, rows)
        for row, (text, color) in enumerate(remarks, rows):
            self.write(MARGIN, foot + MARGIN + row * LINE, text, color=color)

    def paste(self, left: int, top: int, rgb: np.ndarray) -> None:
        self._pixels[top : top + rgb.shape[0], left : left + rgb.shape[1]] = rgb

    def write(self, x: float, y: float, text: str, **style: Any) -> None:
        style = {"color": INK, "size": 10.5, "va": "center", **style}
        self.figure.text(x, y, text, transform=self._from_top_left, parse_math=False, **style)

    def png(self) -> bytes:
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        drawn = Picture.fromarray(np.asarray(canvas.buffer_rgba()))
        picture = Picture.fromarray(self._pixels)
        picture.paste(drawn, mask=drawn)
        file = io.BytesIO()
        picture.save(file, "png", compress_level=1)
        return file.getvalue()

    def _legend(self, summary: Summary, top: int, rows: int) -> None:
        entries = zip(summary.names, summary.colors, summary.sizes, strict=True)
        for index, (name, color, size) in enumerate(list(entries)[:_MOST_LEGEND_ROWS]):
            column, row = divmod(index, rows)
            x, y = MARGIN + column * _LEGEND_WIDTH, top + row * LINE
            self.paste(x, y - 8, np.broadcast_to(to_rgb([color]), (14, 14, 3)))
            room = _LEGEND_WIDTH // _LETTER_WIDTH - len(size) - 6
            self.write(x + 22, y, f"{shortened(name, room)}:  {size}")


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(length - 1, 1)] + "…"


def _remarks(summary: Summary, letters: int) -> list[tuple[str, str]]:
    unlisted = len(summary.names) - _MOST_LEGEND_ROWS
    notes = [f"{unlisted} more classes are in the result file."] * (unlisted > 0)
    remarks = [(note, INK) for note in (*notes, *summary.notes)]
    remarks += [(f"Warning: {warning}", WARNING_INK) for warning in summary.warnings]
    return [(line, color) for text, color in remarks for line in textwrap.wrap(text, letters)]


def display_range(values: np.ndarray) -> tuple[float, float]:
    """The values to show as black and as white."""
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = np.percentile(finite, _WINDOW_PERCENTILES) if finite.size else (0.0, 1.0)
    return float(low), float(high if high > low else low + 1)


def to_bytes(values: np.ndarray, low: float = 0.0, high: float = 1.0) -> np.ndarray:
    scaled = (values.astype(np.float64) - low) * (255 / (high - low))
    return np.nan_to_num(scaled).clip(0, 255).astype(np.uint8)


def resized(pixels: np.ndarray, width: int, height: int, *, smooth: bool = False) -> np.ndarray:
    """A uint8 or uint16 picture at another size. Labels must not be `smooth`."""
    method = Picture.Resampling.BILINEAR if smooth else Picture.Resampling.NEAREST
    picture = Picture.fromarray(np.ascontiguousarray(pixels))
    return np.asarray(picture.resize((width, height), method))


def ramp(*colors: str) -> np.ndarray:
    """A table of 256 RGB colours that runs evenly through the given ones."""
    stops, steps = np.linspace(0, 255, len(colors)), np.arange(256)
    parts = [np.interp(steps, stops, part) for part in to_rgb(list(colors)).T]
    return np.stack(parts, axis=1).astype(np.uint8)


GREYS = ramp("#000000", "#FFFFFF")
HEAT = ramp("#000000", "#51127C", "#B73779", "#FC8961", "#FCFDBF")
