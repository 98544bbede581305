"""Stored pixel values, with no scaling applied."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import iter_pixels

from fcmseg.core.threads import thread_map
from fcmseg.errors import InputError
from fcmseg.io.dicom.frames import PIXEL_FORMAT, Frame, frame_count
from fcmseg.io.refusals import damaged, reading

_RAW = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
# pydicom decodes these only with a GPL plug-in, or slowly; SimpleITK has GDCM built in.
_BY_GDCM = (*uid.JPEGTransferSyntaxes, uid.RLELossless)


def stored_values(frames: list[Frame]) -> np.ndarray:
    """(frames, rows, columns)."""
    slots_by_file = defaultdict(list)
    for slot, frame in enumerate(frames):
        slots_by_file[frame.path].append(slot)
    dtype = np.result_type(*{_dtype(frames[slots[0]]) for slots in slots_by_file.values()})
    values = np.empty((len(frames), frames[0].header.Rows, frames[0].header.Columns), dtype)

    def fill(slots: list[int]) -> None:
        planes = decoded([frames[slot] for slot in slots])
        for slot, plane in zip(slots, planes, strict=True):
            values[slot] = plane

    thread_map(fill, slots_by_file.values())
    return values


def decoded(frames: list[Frame]) -> Iterator[np.ndarray]:
    """Frames of one file, one at a time."""
    path, header = frames[0].path, frames[0].header
    indices = [frame.index for frame in frames]
    with reading(str(path), "DICOM"):
        syntax = header.file_meta.TransferSyntaxUID
        if header.BitsAllocated == 1 and not syntax.is_compressed:
            yield from _bits(_with_pixels(path, header), indices)
        elif syntax in _RAW and "PixelData" in header:
            yield from _raw(frames[0], indices)
        elif syntax in _BY_GDCM and header.BitsAllocated >= 8:
            planes = _by_gdcm(path)
            yield from (planes[index] for index in indices)
        else:
            yield from iter_pixels(_with_pixels(path, header), indices=indices)


def _dtype(frame: Frame) -> np.dtype:
    header = frame.header
    if header.get("SamplesPerPixel", 1) != 1 or "PALETTE" in str(
        frame.get("PhotometricInterpretation")
    ):
        raise InputError(
            f"{frame.path} holds RGB (colour) data, not intensities; export the original series."
        )
    if header.get("ModalityLUTSequence"):
        raise InputError(f"{frame.path} is scaled by a look-up table; convert it to NIfTI first.")
    kind = "f" if "PixelData" not in header else "i" if header.PixelRepresentation else "u"
    return np.dtype(f"<{kind}{max(1, header.BitsAllocated // 8)}")


def _raw(frame: Frame, indices: list[int]) -> Iterator[np.ndarray]:
    """Straight from the offset that the header gave, which saves parsing the file again."""
    header, dtype = frame.header, _dtype(frame)
    element = header.get_item("PixelData", keep_deferred=True)
    size = header.Rows * header.Columns * dtype.itemsize
    unused_bits = header.BitsAllocated - (header.get("BitsStored") or header.BitsAllocated)
    with frame.path.open("rb") as stream:
        for index in indices:
            stream.seek(element.value_tell + index * size)
            data = stream.read(size)
            if len(data) < size or element.length < frame_count(header) * size:
                raise damaged(str(frame.path), "DICOM", "it ends within its pixels")
            plane = np.frombuffer(data, dtype).reshape(header.Rows, header.Columns)
            yield (plane << unused_bits) >> unused_bits  # they may hold an overlay, or no sign


def _bits(dataset: Any, indices: list[int]) -> Iterator[np.ndarray]:
    """A frame may start in the middle of a byte, which pydicom's frame reader gets wrong."""
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    for index in indices:
        byte, bit = divmod(index * size, 8)
        bits = np.unpackbits(packed[byte : byte + size // 8 + 2], bitorder="little")
        yield bits[bit : bit + size].reshape(dataset.Rows, dataset.Columns)


def _with_pixels(path: Path, header: Any) -> Any:
    dataset = pydicom.dcmread(path, force=True)
    dataset.file_meta.TransferSyntaxUID = header.file_meta.TransferSyntaxUID
    return dataset


def _by_gdcm(path: Path) -> np.ndarray:
    """SimpleITK reads only files and rescales what it reads, so it gets a copy with just pixels."""
    import SimpleITK

    source, bare = pydicom.dcmread(path, force=True), pydicom.Dataset()
    for keyword in (*PIXEL_FORMAT, "HighBit", "PixelData"):
        if keyword in source:
            bare[keyword] = source[keyword]
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = uid.generate_uid()
    bare.file_meta = pydicom.dataset.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = source.file_meta.TransferSyntaxUID
    with TemporaryDirectory() as folder:
        copy = Path(folder, "pixels.dcm")
        bare.save_as(copy, enforce_file_format=True)
        try:
            image = SimpleITK.ReadImage(str(copy), imageIO="GDCMImageIO")
        except RuntimeError:
            raise damaged(str(path), "DICOM", "its pixels do not decompress") from None
    return SimpleITK.GetArrayFromImage(image).reshape(-1, source.Rows, source.Columns)
