"""One unit of a batch: some images, the files that go with them, and a name."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_STEM_BYTES = 180  # of the 255 in a file name; the rest is for ends such as _label-CSF_probseg


@dataclass(frozen=True, kw_only=True)
class Case:
    """Every path is absolute, so that a worker anywhere finds it.

    Attributes
    ----------
    id
        Its name in the summary.
    images
        Its channels.
    files
        The options that name files, such as `mask`.
    options
        The options that it sets for itself, such as the contrasts of a manifest's columns.
    origin
        The manifest or BIDS dataset that lists it.
    bids_folder
        Where its derivatives go, such as `sub-01/anat`.
    problem
        Why it cannot run. It fails with this message, and the other cases go on.
    """

    id: str
    images: tuple[Path, ...]
    files: Mapping[str, Path | list[Path]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    origin: Path | None = None
    listed_as: str | None = None  # the id that the origin gives it, if any
    bids_folder: str | None = None
    problem: str | None = None

    @property
    def stem(self) -> str:
        """What the names of its files start with."""
        encoding = sys.getfilesystemencoding()  # on some clusters, ASCII
        fitting = self.id.encode(encoding, "replace")[-_STEM_BYTES:].decode(encoding, "ignore")
        return re.sub(r'^\.|[/\\:*?"<>|\x00-\x1f]', "_", fitting)

    @property
    def identity(self) -> str:
        """What makes it the same case in a later run, whatever its name."""
        if self.listed_as is None:
            return "\n".join(map(str, self.images))
        return f"{self.origin}\n{self.listed_as}"

    @property
    def inputs(self) -> list[Path]:
        others = (self.files[option] for option in sorted(self.files))
        return [*self.images, *(path for value in others for path in as_list(value))]


def absolute(path: str | os.PathLike[str]) -> Path:
    """Links are not followed: their names are the ones that the user knows."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
