"""From a folder, or one of its files, to an Image."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from fcmseg.core.progress import track
from fcmseg.errors import InputError
from fcmseg.io.dicom.frames import Frame, frames_of, read_header
from fcmseg.io.dicom.geometry import stacked
from fcmseg.io.dicom.pixels import stored_values
from fcmseg.io.dicom.segments import read_segments
from fcmseg.io.dicom.stacks import Stack, stacks_of
from fcmseg.io.formats import first_bytes, is_dicom
from fcmseg.io.image import Image, rescale
from fcmseg.io.refusals import choose, damaged, ignoring, reading

MAX_FILES = 100_000  # searched for one image; a long functional study has 30,000


def read(path: Path, volume: int | None) -> Image:
    name = str(path)
    # pydicom warns of every value that bends the standard, and quotes it.
    with reading(name, "DICOM"), ignoring(module="pydicom"):
        stacks = stacks_of(_in_folder(path) if path.is_dir() else _around_file(path))
        if len(stacks) == 1 and stacks[0].is_segmentation:
            return _image(stacks[0], name, segment=volume)
        holding = [stack for stack in stacks if any(frame.path == path for frame in stack.frames)]
        if volume is None and len(holding) == 1:
            return _image(holding[0], name)
        if all("MOSAIC" in (stack.frames[0].get("ImageType") or ()) for stack in stacks):
            return _image(stacks[0], name)  # refused, whichever is picked
        return _image(stacks[choose(name, list(map(str, stacks)), volume)], name)


def _image(stack: Stack, name: str, segment: int | None = None) -> Image:
    first = stack.frames[0]
    paths = tuple(dict.fromkeys(frame.path for frame in stack.frames))
    details = {
        "format": f"DICOM, {first.header.file_meta.TransferSyntaxUID.name}",
        "series": stack.description.removeprefix("series").strip(),
    }
    if stack.is_segmentation:
        return read_segments(stack.frames, name, segment, paths=paths, details=details)
    frames, grid = stacked(stack.frames, name)
    slopes = np.array([frame.number("RescaleSlope") or 1.0 for frame in frames])
    offsets = np.array([frame.number("RescaleIntercept") for frame in frames])
    stored = stored_values(frames)
    details["stored as"] = stored.dtype.name
    if np.ptp(slopes) or np.ptp(offsets):
        details["scaling"] = "slice by slice"
    elif (slopes[0], offsets[0]) != (1, 0):
        details["scaling"] = f"stored x {slopes[0]:.6g} {offsets[0]:+.6g}"
    values = _real_values(stored, slopes[:, None, None], offsets[:, None, None])
    volume = values.T.reshape(1, *grid.shape)
    return Image.in_memory(volume, grid, name=name, paths=paths, details=details)


def _real_values(stored: np.ndarray, slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Hounsfield units stay int16, in place: a large CT would double in size as floats."""
    whole = (slopes == 1).all() and offsets.any() and (offsets == offsets.round()).all()
    if whole and stored.dtype in (np.int16, np.uint16):
        ends = [stored.min() + offsets.min(), stored.max() + offsets.max(), *offsets.flat]
        if max(map(abs, ends)) < 2**15:
            values = stored.view(np.int16)  # sums that fit come out right in either signedness
            values += offsets.astype(np.int16)
            return values
    return rescale(stored, slopes, offsets)


def _in_folder(folder: Path) -> list[Frame]:
    """The folder's own images or, as on a patient's disc, those in the folders below it."""
    frames = _frames(_dicom_files(folder, below=False))
    if not any(frame.is_placed for frame in frames):  # a screenshot may lie above the series
        frames = _frames(_dicom_files(folder, below=True))
    if not frames:
        raise InputError(f"{folder} is a folder without DICOM images; give an image file.")
    return frames


def _around_file(path: Path) -> list[Frame]:
    """The file's frames and, if it is one slice, those of its series in the same folder."""
    if not is_dicom(first_bytes(path)):
        raise damaged(str(path), "DICOM", "it has no DICOM header")
    header = read_header(path)
    own = frames_of(path, header)
    if not own:
        raise InputError(f"{path} is a DICOM file without pixels; give the series' folder.")
    series = header.get("SeriesInstanceUID")
    if not series or not own[0].is_placed or (len(own) > 1 and "ConcatenationUID" not in header):
        return own
    others = [file for file in _dicom_files(path.parent, below=False) if file != path]
    return own + _frames(others, series)


def _frames(files: list[Path], series: str | None = None) -> list[Frame]:
    frames = []
    for file in track(files, "Reading DICOM headers", len(files)):
        header = read_header(file)
        if series is None or header.get("SeriesInstanceUID", series) == series:
            frames += frames_of(file, header)
    return frames


def _dicom_files(folder: Path, *, below: bool) -> list[Path]:
    files = sorted(islice(_visible_files(folder, below), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise InputError(f"{folder} holds over {MAX_FILES:,} files; give one series' folder.")
    found, empty = [], []
    for file in files:
        with reading(str(file), "DICOM"):
            head = first_bytes(file)
        if is_dicom(head):
            found.append(file)
        elif not head.strip(b"\0"):
            empty.append(file)
    # A first or last slice that failed to copy leaves no gap to show it.
    slice_names = set(map(_without_numbers, found))
    for file in empty:
        if file.suffix.lower() in (".dcm", ".ima") or _without_numbers(file) in slice_names:
            raise damaged(str(file), "DICOM", "it is empty")
    return found


def _without_numbers(file: Path) -> str:
    return re.sub(r"\d+", "0", file.name)


def _visible_files(folder: Path, below: bool) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if below and not name.startswith(".")]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from filter(Path.is_file, files)
