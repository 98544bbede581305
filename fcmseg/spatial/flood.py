"""Flooding an image from its border, cell by cell."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fcmseg.spatial.windows import Window, key_of, overlap, shape_of, stream_map, within


@dataclass(frozen=True, eq=False)
class Flooded:
    """The voxels that a flood reached, kept as one bit each and only for the cells it entered."""

    cells: list[tuple[Window, np.ndarray | None]]  # None where it covers the whole cell

    def remove_from(self, valid: np.ndarray, window: Window) -> np.ndarray:
        """`valid`, which lies in `window`, without them."""
        valid = valid.copy(order="K")
        for cell, bits in self.cells:
            if shared := overlap(cell, window):
                dry = False if bits is None else ~_unpacked(bits, cell)[within(shared, cell)]
                valid[within(shared, window)] &= dry
        return valid


def flood_from_border(
    passable_in: Callable[[Window], np.ndarray], cells: Sequence[Window], shape: Sequence[int]
) -> Flooded:
    """The passable voxels that are joined to the border. Only cells that it reaches are read."""
    by_key = {key_of(cell): cell for cell in cells}
    beside = _adjoining(cells)
    passable: dict[tuple, np.ndarray] = {}  # packed, as is `reached`
    reached: dict[tuple, np.ndarray] = {}
    # For each waiting cell, the faces through which the flood enters, by (axis, end).
    waiting: dict[tuple, dict] = {
        key: dict.fromkeys(outer, np.True_)
        for key, cell in by_key.items()
        if (outer := list(_outer_faces(cell, shape)))
    }
    while waiting:
        key = next(iter(waiting))
        if key not in passable:  # read every cell that waits, on all threads
            unread = [other for other in waiting if other not in passable]
            found = stream_map(lambda other: np.packbits(passable_in(by_key[other]).T), unread)
            passable.update(zip(unread, found, strict=True))
        cell, faces = by_key[key], waiting.pop(key)
        before = _unpacked(reached[key], cell) if key in reached else np.zeros(shape_of(cell), bool)
        if not any((seeds & ~_face(before, *face)).any() for face, seeds in faces.items()):
            continue
        new = _spread(_unpacked(passable[key], cell), faces)
        if not new.any():
            continue
        reached[key] = np.packbits((before | new).T)
        for (axis, end), other in beside[key].items():
            if (outflow := _face(new, axis, end) & ~_face(before, axis, end)).any():
                entries, entry = waiting.setdefault(other, {}), (axis, -1 - end)
                entries[entry] = entries.get(entry, False) | outflow
    counts = {key: int(np.bitwise_count(bits).sum()) for key, bits in reached.items()}
    kept = [
        (by_key[key], None if counts[key] == np.prod(shape_of(by_key[key])) else bits)
        for key, bits in reached.items()
    ]
    return Flooded(kept)


def border_runs(
    values: np.ndarray, valid: np.ndarray, cell: Window, shape: Sequence[int]
) -> list[np.ndarray]:
    """The valid voxels of a cell that lie on the image's border, face by face."""
    faces = _outer_faces(cell, shape)
    return [_face(values, axis + 1, end)[:, _face(valid, axis, end)] for axis, end in faces]


def _spread(passable: np.ndarray, faces: dict) -> np.ndarray:
    entered = {face: seeds & _face(passable, *face) for face, seeds in faces.items()}
    if not any(seeds.any() for seeds in entered.values()):
        return np.zeros_like(passable)
    if passable.all():
        return passable
    from scipy.ndimage import label

    pieces, count = label(passable.T)  # to run along memory
    chosen = np.zeros(count + 1, bool)
    for face, seeds in entered.items():
        chosen[_face(pieces.T, *face)[seeds]] = True
    return chosen[pieces].T


def _outer_faces(cell: Window, shape: Sequence[int]) -> Iterator[tuple[int, int]]:
    for axis, (side, length) in enumerate(zip(cell, shape, strict=True)):
        if length > 1:  # the face of a lone slice is the image itself
            yield from [(axis, 0)] * (side.start == 0) + [(axis, -1)] * (side.stop == length)


def _adjoining(cells: Sequence[Window]) -> dict[tuple, dict[tuple[int, int], tuple]]:
    """For each cell, the one behind each of its faces."""
    at_corner = {tuple(side.start for side in cell): key_of(cell) for cell in cells}
    beside: dict[tuple, dict[tuple[int, int], tuple]] = defaultdict(dict)
    for cell in cells:
        for axis in range(len(cell)):
            corner = tuple(side.stop if i == axis else side.start for i, side in enumerate(cell))
            if other := at_corner.get(corner):
                beside[key_of(cell)][axis, -1], beside[other][axis, 0] = other, key_of(cell)
    return beside


def _face(array: np.ndarray, axis: int, end: int) -> np.ndarray:
    return array[(slice(None),) * axis + (end,)]


def _unpacked(bits: np.ndarray, cell: Window) -> np.ndarray:
    shape = shape_of(cell)
    return np.unpackbits(bits, count=int(np.prod(shape))).view(bool).reshape(shape[::-1]).T
