"""A raster may point at other files, and GDAL would follow them onto the network."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from fcmseg.errors import InputError, MissingFileError
from fcmseg.io.gdal import open_dataset

_VRT_PROBE_BYTES = 1024  # as far as GDAL looks for the opening tag
# The elements, attributes and metadata keys whose value GDAL opens as a dataset.
_SOURCE = re.compile(
    r"source(filename|dataset)|.*dem_?path|rpc_dem|[xy]_dataset|.*filename.*|grids"
)
_ADDRESS = re.compile(r"\s*(/vsi|[a-z][a-z0-9+]*://|[\\/]{2})", re.IGNORECASE)
_SIDECARS = (".msk", ".ovr")  # masks and overviews, which GDAL opens as datasets of any format


def is_vrt(path: Path) -> bool:
    with path.open("rb") as stream:
        return b"<VRTDataset" in stream.read(_VRT_PROBE_BYTES).partition(b"\0")[0]


def local_files(path: Path) -> list[Path]:
    """`path` and all the files that it draws on. Refuses it if any is not a local file."""
    found, waiting = {path.resolve(): path}, [(path, False)]
    sidecars_in = cache(_sidecars_in)  # a mosaic names thousands of files in one folder
    while waiting:
        file, is_raw = waiting.pop()
        if is_raw:
            continue
        beside = [(sidecar, False) for sidecar in sidecars_in(file.parent)[file.name.lower()]]
        for source, raw in (*beside, *_sources(file, indirect=file is not path)):
            if source.resolve() not in found:
                found[source.resolve()] = source
                waiting.append((source, raw))
    return list(found.values())


def _sidecars_in(folder: Path) -> dict[str, list[Path]]:
    """By the lower-case name of the file that they belong to, since GDAL ignores case here."""
    found = defaultdict(list)
    for name in os.listdir(folder):  # noqa: PTH208 - a Path for each name is far slower
        if name.lower().endswith(_SIDECARS):
            found[name.lower().rpartition(".")[0]].append(folder / name)
    return found


def _sources(path: Path, *, indirect: bool) -> Iterator[tuple[Path, bool]]:
    """The files that `path` names, and whether each is raw bytes rather than a dataset."""
    if is_vrt(path):
        yield from _vrt_sources(path)
    elif indirect:  # GDAL would open it with any driver, so see that one of ours takes it
        with open_dataset(str(path.absolute())) as dataset:
            if overviews := dataset.tags(ns="OVERVIEWS").get("OVERVIEW_FILE"):
                yield _local(path, path.parent, overviews.removeprefix(":::BASE:::")), False


def _vrt_sources(path: Path) -> Iterator[tuple[Path, bool]]:
    for parent in ElementTree.parse(path).iter():
        raw = _attributes(parent).get("subclass") == "VRTRawRasterBand"
        for key, value in _attributes(parent).items():  # GDAL takes an attribute for an element
            if _SOURCE.fullmatch(key):
                yield _local(path, Path(), value), raw
        for element in parent:
            attributes, text = _attributes(element), (element.text or "").strip()
            tag = element.tag.rpartition("}")[2].lower()
            key = (attributes.get("key") or attributes.get("name") or tag).lower()
            is_note = tag == "mdi" and not _attributes(parent).get("domain")
            if not is_note and (_SOURCE.fullmatch(key) or _SOURCE.fullmatch(tag)) and text:
                relative = attributes.get("relativetovrt", str(int(raw))) != "0"
                yield _local(path, path.resolve().parent if relative else Path(), text), raw
            elif (not is_note and _ADDRESS.match(text)) or key in ("root_path", "overview_file"):
                raise _remote(path)


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    return {key.lower(): value for key, value in element.attrib.items()}


def _local(owner: Path, folder: Path, name: str) -> Path:
    if _ADDRESS.match(name) or "://" in name:
        raise _remote(owner)
    if not (folder / name).is_file():
        raise MissingFileError(f"{owner} refers to {name!r}, which is not a file; mend that path.")
    return folder / name


def _remote(owner: Path) -> InputError:
    # The address is left out: it may hold a token.
    return InputError(
        f"{owner} refers to a network or virtual path, and only local files are read; "
        "make a local copy with gdal_translate."
    )
