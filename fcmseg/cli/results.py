"""How commands save and show a segmentation."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from fcmseg.cli.terminal import print_table

if TYPE_CHECKING:
    from fcmseg.jobs.result import Segmentation


@Parameter(name="*", group="Saving")
@dataclass(frozen=True, kw_only=True)
class Saving:
    """Options of every command that saves a segmentation.

    Parameters
    ----------
    format
        File format of a volume's maps; nii.gz by default. dicom-seg adds a DICOM segmentation
        of the source series. Rasters are always GeoTIFF.
    uncertainty
        Also write a map of how nearly the two likeliest classes tie.
    float32
        Write a raster's probabilities as float32, rather than as bytes from 0 to 250.
    """

    format: Literal["nii.gz", "nii", "nrrd", "mha", "dicom-seg"] | None = None
    uncertainty: bool = False
    float32: bool = False

    def keywords(self) -> dict[str, Any]:
        """The same, for `Segmentation.save`."""
        return asdict(self)


def print_result(result: Segmentation, paths: Sequence[Path] = ()) -> None:
    """Print the size of each class and any scores, and say where the files went."""
    sizes = result.sizes
    rows = [
        (name, code, result.size_text(sizes[code].amount), f"{sizes[code].share:.1%}")
        for code, name in result.names.items()
    ]
    total = result.size_text(sum(size.amount for size in sizes.values()))
    print_table(("class", "label", result.unit, "share"), [*rows, ("total", "", total, "")])
    if result.scores is not None:
        from fcmseg.cli.score import print_scores

        print()
        print_scores(result.scores)
    if paths:
        picture = next(path for path in paths if path.suffix == ".png")
        log = logging.getLogger("fcmseg")
        log.info("Wrote %d files to %s. Look at %s.", len(paths), picture.parent, picture.name)
