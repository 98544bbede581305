"""NRRD and MetaImage, through SimpleITK."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from fcmseg.io.grid import Grid
from fcmseg.io.image import Image
from fcmseg.io.refusals import MAX_VOLUMES, check_size, choose, damaged, reading

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # from ITK's LPS to RAS, and back
_META_BYTES = {"CHAR": 1, "SHORT": 2, "INT": 4, "LONG": 4, "LONG_LONG": 8, "FLOAT": 4, "DOUBLE": 8}
_MM_PER_UNIT = {"um": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6, "cm": 10.0, "m": 1e3}
_HEADER_BYTES = 2**16


def read(path: Path, volume: int | None) -> Image:
    name = str(path)
    is_nrrd = path.suffix.lower() in (".nrrd", ".nhdr")
    format_name = "NRRD" if is_nrrd else "MetaImage"
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    reader.SetFileName(name)
    with reading(name, format_name):
        header = _header_text(path)
        if not is_nrrd:
            _check_metaimage(path, header)
        with _failing_quietly(name, format_name, "its header is not valid"):
            reader.ReadImageInformation()
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        check_size(name, (*size, components))
        count = components * int(np.prod(size[3:]))
        check_size(name, (count,), MAX_VOLUMES)
        choices = [f"time point or component {number}" for number in range(1, count + 1)]
        index = choose(name, choices, volume, "time points or components")
        with _failing_quietly(name, format_name, "its voxels are missing or cut short"):
            source = reader.Execute()
    stored = SimpleITK.GetArrayViewFromImage(source).reshape(-1, *size[:3][::-1], components)
    values = np.array(stored[index // components, ..., index % components]).T
    return Image.in_memory(
        values[np.newaxis],
        Grid.of_volume(values.shape, _affine(source, header)),
        name=name,
        paths=(path, *_data_file(path, header)),
        is_cropped="Segmentation_ReferenceImageExtentOffset" in header,
        label_names=_segment_names(header),
        details={"format": format_name, "stored as": values.dtype.name},
    )


def write(path: Path, array: np.ndarray, grid: Grid) -> None:
    slices = array.T.reshape(-1, *array.shape[1::-1])  # a lone slice too is placed in 3-D
    image = SimpleITK.GetImageFromArray(slices, isVector=False)
    affine = _FLIP @ grid.affine
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    try:
        SimpleITK.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be saved") from error


def _affine(source: Any, header: str) -> np.ndarray:
    dimension = source.GetDimension()
    kept = min(dimension, 3)
    steps = np.reshape(source.GetDirection(), (dimension, dimension)) * source.GetSpacing()
    affine = np.eye(4)
    affine[:kept, :kept] = steps[:kept, :kept]
    affine[:kept, 3] = source.GetOrigin()[:kept]
    if unit := re.search(r'^space units: *"(\w+)"', header, re.MULTILINE):  # ITK ignores it
        affine[:3] *= _MM_PER_UNIT.get(unit[1], 1.0)
    return _FLIP @ affine


def _header_text(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(_HEADER_BYTES)
    # NRRD's header ends at an empty line, and MetaImage's with the line that names its data.
    end = re.search(rb"\n\r?\n" if start.startswith(b"NRRD") else rb"ElementDataFile.*\n", start)
    return start[: end.end() if end else None].decode(errors="replace")


def _data_file(path: Path, header: str) -> list[Path]:
    """The file that a detached header keeps its voxels in."""
    found = re.search(r"^(?:data ?file:|ElementDataFile *=) *([^\r\n]+)", header, re.MULTILINE)
    return [path.parent / found[1]] if found and (path.parent / found[1]).is_file() else []


def _check_metaimage(path: Path, header: str) -> None:
    """ITK prints its complaints about this format, and pads some short files with zeros."""
    text, found, _ = header.partition("ElementDataFile")
    fields = {key: value.strip() for key, value in re.findall(r"(\w+) *[=:](.*)", text)}
    if not (found and {"NDims", "DimSize", "ElementType"} <= fields.keys()):
        raise damaged(str(path), "MetaImage", "its header is not complete")
    shape = [*map(int, fields["DimSize"].split()), int(fields.get("ElementNumberOfChannels", 1))]
    check_size(str(path), shape)
    source = header[len(text) :].partition("=")[2].partition("\n")[0].strip()
    if source.startswith("LIST") or "%" in source:  # a file for each slice
        return
    is_local = source.upper() == "LOCAL"
    present = (path if is_local else path.parent / source).stat().st_size
    present -= len(header) if is_local else 0
    if fields.get("CompressedData", "").lower() == "true":
        needed = int(fields.get("CompressedDataSize", 1))
    else:
        kind = fields["ElementType"].removeprefix("MET_").removeprefix("U")
        needed = math.prod(shape) * _META_BYTES.get(kind, 1)
    if present < needed:
        raise damaged(str(path), "MetaImage", f"it has {present:,} of {needed:,} bytes of voxels")


def _segment_names(header: str) -> dict[int, str]:
    """3D Slicer's names for the labels of a `.seg.nrrd`."""
    fields = dict(re.findall(r"^(Segment\d+_\w+):=(.*)$", header, re.MULTILINE))
    codes = {key: value for key, value in fields.items() if key.endswith("_LabelValue")}
    return {
        int(code): fields.get(key.replace("LabelValue", "Name"), code)
        for key, code in codes.items()
    }


@contextmanager
def _failing_quietly(name: str, format_name: str, cause: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError:  # ITK's message is a page of C++ locations
        raise damaged(name, format_name, cause) from None
