import gzip
import zlib

import nibabel
import numpy as np
import pytest
import SimpleITK

import fcmseg
from fcmseg.core.threads import thread_limit
from fcmseg.io.grid import Grid
from fcmseg.io.nifti import VolumeWriter
from fcmseg.io.write import write_volume
from tests.io import files
from tests.io.files import AFFINE, phantom

SHEARED = AFFINE + np.array([[0, 0, 0, 0], [0, 0, 0.9, 0], [0, 0, 0, 0], [0, 0, 0, 0]])


def test_labels_from_a_scaled_source_are_exact_and_keep_both_transforms(tmp_path):
    source = nibabel.Nifti1Image(phantom(), None)
    source.set_sform(SHEARED, "mni")
    source.set_qform(AFFINE, "scanner")
    source.header.set_slope_inter(0.25, -100)
    source.header["descrip"] = "Zebra"
    source.to_filename(tmp_path / "t1.nii")
    image = fcmseg.load(tmp_path / "t1.nii")
    np.testing.assert_array_equal(image.data, phantom() * 0.25 - 100)
    np.testing.assert_allclose(image.affine, SHEARED, atol=1e-6)
    assert image.grid.voxel_ml == pytest.approx(0.009)

    labels = (phantom() % 4).astype(np.uint8)
    write_volume(tmp_path / "labels.nii", labels, image.grid)
    saved = nibabel.load(tmp_path / "labels.nii")
    np.testing.assert_array_equal(np.asarray(saved.dataobj), labels, strict=True)
    for form, affine, code in ((saved.get_sform, SHEARED, 4), (saved.get_qform, AFFINE, 1)):
        np.testing.assert_allclose(form(), affine, atol=1e-6)
        assert form(coded=True)[1] == code
    assert b"Zebra" not in (tmp_path / "labels.nii").read_bytes()


@pytest.mark.parametrize(("unit", "per_mm"), [("micron", 1000), ("meter", 0.001)])
def test_units_become_millimetres_and_are_written_back(unit, per_mm, tmp_path):
    source = nibabel.Nifti1Image(phantom(), np.diag([per_mm] * 3 + [1]) @ AFFINE)
    source.header.set_xyzt_units(unit)
    source.to_filename(tmp_path / "t1.nii")
    image = fcmseg.load(tmp_path / "t1.nii")
    np.testing.assert_allclose(image.affine, AFFINE, atol=1e-5)
    write_volume(tmp_path / "copy.nii", image.data, image.grid)
    assert nibabel.load(tmp_path / "copy.nii").header.get_xyzt_units()[0] == unit


def test_a_fourth_axis_of_one_with_no_size_is_dropped(tmp_path):
    source = nibabel.Nifti1Image(phantom()[..., np.newaxis], AFFINE)
    source.header["pixdim"][4] = 0
    source.to_filename(tmp_path / "t1.nii")
    np.testing.assert_array_equal(fcmseg.load(tmp_path / "t1.nii").data, phantom())


def test_big_endian_with_nan(tmp_path):
    data = phantom().astype(">f4")
    data[1, 2, 3] = np.nan
    header = nibabel.Nifti1Header(endianness=">")
    nibabel.Nifti1Image(data, AFFINE, header).to_filename(tmp_path / "t1.nii")
    image = fcmseg.load(tmp_path / "t1.nii")
    assert image.dtype == np.float32
    assert np.argwhere(~image.valid).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("name", ["bold.nii.gz", "bold.mgz", "bold.mnc", "bold.nrrd", "bold.mha"])
def test_time_points_are_refused_until_one_is_picked(name, tmp_path):
    data, path = phantom((9, 7, 5, 3)), tmp_path / name
    if name.endswith("gz"):
        nibabel.save(nibabel.Nifti1Image(data, AFFINE), path)
    elif name.endswith("mnc"):
        files.minc2(path, np.moveaxis(data, -1, 0))
    else:
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(data.T, isVector=False), str(path))
    with pytest.raises(fcmseg.FcmsegError, match=r"3 volumes.*--volume"):
        fcmseg.load(path)
    with pytest.raises(fcmseg.FcmsegError, match="volumes 1 to 3"):
        fcmseg.load(path, volume=4)
    np.testing.assert_array_equal(fcmseg.load(path, volume=2).data, data[..., 1])


def test_half_a_pair_names_the_other_half(tmp_path):
    files.nifti(tmp_path / "t1.img", kind=nibabel.Nifti1Pair).unlink()
    with pytest.raises(FileNotFoundError, match=r"t1\.hdr needs .*t1\.img"):
        fcmseg.load(tmp_path / "t1.hdr")


def test_rgb_is_refused_by_name(tmp_path):
    colours = np.zeros((3, 3, 3), [(name, "u1") for name in "RGB"])
    with pytest.raises(fcmseg.FcmsegError, match="RGB"):
        fcmseg.load(files.nifti(tmp_path / "colours.nii", colours))


def test_a_flipped_bit_fails_the_checksum(tmp_path):
    packed = bytearray(gzip.compress(files.nifti(tmp_path / "t1.nii").read_bytes(), 0))
    packed[-50] ^= 1
    (tmp_path / "t1.nii.gz").write_bytes(packed)
    with pytest.raises(fcmseg.FcmsegError, match="damaged"):
        fcmseg.load(tmp_path / "t1.nii.gz")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_map_is_one_gzip_member_on_any_threads(threads, tmp_path):
    data = np.random.default_rng(0).random((120, 100, 70), np.float32).clip(0.7) - np.float32(0.7)
    with thread_limit(threads):
        write_volume(tmp_path / "map.nii.gz", data, Grid.of_volume(data.shape, AFFINE))
    inflater = zlib.decompressobj(wbits=31)
    assert inflater.decompress((tmp_path / "map.nii.gz").read_bytes())[352:] == data.tobytes("F")
    assert inflater.eof
    assert not inflater.unused_data
    other = SimpleITK.ReadImage(str(tmp_path / "map.nii.gz"))
    np.testing.assert_array_equal(SimpleITK.GetArrayViewFromImage(other).T, data)
    assert other.GetOrigin() == (-20, 30, 12)


def test_slabs_equal_the_whole_and_must_fill_the_grid(tmp_path):
    grid = Grid.of_volume(files.SHAPE, SHEARED)
    with VolumeWriter(tmp_path / "map.nii.gz", grid, np.float32) as writer:
        writer.write(phantom()[..., :2])
        writer.write(phantom()[..., 2:])
    saved = nibabel.load(tmp_path / "map.nii.gz")
    np.testing.assert_array_equal(saved.dataobj, phantom())
    assert saved.header["qform_code"] == 0  # it could not hold the shear
    with pytest.raises(ValueError, match="miss"), VolumeWriter(tmp_path / "a.nii", grid, "f"):
        pass


@pytest.mark.parametrize("name", ["labels.nrrd", "labels.mha"])
@pytest.mark.parametrize("affine", [AFFINE[:, [2, 0, 1, 3]], SHEARED])
def test_nrrd_and_metaimage_keep_the_grid(name, affine, tmp_path):
    write_volume(tmp_path / name, phantom(), Grid.of_volume(files.SHAPE, affine))
    saved = fcmseg.load(tmp_path / name)
    np.testing.assert_array_equal(saved.data, phantom(), strict=True)
    np.testing.assert_allclose(saved.affine, affine, atol=1e-6)


def test_nrrd_and_metaimage_are_what_their_specifications_say(tmp_path):
    grid, voxels = Grid.of_volume(files.SHAPE, AFFINE), phantom().tobytes("F")
    write_volume(tmp_path / "a.nrrd", phantom(), grid)
    header, _, packed = (tmp_path / "a.nrrd").read_bytes().partition(b"\n\n")
    assert gzip.decompress(packed) == voxels
    for line in (b"left-posterior-superior", b"(1.5,0,0) (0,2,0) (0,0,3)", b"(-20,30,12)"):
        assert line in header
    write_volume(tmp_path / "a.mha", phantom(), grid)
    header, _, packed = (tmp_path / "a.mha").read_bytes().partition(b"= LOCAL\n")
    assert zlib.decompress(packed) == voxels
    for line in (b"Offset = -20 30 12", b"ElementSpacing = 1.5 2 3", b"DimSize = 9 7 5"):
        assert line in header


def test_nrrd_in_ras_microns_with_named_segments(tmp_path):
    (tmp_path / "cells.seg.nrrd").write_bytes(
        b"NRRD0004\ntype: uchar\ndimension: 3\nspace: right-anterior-superior\nsizes: 2 2 2\n"
        b'space directions: (500,0,0) (0,500,0) (0,0,2000)\nspace units: "um" "um" "um"\n'
        b"encoding: raw\nspace origin: (1000,0,0)\nSegment0_LabelValue:=7\nSegment0_Name:=soma\n\n"
        + bytes(range(8))
    )
    image = fcmseg.load(tmp_path / "cells.seg.nrrd")
    np.testing.assert_allclose(image.affine[:3], [[0.5, 0, 0, 1], [0, 0.5, 0, 0], [0, 0, 2, 0]])
    assert (image.stem, image.label_names) == ("cells", {7: "soma"})
