import json

import numpy as np
import pytest
import rasterio
from rasterio.warp import transform_geom

import fcmseg
from fcmseg.errors import InputError
from fcmseg.io.polygons import rasterised
from tests.jobs.landscapes import CRS, box, collection, write

EXPECTED = np.zeros((20, 30), int)
EXPECTED[2:5, 11:19] = 1


@pytest.fixture
def image(tmp_path):
    return fcmseg.load(write(tmp_path / "a.tif", np.ones((20, 30), np.uint8)))


@pytest.mark.parametrize(
    ("crs", "stated"),
    [
        ("EPSG:4326", None),
        ("EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"),
        ("EPSG:3857", "urn:ogc:def:crs:EPSG::3857"),
        ("EPSG:32634", "EPSG:32634"),
        ("EPSG:32632", "+proj=utm +zone=32 +datum=WGS84"),
        ("EPSG:3035", rasterio.CRS.from_epsg(3035).to_wkt()),
        (CRS, None),
    ],
)
def test_polygons_in_any_crs_cover_the_same_pixels(image, tmp_path, crs, stated):
    feature = box((2, 5), (11, 19))
    feature["geometry"] = transform_geom(CRS, crs, feature["geometry"])
    path = tmp_path / "a.geojson"
    path.write_text(json.dumps(collection(feature, crs=stated)), encoding="utf-8-sig")
    layer = rasterised(path, image)
    assert (layer.read((slice(3, 9), slice(15, 25)))[0] == EXPECTED[3:9, 15:25]).all()
    assert (layer.data == EXPECTED).all()


def test_holes_points_and_overlaps(image):
    ring = box((0, 6), (0, 6), label=1)
    ring["geometry"]["coordinates"] += box((2, 4), (2, 4))["geometry"]["coordinates"]
    spot = {"type": "Point", "coordinates": [500_205, 3_999_895, 12.5]}
    others = [
        box((5, 8), (0, 6), label=2),
        {"type": "Feature", "properties": {"label": 2}, "geometry": spot},
        {"type": "Feature", "properties": {}, "geometry": None},
    ]
    expected = np.zeros((20, 30))
    expected[:5, :6], expected[2:4, 2:4], expected[6:8, :6], expected[10, 20] = 1, 0, 2, 2
    assert (rasterised(collection(ring, *others), image, classes=True).data == expected).all()


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ({"Class": "water "}, {"Class": "crops"}, {1: "crops", 2: "water"}),
        ({"class": "water", "id": 7}, {"class": "crops", "id": 8}, {1: "crops", 2: "water"}),
        ({"class": "water", "code": 7}, {"class": "crops", "code": 9}, {7: "water", 9: "crops"}),
        (
            {"class": 7.0, "name": "water"},
            {"class": "9", "name": "crops"},
            {7: "water", 9: "crops"},
        ),
        ({"cover": 300}, {"cover": 2}, {2: "class 2", 300: "class 300"}),
    ],
)
def test_codes_and_names_come_from_the_fields(image, first, second, names):
    shapes = collection(box((0, 2), (0, 2), **first), box((4, 6), (0, 2), **second))
    assert rasterised(shapes, image, classes=True).label_names == names


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        (collection(), "no polygons"),
        ({"features": []}, "cannot be read as GeoJSON"),
        (collection(box((0, 2), (0, 2), a=1, b=2)), "--class-field.*a, b"),
        (collection(box((0, 2), (0, 2), label=1), box((0, 2), (0, 2))), "feature 2"),
        (collection(box((0, 2), (0, 2), label=0)), "0 means no class"),
        (collection(box((90, 92), (0, 2), label=1)), "no polygon.*lies on"),
        (collection(box((0, 2), (0, 2), label=1), crs="local grid"), "EPSG code"),
    ],
)
def test_unusable_polygons_are_refused_with_the_cause(image, shapes, cause):
    with pytest.raises(InputError, match=cause):
        rasterised(shapes, image, classes=True)
