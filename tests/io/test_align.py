from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from rasterio.transform import Affine, from_origin
from rasterio.warp import transform

import fcmseg
from fcmseg.io.align import align
from fcmseg.io.load import as_image
from tests.io import files
from tests.io.files import AFFINE, phantom, raster


def volume(data=None, affine=AFFINE, shift=0):
    moved = affine.copy()
    moved[:3, 3] += shift
    return as_image(nibabel.Nifti1Image(phantom() if data is None else data, moved))


@pytest.mark.parametrize("shape", [(9, 7, 5), (4, 4, 4), (9, 1, 5)])
def test_every_axis_order_and_flip_is_undone(shape):
    source = nibabel.Nifti1Image(phantom(shape), AFFINE)
    window = (slice(1, 3), slice(0, 2), slice(2, 4))
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        turned = as_image(source.as_reoriented(np.column_stack([axes, signs])))
        aligned = align(turned, as_image(source))
        np.testing.assert_array_equal(aligned.read(window)[0][0], phantom(shape)[window])
        np.testing.assert_array_equal(aligned.data, phantom(shape))


def test_rounding_is_tolerated():
    np.testing.assert_array_equal(align(volume(shift=1e-5), volume()).data, phantom())
    assert align(volume(shift=0.14), volume()).shape == files.SHAPE


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (lambda: volume(shift=10), r"from \(30, -20, 22\).*from \(20, -30, 12\)"),
        (lambda: volume(shift=0.2), "0.133 voxels apart"),
        (lambda: volume(affine=AFFINE * [2, 1, 1, 1]), "3 x 2 x 3 mm.*1.5 x 2 x 3 mm"),
        (lambda: volume(phantom((9, 7, 4))), "9 x 7 x 4 voxels.*9 x 7 x 5 voxels"),
    ],
)
def test_another_grid_is_refused_with_both(other, named):
    with pytest.raises(ValueError, match=f"{named}.*--resample"):
        align(other(), volume())


def test_a_bare_array_goes_by_shape():
    assert align(as_image(phantom()), volume()).grid.placed
    assert align(as_image(phantom((9, 7))), volume(phantom((9, 7, 1)))).data.shape == (9, 7, 1)
    with pytest.raises(ValueError, match="shapes must be the same"):
        align(as_image(phantom().T), volume(), resample=True)


def test_a_picture_is_not_a_slice(tmp_path):
    picture = fcmseg.load(files.picture(tmp_path / "a.png", phantom((7, 7), np.uint8)))
    with pytest.raises(ValueError, match="cannot be compared"):
        align(picture, volume(phantom((7, 7))))


def test_resampling_is_linear_for_values_and_nearest_for_labels():
    ramp = np.broadcast_to(10 * np.arange(5, dtype=np.int16), files.SHAPE)
    shifted = volume(ramp, shift=[0, 0, -3.75])  # by a slice and a quarter
    values = align(shifted, volume(), resample=True)
    assert values.data[2, 3].tolist() == [12.5, 22.5, 32.5, 40, 0]
    assert values.valid[2, 3].tolist() == [True] * 4 + [False]
    labels = align(shifted, volume(), resample=True, labels=True)
    np.testing.assert_array_equal(labels.data[2, 3], np.int16([10, 20, 30, 40, 0]), strict=True)


def test_resampling_never_mixes_in_a_missing_value():
    data = np.ones(files.SHAPE, np.float32)
    data[4, 3, 2] = np.nan
    result = align(volume(data, shift=[0, 0, 0.9]), volume(), resample=True)
    assert np.argwhere(~result.valid).tolist() == [[4, 3, 2], [4, 3, 3]]
    assert (result.data[result.valid] == 1).all()


def test_grids_that_do_not_meet_are_not_resampled():
    with pytest.raises(ValueError, match="does not overlap"):
        align(volume(shift=500), volume(), resample=True)


def test_rasters_match_across_crs_names_and_row_order(tmp_path):
    band = phantom((40, 50))
    image = fcmseg.load(raster(tmp_path / "a.tif", band))
    upwards = files.TRANSFORM @ Affine.translation(0, 40) @ Affine.scale(1, -1)
    twin = raster(tmp_path / "b.tif", band[::-1], transform=upwards, crs="EPSG:25833")
    np.testing.assert_array_equal(align(fcmseg.load(twin), image).data, band)
    with pytest.raises(ValueError, match=r"EPSG:32634.*EPSG:32633"):
        align(fcmseg.load(raster(tmp_path / "c.tif", band, crs="EPSG:32634")), image)


def test_a_coarser_raster_is_taken_only_over_the_same_extent(tmp_path):
    image = fcmseg.load(raster(tmp_path / "a.tif", phantom((40, 50))))
    twenty = files.TRANSFORM @ Affine.scale(2)
    clouds = fcmseg.load(raster(tmp_path / "b.tif", phantom((20, 25)), transform=twenty))
    assert align(clouds, image, any_resolution=True).shape == (40, 50)
    with pytest.raises(ValueError, match="--resample"):
        align(clouds, image)
    moved = twenty @ Affine.translation(3, 0)
    clouds = fcmseg.load(raster(tmp_path / "c.tif", phantom((20, 25)), transform=moved))
    with pytest.raises(ValueError, match="--resample"):
        align(clouds, image, any_resolution=True)


def test_reprojection_is_right_and_the_same_in_any_window(tmp_path):
    image = fcmseg.load(raster(tmp_path / "a.tif", phantom((40, 50))))
    (west,), (north,) = transform(files.UTM, "EPSG:4326", [499_900], [4_100_100])
    degrees = from_origin(west, north, 1e-4, 1e-4)
    columns = np.tile(np.arange(100.0), (100, 1))
    other = fcmseg.load(raster(tmp_path / "b.tif", columns, transform=degrees, crs="EPSG:4326"))
    warped = align(other, image, resample=True)
    window = (slice(17, 33), slice(21, 50))
    part = warped.read(window)[0][0]
    np.testing.assert_array_equal(part, warped.data[window])
    (longitude,), _ = transform(files.UTM, "EPSG:4326", [500_215], [4_099_825])
    assert part[0, 0] == pytest.approx((longitude - west) / 1e-4 - 0.5, abs=1e-3)
