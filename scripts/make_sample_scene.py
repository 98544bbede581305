"""Make data_samples/simulated_scene*: a small made-up landscape, its labels and some polygons."""

import json
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.warp import transform_geom
from scipy import ndimage

FOLDER = Path(__file__).parents[1] / "data_samples"
SHAPE = (240, 320)
PLACE = {"crs": "EPSG:32631", "transform": from_origin(500_000, 4_650_000, 10, 10)}
BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
# Reflectance times 10,000, and how much the brightness of each cover varies.
COVERS = {
    "bare soil": ((1150, 1500, 1900, 2600, 3400, 2900), 0.07),
    "built-up": ((1350, 1450, 1550, 1900, 2200, 2000), 0.16),
    "crops": ((450, 850, 550, 4500, 2000, 1000), 0.07),
    "forest": ((280, 500, 300, 2800, 1350, 600), 0.11),
    "grass": ((620, 950, 950, 3100, 2700, 1600), 0.06),
    "water": ((520, 560, 380, 220, 110, 80), 0.08),
}
CODES = {name: code for code, name in enumerate(COVERS, 1)}
SENSOR_NOISE = 120
FIELD_PIXELS = 700


def smooth_noise(rng, shape, size):
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), size, mode="wrap")
    return noise / noise.std()


def landscape(rng, shape):
    """Fields, with woods, towns and a winding river laid over them. Also each pixel's field."""
    seeds = rng.random(shape) < 1 / FIELD_PIXELS
    nearest = ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
    fields = np.cumsum(seeds).reshape(shape)[tuple(nearest)]
    farmed = [CODES[name] for name in ("bare soil", "crops", "grass")]
    labels = rng.choice(farmed, fields.max() + 1)[fields].astype(np.uint8)
    labels[smooth_noise(rng, shape, 14) > 0.7] = CODES["forest"]
    labels[smooth_noise(rng, shape, 12) > 1.3] = CODES["built-up"]
    rows, columns = np.indices(shape)
    course = shape[0] * (0.55 + 0.16 * np.sin(columns / 45) + 0.05 * np.sin(columns / 14))
    labels[np.abs(rows - course) < 3 + 5 * columns / shape[1]] = CODES["water"]
    labels[smooth_noise(rng, shape, 16) > 1.9] = CODES["water"]
    return labels, fields


def reflectance(rng, labels, fields):
    """(bands, rows, columns) before sensor noise, with mixed pixels along every border."""
    spectra, spreads = (np.array(part)[labels - 1] for part in zip(*COVERS.values(), strict=True))
    by_field = rng.standard_normal(fields.max() + 1)[fields]
    brightness = 1 + spreads * (0.5 * by_field + smooth_noise(rng, labels.shape, 1))
    tint = [1 + 0.11 * smooth_noise(rng, labels.shape, 2) for _ in BANDS]
    return ndimage.gaussian_filter(np.moveaxis(spectra, -1, 0) * brightness * tint, (0, 0.5, 0.5))


def as_sensed(rng, clean):
    return (
        (clean + SENSOR_NOISE * rng.standard_normal(clean.shape, np.float32)).clip(1).astype("u2")
    )


def training_squares(labels, per_class=3, half=3):
    """Squares well inside each class, in longitude and latitude, as a person might draw them."""
    for name, code in CODES.items():
        depth = ndimage.distance_transform_cdt(np.pad(labels == code, 1))[1:-1, 1:-1]
        for _ in range(per_class):
            row, column = np.unravel_index(depth.argmax(), depth.shape)
            depth[max(row - 40, 0) : row + 40, max(column - 40, 0) : column + 40] = 0
            turns = [(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)]
            ring = [PLACE["transform"] * (column + half * x, row + half * y) for x, y in turns]
            square = {"type": "Polygon", "coordinates": [ring]}
            geometry = transform_geom(PLACE["crs"], "EPSG:4326", square, precision=7)
            yield {"type": "Feature", "properties": {"class": name}, "geometry": geometry}


def write(path, bands, names=None, **tags):
    count, height, width = bands.shape
    layout = {"count": count, "height": height, "width": width, "dtype": bands.dtype, "nodata": 0}
    with rasterio.open(path, "w", compress="deflate", predictor=2, **layout, **PLACE) as file:
        file.write(bands)
        file.update_tags(1, **tags)
        file.descriptions = names or file.descriptions


def main():
    rng = np.random.default_rng(5)
    labels, fields = landscape(rng, SHAPE)
    bands = as_sensed(rng, reflectance(rng, labels, fields))
    rows, columns = np.indices(SHAPE)
    beyond_swath = 3 * columns + rows < 120
    bands[:, beyond_swath] = labels[beyond_swath] = 0

    write(FOLDER / "simulated_scene.tif", bands, BANDS)
    tags = {f"CLASS_{code}": name for name, code in CODES.items()}
    write(FOLDER / "simulated_scene_reference.tif", labels[np.newaxis], **tags)
    polygons = {"type": "FeatureCollection", "features": list(training_squares(labels))}
    (FOLDER / "simulated_scene_training.geojson").write_text(json.dumps(polygons) + "\n")


if __name__ == "__main__":
    main()
