import shutil
import subprocess

import highdicom
import numpy as np
import pydicom
import pytest

import fcmseg
from fcmseg.io.align import align
from fcmseg.io.describe import describe
from fcmseg.io.dicom import Segment, write_seg
from fcmseg.io.write import write_volume
from tests.io import files
from tests.io.files import AFFINE, enhanced, phantom, save, slices

TILTED = AFFINE.copy()
TILTED[1:3, 1] = -2 * np.cos(0.3), 2 * np.sin(0.3)
SEGMENTS = [Segment(1, "CSF", "#0072b2"), Segment(2, "Grey matter", "#e69f00")]
LABELS = (phantom() % 3).astype(np.uint8)


def test_gantry_tilt_gives_a_sheared_affine(tmp_path):
    image = fcmseg.load(save(tmp_path, slices(affine=TILTED)))
    np.testing.assert_allclose(image.affine, TILTED, atol=1e-5)


def test_each_slice_has_its_own_scaling(tmp_path):
    slopes, series = [1, 2.5, 0.75, 300, 1], slices()
    for item, slope in zip(series, slopes, strict=True):
        item.RescaleSlope, item.RescaleIntercept = slope, 0
    for name, items in (("classic", series), ("enhanced", [enhanced(slopes=slopes)])):
        np.testing.assert_array_equal(
            fcmseg.load(save(tmp_path / name, items)).data, phantom() * slopes
        )


@pytest.mark.parametrize(("top", "dtype"), [(4000, np.int16), (60_000, np.float32)])
def test_hounsfield_units_never_wrap(top, dtype, tmp_path):
    data = phantom(dtype=np.uint16)
    data[0, 0, 0] = top
    image = fcmseg.load(save(tmp_path, slices(data, RescaleSlope=1, RescaleIntercept=-1024)))
    np.testing.assert_array_equal(image.data, data.astype(int) - 1024)
    assert image.dtype == dtype


def test_unused_bits_are_not_values(tmp_path):
    series = slices((phantom() - 100) & 0x0FFF)
    for item in series:
        item.BitsStored, item.HighBit = 12, 11
    np.testing.assert_array_equal(fcmseg.load(save(tmp_path, series)).data, phantom() - 100)


def test_strays_copies_and_subfolders(tmp_path):
    folder = save(tmp_path / "disc" / "DICOM" / "0001", slices())
    shutil.copy(next(folder.iterdir()), folder / "copy")
    (folder / "notes.txt").write_text("scanned on Monday")
    (folder / "._I00").write_bytes(bytes(128) + b"DICM")
    screenshot, report = slices(series=9)[:2]
    del screenshot.ImagePositionPatient, report.PixelData
    report.SOPClassUID = pydicom.uid.BasicTextSRStorage
    cine = enhanced()
    del cine.PerFrameFunctionalGroupsSequence
    save(folder, [screenshot, report, cine])
    np.testing.assert_array_equal(fcmseg.load(tmp_path / "disc").data, phantom())


def test_compressed_frames_of_an_enhanced_file(tmp_path):
    data = phantom() - 100
    for syntax in (pydicom.uid.RLELossless, pydicom.uid.JPEGLSLossless):
        image = fcmseg.load(save(tmp_path / syntax, [enhanced(data, slopes=[2] * 5)], syntax))
        np.testing.assert_array_equal(image.data, 2 * data)


def test_files_without_a_preamble(tmp_path):
    for number, item in enumerate(slices()):
        del item.file_meta
        item.save_as(tmp_path / str(number), implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(fcmseg.load(tmp_path).data, phantom())


def test_series_are_listed_and_a_file_opens_its_own(tmp_path):
    save(tmp_path, slices(2 * phantom(), series=10, SeriesDescription="T2 of Zebra"))
    one_file = next(tmp_path.iterdir())
    save(tmp_path, slices(series=4, SeriesDescription="MPRAGE"))
    with pytest.raises(fcmseg.FcmsegError, match=r'1: series 4 MR "MPRAGE".*2: series 10 MR, 9'):
        fcmseg.load(tmp_path)
    np.testing.assert_array_equal(fcmseg.load(tmp_path, volume=1).data, phantom())
    np.testing.assert_array_equal(fcmseg.load(one_file).data, 2 * phantom())


@pytest.mark.parametrize(
    ("keyword", "values", "listed"),
    [
        ("EchoTime", (5, 12), r"echo 1 \(TE 5 ms\).*echo 2 \(TE 12 ms\)"),
        ("ImageType", (r"ORIGINAL\PRIMARY\M", r"ORIGINAL\PRIMARY\P"), "magnitude.*phase"),
        ("TemporalPositionIdentifier", (1, 2), "time point 1.*time point 2"),
        ("InstanceNumber", (1, 2), "time point 1.*time point 2"),
    ],
)
def test_repeated_positions_are_separate_volumes(keyword, values, listed, tmp_path):
    save(tmp_path, slices(2 * phantom(), **{keyword: values[1]}) + slices(**{keyword: values[0]}))
    with pytest.raises(fcmseg.FcmsegError, match=listed):
        fcmseg.load(tmp_path)
    np.testing.assert_array_equal(fcmseg.load(tmp_path, volume=2).data, 2 * phantom())


def changed(keyword, value, index=2):
    series = slices()
    setattr(series[index], keyword, value)
    return series


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        (lambda: slices()[:2] + slices()[3:], "1 slice were missing"),
        (lambda: changed("ImagePositionPatient", [-20, 30, 19.1]), "uneven slice spacing"),
        (lambda: changed("ImagePositionPatient", [-15, 30, 18]), "out of line"),
        (lambda: changed("ImageOrientationPatient", [0, 1, 0, 0, 0, 1]), "mixed orientations"),
        (lambda: changed("PixelSpacing", [1, 1]), "mixed sizes"),
        (lambda: changed("SamplesPerPixel", 3), "RGB"),
        (lambda: slices() + slices()[:3], "missing or doubled"),
        (lambda: slices(ImageType=r"ORIGINAL\PRIMARY\M\MOSAIC")[:1], "Siemens mosaic"),
        (list, "without DICOM images"),
    ],
)
def test_what_forms_no_grid_is_refused_by_name(series, cause, tmp_path):
    with pytest.raises(fcmseg.FcmsegError, match=cause):
        fcmseg.load(save(tmp_path, series()))


def test_one_slice_takes_its_stated_thickness(tmp_path):
    image = fcmseg.load(save(tmp_path, slices(SliceThickness=4)[:1]))
    assert (image.shape, image.grid.spacing) == ((9, 7, 1), (1.5, 2, 4))


def test_no_identifier_leaves_the_header(tmp_path):
    image = fcmseg.load(save(tmp_path / "t1", slices(SeriesDescription="id-4711 head")))
    write_volume(tmp_path / "out.nii", image.data, image.grid)
    shown = f"{describe(image)} {image} {image.grid!r} {(tmp_path / 'out.nii').read_bytes()}"
    assert "4711" not in shown
    assert "Zebra" not in shown


@pytest.fixture(params=["classic", "tilted", "enhanced", "one echo"])
def source(request, tmp_path):
    series = {
        "classic": slices,
        "tilted": lambda: slices(affine=TILTED),
        "enhanced": lambda: [enhanced()],
        "one echo": lambda: [enhanced(echoes=(1, 2))],
    }[request.param]()
    return fcmseg.load(save(tmp_path / "t1", series), volume=1)


def test_binary_and_fractional_seg_read_back(source, tmp_path):
    maps = np.array([(code == LABELS) * 0.6 + 0.2 for code in (1, 2)], np.float32)
    for values in (LABELS, maps):
        write_seg(tmp_path / "seg.dcm", source, values, SEGMENTS)
        saved = align(fcmseg.load(tmp_path / "seg.dcm"), source)
        np.testing.assert_allclose(saved.read()[0], values.reshape(-1, *LABELS.shape), atol=0.002)
        if shutil.which("dciodvfy"):
            report = subprocess.run(["dciodvfy", tmp_path / "seg.dcm"], capture_output=True)
            assert b"Error" not in report.stderr
    assert saved.channel_names == ("CSF", "Grey matter")


def test_seg_refers_to_its_source_with_coded_names(tmp_path):
    series = slices()
    write_seg(tmp_path / "seg.dcm", fcmseg.load(save(tmp_path / "t1", series)), LABELS, SEGMENTS)
    saved = highdicom.seg.segread(tmp_path / "seg.dcm")
    instances = [item.SOPInstanceUID for item in series]
    labels = saved.get_pixels_by_source_instance(instances, combine_segments=True)
    np.testing.assert_array_equal(labels.T, LABELS)
    assert saved.get_segment_description(2).segmented_property_type.value == "389081007"
    assert (saved.StudyInstanceUID, saved.PatientID) == ("1.2.3", "ID-4711")


def test_seg_needs_a_dicom_source(tmp_path):
    with pytest.raises(fcmseg.FcmsegError, match="not a DICOM series"):
        write_seg(
            tmp_path / "s.dcm", fcmseg.load(files.nifti(tmp_path / "a.nii")), LABELS, SEGMENTS
        )


def foreign_seg(path, series, pixels, kind):
    """As other programs write it: without its empty frames."""
    code = pydicom.sr.coding.Code("85756007", "SCT", "Tissue")
    segments = [highdicom.seg.SegmentDescription(n, f"s{n}", code, code, "MANUAL") for n in (1, 2)]
    uids = [pydicom.uid.generate_uid(), 2, pydicom.uid.generate_uid(), 1]
    highdicom.seg.Segmentation(series, pixels, kind, segments, *uids, *"abcd").save_as(path)
    return path


def complete_series():
    empty = (
        "PatientBirthDate",
        "PatientSex",
        "AccessionNumber",
        "StudyID",
        "StudyDate",
        "StudyTime",
    )
    return slices(SliceThickness=3, **dict.fromkeys(empty))


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_without_its_empty_slices_is_padded(kind, tmp_path):
    series, labels = complete_series(), LABELS * np.array([0, 1, 0, 1, 0], np.uint8)
    seg = fcmseg.load(foreign_seg(tmp_path / "seg.dcm", series, labels.T, kind))
    assert seg.label_names == {1: "s1", 2: "s2"}
    np.testing.assert_array_equal(
        align(seg, fcmseg.load(save(tmp_path / "t1", series))).data, labels
    )


def test_overlapping_segments_need_a_choice(tmp_path):
    masks = np.stack([LABELS.T > 0, LABELS.T > 1], axis=-1)
    path = foreign_seg(tmp_path / "seg.dcm", complete_series(), masks, "BINARY")
    with pytest.raises(fcmseg.FcmsegError, match="overlapping segments: s1, s2"):
        fcmseg.load(path)
    assert np.count_nonzero(fcmseg.load(path, volume=2).data == 2) == masks[..., 1].sum()


@pytest.mark.skipif(not shutil.which("dcm2niix"), reason="dcm2niix is not installed")
def test_dcm2niix_places_the_series_alike(tmp_path):
    series = slices(SliceThickness=3, ImageType=r"ORIGINAL\PRIMARY\M")
    for number, item in enumerate(series, 1):
        item.InstanceNumber = number  # without it, dcm2niix goes by a hash of the random UID
    folder = save(tmp_path / "t1", series)
    subprocess.run(
        ["dcm2niix", "-f", "t1", "-o", tmp_path, folder], capture_output=True, check=True
    )
    theirs = fcmseg.load(tmp_path / "t1.nii")
    np.testing.assert_array_equal(align(theirs, fcmseg.load(folder)).data, phantom())


@pytest.mark.parametrize("lost", range(5))
def test_an_empty_file_named_like_a_slice_is_refused_even_at_an_end(lost, tmp_path):
    folder = save(tmp_path / "t1", slices())
    (folder / "LOCKFILE").touch()
    assert fcmseg.load(folder).shape == LABELS.shape
    sorted(folder.glob("I*"))[lost].write_bytes(b"")
    with pytest.raises(fcmseg.FcmsegError, match="is empty"):
        fcmseg.load(folder)
