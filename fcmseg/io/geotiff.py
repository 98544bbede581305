"""Writing tiled, compressed GeoTIFF, window by window."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window as RasterioWindow

from fcmseg.core.threads import thread_count
from fcmseg.errors import OptionError
from fcmseg.io.gdal import TILE, open_dataset, session
from fcmseg.io.grid import Grid, Window
from fcmseg.io.raster import CLASS_TAG
from fcmseg.io.refusals import ignoring

# Deflate is the one codec that every GIS reads. Level 1 packs noisy maps almost as tightly as 6.
CREATION_OPTIONS = {
    "driver": "GTiff",
    "tiled": True,
    "blockxsize": TILE,
    "blockysize": TILE,
    "compress": "deflate",
    "zlevel": 1,
    "interleave": "band",
    "bigtiff": "if_safer",
}


class RasterWriter:
    """A GeoTIFF on `grid`, as a context manager. Call `write` from one thread at a time.

    Parameters
    ----------
    scale
        What a reader multiplies the stored values by.
    names
        One for each band.
    colormap, label_names
        For a band of labels: each code's (red, green, blue) from 0 to 255, and its name.
    """

    def __init__(
        self,
        path: str | Path,
        grid: Grid,
        *,
        count: int = 1,
        dtype: Any,
        nodata: float | None = None,
        scale: float | None = None,
        names: Sequence[str] | None = None,
        colormap: Mapping[int, Sequence[int]] | None = None,
        label_names: Mapping[int, str] | None = None,
    ) -> None:
        if len(grid.shape) != 2:
            raise OptionError(f"a GeoTIFF cannot hold {grid}; write NIfTI instead.")
        self._path, self._grid = Path(path).absolute(), grid
        with session(), ignoring(category=NotGeoreferencedWarning):
            self._dataset = dataset = rasterio.open(
                self._path,
                "w",
                height=grid.shape[0],
                width=grid.shape[1],
                count=count,
                dtype=np.dtype(dtype).name,
                nodata=nodata,
                # Three or four maps are not red, green, blue and alpha.
                photometric="palette" if colormap else "minisblack",
                num_threads=thread_count(),
                **CREATION_OPTIONS,
                **_position(grid),
            )
            if scale is not None:
                dataset.scales = (scale,) * count
            if names:
                dataset.descriptions = tuple(names)
            if colormap:
                dataset.write_colormap(1, {int(k): tuple(rgb) for k, rgb in colormap.items()})
            if label_names:
                dataset.update_tags(1, **{f"{CLASS_TAG}{k}": v for k, v in label_names.items()})

    def write(self, window: Window | None, bands: np.ndarray) -> None:
        """Write (count, rows, columns). Windows made of whole tiles are compressed only once."""
        area = RasterioWindow.from_slices(*self._grid.bounded(window))
        shape = (self._dataset.count, area.height, area.width)
        with session():
            self._dataset.write(bands.reshape(shape), window=area)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with session():
            self._dataset.close()
            if error_type is None:
                _check_complete(self._path)


def write(path: Path, array: np.ndarray, grid: Grid) -> None:
    with RasterWriter(path, grid, dtype=array.dtype) as writer:
        writer.write(None, array)


def _position(grid: Grid) -> dict[str, Any]:
    place = grid.georeference
    if place is None:
        return {}
    points, points_crs = place.gcps
    if points and not grid.placed:
        return {"gcps": points, "crs": points_crs or rasterio.CRS(), "rpcs": place.rpcs}
    transform = place.transform if grid.placed else None
    return {"transform": transform, "crs": place.crs, "rpcs": place.rpcs}


def _check_complete(path: Path) -> None:
    """rasterio does not report a disk that fills while GDAL flushes its last tiles."""
    length = path.stat().st_size
    with open_dataset(str(path)) as dataset:
        for band in dataset.indexes:
            for (row, column), _ in dataset.block_windows(band):
                start, size = (
                    int(dataset.get_tag_item(f"BLOCK_{key}_{column}_{row}", "TIFF", band) or 0)
                    for key in ("OFFSET", "SIZE")
                )
                if not size or start + size > length:
                    raise OSError(f"{path.name} was cut short")
