"""One door for every format, and for whatever else a caller may pass as an image."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from fcmseg.core.threads import thread_count, thread_limit, thread_map
from fcmseg.errors import InputError, MissingFileError, OptionError
from fcmseg.io import arrays
from fcmseg.io.channels import join
from fcmseg.io.formats import family_of, stem_of
from fcmseg.io.image import Image
from fcmseg.io.refusals import reading

Source = Any  # a path, an Image, a nibabel image, an array, or a list of them


def load(path: str | os.PathLike[str], *, volume: int | None = None) -> Image:
    """Open a volume, a raster, a picture or a DICOM folder.

    A raster's pixels stay on disk until `data` or a window is asked for.

    Parameters
    ----------
    path
        A local file, or a folder of DICOM files. One file of a DICOM series opens the series.
    volume
        Which series, echo or time point to read, from 1, where there are several. Without
        it, such a source is refused with a list of them.
    """
    path = _existing(path)
    with reading(str(path), "an image"):
        family = "dicom" if path.is_dir() else family_of(path)
    image = import_module(f"fcmseg.io.{family}").read(path, volume)
    return replace(image, stem=stem_of(path))


def as_image(
    source: Source,
    *,
    channel_axis: int | None = None,
    volume: int | Sequence[int] | None = None,
    resample: bool = False,
) -> Image:
    """`source` as an Image. A list holds the channels of one case, and may have a volume each."""
    is_list = isinstance(source, list | tuple) and not any(map(_is_plain_data, source))
    sources = list(source) if is_list else [source]
    if not sources:
        raise InputError("no image was given.")
    volumes = list(volume) if isinstance(volume, Sequence) else [volume] * len(sources)
    if len(volumes) != len(sources):
        raise OptionError(f"{len(volumes)} volumes were picked for {len(sources)} images.")
    threads = thread_count()

    def opened(index: int) -> Image:
        with thread_limit(threads):  # a raster keeps this limit for its later reads
            return _single(sources[index], volumes[index], channel_axis)

    images = thread_map(opened, range(len(sources)))
    return images[0] if len(images) == 1 else join(images, resample=resample)


def _is_plain_data(item: object) -> bool:
    return isinstance(item, int | float | list)


def _single(source: Source, volume: int | None, channel_axis: int | None) -> Image:
    if isinstance(source, Image):
        return source
    if isinstance(source, str | os.PathLike):
        if channel_axis is not None and Path(source).suffix.lower() == ".npy":
            path = _existing(source)
            return replace(arrays.read(path, volume, channel_axis), stem=stem_of(path))
        return load(source, volume=volume)
    if hasattr(source, "dataobj"):
        from fcmseg.io.nifti import from_nibabel

        file = source.get_filename()
        image = from_nibabel(source, volume, file or "the nibabel image")
        return replace(image, stem=stem_of(Path(file))) if file else image
    if hasattr(source, "__array__") or isinstance(source, list | tuple):
        return arrays.from_array(source, channel_axis, "the array")
    kind = f"{type(source).__module__}.{type(source).__name__}".removeprefix("builtins.")
    raise InputError(f"a {kind} is not an image here; give a path, an array or a nibabel image.")


def _existing(source: str | os.PathLike[str]) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"load takes the path of one image, not a {type(source).__name__}.")
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - Path's raises on an unknown user
    with reading(str(path), "an image"):
        exists = path.is_file() or path.is_dir()
    if not exists:
        remote = ":/" in str(source) or str(source).startswith("/vsi")
        advice = "only local files are read, so download it first" if remote else "check the path"
        raise MissingFileError(f"{source} does not exist; {advice}.")
    return path
