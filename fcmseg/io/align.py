"""Putting one image on another's grid, or refusing to."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from fcmseg.errors import InputError
from fcmseg.io.grid import Grid, Window
from fcmseg.io.image import Block, Image
from fcmseg.io.resample import indices_in, resampled

TOLERANCE = 0.1  # voxels by which the corners of two grids may differ, as after rounding


def align(
    other: Image,
    onto: Image,
    *,
    resample: bool = False,
    labels: bool = False,
    any_resolution: bool = False,
) -> Image:
    """`other` on the grid of `onto`, with axis order and flips undone. No pixel is read yet.

    Parameters
    ----------
    resample
        Interpolate where the grids differ, instead of refusing.
    labels
        The values are codes, so interpolation takes the nearest.
    any_resolution
        Take a raster that covers the same extent with coarser pixels, as satellite bands do.
    """
    source, target = other.grid, onto.grid
    if source is target:
        return other
    if {source.kind, target.kind} == {"volume", "raster"}:
        raise InputError(
            f"{other.name} is a {source.kind} but {onto.name} is a {target.kind}, "
            "so their positions cannot be compared; save both in one format."
        )
    comparable = (source.placed and target.placed) or source.kind == target.kind == "volume"
    other = uncropped(other, target)
    if comparable and (turned := _turned(other, target)):
        return turned
    if not (source.placed and target.placed):
        return _by_shape(other, onto)
    if any_resolution and _is_coarser_twin(source, target):
        return resampled(other, onto, nearest=True)
    if resample:
        return resampled(other, onto, nearest=labels)
    raise InputError(
        f"{other.name} has {source} but {onto.name} has {target}: their corners are "
        f"{_gap(source, target):.3g} voxels apart; pass --resample to put it on that grid."
    )


def _three(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([*shape, 1, 1][:3])


def _corners(grid: Grid) -> np.ndarray:
    """The outer corners as indices, (3, 8). A lone slice's thickness is not compared."""
    ends = [(-0.5, n - 0.5) if n > 1 else (0.0, 0.0) for n in _three(grid.shape)]
    return np.array(list(product(*ends))).T


def _gap(source: Grid, target: Grid) -> float:
    """How far a corner of `target` lies from the nearest of `source`, in the latter's voxels."""
    found = indices_in(source, target, _corners(target))
    return float(np.abs(found[:, :, None] - _corners(source)[:, None]).max(0).min(1).max())


def _turned(image: Image, target: Grid) -> Image | None:
    """`image` on `target`, if the grids differ only in the order and direction of their axes."""
    source = image.grid
    if not _gap(source, target) <= TOLERANCE:
        return None
    origin, *ends = indices_in(source, target, np.eye(3, 4, 1)).T
    steps = np.array(ends) - origin
    lengths = _three(target.shape)
    long_axes = {axis: int(np.abs(steps[axis]).argmax()) for axis in range(3) if lengths[axis] > 1}
    spare = iter(set(range(3)) - set(long_axes.values()))
    axes = tuple(long_axes[axis] if axis in long_axes else next(spare) for axis in range(3))
    if sorted(axes) != [0, 1, 2] or (_three(source.shape)[list(axes)] != lengths).any():
        return None
    flips = tuple(bool(axis in long_axes and steps[axis, axes[axis]] < 0) for axis in range(3))
    if axes == (0, 1, 2) and not any(flips) and source.shape == target.shape:
        return replace(image, grid=target, reader=image.read)
    return replace(image, grid=target, reader=partial(read_turned, image, axes, flips))


def read_turned(
    image: Image, axes: tuple[int, ...], flips: tuple[bool, ...], window: Window
) -> Block:
    """Axis `i` of the window is axis `axes[i]` of `image`, backwards if `flips[i]`."""
    lengths, needed = _three(image.shape), [slice(0, 1)] * 3
    for part, axis, flip in zip(window, axes, flips, strict=False):
        needed[axis] = (
            slice(lengths[axis] - part.stop, lengths[axis] - part.start) if flip else part
        )
    values, valid = image.read(tuple(needed[: len(image.shape)]))
    directions = tuple(slice(None, None, -1 if flip else 1) for flip in flips)
    shape = tuple(part.stop - part.start for part in window)

    def turn(array: np.ndarray) -> np.ndarray:
        padded = array.reshape(len(array), *_three(array.shape[1:]))
        return padded.transpose(0, *np.add(axes, 1))[:, *directions].reshape(len(array), *shape)

    return turn(values), turn(valid[np.newaxis])[0]


def uncropped(image: Image, target: Grid) -> Image:
    """A cropped `image` with zeros around it, on its own lattice, as far as `target` reaches."""
    if not (image.is_cropped and target.placed and len(image.shape) == 3):
        return image
    centres = np.array(list(product(*((0, n - 1) for n in _three(target.shape))))).T
    reach = np.rint(indices_in(image.grid, target, centres)).astype(int)
    before = -reach.min(axis=1).clip(max=0)
    shape = before + np.maximum(reach.max(axis=1) + 1, image.shape)
    affine = image.affine.copy()
    affine[:3, 3] -= affine[:3, :3] @ before
    grid = Grid.of_volume(tuple(shape), affine)
    return replace(image, grid=grid, reader=partial(_read_padded, image, before))


def _read_padded(image: Image, before: np.ndarray, window: Window) -> Block:
    starts, stops = np.transpose([(part.start, part.stop) for part in window]) - before
    values = np.zeros((image.n_channels, *stops - starts), image.dtype, order="F")
    valid = np.ones_like(values[0], bool)
    first, last = starts.clip(0, image.shape), stops.clip(0, image.shape)
    if (first < last).all():
        inside = tuple(map(slice, first - starts, last - starts))
        values[:, *inside], valid[inside] = image.read(tuple(map(slice, first, last)))
    return values, valid


def _by_shape(other: Image, onto: Image) -> Image:
    ours, theirs = (image.grid.georeference for image in (other, onto))
    if ours and theirs and ours.contradicts(theirs):
        raise InputError(
            f"{other.name} and {onto.name} have different control points; "
            "warp both onto one grid with gdalwarp."
        )
    unplaced, placed = (onto, other) if other.grid.placed else (other, onto)
    if other.shape == onto.shape:
        if _may_be_transposed(unplaced.grid, placed.grid):
            raise InputError(
                f"{unplaced.name} states no position, and its shape fits {placed.name} with its "
                "slices along the first axis or the last; save both in one format."
            )
        return replace(other, grid=onto.grid, reader=other.read)
    if (_three(other.shape) == _three(onto.shape)).all():
        reader = partial(read_turned, other, (0, 1, 2), (False,) * 3)
        return replace(other, grid=onto.grid, reader=reader)
    raise InputError(
        f"{other.name} has {other.grid} but {onto.name} has {onto.grid}; "
        f"{unplaced.name} states no position, so their shapes must be the same."
    )


def _may_be_transposed(stack: Grid, volume: Grid) -> bool:
    """A TIFF stack has its slices first, and a volume last unless it was made from a stack."""
    if not (stack.kind == "volume" and volume.placed and len(stack.shape) == 3):
        return False
    same_axes = np.array_equal(np.sign(stack.affine[:3, :3]), np.sign(volume.affine[:3, :3]))
    return stack.shape[0] == stack.shape[2] and not same_axes


def _is_coarser_twin(source: Grid, target: Grid) -> bool:
    """The same extent to within a coarse pixel, as when bands are cropped one by one."""
    coarser = min(source.spacing) > 1.2 * max(target.spacing) or all(
        1.2 * few < many for few, many in zip(source.shape, target.shape, strict=False)
    )
    return source.kind == "raster" and coarser and _gap(source, target) <= 1
