"""From what the user typed to a list of cases."""

import glob
import logging
import os
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fcmseg.batch import bids
from fcmseg.batch.cases import Case, absolute, as_list
from fcmseg.batch.patterns import paired
from fcmseg.batch.records import STATE
from fcmseg.batch.settings import Settings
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
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
_DERIVED = re.compile(
    r"(^|[\W_])((brain)?mask|labels?|[ad]?seg|segmentation|probseg|(prob|pve)(_\w{1,6})?|qc)$", re.I
)


def find_cases(
    inputs: Sequence[Any],
    *,
    output: Path,
    written: Collection[Path],
    patterns: Mapping[str, Any],
    settings: Settings,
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
        cases = bids.find_cases(paths[0], settings.contrasts, participants)
    else:
        search = _Search(output, takes_pictures=settings.job != "brain")
        cases += _in_paths([path for path in paths if path not in written], search, encoding)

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


@dataclass
class _Search:
    """A look through folders, which hold more than scans."""

    output: Path
    takes_pictures: bool
    left_out: list[Path] = field(default_factory=list)

    def below(self, folder: Path, seen: frozenset[Path] = frozenset()) -> Iterator[Path]:
        """The image files in and below a folder, and the folders that hold DICOM files."""
        if folder.resolve() in seen:  # a link that leads back up
            return
        if not os.access(folder, os.R_OK | os.X_OK):
            warnings.warn(f"{folder} is left out: it may not be read.", FcmsegWarning, stacklevel=1)
            return
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        folders = [path for path in entries if path.is_dir()]
        files = set(entries) - set(folders)
        if is_series := any(map(_is_dicom_image, files)):
            yield folder
        # Beside DICOM files, a picture is a screenshot, which may show the patient's name.
        unwanted = _PICTURES if is_series or not self.takes_pictures else ()
        for path in entries:
            if path not in files or not is_image_name(path) or _is_named_dicom(path):
                continue
            if _DERIVED.search(stem_of(path)) or path.suffix.lower() in unwanted:
                self.left_out.append(path)
            elif not _is_companion(path, files):
                yield path
        for inner in folders:
            if inner != self.output and inner.name != "__MACOSX" and not (inner / STATE).exists():
                yield from self.below(inner, seen | {folder.resolve()})


def _in_paths(paths: list[Path], search: _Search, encoding: str) -> list[Case]:
    cases: list[Case] = []
    given, series = set(paths), set[object]()
    has_images = any(path.suffix.lower() not in _MANIFESTS for path in paths)
    for path in paths:
        if path.is_dir():
            if path != search.output or len(paths) == 1:
                cases += [_of_channels([image]) for image in search.below(path)]
        elif path.suffix.lower() in _MANIFESTS:
            cases += _in_table(path, encoding, may_be_notes=has_images and path.exists())
        elif _is_companion(path, given):
            continue
        elif (key := _dicom_series(path)) is None or key not in series:
            series.add(key)
            cases.append(_of_channels([path]))
    if search.left_out:
        log.info(
            "Left out %d masks, results or screenshots, such as %s. Name one to include it.",
            len(search.left_out),
            search.left_out[0],
        )
    return cases


def _in_table(path: Path, encoding: str, *, may_be_notes: bool) -> list[Case]:
    """`scans/*` also matches the notes and the list of patients that lie among the scans."""
    from fcmseg.batch.manifest import read_manifest

    try:
        return read_manifest(path, encoding)
    except InputError as error:
        if not may_be_notes:
            raise
        warnings.warn(f"not read as a manifest: {error}", FcmsegWarning, stacklevel=1)
        return []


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
