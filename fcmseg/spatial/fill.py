"""The constant that pads an image, such as around a stripped brain or beyond a swath's edge."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fcmseg.spatial.windows import Window, key_of, overlap, shape_of, within

_LEAST_BORDER = 0.01  # share of the border that a fill covers
_LEAST_RUNS = 8  # border voxels
# Share of its border voxels whose next one is the same. Noise clipped at a floor has about half.
_SOLID = 0.8
_SPIKE = 5  # times as common as the nearest other values: a flat stretch of real data is not
_NEAR, _HARDLY = 0.03, 0.002  # shares of the data's range, and of its voxels
_MOST_COMPARED = 4096


def find_fill(borders: Sequence[np.ndarray], sample: np.ndarray) -> np.ndarray | None:
    """The value in each channel that fills part of the border, if one does.

    `borders` are runs of valid voxels along it, and `sample` voxels from all over the image; both
    are (channels, voxels).
    """
    if not borders:
        return None
    border = np.concatenate(borders, axis=1)
    repeated = border[:, 1:][:, (border[:, 1:] == border[:, :-1]).all(axis=0)]
    if repeated.shape[1] < _LEAST_RUNS:
        return None
    some = repeated[:, :: repeated.shape[1] // _MOST_COMPARED + 1]
    candidates, counts = np.unique(some, axis=1, return_counts=True)
    value = candidates[:, counts.argmax()]
    runs, covered = (np.count_nonzero(equals(part, value)) for part in (repeated, border))
    if runs < max(_LEAST_RUNS, _SOLID * covered, _LEAST_BORDER * border.shape[1]):
        return None
    return value if _stands_out(sample, value) else None


def is_foreign(sample: np.ndarray, value: np.ndarray) -> bool:
    """Whether real data hardly comes near the value, so that it is a fill wherever it occurs."""
    others = sample[:, ~equals(sample, value)].astype(np.float64)
    low, high = np.percentile(others, (1, 99), axis=1)[..., None]
    near = np.abs(others - value[:, None]) <= _NEAR * (high - low)
    return bool(near.all(axis=0).mean() < _HARDLY)


def equals(values: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Where every channel of (channels, ...) has its entry of `value`."""
    same = values[0] == value[0]
    for channel, wanted in zip(values[1:], value[1:], strict=True):
        if not same.any():
            break
        same &= channel == wanted
    return same


def _stands_out(sample: np.ndarray, value: np.ndarray) -> bool:
    """Whether in some channel the value is far from the rest, or far commoner than the next."""
    filled = equals(sample, value)
    if filled.all():
        return False
    for channel, level in zip(sample[:, ~filled], value, strict=True):
        levels, counts = np.unique(channel, return_counts=True)
        gaps = np.abs(levels.astype(np.float64) - float(level))
        step = np.median(np.diff(levels.astype(np.float64))) if len(levels) > 1 else 0
        if np.count_nonzero(filled) >= _SPIKE * counts[gaps <= 1.5 * step].max(initial=0):
            return True
    return False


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
    reached: dict[tuple, np.ndarray] = {}
    # For each waiting cell, the faces through which the flood enters, by (axis, end).
    inflow = {
        key: dict.fromkeys(_outer_faces(cell, shape), np.True_) for key, cell in by_key.items()
    }
    waiting: dict[tuple, dict] = {key: faces for key, faces in inflow.items() if faces}
    while waiting:
        key = next(iter(waiting))
        cell, faces = by_key[key], waiting.pop(key)
        before = _unpacked(reached[key], cell) if key in reached else np.zeros(shape_of(cell), bool)
        if not any((seeds & ~_face(before, *face)).any() for face, seeds in faces.items()):
            continue
        new = _spread(passable_in(cell), faces)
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

    turn = np.transpose if passable.flags.f_contiguous else np.asarray  # to run along memory
    pieces, count = label(turn(passable))
    chosen = np.zeros(count + 1, bool)
    for face, seeds in entered.items():
        chosen[_face(turn(pieces), *face)[seeds]] = True
    return turn(chosen[pieces])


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
