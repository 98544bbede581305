"""What holds for every format."""

import pickle
import subprocess
import sys
from typing import NamedTuple

import nibabel
import numpy as np
import pytest
from pydicom import uid

import fcmseg
from fcmseg.core.threads import thread_limit, thread_map
from fcmseg.io.align import align
from fcmseg.io.describe import describe
from fcmseg.io.write import write_volume
from tests.io import files
from tests.io.files import AFFINE, phantom

VOLUME = phantom()
SCENE = phantom((70, 90, 2), np.uint16)
BANDS = np.moveaxis(SCENE, -1, 0)
PICTURE = phantom((70, 90, 3), np.uint8)
SMOOTH = np.add.outer(np.arange(70), np.arange(90)).astype(np.uint8)
SCENE_AFFINE = [[0, 10, 0, 500_005], [-10, 0, 0, 4_099_995], [0, 0, 1, 0], [0, 0, 0, 1]]


class Case(NamedTuple):
    write: object
    data: np.ndarray
    affine: object = None
    tolerance: int = 0


def volume(write, **options):
    return Case(lambda path: write(path, **options), VOLUME, AFFINE)


def scene(**options):
    return Case(lambda path: files.raster(path, BANDS, **options), SCENE, SCENE_AFFINE)


def series(syntax=None):
    return volume(lambda path: files.save(path, files.slices(), syntax))


def over_a_tiff(path):
    source = files.raster(path.with_name("source.tif"), BANDS[0])
    return files.vrt(path, source.name, SCENE.shape)


CASES = {
    "nifti1.nii": volume(files.nifti),
    "nifti1.nii.gz": volume(files.nifti),
    "nifti2.nii.gz": volume(files.nifti, kind=nibabel.Nifti2Image),
    "UPPER.NII": volume(files.nifti),
    "pair.img": volume(files.nifti, kind=nibabel.Nifti1Pair),
    "analyze.hdr": Case(lambda path: files.nifti(path, kind=nibabel.AnalyzeImage), VOLUME),
    "freesurfer.mgz": volume(files.nifti, kind=nibabel.MGHImage),
    "minc1.mnc": volume(files.minc1),
    "minc2.mnc": volume(files.minc2),
    "raw.nrrd": volume(files.itk),
    "zipped.nrrd": volume(files.itk, compress=True),
    "detached.nhdr": volume(files.itk),
    "raw.mha": volume(files.itk),
    "zipped.mha": volume(files.itk, compress=True),
    "detached.mhd": volume(files.itk),
    "array.npy": Case(lambda path: np.save(path, VOLUME), VOLUME),
    "classic": series(),
    "rle": series(uid.RLELossless),
    "jpeg_ls": series(uid.JPEGLSLossless),
    "enhanced": volume(lambda path: files.save(path, [files.enhanced()])),
    "stack.tif": Case(lambda path: files.stack(path, VOLUME), VOLUME),
    "zipped_stack.tif": Case(lambda path: files.stack(path, VOLUME, compression="zlib"), VOLUME),
    "strips.tif": scene(),
    "tiles.tif": scene(tiled=True, blockxsize=32, blockysize=32, compress="deflate"),
    "cog.tif": scene(driver="COG"),
    "scene.jp2": scene(driver="JP2OpenJPEG", reversible=True, quality=100),
    "envi.bil": scene(driver="ENVI", interleave="bil"),
    "envi.img": scene(driver="ENVI"),
    "erdas.img": scene(driver="HFA"),
    "virtual.vrt": Case(over_a_tiff, SCENE[..., 0]),
    "colour.png": Case(lambda path: files.picture(path, PICTURE), PICTURE),
    "grey.jpg": Case(lambda path: files.picture(path, SMOOTH, quality=100), SMOOTH, tolerance=2),
}


@pytest.fixture(params=CASES)
def written(request, tmp_path):
    path, case = tmp_path / request.param, CASES[request.param]
    case.write(path)
    return path, case


def test_values_geometry_and_names(written):
    path, case = written
    image = fcmseg.load(path)
    np.testing.assert_allclose(image.data.astype(float), case.data, atol=case.tolerance)
    assert image.data.dtype == image.dtype
    assert image.dtype.isnative
    assert image.valid.shape == image.shape
    assert image.valid.all()
    if case.affine is not None:
        np.testing.assert_allclose(image.affine, case.affine, atol=1e-5)
    assert image.stem == path.name.partition(".")[0]
    assert path in image.paths or path.is_dir()
    assert describe(image)["shape"] == " x ".join(map(str, image.shape))


def test_windows_from_many_threads_equal_the_whole(written):
    image = pickle.loads(pickle.dumps(fcmseg.load(written[0])))
    windows = [tuple(slice(start, n - 1) for n in image.shape) for start in range(4)]
    with thread_limit(4):
        parts = thread_map(image.read, windows)
    whole, _ = image.read()
    for window, (values, valid) in zip(windows, parts, strict=True):
        np.testing.assert_array_equal(values, whole[:, *window])
        assert valid.shape == values.shape[1:]


def test_a_result_lies_on_the_grid_of_its_source(written, tmp_path):
    image = fcmseg.load(written[0])
    labels = (image.read()[0][0] % 4).astype(np.uint8)
    path = tmp_path / f"labels{image.grid.suffix}"
    write_volume(path, labels, image.grid)
    result = fcmseg.load(path)
    np.testing.assert_allclose(result.affine, image.affine, atol=1e-5)
    np.testing.assert_array_equal(align(result, image).data, labels, strict=True)


@pytest.mark.parametrize("kept", [0, 0.04, 0.5, 0.9])
def test_a_truncated_file_gets_one_line(written, kept, capfd):
    path, _ = written
    folder = path if path.is_dir() else path.parent
    victim = max(folder.iterdir(), key=lambda file: (file.suffix != ".xml", file.stat().st_size))
    victim.write_bytes(victim.read_bytes()[: int(victim.stat().st_size * kept)])
    with pytest.raises(fcmseg.FcmsegError, match=path.stem.partition(".")[0]) as refusal:
        fcmseg.load(path).read()
    assert "\n" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", [name for name in CASES if "." in name])
def test_text_under_an_image_name_gets_one_line(name, tmp_path, capfd):
    (tmp_path / name).write_text("<html>Please sign in to download this file.</html>\n" * 40)
    with pytest.raises(fcmseg.FcmsegError, match=name) as refusal:
        fcmseg.load(tmp_path / name).read()
    assert "\n" not in str(refusal.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("true_name", "name", "cause"),
    [
        ("colour.png", "t1.nii", "holds PNG data"),
        ("nifti1.nii", "t1.tif", "holds NIfTI data"),
        ("nifti1.nii", "t1", "holds NIfTI data"),
        ("nifti1.nii", "t1.nii.gz", "is not gzip"),
        ("nifti1.nii.gz", "t1.nii", "add .gz"),
        ("nifti1.nii.gz", "t1.dcm.gz", "unpack it"),
        ("raw.nrrd", "t1.dcm", "holds NRRD data"),
        ("raw.mha", "t1.xyz", "no image format"),
    ],
)
def test_a_mislabelled_file_is_named_as_such(true_name, name, cause, tmp_path):
    CASES[true_name].write(tmp_path / true_name)
    with pytest.raises(fcmseg.FcmsegError, match=cause):
        fcmseg.load((tmp_path / true_name).rename(tmp_path / name))


def huge_nifti(path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    path.write_bytes(header.binaryblock + bytes(100))


def huge_dicom(path):
    item = files.enhanced()
    item.Rows = item.Columns = 65_000
    files.save(path, [item])


HUGE = {
    "huge.nii": huge_nifti,
    "huge": huge_dicom,
    "huge.vrt": lambda path: files.vrt(
        path, over_a_tiff(path).with_name("source.tif"), [10**9] * 2
    ),
    "huge.nrrd": lambda path: path.write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\nendian: little\n"
        "encoding: raw\n\n0000"
    ),
    "huge.mha": lambda path: path.write_text(
        "ObjectType = Image\nNDims = 3\nDimSize = 30000 30000 30000\nElementType = MET_SHORT\n"
        "ElementDataFile = LOCAL\n0000"
    ),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_header_over_the_size_limit_is_refused(name, tmp_path):
    HUGE[name](tmp_path / name)
    with pytest.raises(fcmseg.FcmsegError, match="over the size limit"):
        fcmseg.load(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["nifti1.nii.gz", "raw.nrrd", "zipped_stack.tif", "tiles.tif", "rle"]
)
def test_any_character_may_stand_in_a_path(name, tmp_path):
    folder = tmp_path / "r\u00e9sum\u00e9 #1? [a]! 50%"
    folder.mkdir()
    CASES[name].write(folder / name)
    np.testing.assert_array_equal(fcmseg.load(folder / name).data, CASES[name].data)


def test_a_missing_file_is_also_the_built_in_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist; check the path"):
        fcmseg.load(tmp_path / "t1.nii.gz")


def test_nifti_needs_no_other_reader(tmp_path):
    code = (
        "import sys, fcmseg; from fcmseg.io.write import write_volume;"
        "image = fcmseg.load(sys.argv[1]); write_volume(sys.argv[2], image.data, image.grid);"
        "print({'rasterio', 'SimpleITK', 'h5py', 'numba'} & set(sys.modules))"
    )
    paths = [files.nifti(tmp_path / "t1.nii.gz"), tmp_path / "copy.nii.gz"]
    assert subprocess.check_output([sys.executable, "-c", code, *paths], text=True) == "set()\n"
