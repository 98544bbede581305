"""The surface voxels of every label, kept as one 64-bit mask per small brick of the grid.

That takes a few bits for each surface voxel and nothing for the rest, so the surfaces of a scene
fit in memory when the scene does not.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fcmseg.core.jit import kernel

# The shape of a brick, by the number of axes. A strip must start at the edge of a brick.
BRICKS = {1: (64,), 2: (8, 8), 3: (4, 4, 4)}


class Surface(NamedTuple):
    """Bit `i` of `masks[n]` is voxel `i`, in C order, of the brick that has the key `keys[n]`."""

    keys: np.ndarray
    masks: np.ndarray


def find_surfaces(strip: np.ndarray, start: int = 0) -> dict[int, Surface]:
    """The voxels of each label that share a face with another label or with the image's border.

    `strip` holds the rows from `start` on, with one more row of context at either end of its first
    axis, which is 0 beyond the image.
    """
    inside, brick = strip[1:-1], BRICKS[strip.ndim]
    if not (inside.any() and (exposed := _exposed(strip)).any()):
        return {}
    bricks = -(-np.array(inside.shape) // brick)
    surface = np.zeros(bricks * brick, np.int32)
    np.multiply(inside, exposed, out=surface[tuple(map(slice, inside.shape))], casting="unsafe")

    steps = np.array(surface.strides) // surface.itemsize
    places = np.indices(bricks).reshape(strip.ndim, -1)
    corners, offsets = steps * brick @ places, brick_voxels(strip.ndim) @ steps
    found = np.empty((3, np.count_nonzero(exposed)), np.int64)
    used = _pack(surface.ravel(), corners, offsets, np.empty(64, np.int32), found)
    labels, numbers, masks = found[:, :used]
    places[0] += start // brick[0]
    return _by_label(labels, _z_order(places[:, numbers]), masks)


def join_surfaces(strips: Iterable[dict[int, Surface]]) -> dict[int, Surface]:
    """Each label's whole surface, with its bricks in the order of their keys."""
    parts: dict[int, list[Surface]] = {}
    for strip in strips:
        for label, surface in strip.items():
            parts.setdefault(label, []).append(surface)
    joined = {}
    for label, surfaces in parts.items():
        keys, masks = map(np.concatenate, zip(*surfaces, strict=True))
        order = np.argsort(keys)
        joined[label] = Surface(keys[order], masks[order])
    return joined


@cache
def brick_voxels(ndim: int) -> np.ndarray:
    """Where each of a brick's 64 voxels lies in it, as (64, axes)."""
    return np.indices(BRICKS[ndim]).reshape(ndim, -1).T


def brick_corners(keys: np.ndarray, ndim: int) -> np.ndarray:
    """The index of the first voxel of each brick, as (bricks, axes)."""
    corners = np.zeros((ndim, keys.size), np.int64)
    for byte in range(-(-int(keys.max()).bit_length() // (8 * ndim))):
        for axis in range(ndim):
            spread = keys >> (8 * ndim * byte + axis) & _spread_bytes(ndim)[-1]
            corners[axis] |= np.searchsorted(_spread_bytes(ndim), spread) << 8 * byte
    return corners.T * BRICKS[ndim]


def _z_order(places: np.ndarray) -> np.ndarray:
    """Interleave the bits of the axes, so that bricks with near keys are near in space."""
    ndim = len(places)
    keys = np.zeros(places.shape[1], np.int64)
    for byte in range(-(-int(places.max()).bit_length() // 8)):
        for axis in range(ndim):
            keys |= _spread_bytes(ndim)[places[axis] >> 8 * byte & 255] << (8 * ndim * byte + axis)
    return keys


@cache
def _spread_bytes(ndim: int) -> np.ndarray:
    """Every byte, with its bits moved `ndim` apart."""
    bits = np.arange(8)
    return (np.arange(256)[:, None] >> bits & 1) @ (1 << bits * ndim)


def _exposed(strip: np.ndarray) -> np.ndarray:
    inside = strip[1:-1]
    exposed = (inside != strip[:-2]) | (inside != strip[2:])
    for axis in range(1, strip.ndim):
        labels, marks = np.moveaxis(inside, axis, 0), np.moveaxis(exposed, axis, 0)
        differs = labels[1:] != labels[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
        marks[0] = marks[-1] = True
    return exposed & (inside != 0)


def _by_label(labels: np.ndarray, keys: np.ndarray, masks: np.ndarray) -> dict[int, Surface]:
    order = np.argsort(labels)
    distinct, starts = np.unique(labels[order], return_index=True)
    parts = (np.split(column[order], starts[1:]) for column in (keys, masks))
    return dict(zip(distinct.tolist(), map(Surface, *parts), strict=True))


@kernel
def _pack(surface: Any, corners: Any, offsets: Any, voxels: Any, found: Any) -> int:
    """Write (label, brick, mask) for each label in each brick, and return how many there are."""
    used = 0
    for brick in range(corners.size):
        left = np.int64(0)
        for bit in range(64):
            voxels[bit] = surface[np.uint64(corners[brick] + offsets[bit])]
            left |= np.int64(voxels[bit] != 0) << bit
        first = 0
        while left:
            while not left >> first & 1:
                first += 1
            mask = np.int64(0)
            for bit in range(64):
                mask |= np.int64(voxels[bit] == voxels[first]) << bit
            found[0, used], found[1, used], found[2, used] = voxels[first], brick, mask
            used += 1
            left &= ~mask
    return used
