"""Figures of a fuzzy partition, from plain arrays.

Each function draws on `ax`, or on a new figure if none is given, and returns the axes. Samples are
(samples, features), memberships (samples, clusters) and centres (clusters, features). Clusters are
numbered from 1, and have the same colour as in every other picture that fcmseg makes.
"""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from fcmseg.core.fitting import fit
from fcmseg.core.labelling import label
from fcmseg.core.profiles import as_memberships, top_two
from fcmseg.core.recommendation import Selection
from fcmseg.core.validity import sample_rows
from fcmseg.report.colors import class_colors, to_rgb
from fcmseg.report.plane import INK, Plane, class_styles, short_names

__all__ = [
    "plot_against_kmeans",
    "plot_centers",
    "plot_clusters",
    "plot_memberships",
    "plot_objective",
    "plot_radar",
    "plot_selection",
]

_MOST_HEAT_ROWS = 2000  # about the pixels across a figure
_LEAST_SPAN = 1e-4  # of the objective: a narrower axis would magnify its rounding errors
_MOST_TICKS = 24
_FAINT = "#BBBBBB"


def plot_objective(history: ArrayLike, ax: Axes | None = None) -> Axes:
    """The objective at each pass, such as a fitted estimator's `objective_history_`."""
    ax, values = _axes(ax), np.asarray(history)
    ax.plot(np.arange(1, len(values) + 1), values, ".-", color=INK)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    least = _LEAST_SPAN * np.abs(values).max()
    if np.ptp(values) < least:
        ax.set_ylim(values.mean() - least, values.mean() + least)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(title="Objective by pass", xlabel="pass", ylabel="objective")
    return ax


def plot_clusters(
    samples: ArrayLike,
    memberships: ArrayLike,
    centers: ArrayLike,
    ax: Axes | None = None,
    *,
    feature_names: Sequence[str] | None = None,
) -> Axes:
    """Samples and centres; beyond two features, on the first two principal components.

    A sample is paler the less it belongs, and ringed if it is torn between two clusters.
    """
    ax = _axes(ax)
    plane = Plane(samples, memberships, centers, feature_names)
    plane.draw(ax, plane.memberships, plane.centers)
    ax.set_title("Fuzzy c-means")
    return ax


def plot_against_kmeans(
    samples: ArrayLike,
    memberships: ArrayLike,
    centers: ArrayLike,
    ax: Axes | None = None,
    *,
    feature_names: Sequence[str] | None = None,
) -> Axes:
    """`plot_clusters` beside k-means, which starts from the same centres so that colours agree."""
    ax = _axes(ax, width=11)
    ax.set_axis_off()
    left = ax.inset_axes((0, 0, 0.485, 1))
    right = ax.inset_axes((0.515, 0, 0.485, 1), sharex=left, sharey=left)
    plane = Plane(samples, memberships, centers, feature_names)
    crisp = fit(np.asarray(samples), len(plane.centers), m=1, init=plane.centers).model
    plane.draw(left, plane.memberships, plane.centers)
    plane.draw(right, label(crisp, plane.samples)[0].T, crisp.centers)
    left.set_title("Fuzzy c-means")
    right.set(title="k-means", ylabel="")
    right.tick_params(labelleft=False)
    return ax


def plot_centers(
    centers: ArrayLike,
    ax: Axes | None = None,
    *,
    feature_names: Sequence[str] | None = None,
) -> Axes:
    """What sets the clusters apart: each centre's value of each feature, best when standardised."""
    ax, values = _axes(ax), np.asarray(centers)
    names = short_names(feature_names, values.shape[1])
    # With too many features to name, those on which the centres differ most.
    shown = np.sort(np.argsort(-np.ptp(values, axis=0), kind="stable")[:_MOST_TICKS])
    rows = np.arange(len(shown))
    for index, (center, color) in enumerate(zip(values, class_colors(len(values)), strict=True)):
        ax.plot(center[shown], rows, "o-", color=color, mec=INK, mew=0.5, label=str(index + 1))
    ax.set_yticks(rows, [names[feature] for feature in shown], parse_math=False)
    part = f": {len(shown)} of {len(names):,} features" * (len(shown) < len(names))
    ax.set(title=f"Centres{part}", ylim=(len(rows) - 0.5, -0.5))
    return ax


def plot_memberships(
    memberships: ArrayLike, ax: Axes | None = None, *, noise: bool = False
) -> Axes:
    """A heat map with a row for each cluster: white is 0, and the cluster's full colour 1.

    Samples are sorted by cluster, then by falling membership. `noise` says that the last column
    is a noise class.
    """
    ax, shares = _axes(ax), as_memberships(memberships)
    count, names, colors = len(shares), *class_styles(shares.shape[1], noise)
    shares = shares[sample_rows(count, _MOST_HEAT_ROWS, 0)]
    labels, first, _ = top_two(shares)
    strength = shares[np.lexsort((-first, labels))].T[..., None].clip(0, 1)
    picture = 1 - strength * (1 - to_rgb(colors)[:, None] / 255)
    ax.imshow(
        picture, aspect="auto", interpolation="nearest", extent=(0, count, len(names) - 0.5, -0.5)
    )
    step = -(-len(names) // _MOST_TICKS)
    ax.set_yticks(range(0, len(names), step), names[::step])
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(title="Memberships (white is 0)", xlabel="samples, by cluster", ylabel="cluster")
    return ax


def plot_radar(memberships: ArrayLike, ax: Axes | None = None, *, noise: bool = False) -> Axes:
    """One sample's memberships, a spoke for each cluster; the rings are 0.25 apart.

    `ax` may be polar or not. `noise` says that the last membership is that of a noise class.
    """
    ax, shares = _axes(ax), as_memberships(np.asarray(memberships)[None])[0]
    names, colors = class_styles(len(shares), noise)
    ax.set_axis_off()
    if ax.name != "polar":  # which is square already
        ax.set_box_aspect(1)
    ax.set_title("Memberships of one sample")

    def at(turns: Any, radius: Any) -> np.ndarray:
        angles = 2 * np.pi * turns
        return 0.5 + 0.36 * radius * np.stack([np.sin(angles), np.cos(angles)])

    fixed: dict[str, Any] = {"transform": ax.transAxes, "clip_on": False}
    for radius in (0.25, 0.5, 0.75, 1):
        ax.plot(*at(np.linspace(0, 1, 90), radius), color=_FAINT, lw=0.6, **fixed)
    turns = np.arange(len(shares)) / len(shares)
    ax.fill(*at(turns, shares), facecolor=f"{INK}22", edgecolor=INK, zorder=2, **fixed)
    x, y = at(turns, shares)
    ax.scatter(x, y, c=colors, edgecolors=INK, linewidths=0.5, zorder=3, **fixed)
    for turn, name, share in zip(turns, names, shares, strict=True):
        if len(shares) <= _MOST_TICKS / 2 or share >= 0.05:
            ax.plot(*at(np.full(2, turn), np.arange(2)), color=_FAINT, lw=0.6, zorder=1, **fixed)
            x, y = at(turn, 1.22)
            ax.text(x, y, f"{name}\n{share:.2f}", ha="center", va="center", size="small", **fixed)
    return ax


def plot_selection(selection: Selection, ax: Axes | None = None) -> Axes:
    """A search's indices by the number of clusters, or by m if only that was varied.

    Higher is better for every line, so Xie-Beni is drawn as its lowest value over each. Filled
    markers are fits whose clusters are all distinct.
    """
    ax, fits = _axes(ax), selection.finalists()
    by_count = fits[0].n_clusters != fits[-1].n_clusters
    x = np.array([one.n_clusters if by_count else one.m for one in fits])
    distinct = np.array([one.is_distinct for one in fits])
    xie_beni = np.maximum([one.indices.xie_beni for one in fits], 1e-12)
    lines = (
        ("fuzzy silhouette", [one.indices.fuzzy_silhouette for one in fits], "o-", INK),
        ("silhouette", [one.indices.silhouette for one in fits], "s--", "#555555"),
        ("partition coefficient", [one.indices.partition_coefficient for one in fits], "^:", INK),
        ("Xie-Beni (lowest / this)", xie_beni.min() / xie_beni, "D-.", "#888888"),
    )
    for name, values, style, color in lines:
        ax.plot(x, values, style, color=color, mfc="white", ms=4, lw=1, label=name)
        ax.plot(x[distinct], np.array(values)[distinct], style[0], color=color, ms=4)
    ax.axvline(selection.n_clusters if by_count else selection.m, color="#E4E4E4", lw=12, zorder=0)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=by_count, min_n_ticks=1))
    ax.set(
        title=f"Chosen: {selection.n_clusters} clusters, m = {selection.m:g}",
        xlabel="clusters" if by_count else "m",
        ylim=(None, 1.3),  # room for the legend
        yticks=np.linspace(0, 1, 6),
    )
    ax.legend(loc="upper center", ncols=2, fontsize="x-small", frameon=False, columnspacing=1)
    return ax


class _NotebookFigure(Figure):
    """Shows itself in a notebook, where a figure made without pyplot would not."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def _axes(ax: Axes | None, width: float = 6) -> Axes:
    return _NotebookFigure((width, 4.5), layout="constrained").add_subplot() if ax is None else ax
