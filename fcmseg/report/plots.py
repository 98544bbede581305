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
from fcmseg.core.profiles import as_memberships, profile, top_two
from fcmseg.core.selection import DISTINCT, Selection
from fcmseg.core.validity import as_partition, sample_rows
from fcmseg.report.colors import NOISE_COLOR, class_colors, to_rgb

__all__ = [
    "plot_against_kmeans",
    "plot_centers",
    "plot_clusters",
    "plot_memberships",
    "plot_objective",
    "plot_radar",
    "plot_selection",
]

_MOST_POINTS = 3000  # more hide each other, and take longer to draw
_MOST_HEAT_ROWS = 2000  # about the pixels across a figure
_LEAST_SPAN = 1e-4  # of the objective: a narrower axis would magnify its rounding errors
_PLANE_CELLS = 200_000  # values from which the principal components are found
_MOST_TICKS = 24
_INK = "#222222"
_FAINT = "#BBBBBB"


def plot_objective(history: ArrayLike, ax: Axes | None = None) -> Axes:
    """The objective at each pass, such as a fitted estimator's `objective_history_`."""
    ax, values = _axes(ax), np.asarray(history)
    ax.plot(np.arange(1, len(values) + 1), values, ".-", color=_INK)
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
    view = _View(samples, memberships, centers, feature_names)
    view.draw(ax, view.memberships, view.centers)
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
    view = _View(samples, memberships, centers, feature_names)
    crisp = fit(np.asarray(samples), len(view.centers), m=1, init=view.centers).model
    view.draw(left, view.memberships, view.centers)
    view.draw(right, label(crisp, view.samples)[0].T, crisp.centers)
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
    names = _feature_names(feature_names, values.shape[1])
    # With too many features to name, those on which the centres differ most.
    shown = np.sort(np.argsort(-np.ptp(values, axis=0), kind="stable")[:_MOST_TICKS])
    rows = np.arange(len(shown))
    for index, (center, color) in enumerate(zip(values, class_colors(len(values)), strict=True)):
        ax.plot(center[shown], rows, "o-", color=color, mec=_INK, mew=0.5, label=str(index + 1))
    ax.set_yticks(rows, [names[feature] for feature in shown], parse_math=False)
    ax.set(title="Centres", ylim=(len(rows) - 0.5, -0.5))
    return ax


def plot_memberships(
    memberships: ArrayLike, ax: Axes | None = None, *, noise: bool = False
) -> Axes:
    """A heat map with a row for each cluster: white is 0, and the cluster's full colour 1.

    Samples are sorted by cluster, then by falling membership. `noise` says that the last column
    is a noise class.
    """
    ax, shares = _axes(ax), as_memberships(memberships)
    count, names, colors = len(shares), *_classes(shares.shape[1], noise)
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
    names, colors = _classes(len(shares), noise)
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
    ax.fill(*at(turns, shares), facecolor=f"{_INK}22", edgecolor=_INK, zorder=2, **fixed)
    x, y = at(turns, shares)
    ax.scatter(x, y, c=colors, edgecolors=_INK, linewidths=0.5, zorder=3, **fixed)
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
    distinct = np.array([one.indices.overlap < DISTINCT for one in fits])
    xie_beni = np.maximum([one.indices.xie_beni for one in fits], 1e-12)
    lines = (
        ("fuzzy silhouette", [one.indices.fuzzy_silhouette for one in fits], "o-", _INK),
        ("silhouette", [one.indices.silhouette for one in fits], "s--", "#555555"),
        ("partition coefficient", [one.indices.partition_coefficient for one in fits], "^:", _INK),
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


class _View:
    """A drawable number of samples, and the plane on which they are shown."""

    def __init__(
        self, samples: Any, memberships: Any, centers: Any, feature_names: Sequence[str] | None
    ) -> None:
        points, shares, self.centers = as_partition(samples, memberships, centers)
        rows = sample_rows(len(points), _MOST_POINTS, 0)
        self.samples, self.memberships = points[rows].astype(np.float64), shares[rows]
        width = points.shape[1]
        if feature_names is None:
            feature_names = getattr(samples, "columns", None)
        self._names = [*_feature_names(feature_names, width), "largest membership"][:2]
        self._origin, self._plane = np.zeros(width), np.eye(width)
        if width > 2:
            self._origin = self.samples.mean(axis=0)
            some = self.samples[sample_rows(len(rows), max(_PLANE_CELLS // width, 200), 0)]
            _, spreads, directions = np.linalg.svd(some - self._origin, full_matrices=False)
            self._plane = directions[:2].T
            parts = spreads[:2] ** 2 / ((spreads**2).sum() or 1)
            self._names = [f"component {n} ({p:.0%} of variance)" for n, p in enumerate(parts, 1)]

    def draw(self, ax: Axes, memberships: np.ndarray, centers: np.ndarray) -> None:
        labels, first, second = top_two(memberships)
        names, colors = _classes(memberships.shape[1], memberships.shape[1] > len(centers))
        points, middles = self._placed(self.samples, first), self._placed(centers, 1)
        torn = profile(memberships).torn
        faces = np.column_stack([to_rgb(colors)[labels] / 255, 0.3 + 0.7 * (first - second)])
        size = np.clip(15_000 / len(points), 6, 30)
        ax.scatter(points[:, 0], points[:, 1], s=size, c=faces.clip(0, 1), linewidths=0)
        if torn.any():
            ring: dict[str, Any] = {"facecolors": "none", "edgecolors": _INK, "linewidths": 0.5}
            ax.scatter(points[torn, 0], points[torn, 1], s=size, label="torn", **ring)
            corner: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1)}
            ax.legend(**corner, frameon=False, handletextpad=0, borderaxespad=0)
        rims = colors[: len(centers)]
        ax.scatter(middles[:, 0], middles[:, 1], s=190, c="white", edgecolors=rims, linewidths=2.5)
        for name, (x, y) in zip(names, middles, strict=False):
            ax.text(x, y, name, ha="center", va="center_baseline", size=8, color=_INK)
        ax.set_xlabel(self._names[0], parse_math=False)
        ax.set_ylabel(self._names[1], parse_math=False)

    def _placed(self, points: np.ndarray, height: Any) -> np.ndarray:
        """On the plane; with one feature, above it by `height`."""
        flat = (points - self._origin) @ self._plane
        return np.column_stack([flat, np.broadcast_to(height, len(flat))])[:, :2]


class _NotebookFigure(Figure):
    """Shows itself in a notebook, where a figure made without pyplot would not."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def _axes(ax: Axes | None, width: float = 6) -> Axes:
    return _NotebookFigure((width, 4.5), layout="constrained").add_subplot() if ax is None else ax


def _classes(count: int, noise: bool) -> tuple[list[str], list[str]]:
    """The name and the colour of each."""
    names = [str(number + 1) for number in range(count - noise)]
    return names + ["noise"] * noise, class_colors(count - noise) + [NOISE_COLOR] * noise


def _feature_names(names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [f"feature {number + 1}" for number in range(count)]
    lines = (" ".join(str(name).split()) for name in names)
    # Long names tend to differ at their ends.
    return [line if len(line) <= 22 else f"{line[:12]}…{line[-9:]}" for line in lines]
