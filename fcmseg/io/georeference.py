"""A raster's place on the ground, and the true size of its pixels."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from rasterio import warp
from rasterio._err import CPLE_BaseError

from fcmseg.errors import InputError
from fcmseg.io.grid import Grid, Window

# A projection that changes areas by less than this keeps its nominal pixel, as users expect of
# UTM (within 0.2 %). Web Mercator, 4 times too large at 60 degrees, is measured on the ground.
_NOMINAL_WITHIN = 0.01
_AREA_KNOTS = 129  # per axis: where a distorted scene's areas are measured; the rest interpolate
_NUDGE = 0.05  # pixels to each side of a point, to measure the ground step there
_WGS84 = (6378137.0, 298.257223563)  # semi-major axis in m, inverse flattening


@dataclass(frozen=True, eq=False)
class Georeference:
    """rasterio's transform, CRS, control points with their CRS, and RPCs."""

    transform: Any
    crs: Any = None
    gcps: tuple[list[Any], Any] = ([], None)
    rpcs: Any = None

    def grid(self, shape: tuple[int, ...]) -> Grid:
        a, b, c, d, e, f = self.transform[:6]
        affine = np.eye(4)
        affine[:2] = [[b, a, 0, c + (a + b) / 2], [e, d, 0, f + (d + e) / 2]]
        placed = not (self.transform.is_identity or self.transform.is_degenerate)
        scaled = placed and bool(self.crs) and (self.crs.is_geographic or self.crs.is_projected)
        return Grid(shape, "raster", affine, placed, scaled, georeference=self)

    def spacing(self, shape: tuple[int, ...]) -> tuple[float, ...]:
        """Metres from row to row and from column to column, at the scene's centre."""
        if _is_nominal(self, shape):
            steps = self._nominal_steps()
        else:
            steps = self._ground_steps(*np.divide(shape, 2))
        return tuple(float(np.linalg.norm(step)) for step in steps)

    def pixel_areas(self, shape: tuple[int, ...], window: Window) -> float | np.ndarray:
        """Square metres per pixel: one number, or an array that broadcasts to the window."""
        if _is_nominal(self, shape):
            return float(_area(self._nominal_steps()))
        rows, columns = (np.arange(part.start, part.stop) + 0.5 for part in window)
        if self.crs.is_geographic and not self.transform.d:  # a row has one latitude
            return _area(self._ground_steps(rows[:, None], columns[:1]))
        row_weights, column_weights = (
            _knot_weights(rows, shape[0]),
            _knot_weights(columns, shape[1]),
        )
        return row_weights @ _knot_areas(self, shape, _AREA_KNOTS) @ column_weights.T

    def contradicts(self, other: "Georeference") -> bool:
        """Whether both have control points, and not the same ones."""
        ours, theirs = ([(p.row, p.col, p.x, p.y) for p in one.gcps[0]] for one in (self, other))
        if not (ours and theirs):
            return False
        return len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-8)

    def _nominal_steps(self) -> np.ndarray:
        a, b, _, d, e, _ = self.transform[:6]
        return np.array([[b, e, 0], [a, d, 0]]) * self.crs.units_factor[1]

    def _ground_steps(self, rows: Any, columns: Any) -> np.ndarray:
        """The vectors to the next row and the next column, (2, ..., 3), in geocentric metres."""
        at = self._geocentric
        down = at(rows + _NUDGE, columns) - at(rows - _NUDGE, columns)
        across = at(rows, columns + _NUDGE) - at(rows, columns - _NUDGE)
        return np.array([down, across]) / (2 * _NUDGE)

    def _geocentric(self, rows: Any, columns: Any) -> np.ndarray:
        a, b, c, d, e, f = self.transform[:6]
        points = np.array([a * columns + b * rows + c, d * columns + e * rows + f])
        if self.crs.is_geographic:
            longitude, latitude = points * self.crs.units_factor[1]
        else:
            longitude, latitude = np.radians(project(points, self.crs, "EPSG:4326"))
        found = re.search(r'SPHEROID\["[^"]*",([\d.]+),([\d.]+)', self.crs.to_wkt())
        own = found and self.crs.is_geographic
        radius, inverse_flattening = map(float, found.groups()) if found and own else _WGS84
        squash = (1 - 1 / inverse_flattening) ** 2 if inverse_flattening else 1.0
        normal = radius / np.sqrt(1 - (1 - squash) * np.sin(latitude) ** 2)
        ring, height = normal * np.cos(latitude), normal * squash * np.sin(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), height], axis=-1)

    def __str__(self) -> str:
        return f"from ({self.transform.c:.10g}, {self.transform.f:.10g}) in {crs_name(self.crs)}"


def crs_name(crs: Any) -> str:
    if not crs:
        return "no CRS"
    authority = crs.to_authority()
    return ":".join(authority) if authority else crs.to_wkt().split('"')[1]


def project(points: np.ndarray, source_crs: Any, target_crs: Any) -> np.ndarray:
    """x and y, (2, ...), in another CRS."""
    try:
        projected = warp.transform(source_crs, target_crs, *points.reshape(2, -1).tolist())
    except CPLE_BaseError as error:
        raise InputError(
            f"positions in {crs_name(source_crs)} have no place in the other image's CRS; "
            "check that both show the same place."
        ) from error
    return np.reshape(projected, points.shape)


def _area(steps: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.cross(*steps), axis=-1)


@lru_cache(maxsize=16)
def _is_nominal(place: Georeference, shape: tuple[int, ...]) -> bool:
    if place.crs.is_geographic:
        return False
    try:
        with np.errstate(invalid="ignore"):
            ratios = _knot_areas(place, shape, 5) / _area(place._nominal_steps())
    except InputError:  # corners off the globe, as on an equal-area world map, or another planet
        return True
    return not np.isfinite(ratios).all() or bool(np.abs(ratios - 1).max() < _NOMINAL_WITHIN)


@lru_cache(maxsize=16)
def _knot_areas(place: Georeference, shape: tuple[int, ...], count: int) -> np.ndarray:
    rows, columns = (_knots(n, count) for n in shape)
    return _area(place._ground_steps(rows[:, None], columns))


def _knots(length: int, count: int) -> np.ndarray:
    return np.linspace(0.5, length - 0.5, min(count, length))


def _knot_weights(positions: np.ndarray, length: int) -> np.ndarray:
    """The matrix that interpolates linearly from an axis's knots to `positions`."""
    knots = _knots(length, _AREA_KNOTS)
    step = knots[1] - knots[0] if length > 1 else 1
    return (1 - np.abs(positions[:, None] - knots) / step).clip(0)
