"""From what the user typed to a list of cases."""

import glob
import logging
import os
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fcmseg.batch import bids
from fcmseg.batch.cases import Case, absolute, as_list
from fcmseg.batch.patterns import paired
from fcmseg.batch.records import STATE
from fcmseg.errors import FcmsegWarning, InputError, MissingFileError, OptionError
from fcmseg.io.formats import (
    envi_header,
    first_bytes,
    is_dicom,
    is_image_name,
    shared_stem,
    stem_of,
)

log = logging.getLogger("fcmseg")

_MANIFESTS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
_DERIVED = re.compile(
    r"(^|[\W_])((brain)?mask|labels?|[ad]?seg|segmentation|probseg|(prob|pve)(_\w{1,6})?|qc)$", re.I
)


def find_cases(
    inputs: Sequence[Any],
    *,
    output: Path,
    written: Collection[Path],
    patterns: Mapping[str, Any],
    contrasts: Sequence[str],
    participants: Sequence[str],
    encoding: str,
) -> list[Case]:
    """Each case once, in the order given. What the batch has `written` is never a case."""
    named = [[absolute(path) for path in item] for item in inputs if isinstance(item, list | tuple)]
    cases = [_of_channels(paths) for paths in named]
    paths = [path for item in inputs if not isinstance(item, list | tuple) for path in _glob(item)]
    datasets = [path for path in paths if path != output and bids.is_dataset(path)]
    if datasets and len(paths) + len(named) > 1:
        raise OptionError(f"{datasets[0]} is a BIDS dataset; give it as the only input.")
    if participants and not datasets:
        raise OptionError("participants are picked from a BIDS dataset, and the input is not one.")
    if len(paths) == 1 and bids.is_dataset(paths[0]):
        cases = bids.find_cases(paths[0], contrasts, participants)
    else:
        cases += _in_paths([path for path in paths if path not in written], output, encoding)

    cases = [paired(case, patterns) for case in {case.identity: case for case in cases}.values()]
    taken = {path for case in cases for path in case.inputs if path not in case.images}
    cases = [c for c in cases if c.origin or not (c.images[0] in taken or c.images[0] in written)]
    if not cases:
        raise InputError(f"no images were found in {_listed(inputs)}; check the path.")
    _check_that_some_can_run(cases)
    return cases


def _check_that_some_can_run(cases: list[Case]) -> None:
    """A mistyped pattern or an unmounted disk must not mark a finished cohort as failed."""
    first_images = [case.images[0] for case in cases if case.images]
    if first_images and not any(path.exists() for path in first_images):
        raise MissingFileError(f"{first_images[0]} does not exist; check the path.")
    if len(cases) > 1 and all(case.problem for case in cases):
        raise InputError(f"none of the {len(cases)} cases can run. The first: {cases[0].problem}")


def _of_channels(paths: list[Path]) -> Case:
    if not paths:
        raise InputError("a case has no images; give each at least one.")
    return Case(id=shared_stem([stem_of(path) for path in paths]), images=tuple(paths))


def _glob(item: object) -> list[Path]:
    if not isinstance(item, str | os.PathLike):
        raise OptionError(f"a batch reads files, not a {type(item).__name__}; save it first.")
    path = absolute(item)
    if os.path.lexists(path) or not re.search(r"[*?[]", str(item)):
        return [path]
    found = glob.glob(os.path.expanduser(item), recursive=True)  # noqa: PTH207, PTH111
    if not found:
        raise MissingFileError(f"no file matches {item}; check the pattern.")
    return sorted(map(absolute, found))


def _in_paths(paths: list[Path], output: Path, encoding: str) -> list[Case]:
    cases: list[Case] = []
    left_out: list[Path] = []
    given, series = set(paths), set[object]()
    for path in paths:
        if path.is_dir():
            if path != output or len(paths) == 1:
                cases += [_of_channels([image]) for image in _below(path, output, left_out, set())]
        elif path.suffix.lower() in _MANIFESTS:
            from fcmseg.batch.manifest import read_manifest

            cases += read_manifest(path, encoding)
        elif _is_companion(path, given):
            continue
        elif (key := _dicom_series(path)) is None or key not in series:
            series.add(key)
            cases.append(_of_channels([path]))
    if left_out:
        log.info(
            "Left out %d files named as masks or results, such as %s. Name one to include it.",
            len(left_out),
            left_out[0],
        )
    return cases


def _below(folder: Path, output: Path, left_out: list[Path], seen: set[Path]) -> Iterator[Path]:
    """The image files in and below a folder, and the folders that hold DICOM files."""
    if folder.resolve() in seen:  # a link that leads back up
        return
    if not os.access(folder, os.R_OK | os.X_OK):
        warnings.warn(f"{folder} is left out: it may not be read.", FcmsegWarning, stacklevel=1)
        return
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    folders = [path for path in entries if path.is_dir()]
    files = set(entries) - set(folders)
    if any(map(_is_dicom_image, files)):
        yield folder
    for path in entries:
        is_image = path in files and is_image_name(path) and not _is_named_dicom(path)
        if is_image and _DERIVED.search(stem_of(path)):
            left_out.append(path)
        elif is_image and not _is_companion(path, files):
            yield path
    for inner in folders:
        if inner != output and inner.name != "__MACOSX" and not (inner / STATE).exists():
            yield from _below(inner, output, left_out, seen | {folder.resolve()})


def _is_companion(path: Path, others: Collection[Path]) -> bool:
    """Whether the file only describes or completes another, as `t1.json` does `t1.nii`."""
    name = path.name.lower()
    if name.endswith(
        (".json", ".bval", ".bvec", ".aux.xml", ".ovr", ".tfw", ".prj", ".mat", ".old")
    ):
        return True
    if name.endswith((".img", ".img.gz")):
        return path.with_name(re.sub(r"\.img(?=(\.gz)?$)", ".hdr", path.name)) in others
    if name.endswith((".raw", ".zraw", ".bil", ".bip", ".bsq", ".dat")):
        headers = (path.with_suffix(".mhd"), path.with_suffix(".nhdr"), envi_header(path))
        return any(header in others for header in headers)
    return False


def _is_named_dicom(path: Path) -> bool:
    return path.suffix.lower() in (".dcm", ".dicom", ".ima")


def _is_dicom_image(path: Path) -> bool:
    if is_image_name(path) or path.name.upper() == "DICOMDIR":
        return _is_named_dicom(path)
    return path.is_file() and os.access(path, os.R_OK) and is_dicom(first_bytes(path))


def _dicom_series(path: Path) -> tuple[Path, str] | None:
    """What the slices of one series share. Any one of them opens it, so they are one case."""
    if not _is_dicom_image(path):
        return None
    from fcmseg.io.dicom.frames import read_header

    try:
        header = read_header(path)
    except (InputError, OSError):
        return None  # it fails as a case of its own, with the reader's message
    is_slice = "ImagePositionPatient" in header and "NumberOfFrames" not in header
    return (path.parent, str(header.get("SeriesInstanceUID"))) if is_slice else None


def _listed(inputs: Sequence[Any]) -> str:
    names = [str(path) for item in inputs for path in as_list(item)]
    return ", ".join(names[:3] + ["..."] * (len(names) > 3)) or "an empty list"
