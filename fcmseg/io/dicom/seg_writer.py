"""Labels or probability maps as a DICOM segmentation of the series they came from."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.uid import generate_uid

from fcmseg import __version__
from fcmseg.errors import InputError, OptionError
from fcmseg.io.dicom.frames import Frame, frame_count
from fcmseg.io.image import Image
from fcmseg.io.refusals import ignoring, reading

# SNOMED CT codes: each segment's category and type, by its name.
_TISSUE = ("85756007", "SCT", "Tissue")
_CODES = {
    "csf": (("91720002", "SCT", "Body substance"), ("65216001", "SCT", "Cerebrospinal fluid")),
    "grey matter": (_TISSUE, ("389081007", "SCT", "Gray matter")),
    "white matter": (_TISSUE, ("389080008", "SCT", "White matter")),
    "lesion": (
        ("49755003", "SCT", "Morphologically abnormal structure"),
        ("52988006", "SCT", "Lesion"),
    ),
}
_ALGORITHM_FAMILY = ("123110", "DCM", "Artificial Intelligence")
# highdicom needs these to be present, even if empty, and anonymisers remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_MAY_NOT_BE_EMPTY = (
    *("SpecificCharacterSet", "ProcedureCodeSequence", "ReferencedStudySequence"),
    *("ReferencedPatientSequence", "OtherPatientIDsSequence"),
)
_SERIES_NUMBER_OFFSET = 1000  # sorts the segmentation after the study's own series
_MAX_TEXT = 64  # characters in a DICOM long string


class Segment(NamedTuple):
    """A class: its code in the labels, its name, and its colour as `#rrggbb`."""

    code: int
    name: str
    colour: str


def check_seg_source(image: Image) -> None:
    """Refuse an image that no DICOM segmentation could refer to."""
    if not isinstance(image.grid.header, tuple):
        raise OptionError(
            f"{image.name} is not a DICOM series, so no DICOM-SEG can refer to it; "
            "give the series' folder, or choose another format."
        )


def write_seg(
    path: str | Path, image: Image, values: np.ndarray, segments: Sequence[Segment]
) -> None:
    """Write labels as a binary segmentation, or maps, (segments, *shape), as a fractional one.

    DICOM numbers segments from 1, so they are numbered in the order given.
    """
    import highdicom

    check_seg_source(image)
    frames: tuple[Frame, ...] = image.grid.header
    fractional = values.dtype.kind == "f"
    with ignoring(module="pydicom|highdicom"):
        sources = _sources(frames, image)
        # highdicom takes an enhanced file's frames in their stored order.
        order = np.argsort([frame.index for frame in frames], kind="stable")
        pixels = values.T[order]  # (slices, rows, columns[, segments])
        try:
            segmentation = highdicom.seg.Segmentation(
                sources,
                pixels.clip(0, 1, out=pixels) if fractional else _numbered(pixels, segments),
                "FRACTIONAL" if fractional else "BINARY",
                [_description(number, item) for number, item in enumerate(segments, 1)],
                omit_empty_frames=False,  # so that the file alone gives the whole grid
                plane_positions=_positions([frames[slot] for slot in order], sources),
                **_identity(frames[0], fractional),
            )
        except (AttributeError, KeyError, ValueError) as error:
            raise InputError(
                f"no DICOM-SEG can be made from the headers of {image.name} ({error}); "
                "choose another format."
            ) from error
        segmentation.save_as(path)


def _numbered(labels: np.ndarray, segments: Sequence[Segment]) -> np.ndarray:
    codes = [segment.code for segment in segments]
    numbers = np.zeros(max(codes) + 1, np.min_scalar_type(len(codes)))
    numbers[codes] = range(1, len(codes) + 1)
    return numbers[labels]


def _sources(frames: Sequence[Frame], image: Image) -> list[Any]:
    """The source's whole headers, mended where highdicom or a validator would stumble."""
    with reading(image.name, "DICOM"):
        paths = dict.fromkeys(frame.path for frame in frames)
        sources = [pydicom.dcmread(path, stop_before_pixels=True, force=True) for path in paths]
    fresh = {keyword: generate_uid() for keyword in ("FrameOfReferenceUID", "StudyInstanceUID")}
    for source in sources:
        source.file_meta.TransferSyntaxUID = frames[0].header.file_meta.TransferSyntaxUID
        for keyword in _MAY_BE_EMPTY:
            source.setdefault(keyword, None)
        for keyword in _MAY_NOT_BE_EMPTY:
            if not source.get(keyword):
                source.pop(keyword, None)
        if not re.fullmatch(r"\d{3}[DWMY]", str(source.get("PatientAge"))):
            source.pop("PatientAge", None)
        for keyword, uid in fresh.items():
            setattr(source, keyword, source.get(keyword) or uid)
        _state_geometry(source, frames[0], image)
    return sources


def _state_geometry(source: Any, frame: Frame, image: Image) -> None:
    """Put the slices' common geometry where highdicom looks for it."""
    from highdicom import PixelMeasuresSequence, PlaneOrientationSequence

    across, down, step = image.affine[:3, :3].T
    normal = np.cross(across, down)
    spacing = round(abs(float(step @ normal / np.linalg.norm(normal))), 6)
    thickness = frame.number("SliceThickness") or spacing
    if "PerFrameFunctionalGroupsSequence" not in source:
        source.SliceThickness, source.SpacingBetweenSlices = thickness, spacing
        return
    shared = pydicom.Dataset()
    pixel_spacing = frame.numbers("PixelSpacing")
    shared.PixelMeasuresSequence = PixelMeasuresSequence(pixel_spacing, thickness, spacing)
    shared.PlaneOrientationSequence = PlaneOrientationSequence("PATIENT", frame.orientation)
    source.SharedFunctionalGroupsSequence = [shared]


def _identity(frame: Frame, fractional: bool) -> dict[str, Any]:
    return {
        "series_instance_uid": generate_uid(),
        "series_number": int(frame.number("SeriesNumber")) + _SERIES_NUMBER_OFFSET + fractional,
        "series_description": "fcmseg probabilities" if fractional else "fcmseg labels",
        "sop_instance_uid": generate_uid(),
        "instance_number": 1,
        "manufacturer": "fcmseg",
        "manufacturer_model_name": "fcmseg",
        "software_versions": __version__,
        "device_serial_number": "0",
        "content_label": "FCMSEG",
    }


def _positions(frames: Sequence[Frame], sources: list[Any]) -> list[Any] | None:
    """None where the frames are all of the sources' own, unlike one echo of an enhanced file."""
    from highdicom import PlanePositionSequence

    if len(frames) == sum(map(frame_count, sources)):
        return None
    return [PlanePositionSequence("PATIENT", frame.position) for frame in frames]


def _description(number: int, segment: Segment) -> Any:
    import highdicom
    from pydicom.sr.coding import Code

    category, kind = _CODES.get(segment.name.lower(), (_TISSUE, _TISSUE))
    algorithm = highdicom.AlgorithmIdentificationSequence(
        name="fuzzy c-means", family=Code(*_ALGORITHM_FAMILY), version=__version__
    )
    return highdicom.seg.SegmentDescription(
        number,
        segment.name.replace("\\", "/")[:_MAX_TEXT],
        Code(*category),
        Code(*kind),
        "AUTOMATIC",
        algorithm,
        display_color=highdicom.color.CIELabColor.from_rgb(*bytes.fromhex(segment.colour[1:])),
    )
