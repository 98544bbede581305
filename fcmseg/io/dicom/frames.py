"""A file's header as a list of frames, so that classic and enhanced files take one path."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import UID

from fcmseg.io.refusals import check_size, damaged, reading

PIXEL_FORMAT = (
    *("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation"),
    "NumberOfFrames",
)
# Read only to keep them out of messages and results.
IDENTIFIERS = ("PatientName", "PatientID", "PatientBirthDate", "AccessionNumber")
# What varies by frame: an enhanced file's functional group, and the keyword in it.
_GROUPS = {
    "ImagePositionPatient": ("PlanePositionSequence", "ImagePositionPatient"),
    "ImageOrientationPatient": ("PlaneOrientationSequence", "ImageOrientationPatient"),
    "PixelSpacing": ("PixelMeasuresSequence", "PixelSpacing"),
    "SpacingBetweenSlices": ("PixelMeasuresSequence", "SpacingBetweenSlices"),
    "SliceThickness": ("PixelMeasuresSequence", "SliceThickness"),
    "RescaleSlope": ("PixelValueTransformationSequence", "RescaleSlope"),
    "RescaleIntercept": ("PixelValueTransformationSequence", "RescaleIntercept"),
    "EchoTime": ("MREchoSequence", "EffectiveEchoTime"),
    "ImageType": ("MRImageFrameTypeSequence", "FrameType"),
    "TemporalPositionIdentifier": ("FrameContentSequence", "TemporalPositionIndex"),
    "ReferencedSegmentNumber": ("SegmentIdentificationSequence", "ReferencedSegmentNumber"),
}
_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_KEYWORDS = (
    *PIXEL_FORMAT,
    *_GROUPS,
    *_PIXEL_DATA,
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", "ConcatenationUID"),
    *("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "Modality", "SOPClassUID"),
    *("SOPInstanceUID", "InstanceNumber", "PhotometricInterpretation", "ModalityLUTSequence"),
    *("SegmentSequence", "SegmentationType", "MaximumFractionalValue"),
    *IDENTIFIERS,
)
_TAGS: list[Any] = [Tag(keyword) for keyword in _KEYWORDS]
_IMAGE_GROUP = 0x0028  # the last group of tags that a classic slice needs
_ELEMENT_BYTES = 12  # the tag, type and length that stand before a value
_DEFER_BYTES = 1024  # longer values, the pixels above all, stay on disk until asked for


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice: frame `index` of the file at `path`. Positions are LPS mm."""

    path: Path
    index: int
    header: Any
    get: Callable[[str], Any]  # by a classic file's keyword; None if absent or empty
    position: tuple[float, ...]
    orientation: tuple[float, ...]

    @property
    def is_placed(self) -> bool:
        return len(self.position) == 3 and len(self.orientation) == 6

    def numbers(self, keyword: str) -> tuple[float, ...]:
        return _numbers(self.get(keyword))

    def number(self, keyword: str, default: float = 0.0) -> float:
        return (*self.numbers(keyword), default)[0]


def read_header(path: Path) -> Any:
    with reading(str(path), "DICOM"), path.open("rb") as stream:
        parse = partial(
            read_partial, stream, defer_size=_DEFER_BYTES, force=True, specific_tags=_TAGS
        )
        header = parse(stop_when=lambda tag, *_: tag >> 16 > _IMAGE_GROUP)
        if not _found_plain_pixels(header, stream):
            stream.seek(0)
            header = parse()
    if "TransferSyntaxUID" not in header.file_meta:  # no preamble: pydicom tells from the tags
        implicit, little = header.original_encoding
        syntax = "1.2.840.10008.1.2" + ("" if implicit else ".1" if little else ".2")
        header.file_meta.TransferSyntaxUID = UID(syntax)
    return header


def frames_of(path: Path, header: Any) -> list[Frame]:
    """The file's frames. Reports, directories and other files without pixels have none."""
    with reading(str(path), "DICOM"):
        if "Rows" not in header or not any(keyword in header for keyword in _PIXEL_DATA):
            _check_is_no_image(path, header)
            return []
        count = frame_count(header)
        check_size(str(path), (count, header.Rows, header.Columns))
        own_groups = header.get("PerFrameFunctionalGroupsSequence") or [None]
        if len(own_groups) != count:  # a cine loop, say: a stray unless it is what was asked for
            return [Frame(path, 0, header, partial(_look_up, header, []), (), ())]
        shared = header.get("SharedFunctionalGroupsSequence") or []
        return [
            _frame(path, index, header, [group for group in (own, *shared) if group])
            for index, own in enumerate(own_groups)
        ]


def frame_count(header: Any) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _found_plain_pixels(header: Any, stream: BinaryIO) -> bool:
    """Look for a classic slice's pixels at the file's end, and note their place in `header`.

    That skips the makers' private groups, which are often most of a header.
    """
    size = math.prod(header.get(key) or 0 for key in ("Rows", "Columns", "BitsAllocated")) // 8
    start = stream.seek(0, os.SEEK_END) - size
    if "NumberOfFrames" in header or not size or start < _ELEMENT_BYTES:
        return False
    stream.seek(start - _ELEMENT_BYTES)
    tag, length = b"\xe0\x7f\x10\x00", size.to_bytes(4, "little")
    forms = tuple(tag + kind + length for kind in (b"", b"OW\0\0", b"OB\0\0"))
    if not stream.read(_ELEMENT_BYTES).endswith(forms):
        return False
    header["PixelData"] = RawDataElement(Tag("PixelData"), "OW", size, None, start, False, True)
    return True


def _frame(path: Path, index: int, header: Any, groups: list[Any]) -> Frame:
    get = partial(_look_up, header, groups)
    position, orientation = get("ImagePositionPatient"), get("ImageOrientationPatient")
    return Frame(path, index, header, get, _numbers(position), _numbers(orientation))


def _look_up(header: Any, groups: list[Any], keyword: str) -> Any:
    sequence, inner = _GROUPS.get(keyword, ("", ""))
    for group in groups if sequence else ():
        for item in group.get(sequence) or ():
            if (value := item.get(inner)) not in (None, ""):
                return value
    value = header.get(keyword)
    return None if value == "" else value


def _numbers(value: Any) -> tuple[float, ...]:
    if value is None:
        return ()
    return tuple(map(float, value)) if isinstance(value, MultiValue | list) else (float(value),)


def _check_is_no_image(path: Path, header: Any) -> None:
    """An image without pixels was cut short, and to skip it might drop the last slice unseen."""
    sop_class = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
    kind = UID(sop_class or "").name
    cut_in_preamble = header.preamble is not None and not len(header) and "Directory" not in kind
    if "Image Storage" in kind or kind == "Segmentation Storage" or cut_in_preamble:
        raise damaged(str(path), "DICOM", "it ends before its pixels")
