"""Small images whose classes are known. No two axes are equally long, and none is symmetric."""

import json

import numpy as np
import rasterio
from rasterio.transform import from_origin

TRANSFORM = from_origin(500_000, 4_000_000, 10, 10)
CRS = "EPSG:32633"
BANDS = ("blue", "green", "red", "nir")
# In the order of their means, which is the order that unnamed classes must come in.
SPECTRA = np.array([[500, 450, 300, 150], [350, 600, 400, 3000], [1300, 1600, 1900, 2500]], float)


def regions(shape):
    """Codes 1 to 3: two slanted bands, and a block off the centre."""
    places = [index / length for index, length in zip(np.indices(shape), shape, strict=True)]
    truth = np.where(places[0] + 0.4 * places[1] < 0.55, 1, 2).astype(np.uint8)
    truth[np.logical_and.reduce([(place > 0.45) & (place < 0.95) for place in places])] = 3
    return truth


def volume(shape=(30, 26, 18), noise=4.0, levels=(50, 100, 150), seed=0):
    truth = regions(shape)
    values = np.take(levels, truth - 1) + np.random.default_rng(seed).normal(0, noise, shape)
    return values.astype(np.float32), truth


def scene(shape=(70, 90), noise=40.0, seed=0):
    """uint16 (bands, rows, columns), and the truth."""
    truth = regions(shape)
    values = SPECTRA.T[:, truth - 1] + np.random.default_rng(seed).normal(0, noise, (4, *shape))
    return values.clip(1).astype(np.uint16), truth


def write(path, bands, names=None, **options):
    bands = bands.reshape(-1, *bands.shape[-2:])
    count, height, width = bands.shape
    options = {"crs": CRS, "transform": TRANSFORM} | options
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **options) as f:
        f.write(bands)
        f.descriptions = names or f.descriptions
    return path


def box(rows, columns, **properties):
    """A GeoJSON feature over these ranges of pixels, in the scene's CRS."""
    (top, bottom), (left, right) = rows, columns
    corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
    ring = [rasterio.transform.xy(TRANSFORM, row, column, offset="ul") for column, row in corners]
    geometry = {"type": "Polygon", "coordinates": [np.array(ring).tolist()]}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def collection(*features, crs=CRS):
    stated = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return {"type": "FeatureCollection", "features": list(features), **stated}


def write_polygons(path, *features, crs=CRS):
    path.write_text(json.dumps(collection(*features, crs=crs)))
    return path


def training_boxes(water="water", forest="forest", soil="soil"):
    return [
        box((2, 8), (2, 10), **{"class": water}),
        box((58, 66), (4, 12), **{"class": forest}),
        box((40, 48), (50, 60), **{"class": soil}),
    ]
