import json
import shutil
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import rasterio
import rasterio.shutil
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.env import get_gdal_config
from rasterio.rpc import RPC
from rasterio.transform import Affine, from_origin

import fcmseg
from fcmseg.io.atomic import staged
from fcmseg.io.geotiff import RasterWriter
from fcmseg.io.grid import Grid
from fcmseg.io.load import as_image
from fcmseg.io.write import write_volume
from tests.io import files
from tests.io.files import phantom, raster

SHAPE = (40, 50)
BAND = phantom(SHAPE, np.uint8)
HOLE = np.ones(SHAPE, bool)
HOLE[3:9, 20:30] = False


@pytest.mark.parametrize(
    ("dtype", "nodata", "stored"),
    [
        ("uint8", 0, 0),
        ("int16", -9999, -9999),
        ("float32", 0, np.nan),
        ("float32", None, np.inf),
        ("float32", 0.1, 0.1),
        ("float32", -3.4e38, np.finfo("f").min),
    ],
)
def test_a_pixel_is_invalid_where_any_band_is_missing(dtype, nodata, stored, tmp_path):
    bands = np.array([BAND, BAND], dtype)
    bands[1, ~HOLE] = stored
    image = fcmseg.load(raster(tmp_path / "a.tif", bands, nodata=nodata))
    np.testing.assert_array_equal(image.valid, HOLE)
    assert image.has_nodata == (nodata is not None)


@pytest.mark.parametrize("internal", [True, False])
def test_masks(internal, tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        raster(tmp_path / "a.tif", BAND, then=lambda dataset: dataset.write_mask(HOLE))
    np.testing.assert_array_equal(fcmseg.load(tmp_path / "a.tif").valid, HOLE)


def test_alpha_is_a_mask_but_near_infrared_marked_as_alpha_is_a_band(tmp_path):
    rgba = fcmseg.load(raster(tmp_path / "a.tif", np.array([BAND] * 3 + [255 * HOLE], np.uint8)))
    assert rgba.n_channels == 3
    np.testing.assert_array_equal(rgba.valid, HOLE)
    rgbn = fcmseg.load(raster(tmp_path / "b.tif", np.array([BAND] * 3 + [BAND * HOLE])))
    assert rgbn.n_channels == 4
    assert rgbn.valid.all()


def test_scale_and_offset_apply_after_no_data_and_keep_small_steps(tmp_path):
    def scale(dataset):
        dataset.scales, dataset.offsets = (1e-4, 2), (1000, 0)

    image = fcmseg.load(
        raster(tmp_path / "a.tif", np.array([BAND * HOLE] * 2), nodata=0, then=scale)
    )
    np.testing.assert_array_equal(image.valid, HOLE)
    np.testing.assert_allclose(image.data[HOLE] - [1000, 0], np.outer(BAND[HOLE], [1e-4, 2]))


def test_complex_data_is_its_magnitude_and_a_zero_real_part_is_data(tmp_path):
    image = fcmseg.load(raster(tmp_path / "a.tif", (1j * BAND * HOLE).astype("F"), nodata=0))
    np.testing.assert_array_equal(image.valid, HOLE)
    np.testing.assert_array_equal(image.data, BAND * HOLE)


def test_a_palette_gives_indices_and_on_request_colours(tmp_path):
    picture = PIL.Image.fromarray(BAND % 2).convert("P")
    picture.putpalette([255, 0, 0, 0, 0, 200])
    picture.save(tmp_path / "a.png")
    image = fcmseg.load(tmp_path / "a.png")
    np.testing.assert_array_equal(image.data, BAND % 2)
    colours = np.array([[255, 0, 0], [0, 0, 200]])[BAND % 2]
    np.testing.assert_array_equal(image.in_colour().data, colours)


def test_envi_opens_by_its_header_with_wavelengths(tmp_path):
    raster(tmp_path / "cube.dat", np.array([BAND] * 2), driver="ENVI")
    with (tmp_path / "cube.hdr").open("a") as header:
        header.write("wavelength units = Micrometers\nwavelength = {0.45, 2.2}\n")
    assert fcmseg.load(tmp_path / "cube.hdr").wavelengths == pytest.approx((450, 2200))


def test_bands_of_mixed_resolution_type_and_no_data(tmp_path):
    fine, coarse = phantom((36, 48), np.uint16), phantom((6, 8)).astype(np.float32)
    sixty = files.TRANSFORM @ Affine.scale(6)
    image = as_image(
        [
            raster(tmp_path / "T33_B01.tif", coarse, transform=sixty, nodata=coarse[1, 2]),
            raster(tmp_path / "T33_B02.tif", fine, nodata=fine[0, 0]),
        ]
    )
    expected = np.array([np.kron(coarse, np.ones((6, 6))), fine])
    valid = (expected[0] != coarse[1, 2]) & (fine != fine[0, 0])
    window = (slice(5, 20), slice(7, 45))
    np.testing.assert_array_equal(image.read(window)[0], expected[:, *window])
    np.testing.assert_array_equal(image.valid, valid)
    assert (image.stem, image.channel_names) == ("T33", ("B01", "B02"))
    assert image.grid.transform == files.TRANSFORM


def grid_of(tmp_path, shape, transform, crs):
    path = raster(tmp_path / "a.tif", np.ones(shape, np.uint8), transform=transform, crs=crs)
    return fcmseg.load(path).grid


def test_pixel_areas_in_metres_feet_and_without_a_crs(tmp_path):
    assert grid_of(tmp_path, SHAPE, files.TRANSFORM, files.UTM).pixel_ha() == 0.01
    feet = grid_of(tmp_path, SHAPE, from_origin(2e6, 7e5, 100, 100), "EPSG:2264")
    assert feet.pixel_ha() == pytest.approx(0.0929034, rel=1e-5)
    assert feet.spacing == pytest.approx((30.48006, 30.48006))
    assert grid_of(tmp_path, SHAPE, files.TRANSFORM, None).pixel_ha() is None


def test_degree_pixels_add_up_to_the_earth(tmp_path):
    grid = grid_of(tmp_path, (180, 360), from_origin(-180, 90, 1, 1), "EPSG:4326")
    areas = np.broadcast_to(grid.pixel_ha(), grid.shape)
    assert areas.sum() / 100 == pytest.approx(510_065_622, rel=1e-4)  # km2, WGS 84
    assert grid.pixel_ha((slice(30, 31), slice(5, 9))) == pytest.approx(areas[30, 0])


def test_web_mercator_pixels_are_measured_on_the_ground(tmp_path):
    sixty_north = 8_399_738
    grid = grid_of(tmp_path, (300, 200), from_origin(0, sixty_north, 10, 10), "EPSG:3857")
    assert grid.pixel_ha() == pytest.approx(0.01 / 4, rel=0.005)
    np.testing.assert_allclose(grid.pixel_ha((slice(7, 9), slice(3, 6))), grid.pixel_ha()[7:9, 3:6])


POINTS = [GroundControlPoint(r, c, 15 + c / 100, 45 - r / 100) for r, c in ((0, 0), (0, 9), (9, 0))]
TERMS = [1.0] + [0.0] * 19
RPCS = RPC(1, 2, 3, 4, TERMS, TERMS, 5, 6, 7, 8, TERMS, TERMS, 9, 10)


@pytest.mark.parametrize(
    "place",
    [
        {"transform": files.TRANSFORM @ Affine.rotation(30)},
        {"transform": None, "crs": "EPSG:4326", "gcps": POINTS},
        {"transform": None, "crs": None, "rpcs": RPCS},
    ],
)
def test_rotation_control_points_and_rpcs_reach_the_output(place, tmp_path):
    write_volume(
        tmp_path / "b.tif", BAND, fcmseg.load(raster(tmp_path / "a.tif", BAND, **place)).grid
    )

    def position(name):
        with rasterio.open(tmp_path / name) as file:
            points, points_crs = file.gcps
            return file.transform, file.crs, [p.asdict() for p in points], points_crs, file.rpcs

    assert position("b.tif") == position("a.tif")


def test_bands_with_different_control_points_are_not_stacked(tmp_path):
    moved = [GroundControlPoint(p.row, p.col, p.x + 1, p.y) for p in POINTS]
    first, second = (
        raster(tmp_path / name, BAND, transform=None, gcps=points)
        for name, points in (("a.tif", POINTS), ("b.tif", moved))
    )
    assert as_image([first, first]).n_channels == 2
    with pytest.raises(fcmseg.FcmsegError, match="different control points"):
        as_image([first, second])


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="gdalinfo is not installed")
def test_gdalinfo_sees_all_that_a_gis_needs(tmp_path):
    grid = grid_of(tmp_path, (600, 700), files.TRANSFORM, files.UTM)

    def written(**options):
        with RasterWriter(tmp_path / "b.tif", grid, dtype=np.uint8, **options) as writer:
            writer.write(
                (slice(0, 512), slice(512, 700)), np.ones((options["count"], 512, 188), "B")
            )
        return json.loads(subprocess.check_output(["gdalinfo", "-json", tmp_path / "b.tif"]))

    labels = written(count=1, nodata=0, colormap={1: (9, 8, 7)}, label_names={1: "water"})
    assert labels["bands"][0]["colorTable"]["entries"][1] == [9, 8, 7, 255]
    assert labels["metadata"]["IMAGE_STRUCTURE"]["COMPRESSION"] == "DEFLATE"
    assert "UTM zone 33N" in labels["coordinateSystem"]["wkt"]
    assert fcmseg.load(tmp_path / "b.tif").label_names == {1: "water"}
    maps = written(count=4, nodata=255, scale=0.004, names=list("abcd"))["bands"]
    assert [band["description"] for band in maps] == list("abcd")
    assert (maps[3]["scale"], maps[3]["noDataValue"], maps[3]["block"]) == (0.004, 255, [512, 512])
    assert maps[3]["colorInterpretation"] != "Alpha"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("name", ["a.tif", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_full_disk_leaves_no_file(name, tmp_path):
    import resource

    noise = np.random.default_rng(0).integers(0, 255, (600, 600), np.uint8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(fcmseg.FcmsegError, match="could not write"), staged(tmp_path, [name]) as to:
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
        try:
            write_volume(to / name, noise, Grid(noise.shape))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_the_callers_gdal_cache_is_restored(tmp_path):
    before = get_gdal_config("GDAL_CACHEMAX")
    fcmseg.load(raster(tmp_path / "a.tif", BAND)).read()
    assert get_gdal_config("GDAL_CACHEMAX") == before


def test_an_imagej_hyperstack_has_slices_channels_times_and_a_scale(tmp_path):
    data = phantom((2, 5, 3, 7, 9), np.uint16)
    about = {"axes": "TZCYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(2, 4), metadata=about)
    with pytest.raises(fcmseg.FcmsegError, match="2 time points"):
        fcmseg.load(tmp_path / "a.tif")
    image = fcmseg.load(tmp_path / "a.tif", volume=2)
    np.testing.assert_array_equal(image.data, np.moveaxis(data[1], 1, -1))
    assert image.grid.spacing == pytest.approx((0.002, 0.00025, 0.0005))


def test_a_compressed_ome_file_with_times_and_a_scale(tmp_path):
    data = phantom((2, 5, 7, 9), np.uint16)
    about = {"axes": "TZYX", "PhysicalSizeX": 1, "PhysicalSizeY": 2, "PhysicalSizeZ": 3}
    path = files.stack(tmp_path / "a.ome.tif", data, compression="zlib", metadata=about)
    image = fcmseg.load(path, volume=2)
    np.testing.assert_array_equal(image.data, data[1])
    assert (image.stem, image.grid.spacing) == ("a", pytest.approx((0.003, 0.002, 0.001)))


def test_stacks_saved_page_by_page_or_in_colour_with_lzw(tmp_path):
    for page in phantom():
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    np.testing.assert_array_equal(fcmseg.load(tmp_path / "a.tif").data, phantom())
    colours = phantom((5, 7, 9, 3), np.uint8)
    first, *others = map(PIL.Image.fromarray, colours)
    first.save(tmp_path / "b.tif", save_all=True, append_images=others, compression="tiff_lzw")
    np.testing.assert_array_equal(fcmseg.load(tmp_path / "b.tif").data, colours)


@pytest.mark.parametrize(
    "name", ["AAIGrid.asc", "EHdr.bil", "RRASTER.grd", "RST.rst", "SAGA.sdat", "BMP.bmp", "GIF.gif"]
)
def test_other_grids_and_pictures(name, tmp_path):
    image = fcmseg.load(raster(tmp_path / name, BAND, driver=name.partition(".")[0]))
    np.testing.assert_array_equal(image.data, BAND)


def test_netcdf_variables_are_listed(tmp_path):
    source = raster(tmp_path / "a.tif", np.array([BAND // n for n in range(1, 13)]))
    rasterio.shutil.copy(source, tmp_path / "a b.nc", driver="netCDF")
    with pytest.raises(fcmseg.FcmsegError, match="11: Band11"):
        fcmseg.load(tmp_path / "a b.nc")
    image = fcmseg.load(tmp_path / "a b.nc", volume=11)
    np.testing.assert_array_equal(image.data, BAND // 11)
    assert image.grid.transform == files.TRANSFORM


def test_the_pages_of_a_geotiff_are_listed(tmp_path):
    raster(tmp_path / "a.tif", BAND)
    raster(tmp_path / "a.tif", BAND // 2, append_subdataset=True)
    with pytest.raises(fcmseg.FcmsegError, match="page 1; 2: page 2"):
        fcmseg.load(tmp_path / "a.tif")
    np.testing.assert_array_equal(fcmseg.load(tmp_path / "a.tif", volume=2).data, BAND // 2)
