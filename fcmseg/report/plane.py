"""Samples of any number of features on a plane, and how their classes and features are shown."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fcmseg.core.profiles import profile, top_two
from fcmseg.core.validity import as_partition, sample_rows
from fcmseg.report.colors import NOISE_COLOR, class_colors, to_rgb

INK = "#222222"

_MOST_POINTS = 3000  # more hide each other, and take longer to draw
_PLANE_CELLS = 200_000  # values from which the principal components are found


class Plane:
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
        self._names = [*short_names(feature_names, width), "largest membership"][:2]
        self._origin, self._plane = np.zeros(width), np.eye(width, min(width, 2))
        if width > 2:
            self._origin = self.samples.mean(axis=0)
            some = self.samples[sample_rows(len(rows), max(_PLANE_CELLS // width, 200), 0)]
            _, spreads, directions = np.linalg.svd(some - self._origin, full_matrices=False)
            self._plane = directions[:2].T
            parts = spreads[:2] ** 2 / ((spreads**2).sum() or 1)
            self._names = [f"component {n} ({p:.0%} of variance)" for n, p in enumerate(parts, 1)]

    def draw(self, ax: Axes, memberships: np.ndarray, centers: np.ndarray) -> None:
        labels, first, second = top_two(memberships)
        names, colors = class_styles(memberships.shape[1], memberships.shape[1] > len(centers))
        points, middles = self._placed(self.samples, first), self._placed(centers, 1)
        torn = profile(memberships).torn
        faces = np.column_stack([to_rgb(colors)[labels] / 255, 0.3 + 0.7 * (first - second)])
        size = np.clip(15_000 / len(points), 6, 30)
        ax.scatter(points[:, 0], points[:, 1], s=size, c=faces.clip(0, 1), linewidths=0)
        if torn.any():
            ring: dict[str, Any] = {"facecolors": "none", "edgecolors": INK, "linewidths": 0.5}
            ax.scatter(points[torn, 0], points[torn, 1], s=size, label="torn", **ring)
            corner: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1)}
            ax.legend(**corner, frameon=False, handletextpad=0, borderaxespad=0)
        rims = colors[: len(centers)]
        ax.scatter(middles[:, 0], middles[:, 1], s=190, c="white", edgecolors=rims, linewidths=2.5)
        for name, (x, y) in zip(names, middles, strict=False):
            ax.text(x, y, name, ha="center", va="center_baseline", size=8, color=INK)
        ax.set_xlabel(self._names[0], parse_math=False)
        ax.set_ylabel(self._names[1], parse_math=False)

    def _placed(self, points: np.ndarray, height: Any) -> np.ndarray:
        """On the plane; with one feature, above it by `height`."""
        flat = (points - self._origin) @ self._plane
        return np.column_stack([flat, np.broadcast_to(height, len(flat))])[:, :2]


def class_styles(count: int, noise: bool) -> tuple[list[str], list[str]]:
    """The name and the colour of each."""
    names = [str(number + 1) for number in range(count - noise)]
    return names + ["noise"] * noise, class_colors(count - noise) + [NOISE_COLOR] * noise


def short_names(names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [f"feature {number + 1}" for number in range(count)]
    lines = (" ".join(str(name).split()) for name in names)
    # Long names tend to differ at their ends.
    return [line if len(line) <= 22 else f"{line[:12]}…{line[-9:]}" for line in lines]
