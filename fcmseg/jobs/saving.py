"""A result's files: their names, and writing all of them or none."""

import json
import math
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg.core.jit import kernel
from fcmseg.core.threads import thread_map
from fcmseg.errors import OptionError
from fcmseg.io.atomic import PathLike, check_free, staged
from fcmseg.io.image import Image
from fcmseg.io.write import write_volume
from fcmseg.jobs.maps import Maps, label_dtype
from fcmseg.jobs.records import write_json
from fcmseg.jobs.result import Segmentation
from fcmseg.metrics.uncertainty import uncertainty
from fcmseg.report.colors import to_rgb
from fcmseg.spatial.windows import Window

VOLUME_FORMATS = ("nii.gz", "nii", "nrrd", "mha", "dicom-seg")
_FULL, _NO_DATA = 250, 255  # a scene's probability of 1, and its no-data, as bytes


@dataclass(frozen=True)
class Request:
    stem: str
    format: str | None = None
    uncertainty: bool = False
    float32: bool = False


def check_destination(
    directory: PathLike, image: Image, *, format: str | None = None, overwrite: bool = False
) -> None:
    """Refuse, before the fit, what saving its result would refuse after it."""
    names = [f"{image.stem}_result.json", f"{image.stem}_labels{_suffix(image, format)}"]
    check_free(directory, names, overwrite=overwrite, inputs=image.paths)


def save(result: Segmentation, directory: Path, request: Request, *, overwrite: bool) -> list[Path]:
    suffix = _suffix(result.image, request.format)
    layers = _layers(result, request)
    extras = {f"{key}{suffix}": make for key, make in result.extras.items()}
    ends = [f"{layer}{suffix}" for layer in layers] + list(extras)
    ends += ["labels.dcm", "prob.dcm"] * (request.format == "dicom-seg")
    ends += ["model.json"] * (result.model is not None) + ["qc.png", "result.json"]
    names = [f"{request.stem}_{end}" for end in ends]
    inputs = [*result.image.paths, *result.inputs]
    stale = _earlier_files(directory, request.stem, inputs) - set(names) if overwrite else set()

    with staged(directory, names, overwrite=overwrite, inputs=inputs) as scratch:
        path = {end: scratch / name for end, name in zip(ends, names, strict=True)}
        writes = _map_writes(result, request, [path[f"{layer}{suffix}"] for layer in layers])
        writes += [partial(_write, path[end], make, result) for end, make in extras.items()]
        if request.format == "dicom-seg":
            writes.append(partial(_write_dicom, result, path["labels.dcm"], path["prob.dcm"]))
        # The picture goes first: it holds the GIL, and the codecs beside it do not.
        writes.insert(0, lambda: path["qc.png"].write_bytes(result.picture()))
        thread_map(lambda write: write(), writes)
        if result.model is not None:
            write_json(path["model.json"], result.model.to_dict())
        write_json(path["result.json"], result.record() | {"files": names})
    for name in stale:
        (directory / name).unlink(missing_ok=True)
    return [directory / name for name in names]


def _suffix(image: Image, format: str | None) -> str:
    usual = image.grid.suffix
    if format is None or f".{format}" == usual:
        return usual
    if usual == ".tif":
        raise OptionError(f"{image.name} is a 2-D picture or raster, so its format is always tif.")
    if format not in VOLUME_FORMATS:
        raise OptionError(f"format must be one of {', '.join(VOLUME_FORMATS)}, not {format!r}.")
    if format != "dicom-seg":
        return f".{format}"
    from fcmseg.io.dicom import check_seg_source

    check_seg_source(image)
    return usual


def _layers(result: Segmentation, request: Request) -> list[str]:
    maps = ["prob"] if result.is_scene else [f"prob_{one.key}" for one in result.classes]
    return ["labels", *maps, *["uncertainty"] * request.uncertainty]


def _earlier_files(directory: Path, stem: str, inputs: list[Path]) -> set[str]:
    """What an earlier result of this stem wrote: a map left behind would pass for a new one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        listed = set(json.loads((directory / f"{stem}_result.json").read_bytes())["files"])
        kept = {path.resolve() for path in inputs}
        found = (path for path in directory.iterdir() if path.name.startswith(f"{stem}_"))
        return {path.name for path in found if path.name in listed and path.resolve() not in kept}
    return set()


def _map_writes(
    result: Segmentation, request: Request, paths: list[Path]
) -> list[Callable[[], object]]:
    """Write now what is streamed, and return the writes of maps that are in memory."""
    if result.is_scene:
        _stream_scene(result, request, paths)
        return []
    if len(result.windows) > 1 and ".nii" in paths[0].suffixes[-2:]:
        _stream_volume(result, request, paths)
        return []
    arrays = _volume_layers(Maps(result.probabilities, result.labels), request)
    grid = result.image.grid
    return [partial(write_volume, p, array, grid) for p, array in zip(paths, arrays, strict=True)]


def _volume_layers(maps: Maps, request: Request) -> list[np.ndarray]:
    doubt = [uncertainty(maps.probabilities)] if request.uncertainty else []
    return [maps.labels, *maps.probabilities, *doubt]


def _stream_volume(result: Segmentation, request: Request, paths: list[Path]) -> None:
    from fcmseg.io.nifti import VolumeWriter

    grid = result.image.grid
    labels = np.empty(grid.shape, label_dtype(result.classes), order="F")
    dtypes = [labels.dtype] + [np.dtype(np.float32)] * (len(paths) - 1)
    with ExitStack() as stack:
        writers = [
            stack.enter_context(VolumeWriter(path, grid, dtype))
            for path, dtype in zip(paths, dtypes, strict=True)
        ]
        for window, layers in result.stream(lambda _, maps: _volume_layers(maps, request)):
            labels[window] = layers[0]
            for writer, layer in zip(writers, layers, strict=True):
                writer.write(layer)
    result.labels = labels


def _stream_scene(result: Segmentation, request: Request, paths: list[Path]) -> None:
    from fcmseg.io.geotiff import RasterWriter

    colormap = dict(zip(result.names, map(tuple, to_rgb(result.colors).tolist()), strict=True))
    names = list(result.names.values())
    as_floats: dict[str, Any] = {"dtype": np.dtype(np.float32), "nodata": math.nan}
    as_bytes: dict[str, Any] = {"dtype": np.dtype(np.uint8), "nodata": _NO_DATA, "scale": 1 / _FULL}
    storage = as_floats if request.float32 else as_bytes
    layouts = [
        {"count": 1, "dtype": label_dtype(result.classes), "nodata": 0, "colormap": colormap}
        | {"label_names": result.names},
        {"count": len(names), "names": names, **storage},
        {"count": 1, "names": ["uncertainty"], **storage},
    ]
    with ExitStack() as stack:
        writers = [
            stack.enter_context(RasterWriter(path, result.image.grid, **layout))
            for path, layout in zip(paths, layouts, strict=False)
        ]

        def pack(window: Window, maps: Maps) -> list[Any]:
            layers = zip(writers, _scene_layers(maps, request), strict=True)
            return [writer.pack(window, layer) for writer, layer in layers]

        for _, packed in stack.enter_context(closing(result.stream(pack))):
            for writer, pieces in zip(writers, packed, strict=True):
                writer.append(pieces)


def _scene_layers(maps: Maps, request: Request) -> list[np.ndarray]:
    layers = [maps.probabilities]
    if request.uncertainty:
        layers.append(uncertainty(maps.probabilities)[np.newaxis])
    stored = [layer.copy() if request.float32 else _as_bytes(layer) for layer in layers]
    if not maps.labels.all():
        empty = maps.probabilities.max(axis=0) == 0  # a consensus has chances beyond its labels
        for layer in stored:
            np.copyto(layer, math.nan if request.float32 else _NO_DATA, where=empty)
    return [maps.labels[np.newaxis], *stored]


def _as_bytes(bands: np.ndarray) -> np.ndarray:
    stored = np.empty(bands.shape, np.uint8)
    _round_to_bytes(bands.ravel(), stored.ravel())
    return stored


@kernel
def _round_to_bytes(shares: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(shares)):
        out[at] = np.int32(shares[at] * np.float32(_FULL) + np.float32(0.5))


def _write(path: Path, make: Callable[[], np.ndarray], result: Segmentation) -> None:
    write_volume(path, make(), result.image.grid)


def _write_dicom(result: Segmentation, labels: Path, probabilities: Path) -> None:
    from fcmseg.io.dicom import Segment, write_seg

    named = zip(result.classes, result.colors, strict=True)
    segments = [Segment(one.code, one.name, color) for one, color in named]
    write_seg(labels, result.image, result.labels, segments=segments)
    write_seg(probabilities, result.image, result.probabilities, segments=segments)
