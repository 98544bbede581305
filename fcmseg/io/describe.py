"""What was understood of an image, in words."""

from itertools import product

import numpy as np

from fcmseg.core.progress import track
from fcmseg.core.threads import spans, thread_map
from fcmseg.io.grid import Grid, Window
from fcmseg.io.image import Image

_MAX_NAMES = 16  # channels or labels listed by name
_CELL = 512  # pixels a side read at a time
_OBLIQUE_DEGREES = 0.05  # less is rounding


def describe(image: Image) -> dict[str, str]:
    """Facts by name, with no patient identifier. The values are scanned in fixed memory."""
    details, grid = dict(image.details), image.grid
    facts = {"format": details.pop("format", "array"), "kind": grid.kind}
    if len(image.paths) > 1:
        facts["files"] = str(len(image.paths))
    facts["shape"] = " x ".join(map(str, image.shape))
    steps = " x ".join(f"{step:.6g}" for step in grid.spacing)
    facts["spacing"] = f"{steps} {grid.unit}" if grid.scaled else "not stated"
    facts |= _on_the_ground(grid) if grid.kind == "raster" else _in_the_scanner(grid)
    names = image.channel_names
    facts["channels"] = str(len(names)) + (f" ({_listed(names)})" if names[0] != "1" else "")
    if image.wavelengths:
        facts["wavelengths"] = f"{min(image.wavelengths):g} to {max(image.wavelengths):g} nm"
    if image.palette is not None:
        facts["palette"] = "the values are indices; segmenting uses their colours"
    if image.label_names:
        facts["labels"] = _listed([f"{k} {name}" for k, name in sorted(image.label_names.items())])
    return facts | details | _values(image)


def _listed(names: list[str] | tuple[str, ...]) -> str:
    return ", ".join([*names[:_MAX_NAMES], *["..."] * (len(names) > _MAX_NAMES)])


def _in_the_scanner(grid: Grid) -> dict[str, str]:
    if not grid.placed:
        return {}
    from nibabel.orientations import aff2axcodes

    directions = grid.affine[:3, :3] / np.linalg.norm(grid.affine[:3, :3], axis=0)
    oblique = np.degrees(np.arccos(np.abs(directions).max(axis=0).min().clip(max=1)))
    shear = np.degrees(np.arcsin(np.abs(directions.T @ directions - np.eye(3)).max()))
    angles = {"oblique": oblique, "sheared": shear}
    notes = [f"{word} by {x:.1f} degrees" for word, x in angles.items() if x > _OBLIQUE_DEGREES]
    return {
        "axes": ", ".join(["".join(aff2axcodes(grid.affine)), *notes]),
        "origin": ", ".join(f"{x + 0:.6g}" for x in grid.affine[:3, 3].round(3)) + " (RAS mm)",
    }


def _on_the_ground(grid: Grid) -> dict[str, str]:
    place = grid.georeference
    if place is None:
        return {}
    from fcmseg.io.georeference import crs_name

    facts, (points, points_crs) = {}, place.gcps
    if grid.placed:
        rotated = ", rotated" * bool(place.transform.b or place.transform.d)
        facts["CRS"] = crs_name(place.crs) if place.crs else "none"
        facts["corner"] = f"{place.transform.c:.10g}, {place.transform.f:.10g}{rotated}"
    if points:
        facts["control points"] = f"{len(points)}, in {crs_name(points_crs)}"
    if place.rpcs:
        facts["RPCs"] = "present"
    return facts or {"position": "not stated"}


def _values(image: Image) -> dict[str, str]:
    def summary(window: Window) -> tuple[int, float, float]:
        values, valid = image.read(window)
        kept = values if valid.all() else values[:, valid]
        return (int(np.count_nonzero(valid)), kept.min(), kept.max()) if kept.size else (0, 0, 0)

    first, *others = (spans(length, _CELL) for length in image.shape)
    found = []
    for rows in track(first, "Reading", len(first)):
        found += [part for part in thread_map(summary, product([rows], *others)) if part[0]]
    count, total = sum(part[0] for part in found), int(np.prod(image.shape))
    facts = {"valid": f"{count:,} of {total:,}" if count < total else f"all {total:,}"}
    if found:
        low, high = min(part[1] for part in found), max(part[2] for part in found)
        facts["values"] = f"{low:.7g} to {high:.7g} ({image.dtype})"
    return facts
