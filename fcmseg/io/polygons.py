"""GeoJSON polygons, lines and points, as a label image on a raster's grid."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg.errors import InputError, MissingFileError
from fcmseg.io.grid import Window
from fcmseg.io.image import Block, Image
from fcmseg.io.refusals import reading

MAX_CODE = 2**16 - 1

_SUFFIXES = (".geojson", ".json")
_OTHER_VECTORS = (".shp", ".gpkg", ".kml", ".kmz", ".gml", ".fgb")
_CLASS_FIELDS = ("class", "classname", "class_name", "label", "landcover", "class_id", "code")
_CODE_FIELDS = ("code", "class_id", "classid", "class_code", "classvalue", "value")
_NAME_FIELDS = ("name", "class_name", "classname", "class", "label")


@dataclass(frozen=True, eq=False)
class _Shape:
    geometry: dict[str, Any]  # in (column, row) of the grid
    low: np.ndarray
    high: np.ndarray
    code: int


def is_vector(source: Any) -> bool:
    """Whether `source` is shapes and not an image: a file, a mapping or a GeoDataFrame."""
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in _SUFFIXES + _OTHER_VECTORS
    return isinstance(source, Mapping) or hasattr(source, "__geo_interface__")


def rasterised(
    source: Any,
    onto: Image,
    *,
    classes: bool = False,
    field: str | None = None,
    known: Mapping[int, str] | None = None,
) -> Image:
    """The shapes on the grid of `onto`: 1 inside, or with `classes` the code of their class.

    A pixel is inside if its centre is. Where two classes overlap it has neither. Classes named in
    words take their code from `known`, or from a field of codes, or else from the alphabet.
    """
    name = str(source) if isinstance(source, str | os.PathLike) else "the GeoJSON"
    if onto.grid.kind == "volume" or len(onto.shape) != 2:
        raise InputError(f"{name} holds polygons but {onto.name} is a volume; give a label image.")
    with reading(name, "GeoJSON"):
        document = _document(source, name)
        features = [f for f in _features(document) if list(_points(f.get("geometry") or {}))]
        if not features:
            raise InputError(f"{name} holds no polygons; check that the layer was exported whole.")
        records = [feature.get("properties") or {} for feature in features]
        by_name = {word: code for code, word in (known or {}).items()}
        codes, names = _classes(records, field, by_name, name) if classes else ([], {})
        to_pixels = _placement(document, features, onto, name)
        shapes = [
            _shape(feature["geometry"], to_pixels, codes[index] if classes else 1)
            for index, feature in enumerate(features)
        ]
    shapes.sort(key=lambda shape: shape.code)
    if not _near(shapes, onto.grid.bounded(None)):
        raise InputError(
            f"no polygon of {name} lies on {onto.name} ({onto.grid}); "
            "check that both show the same place, and the CRS that the GeoJSON names."
        )
    return Image(
        grid=onto.grid,
        dtype=np.dtype(np.uint16),
        channel_names=("1",),
        reader=partial(_burn, shapes),
        name=name,
        paths=(Path(source),) if isinstance(source, str | os.PathLike) else (),
        has_nodata=True,
        label_names=names,
        details={"shapes": str(len(shapes))},
    )


def _document(source: Any, name: str) -> Any:
    if not isinstance(source, str | os.PathLike):
        document = dict(getattr(source, "__geo_interface__", source))
        if getattr(source, "crs", None) is not None:
            document["crs"] = {"properties": {"name": source.crs.to_string()}}
        return document
    path = Path(source).expanduser()
    if not path.is_file():
        raise MissingFileError(f"{name} does not exist; check the path.")
    if path.suffix.lower() in _OTHER_VECTORS:
        raise InputError(f"{name} is not GeoJSON; convert it, as with `ogr2ogr out.geojson FILE`.")
    return json.loads(path.read_bytes())


def _features(document: Any) -> list[dict[str, Any]]:
    kind = document.get("type") if isinstance(document, dict) else None
    if kind is None:
        raise ValueError("it has no type")
    if kind == "FeatureCollection":
        return list(document["features"])
    return [document if kind == "Feature" else {"geometry": document}]


def _points(geometry: Any) -> Iterator[Any]:
    if isinstance(geometry, Mapping):
        yield from _points(geometry.get("geometries") or geometry.get("coordinates") or ())
    elif geometry and isinstance(geometry[0], int | float):
        yield geometry[:2]
    elif isinstance(geometry, list | tuple):
        for part in geometry:
            yield from _points(part)


def _moved(geometry: Any, points: Iterator[Any]) -> Any:
    """`geometry` with each of its points replaced by the next of `points`."""
    if isinstance(geometry, Mapping):
        key = "geometries" if "geometries" in geometry else "coordinates"
        return {"type": geometry["type"], key: _moved(geometry[key], points)}
    if geometry and isinstance(geometry[0], int | float):
        return next(points)
    return [_moved(part, points) for part in geometry]


def _shape(geometry: Any, to_pixels: Any, code: int) -> _Shape:
    pixels = to_pixels(np.array(list(_points(geometry)), np.float64).T).T
    return _Shape(_moved(geometry, iter(pixels.tolist())), pixels.min(0), pixels.max(0), code)


def _placement(document: Any, features: list[Any], onto: Image, name: str) -> Any:
    """The function from the file's coordinates, (2, points), to columns and rows."""
    from rasterio import CRS, Affine

    from fcmseg.io.georeference import project

    crs = _stated_crs(document, name)
    if crs and not onto.grid.crs:
        raise InputError(f"{onto.name} has no CRS, so {name} has no place on it; use a raster.")
    if not crs:  # the standard says degrees, and what cannot be degrees is in the image's CRS
        first = np.array([next(_points(feature["geometry"])) for feature in features], np.float64)
        in_degrees = onto.grid.crs and (np.abs(first) <= (360, 90)).all()
        crs = CRS.from_epsg(4326) if in_degrees else onto.grid.crs
    inverse = ~(onto.grid.transform or Affine.identity())

    def to_pixels(points: np.ndarray) -> np.ndarray:
        placed = points if crs == onto.grid.crs else project(points, crs, onto.grid.crs)
        return np.reshape(inverse[:6], (2, 3)) @ np.vstack([placed, np.ones(points.shape[1])])

    return to_pixels


def _stated_crs(document: Any, name: str) -> Any:
    """Parsed by its form, since GDAL's own guess would also open files and web addresses."""
    from rasterio import CRS

    member = (document.get("crs") or {}).get("properties") or {}
    stated = f"EPSG:{member['code']}" if "code" in member else str(member.get("name") or "")
    if not stated:
        return None
    if code := re.search(r"(EPSG|ESRI)\W+(?:[\d.]+[:/])?(\d+)$", stated, re.IGNORECASE):
        return CRS.from_authority(code[1].upper(), code[2])
    if re.search(r"CRS:?84$", stated, re.IGNORECASE):
        return CRS.from_epsg(4326)
    if stated.startswith("+proj="):
        return CRS.from_proj4(stated)
    if re.match(r"[A-Z_]+\[", stated):
        return CRS.from_wkt(stated)
    raise InputError(f"{name} names the CRS {stated[:60]!r}; save it with an EPSG code.")


def _classes(
    records: list[dict[str, Any]], field: str | None, known: Mapping[str, int], name: str
) -> tuple[list[int], dict[int, str]]:
    """Each feature's code, and each code's name."""
    field = _class_field(records, field, name)
    values = _column(records, field)
    if None in values:
        raise InputError(
            f"feature {values.index(None) + 1} of {name} has no {field!r}; give it a class."
        )
    if all(isinstance(value, int) for value in values):
        codes, words = values, _twin(records, values, _NAME_FIELDS, str)
    else:
        words = [str(value) for value in values]
        new = sorted(set(words) - set(known))
        by_word = {**known, **{w: n for n, w in enumerate(new, max(known.values(), default=0) + 1)}}
        stated = None if set(words) & set(known) else _twin(records, words, _CODE_FIELDS, int)
        codes = stated or [by_word[word] for word in words]
    if not 0 < min(codes) <= max(codes) <= MAX_CODE:
        raise InputError(
            f"{name} has class codes from {min(codes)} to {max(codes)}, but they must lie from 1 "
            f"to {MAX_CODE}, since 0 means no class; renumber them."
        )
    names = words or [f"class {code}" for code in codes]
    return codes, dict(sorted(zip(codes, names, strict=True)))


def _class_field(records: list[dict[str, Any]], field: str | None, name: str) -> str:
    fields = list(dict.fromkeys(key for record in records for key in record))
    by_lower_case = {key.lower(): key for key in fields}
    wanted = _CLASS_FIELDS if field is None else [field.lower()]
    found = [by_lower_case[key] for key in wanted if key in by_lower_case]
    if field in fields or found or (field is None and len(fields) == 1):
        return field if field in fields else (found or fields)[0]
    raise InputError(
        f"{name} has no field called {field or 'class'!r}; name the one that holds the classes "
        f"with --class-field. Its fields: {', '.join(fields) or 'none'}."
    )


def _column(records: list[dict[str, Any]], field: str) -> list[Any]:
    """Whole numbers as int however they were typed, words without their margins, gaps as None."""
    cells = ("" if record.get(field) is None else str(record[field]).strip() for record in records)
    return [int(float(c)) if re.fullmatch(r"-?\d{1,15}(\.0*)?", c) else c or None for c in cells]


def _twin(
    records: list[dict[str, Any]], values: list[Any], fields: tuple[str, ...], kind: type
) -> list[Any] | None:
    """Another field of this kind that sorts the features into the very same classes."""
    for field in (key for key in records[0] if key.lower() in fields):
        column = _column(records, field)
        pairs = set(zip(values, column, strict=True))
        if all(isinstance(cell, kind) for cell in column) and (
            len(pairs) == len(set(values)) == len(set(column))
        ):
            return column
    return None


def _near(shapes: list[_Shape], window: Window) -> list[_Shape]:
    rows, columns = window
    return [
        shape
        for shape in shapes
        if shape.low[0] <= columns.stop
        and shape.high[0] >= columns.start
        and shape.low[1] <= rows.stop
        and shape.high[1] >= rows.start
    ]


def _burn(shapes: list[_Shape], window: Window) -> Block:
    from rasterio import Affine
    from rasterio.features import rasterize

    size = tuple(side.stop - side.start for side in window)
    codes = np.zeros(size, np.uint16)
    if near := [(shape.geometry, shape.code) for shape in _near(shapes, window)]:
        corner = Affine.translation(window[1].start, window[0].start)
        burn = partial(rasterize, out_shape=size, transform=corner, dtype=np.uint16)
        codes = burn(near)
        if near[0][1] != near[-1][1]:  # the highest code won; overlaps differ in reverse
            codes[codes != burn(near[::-1])] = 0
    return codes[np.newaxis], codes > 0
