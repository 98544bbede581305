"""From a masked brain to its tissue maps: smooth, cluster with a bias field, name, unmix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fcmseg.anatomy import contrast as naming
from fcmseg.anatomy.contrast import CSF, Contrast
from fcmseg.anatomy.levels import Levels, find_levels, with_room_for_csf
from fcmseg.anatomy.mixing import Unmixer
from fcmseg.core.model import Model
from fcmseg.core.threads import spans, thread_map
from fcmseg.errors import InputError
from fcmseg.spatial.bias import Clustering, cluster_with_field
from fcmseg.spatial.blas import serial_blas
from fcmseg.spatial.field import BiasField
from fcmseg.spatial.morphology import block_factors, grow, pooled, unpooled
from fcmseg.spatial.noise import estimate_noise
from fcmseg.spatial.sampling import Sample, draw_sample
from fcmseg.spatial.smoothing import smooth
from fcmseg.spatial.windows import whole

_M = 2.0
# Where the clusters start, as quantiles of the values: the darkest or brightest few per cent are
# CSF, and the two tissues share the rest.
_START = (0.05, 0.5, 0.9)
_DETAIL = 1.0  # mm: voxels much finer than this are smoothed again, in blocks of this size
_LONGEST_BLOCK = 3  # voxels: an animal's brain has finer detail
_SLAB_VOXELS = 1 << 17  # labelled at once: their intermediate arrays stay in the cache


@dataclass(frozen=True, eq=False)
class Tissues:
    """What was learnt from one brain, and the smoothed image that its maps are made from.

    `layout_agrees` is False if the names came from a stated contrast that the anatomy belies.
    """

    smoothed: np.ndarray
    mask: np.ndarray
    priors: np.ndarray | None
    noise: np.ndarray
    origin: np.ndarray
    clustering: Clustering
    levels: Levels
    contrasts: tuple[Contrast, ...]
    layout_agrees: bool

    @property
    def field(self) -> BiasField:
        return self.clustering.field

    @serial_blas()
    def write_maps(self, fractions: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Fill `fractions`, (3, *shape), and `labels` inside the mask. Returns each map's sum."""
        unmixer = Unmixer(self.levels, self.origin)

        def write_slab(rows: slice) -> np.ndarray:
            return self._write(unmixer, rows, self.mask[rows], fractions, labels)

        slabs = spans(len(self.mask), max(1, _SLAB_VOXELS // self.mask[0].size))
        sums = np.array(thread_map(write_slab, slabs), np.float64).sum(axis=0)
        if set(self.contrasts) == {"flair"}:
            # Here a mix of CSF and cortex is as bright as white matter: only its place tells.
            rim = grow(fractions[CSF] > 0.5) & self.mask
            sums -= fractions[:, rim].sum(axis=1)
            unmixer = Unmixer(self.levels, self.origin, white=False)
            sums += self._write(unmixer, slice(0, len(rim)), rim, fractions, labels)
        return sums

    def _write(
        self, unmixer: Unmixer, rows: slice, at: np.ndarray, maps: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        values = self.field.correct(self.smoothed[:, rows], (rows, *whole(self.mask.shape)[1:]))
        priors = None if self.priors is None else _picked(self.priors[:, rows], at)
        csf, grey, white = found = unmixer.fractions(_picked(values, at), priors)
        for target, fraction in zip(maps, found, strict=True):
            target[rows][at] = fraction
        inner = white > np.maximum(csf, grey)
        labels[rows][at] = np.maximum(inner * np.uint8(3), (grey > csf) + np.uint8(1))
        return found.sum(axis=1)


@serial_blas()
def fit_tissues(
    values: np.ndarray,
    mask: np.ndarray,
    spacing: Sequence[float],
    origin: np.ndarray,
    *,
    contrasts: Sequence[Contrast] | None = None,
    priors: np.ndarray | None = None,
    smoothing: bool = True,
    bias: bool = True,
    random_state: int = 0,
    name: str = "the image",
) -> Tissues:
    """Fit CSF, grey and white matter to `values`, (channels, *shape), inside `mask`.

    `origin` is each channel's value for no signal, and `priors` is (3, *shape).
    """
    noise = estimate_noise(values, mask)
    smoothed = smooth(values, mask, noise * smoothing, spacing)
    if smoothing:
        noise = np.maximum(noise, _smooth_blocks(smoothed, mask, spacing))
    sample = draw_sample(smoothed, mask, random_state)
    clustering = cluster_with_field(sample, _start(sample, name), origin, bias=bias)

    centers, spread = clustering.fit.model.centers, sample.grain
    depths = naming.depths_at(sample.indices, mask)
    order = by_depth = naming.order_by_depth(centers, spread, clustering.memberships, depths)
    if contrasts:
        order = naming.order_by_contrast(centers, spread, contrasts)
    elif priors is not None:
        order = naming.order_by_priors(clustering.memberships, priors[:, *sample.indices])
    if order is None:
        raise InputError(
            f"The contrast of {name} cannot be told from its anatomy; "
            "state it with --contrast t1, t2, pd or flair."
        )

    stacked = np.array([sample.values, sample.around, values[:, *sample.indices]])
    own, around, unsmoothed = clustering.field.correct_at(stacked, sample.indices)
    corrected = replace(sample, values=own, around=around)
    centers = with_room_for_csf(centers[order], origin)
    levels = find_levels(corrected, unsmoothed, centers, noise)
    contrasts = tuple(contrasts or map(naming.contrast_of, levels.values.T))
    agrees = by_depth in (None, order)
    return Tissues(smoothed, mask, priors, noise, origin, clustering, levels, contrasts, agrees)


def _smooth_blocks(values: np.ndarray, mask: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Take out of `values` the noise that is wider than a fine voxel, and return its size.

    Scanners often interpolate, and such noise then passes for structure.
    """
    factors = np.minimum(block_factors(_DETAIL, spacing), _LONGEST_BLOCK).tolist()
    if max(factors) == 1:
        return np.zeros(len(values))
    counts = pooled(mask.view(np.uint8), factors, np.add)
    blocks = pooled(values, [1, *factors], np.add) / counts.clip(1)
    noise = estimate_noise(blocks, counts == counts.max())
    removed = blocks - smooth(blocks, counts > 0, noise, np.multiply(spacing, factors).tolist())
    np.subtract(values, unpooled(removed, [1, *factors], values.shape), out=values, where=mask)
    return noise


def _start(sample: Sample, name: str) -> Model:
    """Centres along the direction in which the channels vary most."""
    values = sample.values
    scaled = (values - values.mean(axis=1, keepdims=True)) / sample.grain[:, None]
    axis = np.linalg.eigh(scaled @ scaled.T)[1][:, -1]
    position = axis * np.sign(axis[np.flatnonzero(axis)[0]]) @ scaled
    order = np.argsort(position)
    distinct = np.unique(position, return_index=True)[1]
    if len(distinct) < 3:
        raise InputError(
            f"{name} has only {len(distinct)} distinct value{'s' * (len(distinct) > 1)} in the "
            "brain, too few for 3 tissues; "
            "check that it is an MR image and not a mask."
        )
    chosen = order[(np.array(_START) * len(order)).astype(int)]
    if len(set(position[chosen])) < 3:
        chosen = distinct[[0, len(distinct) // 2, -1]]
    return Model(values[:, chosen].T, _M)


def _picked(channels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    return np.array([channel[inside] for channel in channels])
