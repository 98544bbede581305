"""What is noted while the windows go by: the size of each class, and a scene's overview."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fcmseg.io.grid import Grid
from fcmseg.jobs.maps import Class, Maps
from fcmseg.metrics.uncertainty import uncertainty
from fcmseg.spatial.windows import Window

_OVERVIEW = 1024  # pixels along the longest side, at most: a little over what the picture shows


class Size(NamedTuple):
    """`amount` is in the result's `unit`; `share` is the part of all classes together."""

    labelled: int
    amount: float
    share: float


def size_unit(grid: Grid) -> str:
    if grid.voxel_ml is not None:
        return "mL"
    if grid.kind == "raster" and grid.pixel_ha((slice(0, 1), slice(0, 1))) is not None:
        return "ha"
    return "voxels" if len(grid.shape) == 3 else "pixels"


def measure(
    maps: Maps, window: Window, grid: Grid, classes: Sequence[Class], *, soft: bool
) -> np.ndarray:
    """Each class's count of labels, and its size, in one window: (classes, 2)."""
    each = grid.voxel_ml or grid.pixel_ha(window)
    each = 1.0 if each is None else each
    rows = []
    for one, probability in zip(classes, maps.probabilities, strict=True):
        chosen = maps.labels == one.code
        count = np.count_nonzero(chosen)
        if np.ndim(each):
            amount = _weighted_sum(probability if soft else chosen, np.atleast_2d(each))
        else:
            amount = each * (probability.sum(dtype=np.float64) if soft else count)
        rows.append((count, amount))
    return np.array(rows, np.float64)


def _weighted_sum(values: np.ndarray, weights: np.ndarray) -> float:
    if weights.shape[1] == 1:  # areas that vary with latitude only
        values = values.sum(axis=1, keepdims=True, dtype=np.float32)
    return float((values * weights).sum(dtype=np.float64))


def as_sizes(totals: np.ndarray) -> list[Size]:
    amounts = [float(f"{amount:.12g}") for amount in totals[:, 1]]  # the rest depends on windows
    pairs = zip(totals[:, 0], amounts, strict=True)
    return [Size(int(count), amount, amount / (sum(amounts) or 1)) for count, amount in pairs]


class Overview:
    """Every n-th pixel of a scene's composite, labels and uncertainty."""

    def __init__(self, shape: Sequence[int], bands: Mapping[int, str]) -> None:
        self._step, self._bands = -(-max(shape) // _OVERVIEW), list(bands)
        self.band_names = list(bands.values())
        small = [-(-length // self._step) for length in shape]
        self.composite = np.zeros((len(bands), *small))
        self.labels = np.zeros(small, np.uint16)
        self.uncertainty = np.zeros(small, np.float32)

    def note(self, window: Window, maps: Maps, values: np.ndarray) -> None:
        step = self._step
        taken = tuple(slice(-side.start % step, None, step) for side in window)
        place = tuple(slice(-(-side.start // step), -(-side.stop // step)) for side in window)
        self.composite[:, *place] = values[:, *taken][self._bands]
        self.labels[place] = maps.labels[taken]
        self.uncertainty[place] = uncertainty(maps.probabilities[:, *taken])
