"""Rasters and pictures, read through rasterio one window at a time."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioIOError
from rasterio.windows import Window as RasterioWindow

from fcmseg.errors import InputError, MissingFileError
from fcmseg.io.align import read_turned
from fcmseg.io.formats import envi_header, is_image_name
from fcmseg.io.gdal import DRIVERS, TILE, Handles, open_dataset, session
from fcmseg.io.georeference import Georeference
from fcmseg.io.grid import Window
from fcmseg.io.image import Block, Image, finite, numbered, rescale, scaled_dtype
from fcmseg.io.offline import is_vrt, local_files
from fcmseg.io.refusals import check_size, choose, damaged, reading

# Pixels times bands. A Sentinel-2 tile has 1.6 billion, and a continent at 10 m in four bands
# about 1.2 trillion; a raster is never held whole, so this only stops wild headers.
MAX_RASTER_VALUES = 2**38
CLASS_TAG = "CLASS_"  # band metadata `CLASS_3=water` names a label

_FORMAT_NAMES = {"GTiff": "TIFF", "JP2OpenJPEG": "JPEG 2000", "HFA": "ERDAS Imagine"}
_ENVI_DATA_SUFFIXES = ("", ".img", ".dat", ".bil", ".bip", ".bsq", ".raw", ".bin", ".envi")
_COLOURS = ("red", "green", "blue", "nir", "rededge", "swir", "coastal", "yellow", "pan")
# By EXIF orientation: the stored axes that become rows and columns, and which run backwards.
_EXIF_TURNS = {
    "2": ((0, 1), (False, True)),
    "3": ((0, 1), (True, True)),
    "4": ((0, 1), (True, False)),
    "5": ((1, 0), (False, False)),
    "6": ((1, 0), (False, True)),
    "7": ((1, 0), (True, True)),
    "8": ((1, 0), (True, False)),
}
_PROBE = 64  # pixels a side of the patches that tell an alpha band from a mislabelled one


def read(path: Path, volume: int | None) -> Image:
    name = str(path)
    with reading(name, "a raster"), session():
        path = _envi_data(path) if path.suffix.lower() == ".hdr" else path
        paths = (*local_files(path), *filter(None, [envi_header(path)]))
        with _open(path) as dataset:
            parts = _parts(dataset)
            if not parts:
                choose(name, ["the raster"], volume)
                return _upright(describe(dataset, name, paths), dataset)
            index = choose(name, [_part_name(dataset, part) for part in parts], volume)
            with open_dataset(parts[index], (dataset.driver,)) as part:
                return describe(part, name, paths)


def describe(dataset: Any, name: str, paths: tuple[Path, ...]) -> Image:
    """The Image of an open dataset. It opens the file again when pixels are asked for."""
    check_size(name, (dataset.count, *dataset.shape), MAX_RASTER_VALUES)
    check_size(name, dataset.block_shapes[0])
    _check_length(dataset, name)
    alpha = _alpha_band(dataset)
    bands = [band for band in dataset.indexes if band != alpha]
    reader = _Reader.of(dataset, name, bands, alpha)
    place = Georeference(dataset.transform, dataset.crs or None, dataset.gcps, dataset.rpcs)
    return Image(
        grid=place.grid(dataset.shape),
        dtype=scaled_dtype(reader.stored, reader.scales, reader.offsets),
        channel_names=_band_names(dataset, bands),
        reader=reader,
        name=name,
        paths=paths,
        has_nodata=bool(reader.missing_by()),
        palette=_palette(dataset) if len(bands) == 1 and reader.is_unscaled() else None,
        label_names=_label_names(dataset),
        wavelengths=_wavelengths(dataset, bands),
        block_shape=dataset.block_shapes[0],
        details=_details(dataset, reader),
    )


def _upright(image: Image, dataset: Any) -> Image:
    """A photograph as viewers show it: cameras store it as the sensor lay, with a note."""
    turn = _EXIF_TURNS.get(dataset.tags().get("EXIF_Orientation"))
    if turn is None or image.grid.placed or dataset.gcps[0] or dataset.rpcs:
        return image
    axes, flips = turn
    return replace(
        image,
        grid=replace(image.grid, shape=tuple(image.shape[axis] for axis in axes)),
        reader=partial(read_turned, image, (*axes, 2), (*flips, False)),
        block_shape=None,
        details={**image.details, "orientation": "turned upright, as its EXIF tag asks"},
    )


@dataclass(frozen=True, eq=False)
class _Reader:
    """Reads a window, decoding each block once: GDAL's own no-data mask would decode it again."""

    handles: Handles
    name: str
    bands: list[int]
    alpha: int | None
    masked_bands: list[int]  # those whose mask is stored apart from the values
    nodata: list[float | None]
    scales: np.ndarray
    offsets: np.ndarray
    stored: np.dtype

    @classmethod
    def of(cls, dataset: Any, name: str, bands: list[int], alpha: int | None) -> "_Reader":
        rows = np.subtract(bands, 1)
        types = {"complex64" if kind == "complex_int16" else kind for kind in dataset.dtypes}
        stored = np.abs(np.zeros(1, np.result_type(*types))).dtype
        nodata = dataset.nodatavals
        return cls(
            handles=Handles(dataset.name, dataset.driver, _stripe_bytes(dataset, stored)),
            name=name,
            bands=bands,
            alpha=alpha,
            masked_bands=_masked_bands(dataset, bands),
            nodata=[nodata[row] for row in rows],
            scales=np.take(dataset.scales, rows)[:, None, None],
            offsets=np.take(dataset.offsets, rows)[:, None, None],
            stored=stored,
        )

    def __call__(self, window: Window) -> Block:
        area = RasterioWindow.from_slices(*window)
        wanted = self.bands + [self.alpha] * (self.alpha is not None)
        with reading(self.name, "a raster"), self.handles.borrowed() as dataset:
            if len(set(dataset.dtypes)) == 1:
                planes = dataset.read(wanted, window=area)
            else:
                planes = np.array([dataset.read(band, window=area) for band in wanted])
            masks = [dataset.read_masks(band, window=area) for band in self.masked_bands]
        stored, alpha = planes[: len(self.bands)], planes[len(self.bands) :]
        values = np.abs(stored) if stored.dtype.kind == "c" else stored
        valid = finite(values)
        for mask in (*masks, *alpha):
            valid &= mask != 0
        for band, nodata in zip(stored, self.nodata, strict=True):
            if nodata is not None and not np.isnan(nodata):
                valid &= _is_not(band, nodata)
        with np.errstate(over="ignore"):  # no-data near the end of float32's range
            return rescale(values, self.scales, self.offsets), valid

    def of_channels(self, indices: list[int]) -> "_Reader":
        return replace(
            self,
            bands=[self.bands[index] for index in indices],
            nodata=[self.nodata[index] for index in indices],
            scales=self.scales[indices],
            offsets=self.offsets[indices],
        )

    def is_unscaled(self) -> bool:
        return bool((self.scales == 1).all() and not self.offsets.any())

    def missing_by(self) -> list[str]:
        values = dict.fromkeys(f"{value:g}" for value in self.nodata if value is not None)
        return [*values, *["a mask"] * bool(self.masked_bands), *["alpha"] * bool(self.alpha)]


def _is_not(band: np.ndarray, nodata: float) -> np.ndarray:
    if band.dtype.kind in "iu":  # an integer keeps the comparison in the band's own type
        return band != (int(nodata) if nodata.is_integer() else nodata)
    if abs(nodata) > 1e30:  # programs round the largest float in different ways
        return np.abs(band) < 1e30
    return band != nodata


def _open(path: Path) -> Any:
    try:
        return open_dataset(str(path.absolute()), ("VRT",) if is_vrt(path) else DRIVERS)
    except RasterioIOError as error:
        if is_image_name(path) or "not recognized" not in str(error):
            raise
        raise InputError(
            f"{path} is in no image format that fcmseg reads; "
            "convert it to NIfTI (a volume) or GeoTIFF (a raster)."
        ) from error


def _part_name(dataset: Any, part: str) -> str:
    return f"page {part.split(':')[1]}" if dataset.driver == "GTiff" else part.rpartition(":")[2]


def _parts(dataset: Any) -> list[str]:
    """GDAL's own names for a file's pages or variables; rasterio's lose their quotes."""
    return [name for key, name in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]


def _envi_data(header: Path) -> Path:
    base = header.with_suffix("")
    for suffix in _ENVI_DATA_SUFFIXES:
        for file in (Path(f"{base}{suffix}"), Path(f"{base}{suffix.upper()}")):
            if file.is_file():
                return file
    raise MissingFileError(
        f"{header} is an ENVI header with no data beside it; give the data file."
    )


def _check_length(dataset: Any, name: str) -> None:
    """GDAL pads a short ENVI file with zeros."""
    if dataset.driver != "ENVI" or dataset.tags(ns="ENVI").get("file_compression") == "1":
        return
    needed = dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize
    found = Path(dataset.name).stat().st_size - int(dataset.tags(ns="ENVI").get("header_offset", 0))
    if found < needed:
        raise damaged(name, "ENVI", f"it has {found:,} of {needed:,} bytes of pixels")


def _alpha_band(dataset: Any) -> int | None:
    """GDAL calls the last of any four 8-bit bands alpha, also where it is near infrared.

    True alpha is clear or opaque nearly everywhere, so a few patches tell the two apart.
    """
    if dataset.count == 1 or ColorInterp.alpha not in dataset.colorinterp:
        return None
    band = dataset.colorinterp.index(ColorInterp.alpha) + 1
    if dataset.driver in ("PNG", "WEBP"):
        return band
    starts = [{max(0, n * part // 4 - _PROBE // 2) for part in (1, 2, 3)} for n in dataset.shape]
    areas = [RasterioWindow(column, row, _PROBE, _PROBE) for row, column in product(*starts)]
    seen = np.concatenate([dataset.read(band, window=area).ravel() for area in areas])
    seen = seen[seen != 0]
    return band if not len(seen) or np.mean(seen == seen.max()) > 0.5 else None


def _masked_bands(dataset: Any, bands: list[int]) -> list[int]:
    flags = [set(band_flags) for band_flags in dataset.mask_flag_enums]
    shared = [band for band in bands if MaskFlags.per_dataset in flags[band - 1]]
    shared = [band for band in shared if MaskFlags.alpha not in flags[band - 1]]
    return shared[:1] + [band for band in bands if not flags[band - 1]]


def _stripe_bytes(dataset: Any, stored: np.dtype) -> int:
    """What must stay cached while a row of windows is read; 0 if tiles fit in a window."""
    height, width = dataset.block_shapes[0]
    if max(height, width) <= TILE and dataset.driver == "GTiff":
        return 0
    rows = max(height, TILE) + TILE // 2  # threads run a little ahead of each other
    return min(rows, dataset.height) * dataset.width * dataset.count * stored.itemsize


def _band_names(dataset: Any, bands: list[int]) -> tuple[str, ...]:
    colours = [colour.name if colour.name in _COLOURS else "" for colour in dataset.colorinterp]
    if dataset.driver == "GTiff" and not dataset.transform.is_identity:
        # GDAL calls any three or four 8-bit bands red, green and blue.
        colours = [] if colours[:3] == ["red", "green", "blue"] else colours
    for given in (dataset.descriptions, colours):
        names = [" ".join((given[band - 1] or "").split()) for band in bands if given]
        if all(names) and len(set(names)) == len(bands):
            return tuple(names)
    return numbered(len(bands))


def _palette(dataset: Any) -> np.ndarray | None:
    if dataset.colorinterp[0] != ColorInterp.palette or np.dtype(dataset.dtypes[0]).kind != "u":
        return None
    return np.array(list(dataset.colormap(1).values()), np.uint8)


def _label_names(dataset: Any) -> dict[int, str]:
    tags = dataset.tags(1).items()
    return {
        int(key[len(CLASS_TAG) :]): v for key, v in tags if re.fullmatch(CLASS_TAG + r"\d+", key)
    }


def _wavelengths(dataset: Any, bands: list[int]) -> tuple[float, ...] | None:
    found = []
    for band in bands:
        tags = {key.lower(): value for key, value in dataset.tags(band).items()}
        imagery = dataset.tags(band, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM")
        try:
            found.append(float(tags.get("wavelength") or imagery))
        except (TypeError, ValueError):
            return None
    in_microns = max(found) < 100  # the unit is often left out, and no sensor sees under 100 nm
    return tuple(1000 * value if in_microns else value for value in found)


def _details(dataset: Any, reader: _Reader) -> dict[str, str]:
    name = _FORMAT_NAMES.get(dataset.driver, dataset.driver)
    details = {"format": "GeoTIFF" if name == "TIFF" and dataset.crs else name}
    details["stored as"] = ", ".join(dict.fromkeys(dataset.dtypes))
    if "complex" in details["stored as"]:
        details["stored as"] += ", read as magnitude"
    if not reader.is_unscaled():
        pairs = zip(reader.scales.flat, reader.offsets.flat, strict=True)
        details["scaling"] = ", ".join(dict.fromkeys(f"stored x {a:g} {b:+g}" for a, b in pairs))
    if reader.missing_by():
        details["no-data"] = ", ".join(reader.missing_by())
    if reader.alpha is None and ColorInterp.alpha in dataset.colorinterp:
        details["alpha"] = "the band marked as alpha holds measurements, and is read as a channel"
    return details
