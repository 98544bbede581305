"""Interpolating an image onto another grid, window by window."""

from dataclasses import replace
from functools import partial

import numpy as np

from fcmseg.core.threads import spans, thread_map
from fcmseg.errors import InputError
from fcmseg.io.grid import Grid, Window
from fcmseg.io.image import Block, Image

# Pixels between the points that are projected exactly from one CRS to another; those between
# are interpolated, with an error far below a pixel.
_LATTICE = 16
_SLAB_POINTS = 2**18  # positions worked out at a time, at 24 bytes each


def indices_in(source: Grid, target: Grid, indices: np.ndarray) -> np.ndarray:
    """Where indices of `target`, (3, n), fall in `source`."""
    world = target.affine[:3, :3] @ indices + target.affine[:3, 3:]
    if _crs_differs(source, target):
        from fcmseg.io.georeference import project

        world[:2] = project(world[:2], target.crs, source.crs)
    return np.linalg.inv(source.affine[:3, :3]) @ (world - source.affine[:3, 3:])


def resampled(image: Image, onto: Image, *, nearest: bool) -> Image:
    """`image` on the grid of `onto`, linearly or by nearest value. Outside it nothing is valid."""
    if not (_overlaps(image.grid, onto.grid) or _overlaps(onto.grid, image.grid)):
        raise InputError(
            f"{image.name} ({image.grid}) does not overlap {onto.name} ({onto.grid}); "
            "check that they show the same place."
        )
    nearest = nearest or image.palette is not None
    dtype = image.dtype if nearest else np.promote_types(image.dtype, np.float32)
    by_axis = nearest and _is_separable(image.grid, onto.grid)
    read = (
        _read_by_axis if by_axis else partial(_read_by_point, order=int(not nearest), dtype=dtype)
    )
    return replace(image, grid=onto.grid, dtype=dtype, reader=partial(read, image, onto.grid))


def _crs_differs(source: Grid, target: Grid) -> bool:
    return bool(source.crs and target.crs and source.crs != target.crs)


def _overlaps(source: Grid, target: Grid) -> bool:
    axes = [np.linspace(0, n - 1, 17) for n in target.shape]
    return bool(_inside(_project(source, target, axes), source.shape).any())


def _is_separable(source: Grid, target: Grid) -> bool:
    """Whether each axis of one grid runs along the same axis of the other."""
    steps = (np.linalg.inv(source.affine) @ target.affine)[:3, :3]
    parallel = not (steps - np.diag(steps.diagonal())).any()
    return parallel and source.kind == "raster" and not _crs_differs(source, target)


def _project(source: Grid, target: Grid, axes: list[np.ndarray]) -> np.ndarray:
    """Where the points of an open grid of indices fall in `source`: (3, *lengths)."""
    mesh = np.zeros((3, *map(len, axes)))
    mesh[: len(axes)] = np.meshgrid(*axes, indexing="ij", copy=False)
    return indices_in(source, target, mesh.reshape(3, -1)).reshape(mesh.shape)


def _positions(source: Grid, target: Grid, window: Window) -> np.ndarray:
    axes = [np.arange(part.start, part.stop) for part in window]
    if not _crs_differs(source, target):
        return _project(source, target, axes)
    # The lattice is fixed to the grid, so that a pixel's position does not depend on the window.
    knots = [np.arange(axis[0] // _LATTICE, axis[-1] // _LATTICE + 2) * _LATTICE for axis in axes]
    positions = _project(source, target, knots)
    for number, (axis, knot) in enumerate(zip(axes, knots, strict=True), 1):
        cell, offset = np.divmod(axis - knot[0], _LATTICE)
        before, after = positions.take(cell, number), positions.take(cell + 1, number)
        positions = before + (after - before) * (offset / _LATTICE).reshape(-1, *[1] * (2 - number))
    return positions


def _inside(positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    pairs = zip(positions, (*shape, 1, 1), strict=False)
    return np.logical_and.reduce([(along >= -0.5) & (along < n - 0.5) for along, n in pairs])


def _read_by_axis(image: Image, target: Grid, window: Window) -> Block:
    """Nearest values by one look-up table per axis: the fast way for coarser satellite bands."""
    matrix = np.linalg.inv(image.affine) @ target.affine
    tables, insides = [], []
    for axis, (part, n) in enumerate(zip(window, image.shape, strict=True)):
        along = np.arange(part.start, part.stop) * matrix[axis, axis] + matrix[axis, 3]
        table = np.floor(along + 0.5).astype(np.intp)
        insides.append((table >= 0) & (table < n))
        tables.append(table.clip(0, n - 1))
    values, valid = image.read(tuple(slice(table.min(), table.max() + 1) for table in tables))
    rows, columns = (table - table.min() for table in tables)
    values, valid = (array.take(columns, -1).take(rows, -2) for array in (values, valid))
    for array in (values, valid):
        array[..., ~insides[0], :] = array[..., ~insides[1]] = 0
    return values, valid


def _read_by_point(
    image: Image, target: Grid, window: Window, *, order: int, dtype: np.dtype
) -> Block:
    shape = tuple(part.stop - part.start for part in window)
    values, valid = np.zeros((image.n_channels, *shape), dtype), np.zeros(shape, bool)

    def fill(rows: slice) -> None:
        slab = (slice(window[0].start + rows.start, window[0].start + rows.stop), *window[1:])
        positions = _positions(image.grid, target, slab)
        inside = _inside(positions, image.shape)
        if inside.any():
            points = positions[: len(image.shape), inside]
            values[:, rows][:, inside], valid[rows][inside] = _sample(image, points, order, dtype)

    thread_map(fill, spans(shape[0], max(1, _SLAB_POINTS // valid[0].size)))
    return values, valid


def _sample(image: Image, points: np.ndarray, order: int, dtype: np.dtype) -> Block:
    """Values at fractional indices. A point is valid if all that it is made from is."""
    from scipy.ndimage import map_coordinates

    points = points.round(6)  # a point on a voxel's centre then takes nothing from its neighbours
    first = np.floor(points.min(axis=1)).astype(int).clip(0)
    last = np.ceil(points.max(axis=1)).astype(int)
    values, valid = image.read(tuple(map(slice, first, last + 1)))
    at = partial(map_coordinates, coordinates=points - first[:, None], order=order, mode="nearest")
    if valid.all():
        return np.array([at(channel, output=dtype) for channel in values]), np.array(True)
    sampled = np.array([at(np.where(valid, channel, 0), output=dtype) for channel in values])
    return sampled, at((~valid).view(np.uint8), output=np.float32) == 0
