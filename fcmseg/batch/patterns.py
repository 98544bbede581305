"""Finding each case's mask or reference from a pattern such as `{dir}/{stem}_mask.nii.gz`."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fcmseg.batch.cases import Case, absolute, as_list
from fcmseg.errors import FcmsegError, InputError, MissingFileError, OptionError
from fcmseg.io.formats import stem_of

_FILE_OPTIONS = ("mask", "reference", "priors", "train", "model", "class_names")
_FIELD = re.compile(r"\{(\w*)\}")
_FIELDS = ("dir", "folder", "stem", "prefix", "id", "subject", "session")


def take_patterns(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the options that name files, and refuse at once any that would fail every case."""
    named = [name for name in _FILE_OPTIONS if not isinstance(options.get(name), Mapping | None)]
    patterns = {name: options.pop(name) for name in named}
    for option, value in patterns.items():
        for pattern in as_list(value):
            if not isinstance(pattern, str | os.PathLike):
                raise OptionError(f"in a batch, {option} is a path or a pattern; save it first.")
            fields = _FIELD.findall(str(pattern))
            if unknown := [name for name in fields if name not in _FIELDS]:
                known = ", ".join(f"{{{name}}}" for name in _FIELDS)
                raise OptionError(f"{pattern} has the unknown field {{{unknown[0]}}}; use {known}.")
            if not fields:
                _match(option, str(pattern), {})
    return patterns


def paired(case: Case, patterns: Mapping[str, Any]) -> Case:
    """The case with the files that the patterns name. Those that it already has stay."""
    wanted = {option: value for option, value in patterns.items() if option not in case.files}
    if not wanted or case.problem:
        return case
    fields, files = _fields(case), dict(case.files)
    try:
        for option, value in wanted.items():
            found = [_match(option, str(pattern), fields) for pattern in as_list(value)]
            files[option] = found if isinstance(value, list | tuple) else found[0]
    except FcmsegError as error:
        return replace(case, files=files, problem=str(error))
    return replace(case, files=files)


def _fields(case: Case) -> dict[str, str]:
    image = case.images[0]
    stem = stem_of(image)
    entities = dict(re.findall(r"(?:^|_)(sub|ses)-([A-Za-z0-9+]+)", stem))
    return {
        "dir": str(image.parent),
        "folder": image.parent.name,
        "stem": stem,
        "prefix": re.sub(r"(?<=.)[_. -][^_. -]*$", "", stem),
        "id": case.id,
        "subject": entities.get("sub", ""),
        "session": entities.get("ses", ""),
    }


def _match(option: str, pattern: str, fields: Mapping[str, str]) -> Path:
    literal = absolute(_FIELD.sub(lambda field: fields[field[1]], pattern))
    if literal.exists():
        return literal
    wild = _FIELD.sub(lambda field: glob.escape(fields[field[1]]), pattern)
    found = sorted(glob.glob(os.path.expanduser(wild), recursive=True))  # noqa: PTH207, PTH111
    if not found:
        raise MissingFileError(f"the {option} {literal} does not exist; check --{option}.")
    if len(found) > 1:
        raise InputError(
            f"the {option} {literal} matches both {found[0]} and {found[1]}; "
            "narrow the pattern with a field such as {stem}."
        )
    return absolute(found[0])
