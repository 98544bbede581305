"""NRRD and MetaImage, through SimpleITK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from fcmseg.io.grid import Grid
from fcmseg.io.image import Image
from fcmseg.io.refusals import check_size, choose, damaged, reading

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # from ITK's LPS to RAS, and back
_FORMATS = {"nr": ("NRRD", "NrrdImageIO"), "nh": ("NRRD", "NrrdImageIO")}
_META = ("MetaImage", "MetaImageIO")
_MM_PER_UNIT = {"um": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6, "cm": 10.0, "m": 1e3}
_HEADER_BYTES = 2**16


def read(path: Path, volume: int | None) -> Image:
    name = str(path)
    format_name, image_io = _FORMATS.get(path.suffix[1:3].lower(), _META)
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(name)
    with reading(name, format_name):
        header = _header_text(path)
        with _failing_quietly(name, format_name, "its header is not valid"):
            reader.ReadImageInformation()
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        check_size(name, (*size, components))
        count = components * int(np.prod(size[3:]))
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
        return stream.read(_HEADER_BYTES).partition(b"\n\n")[0].decode(errors="replace")


def _data_file(path: Path, header: str) -> list[Path]:
    """The file that a detached header keeps its voxels in."""
    found = re.search(r"^(?:data ?file:|ElementDataFile *=) *([^\r\n\0]+)", header, re.MULTILINE)
    return [path.parent / found[1]] if found and (path.parent / found[1]).is_file() else []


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
