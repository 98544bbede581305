"""A file's header as a list of frames, so that classic and enhanced files take one path."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pydicom
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import UID

from fcmseg.errors import InputError
from fcmseg.io.refusals import check_size, damaged, reading

PIXEL_FORMAT = (
    *("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "PixelRepresentation"),
    "NumberOfFrames",
)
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
    *("PatientName", "PatientID"),  # only to keep them out of messages
)
_TAGS = [Tag(keyword) for keyword in _KEYWORDS]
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
    with reading(str(path), "DICOM"):
        header = pydicom.dcmread(path, _DEFER_BYTES, force=True, specific_tags=_TAGS)
    if "TransferSyntaxUID" not in header.file_meta:  # no preamble: pydicom tells from the tags
        implicit, little = header.original_encoding
        syntax = "1.2.840.10008.1.2" + ("" if implicit else ".1" if little else ".2")
        header.file_meta.TransferSyntaxUID = UID(syntax)
    return header


def frames_of(path: Path, header: Any) -> list[Frame]:
    """The file's frames. Reports, directories and other files without pixels have none."""
    with reading(str(path), "DICOM"):
        if not any(keyword in header for keyword in _PIXEL_DATA):
            _check_is_no_image(path, header)
            return []
        count = frame_count(header)
        check_size(str(path), (count, header.Rows, header.Columns))
        own_groups = header.get("PerFrameFunctionalGroupsSequence") or [None]
        if len(own_groups) != count:
            raise InputError(
                f"{path} has {count} frames without a position for each, as a cine loop or a dose "
                "grid does; convert it to NIfTI with dcm2niix."
            )
        shared = header.get("SharedFunctionalGroupsSequence") or []
        return [
            _frame(path, index, header, [group for group in (own, *shared) if group])
            for index, own in enumerate(own_groups)
        ]


def frame_count(header: Any) -> int:
    return int(header.get("NumberOfFrames") or 1)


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
