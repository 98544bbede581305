"""Where an image's voxels lie."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    from fcmseg.io.georeference import Georeference

Window = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """The shape of an image and its place in the world.

    Attributes
    ----------
    shape
        The spatial axes: (rows, columns) for rasters and pictures.
    affine
        4x4, from an index to its voxel's centre: RAS mm for volumes, x and y of the CRS for
        rasters.
    placed
        Whether the source states a position. Without one, only shapes can be compared.
    scaled
        Whether the source states the size of a voxel.
    georeference
        A raster's transform, CRS, control points and RPCs, exactly as stored.
    header
        The NIfTI header or DICOM frames that a writer takes the source's geometry from.
    """

    shape: tuple[int, ...]
    kind: Literal["volume", "raster", "array"] = "array"
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    placed: bool = False
    scaled: bool = False
    georeference: Georeference | None = None
    header: Any = field(default=None, repr=False)

    @classmethod
    def of_volume(cls, shape: tuple[int, ...], affine: np.ndarray, header: Any = None) -> Grid:
        """A grid in scanner space, from an affine to RAS mm."""
        return cls(tuple(map(int, shape)), "volume", affine, True, True, header=header)

    @property
    def crs(self) -> Any:
        """A raster's `rasterio.crs.CRS`, or None."""
        return self.georeference.crs if self.georeference else None

    @property
    def transform(self) -> Any:
        """A raster's transform as rasterio has it, from (column, row) of a pixel's corner."""
        return self.georeference.transform if self.georeference else None

    @property
    def unit(self) -> Literal["mm", "m", "pixel"]:
        """The unit of `spacing`."""
        return "pixel" if not self.scaled else "m" if self.kind == "raster" else "mm"

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        """The step along each axis; in a geographic CRS, at the scene's centre."""
        if not self.scaled:
            return (1.0,) * len(self.shape)
        if self.georeference:
            return self.georeference.spacing(self.shape)
        return tuple(np.linalg.norm(self.affine[:3, : len(self.shape)], axis=0).tolist())

    @property
    def voxel_ml(self) -> float | None:
        """The volume of a voxel, also on a sheared grid. None unless it is known in mm."""
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000 if self.unit == "mm" else None

    def pixel_ha(self, window: Window | None = None) -> float | np.ndarray | None:
        """The ground area of pixels: one number, or an array that broadcasts to the window.

        None unless this is a raster with a transform and a CRS.
        """
        if not (self.scaled and self.georeference):
            return None
        return self.georeference.pixel_areas(self.shape, self.bounded(window)) / 10_000

    @property
    def suffix(self) -> str:
        """The extension of results on this grid."""
        return ".tif" if self.kind != "volume" and len(self.shape) == 2 else ".nii.gz"

    def bounded(self, window: Window | None) -> Window:
        """`window` with a start and a stop inside the grid on every axis. None is everything."""
        parts = window or (slice(None),) * len(self.shape)
        return tuple(slice(*part.indices(n)[:2]) for part, n in zip(parts, self.shape, strict=True))

    def __str__(self) -> str:
        noun = "voxels" if self.kind == "volume" or len(self.shape) == 3 else "pixels"
        text = f"{' x '.join(map(str, self.shape))} {noun}"
        if self.scaled:
            text += f" of {' x '.join(f'{step:.5g}' for step in self.spacing)} {self.unit}"
        if not self.placed:
            return text
        if self.georeference:
            return f"{text} {self.georeference}"
        return f"{text} from ({', '.join(f'{x + 0:.6g}' for x in self.affine[:3, 3].round(3))})"
