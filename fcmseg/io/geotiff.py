"""Writing tiled, compressed GeoTIFF, window by window."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
import tifffile
from isal import isal_zlib
from rasterio.errors import NotGeoreferencedWarning

from fcmseg.core.threads import thread_map
from fcmseg.errors import OptionError
from fcmseg.io.gdal import TILE, session
from fcmseg.io.grid import Grid, Window
from fcmseg.io.raster import CLASS_TAG
from fcmseg.io.refusals import ignoring
from fcmseg.spatial.windows import key_of, overlap, shape_of, within

# Deflate is the one codec that every GIS reads. Level 1 packs noisy maps almost as tightly as 6.
CREATION_OPTIONS: dict[str, Any] = {
    "driver": "GTiff",
    "tiled": True,
    "blockxsize": TILE,
    "blockysize": TILE,
    "compress": "deflate",
    "zlevel": 1,
    "interleave": "band",
    "bigtiff": "if_safer",
}

# A tile, the part of it that is given, and each band compressed (the whole tile) or as it is.
Piece = tuple[Window, Window, list[bytes] | np.ndarray]


class RasterWriter:
    """A GeoTIFF on `grid`, as a context manager. Call `write` from one thread at a time.

    GDAL writes the header. The tiles are compressed here, with ISA-L, which is four times as fast.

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
        self._count, self._dtype = count, np.dtype(dtype).newbyteorder("=")
        with session(), ignoring(category=NotGeoreferencedWarning):
            dataset = rasterio.open(
                self._path,
                "w",
                height=grid.shape[0],
                width=grid.shape[1],
                count=count,
                dtype=np.dtype(dtype).name,
                nodata=nodata,
                # Three or four maps are not red, green, blue and alpha.
                photometric="palette" if colormap else "minisblack",
                sparse_ok=True,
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
            dataset.close()
        tiles = (count, *(-(-length // TILE) for length in grid.shape))
        self._offsets, self._lengths = np.zeros((2, *tiles), np.int64)
        self._partial: dict[tuple, tuple[np.ndarray, int]] = {}
        self._file = self._path.open("ab")

    def write(self, window: Window | None, bands: np.ndarray) -> None:
        """Write (count, rows, columns). No pixel may be written twice."""
        self.append(self.pack(window, bands))

    def pack(self, window: Window | None, bands: np.ndarray) -> list[Piece]:
        """The slow half of `write`, which any thread may do: compressing the whole tiles."""
        window = self._grid.bounded(window)
        bands = bands.reshape(self._count, *shape_of(window))

        def piece(tile: Window) -> Piece:
            shared = overlap(tile, window)
            assert shared is not None
            part = bands[:, *within(shared, window)]
            return tile, shared, self._compressed(part) if shared == tile else part

        firsts = (range(side.start // TILE * TILE, side.stop, TILE) for side in window)
        squares = (tuple(slice(at, at + TILE) for at in corner) for corner in product(*firsts))
        return thread_map(piece, map(self._grid.bounded, squares))

    def append(self, pieces: list[Piece]) -> None:
        """The other half. A tile that comes in parts is held until the last."""
        for tile, shared, content in pieces:
            packed = content if isinstance(content, list) else self._joined(tile, shared, content)
            for band, data in enumerate(packed):
                place = (band, tile[0].start // TILE, tile[1].start // TILE)
                self._offsets[place], self._lengths[place] = self._file.tell(), len(data)
                self._file.write(data)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._file.close()
        if error_type is None:
            with tifffile.TiffFile(self._path, mode="r+") as file:
                tags, kind = file.pages.first.tags, "Q" if file.is_bigtiff else "I"
                tags["TileOffsets"].overwrite(self._offsets.ravel().tolist(), dtype=kind)
                tags["TileByteCounts"].overwrite(self._lengths.ravel().tolist(), dtype=kind)

    def _joined(self, tile: Window, shared: Window, part: np.ndarray) -> list[bytes]:
        empty = (np.empty((self._count, *shape_of(tile)), self._dtype), 0)
        held, filled = self._partial.pop(key_of(tile), empty)
        held[:, *within(shared, tile)] = part
        if filled + part.size == held.size:
            return self._compressed(held)
        self._partial[key_of(tile)] = held, filled + part.size
        return []

    def _compressed(self, bands: np.ndarray) -> list[bytes]:
        if bands.shape[1:] != (TILE, TILE):  # TIFF stores the tiles at the edges whole too
            bands = np.pad(bands, [(0, 0), *((0, TILE - length) for length in bands.shape[1:])])
        level = CREATION_OPTIONS["zlevel"]
        return [isal_zlib.compress(np.ascontiguousarray(b, self._dtype).data, level) for b in bands]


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
