"""The level of each pure tissue, and the scatter about it.

Fuzzy centres lie too close together, because mixed voxels pull on them. The levels are read from
voxels that the neighbourhood shows to be pure.
"""

from dataclasses import dataclass, replace

import numpy as np

from fcmseg.anatomy.contrast import CSF, GM, WM
from fcmseg.spatial.sampling import Sample

# Of CSF and of white matter: the share, deepest inside the tissue, that gives its level. A smaller
# one is purer, and follows the unevenness of real tissue further.
_CORE = {CSF: 0.5, WM: 0.7}
# Grey matter's level is read within this share of the way to white matter, on both sides.
_GREY_REACH = 0.5
# On a T1, CSF has 0.2 to 0.6 of grey matter's signal. A cluster with much more is grey matter.
_USUAL_CSF, _BRIGHTEST_CSF = 0.4, 0.75
_MIN_VOXELS = 10  # to take a level from; with fewer, the fuzzy centre stands
_EDGE_NOISE = 0.5  # of the noise: what smoothing leaves at edges, beyond that in flat tissue
_LEAST_SCATTER = 0.01  # of a channel's spread: an image without noise has none


@dataclass(frozen=True, eq=False)
class Levels:
    """`values`, (3, channels), of CSF, grey and white matter, and each channel's `scatter`.

    The scatter is a standard deviation, and a channel counts in inverse proportion to its square.
    """

    values: np.ndarray
    scatter: np.ndarray

    def separation(self, one: int, other: int) -> float:
        """The distance between two tissues, in standard deviations."""
        return float(np.linalg.norm((self.values[one] - self.values[other]) / self.scatter))

    def along(self, values: np.ndarray, start: int, end: int) -> np.ndarray:
        """How far each of `values`, (channels, n), is from one tissue (0) to another (1)."""
        step = self.values[end] - self.values[start]
        direction = step / np.square(self.scatter)
        offsets = values - self.values[start][:, None]
        return np.einsum("c,cn->n", direction / (direction @ step or 1), offsets)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        offsets = (values - self.values[:, :, None]) / self.scatter[:, None]
        return np.square(offsets).sum(axis=1).argmin(axis=0)


def find_levels(
    sample: Sample, unsmoothed: np.ndarray, centers: np.ndarray, noise: np.ndarray
) -> Levels:
    """From the fuzzy `centers` of a sample that is free of bias, in the order of the tissues.

    `noise` is that of the `unsmoothed` values.
    """
    levels = Levels(centers, sample.grain)
    for _ in range(2):
        levels = replace(
            levels, scatter=np.hypot(_flat_scatter(sample, levels), _EDGE_NOISE * noise)
        )
        levels = replace(levels, values=_pure_values(sample, unsmoothed, levels))
    return levels if len(noise) == 1 else _weighed(sample, levels, noise)


def with_room_for_csf(centers: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The `centers`, unless a T1's mask holds so little CSF that its cluster went to the cortex."""
    if len(origin) == 1:
        csf, grey, white = centers[:, 0] - origin
        if 0 < grey - csf < white - grey and csf > _BRIGHTEST_CSF * grey:
            return np.array([[_USUAL_CSF * csf], [csf], [white]]) + origin
    return centers


def _pure_values(sample: Sample, unsmoothed: np.ndarray, levels: Levels) -> np.ndarray:
    nearest = levels.nearest(sample.values)
    shallowness = {tissue: levels.along(sample.around, tissue, GM) for tissue in _CORE}
    if levels.along(levels.values[[CSF]].T, GM, WM) > 1:  # on FLAIR, past white matter lies CSF
        shallowness[WM] = sample.roughness
    # A voxel is chosen by its neighbours, so its own unsmoothed value is not biased by the choice.
    pure = {
        tissue: unsmoothed[:, _lowest(shallowness[tissue], nearest == tissue, share)]
        for tissue, share in _CORE.items()
    }
    # The cortex is too thin to have a core, and the deep nuclei are unlike it. But its mixtures
    # pull both ways, so the middle of the class will do.
    near_grey = np.abs(levels.along(sample.values, GM, WM)) < _GREY_REACH
    pure[GM] = sample.values[:, near_grey & (nearest == GM)]
    return np.array([_middle(pure[tissue], levels.values[tissue]) for tissue in (CSF, GM, WM)])


def _flat_scatter(sample: Sample, levels: Levels) -> np.ndarray:
    """Of the flatter half of grey and of white matter: noise, and the tissue's own unevenness."""
    nearest = levels.nearest(sample.values)
    roughness = np.where(sample.interior, sample.roughness, sample.roughness.max())
    flat = _lowest(roughness, nearest == GM, 0.5) | _lowest(roughness, nearest == WM, 0.5)
    deviations = sample.values[:, flat] - levels.values.T[:, nearest[flat]]
    variance = np.square(deviations).sum(axis=1) / max(deviations.shape[1], 1)
    return np.hypot(np.sqrt(variance), _LEAST_SCATTER * sample.spread)


def _weighed(sample: Sample, levels: Levels, noise: np.ndarray) -> Levels:
    """Let each channel count by its noise, or by how far it strays from the clearest at edges.

    Noise alone would favour a channel that is smooth because its slices are thick.
    """
    clearest = _clearest_channel(sample, levels, noise)
    rising = levels.values[levels.values[:, clearest].argsort()].T
    edges = sample.values[:, sample.interior & (sample.roughness >= np.median(sample.roughness))]
    expected = [np.interp(edges[clearest], rising[clearest], own) for own in rising]
    strays = np.sqrt(np.square(edges - expected).sum(axis=1) / max(edges.shape[1], 1))
    strays[clearest] = 0
    # Part of the scatter within a tissue is true mixing, which no channel should be blamed for.
    errors = np.maximum(noise, levels.scatter / np.sqrt(2))
    return replace(levels, scatter=np.maximum(errors * (levels.scatter / errors)[clearest], strays))


def _clearest_channel(sample: Sample, levels: Levels, noise: np.ndarray) -> int:
    """The one that parts the tissues best. Edge voxels count too, so blur tells against it."""
    gaps = np.diff(np.sort(levels.values, axis=0), axis=0).min(axis=0)
    deviations = np.abs(sample.values - levels.values.T[:, levels.nearest(sample.values)])
    errors = np.hypot(deviations.mean(axis=1), noise)
    return int((gaps / (errors + _LEAST_SCATTER * sample.spread)).argmax())


def _lowest(key: np.ndarray, among: np.ndarray, share: float) -> np.ndarray:
    return among & (key <= np.quantile(key[among], share)) if among.any() else among


def _middle(values: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The mean of the middle half of each row: as robust as a median, and finer on integers."""
    count = values.shape[1]
    if count < _MIN_VOXELS:
        return otherwise
    return np.sort(values, axis=1)[:, count // 4 : count - count // 4].mean(axis=1)
