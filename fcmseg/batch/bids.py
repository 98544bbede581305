"""The anatomical scans of a BIDS dataset."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

from fcmseg.batch.cases import Case
from fcmseg.errors import FcmsegWarning, InputError, OptionError
from fcmseg.io.formats import stem_of

_SUFFIXES = {"t1": "T1w", "t2": "T2w", "pd": "PDw", "flair": "FLAIR"}


def is_dataset(path: Path) -> bool:
    return (path / "dataset_description.json").is_file() and any(path.glob("sub-*"))


def find_cases(root: Path, contrasts: Sequence[str], participants: Sequence[str]) -> list[Case]:
    """A case for each scan of the first contrast, joined by the others from its session."""
    if unknown := [name for name in contrasts if name not in _SUFFIXES]:
        raise OptionError(f"{unknown[0]!r} is not a contrast; use {', '.join(_SUFFIXES)}.")
    first, *others = (_SUFFIXES[name] for name in contrasts)
    cases, lacking = [], []
    for subject in _subjects(root, participants):
        folders = [subject / "anat", *sorted(subject.glob("ses-*/anat"))]
        scans = [scan for folder in folders for scan in _scans(folder, first)]
        cases += [_case(root, scan, others, contrasts) for scan in scans]
        lacking += [] if scans else [subject.name]
    if not cases:
        raise InputError(
            f"{root} has no {first} scan of these participants; pick another with --contrast."
        )
    if lacking:
        names = ", ".join(lacking[:10] + ["..."] * (len(lacking) > 10))
        message = f"{len(lacking)} participant(s) left out, for lack of a {first} scan: {names}."
        warnings.warn(message, FcmsegWarning, stacklevel=2)
    return cases


def _subjects(root: Path, participants: Sequence[str]) -> list[Path]:
    present = {path.name: path for path in sorted(root.glob("sub-*")) if path.is_dir()}
    labels = [label for text in participants for label in re.findall(r"[^\s,]+", str(text))]
    wanted = [f"sub-{label.removeprefix('sub-')}" for label in labels]
    if absent := [name for name in wanted if name not in present]:
        example = next(iter(present), "sub-01")
        raise InputError(f"{root} has no {absent[0]}; give labels as they are written: {example}.")
    return [present[name] for name in dict.fromkeys(wanted or present)]


def _scans(folder: Path, suffix: str) -> list[Path]:
    """Phase and other parts of a complex image show no tissue contrast."""
    named = re.compile(rf"sub-(?!.*_part-(phase|real|imag)_).*_{suffix}\.nii(\.gz)?")
    return sorted(path for path in folder.glob("sub-*") if named.fullmatch(path.name))


def _entities(path: Path) -> set[str]:
    return set(stem_of(path).split("_")[:-1])


def _case(root: Path, scan: Path, others: Sequence[str], contrasts: Sequence[str]) -> Case:
    images, problem = [scan], None
    for suffix in others:
        found = _scans(scan.parent, suffix)
        shared = {path: len(_entities(path) & _entities(scan)) for path in found}
        closest = [path for path in found if _entities(path) == _entities(scan)]
        closest = closest or [path for path in found if shared[path] == max(shared.values())]
        if len(closest) == 1:
            images += closest
        else:
            problem = (
                f"{scan.parent} has {len(closest) or 'no'} {suffix} scans to go with {scan.name}; "
                "pair them in a manifest, or leave that contrast out."
            )
    return Case(
        id=stem_of(scan).rpartition("_")[0],
        images=tuple(images),
        options={"contrast": list(contrasts)},
        origin=root,
        listed_as=stem_of(scan).rpartition("_")[0],
        bids_folder=scan.parent.relative_to(root).as_posix(),
        problem=problem,
    )
