"""The picture of a clustered table: every figure on one page."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from PIL import Image as Picture

from fcmseg.core.recommendation import Selection
from fcmseg.report import plots
from fcmseg.report.sheet import DPI, Summary, shortened

_WIDTH, _PANELS = 15.0, 9.0  # inches, as are all lengths here
_LINE = 0.24
_LEGEND_COLUMNS = 5
_MOST_IN_LEGEND = 30
_LETTERS = 170  # on a line


@dataclass(frozen=True)
class Partition:
    """Some rows of the table as they were fitted, and how the fit went."""

    samples: np.ndarray
    memberships: np.ndarray
    centers: np.ndarray
    feature_names: Sequence[str]
    unit: str  # of the samples and centres
    history: Sequence[float]
    selection: Selection | None
    ambiguous: np.ndarray  # the memberships of the most ambiguous row
    ambiguous_row: int


def table_png(partition: Partition, summary: Summary) -> bytes:
    remarks = [*summary.notes, *(f"Warning: {warning}" for warning in summary.warnings)]
    lines = [line for remark in remarks for line in textwrap.wrap(remark, _LETTERS)]
    entries = list(zip(summary.names, summary.colors, summary.sizes, strict=True))[:_MOST_IN_LEGEND]
    head, foot = 0.6 + _LINE * -(-len(entries) // _LEGEND_COLUMNS), 0.2 + _LINE * len(lines)
    height = head + _PANELS + foot
    figure = Figure((_WIDTH, height), DPI)
    top, middle, bottom = figure.subfigures(
        3, squeeze=False, height_ratios=(head, _PANELS, foot)
    ).flat
    title = shortened(summary.title, 110)
    top.text(0.02, 1 - 0.35 / head, title, size=15, weight="bold", parse_math=False)
    patches = [Patch(color=color, label=f"{name}: {size}") for name, color, size in entries]
    top.legend(
        handles=patches,
        ncols=_LEGEND_COLUMNS,
        loc="upper left",
        bbox_to_anchor=(0.013, 1 - 0.42 / head),
        frameon=False,
    )
    bottom.text(0.02, 1, "\n".join(lines), va="top", linespacing=1.6, parse_math=False)
    _draw_panels(middle, partition)
    canvas, file = FigureCanvasAgg(figure), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # a script the font lacks
        canvas.draw()
    Picture.fromarray(np.asarray(canvas.buffer_rgba())).save(file, "png", compress_level=1)
    return file.getvalue()


def _draw_panels(page: SubFigure, partition: Partition) -> None:
    """In fixed places: an automatic layout would take as long as the drawing."""
    names, noise = partition.feature_names, len(partition.ambiguous) > len(partition.centers)
    fitted = partition.samples, partition.memberships, partition.centers
    pair = page.add_axes((0.055, 0.52, 0.6, 0.43))
    plots.plot_against_kmeans(*fitted, pair, feature_names=names)
    if partition.unit and len(names) <= 2:  # the axes bear the columns' names, but not their units
        left, right = pair.child_axes
        for axis in (left.xaxis, right.xaxis, left.yaxis)[: 1 + len(names)]:
            axis.set_label_text(f"{axis.get_label_text()}, standardised")
    centers = page.add_axes((0.79, 0.52, 0.195, 0.43))
    plots.plot_centers(partition.centers, centers, feature_names=names).set_xlabel(partition.unit)
    count = 3 if partition.selection is None else 4
    heat, radar, objective, *search = page.subplots(
        1, count, gridspec_kw={"left": 0.055, "right": 0.985, "bottom": 0.07, "top": 0.4}
    )
    plots.plot_memberships(partition.memberships, heat, noise=noise).set_xticks([])
    plots.plot_radar(partition.ambiguous, radar, noise=noise)
    radar.set(title=f"The most ambiguous: row {partition.ambiguous_row}", anchor="W")
    plots.plot_objective(partition.history, objective).set_ylabel("")
    if partition.selection is not None:
        plots.plot_selection(partition.selection, search[0])
