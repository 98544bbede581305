"""The brain in an image from which the skull has been removed."""

from dataclasses import dataclass

import numpy as np

from fcmseg.spatial import morphology as shapes
from fcmseg.spatial.morphology import Spacing

# Voxels that the scale of an image is read from: more buy no accuracy that matters here.
SAMPLE_SIZE = 100_000

# The lowest value is a fill if it is this common. Noise and tissue spread over many values.
FILL_SHARE = 0.1

# Heights on the image's `Scale`.
RINGING = 0.03  # darker than even CSF on a T1, so it shows that there is a halo
HALO = 0.1  # brighter than a halo's ripples and a background's noise

# Of the rim, darker than any tissue: interpolation leaves half of it so, a mask hardly any.
FADED_SHARE = 0.3

FINEST = 0.3  # mm: smaller voxels, of an animal or in wrong units, count as this size
SULCUS_RADIUS = 3.0  # mm: dark CSF in a gap up to twice as wide is inside a blurred outline
STRAY_GAP = 3.0  # mm: the block size at which an object is apart from the brain
STRAY_SHARE = 0.02  # of the largest piece: above a marker's size, below a lobe's in one slice


@dataclass(frozen=True)
class Scale:
    """An image's `background` value, and the `span` from there to its bright tissue."""

    background: float
    span: float

    @classmethod
    def of(cls, values: np.ndarray, valid: np.ndarray) -> "Scale":
        """The background is the median of the array's edges, where a head seldom reaches."""
        every = (slice(None, None, max(1, int((values.size / SAMPLE_SIZE) ** (1 / values.ndim)))),)
        sample = values[every * values.ndim][valid[every * values.ndim]].astype(np.float64)
        if not sample.size:
            return cls(0.0, 0.0)
        known = _edges(valid)
        edges = _edges(values)[known]
        if known.mean() > 0.5:
            cropped_fill = np.mean(edges == edges.min()) > FILL_SHARE
            background = float(np.quantile(edges, 0 if cropped_fill else 0.5, method="lower"))
        elif np.mean(sample == sample.min()) > FILL_SHARE:  # a fill, inside a frame of NaN
            background = float(sample.min())
        else:  # the background is NaN, so it stands for a value below all others
            background = min(0.0, float(sample.min() - 0.05 * np.ptp(sample)))
        heights = np.abs(sample - background)
        tissue = heights[heights > heights.mean()]
        return cls(background, float(np.quantile(tissue, 0.8)) if tissue.size else 0.0)

    def heights(self, values: np.ndarray) -> np.ndarray:
        """Values rescaled so that the background is 0 and bright tissue about 1."""
        heights = np.subtract(values, self.background, dtype=np.result_type(values, np.float32))
        heights /= self.span
        return heights.astype(np.float32, copy=False)


def _edges(values: np.ndarray) -> np.ndarray:
    """The values along the twelve edges of a volume, or the four of a slice."""
    ends = [np.array([0, length - 1]) for length in values.shape]
    lines = (
        np.ix_(*ends[:axis], np.arange(length), *ends[axis + 1 :])
        for axis, length in enumerate(values.shape)
    )
    return np.concatenate([values[line].ravel() for line in lines])


def has_background(values: np.ndarray, valid: np.ndarray, scale: Scale) -> bool:
    """Whether the image is empty at its edges, unlike a block cut from inside the body."""
    edges = np.where(_edges(valid), scale.heights(_edges(values)), 0)
    return bool(np.mean(edges == 0) > FILL_SHARE or np.quantile(np.abs(edges), 0.75) < HALO)


def stripped_mask(
    values: np.ndarray, valid: np.ndarray, spacing: Spacing, scale: Scale
) -> np.ndarray:
    """Every voxel that is not background, but for a halo and for objects apart from the brain."""
    spacing = np.maximum(spacing, FINEST).tolist()
    mask = (values != scale.background) & valid
    if _has_halo(values, mask, scale):
        mask &= _inside_halo(np.where(valid, np.abs(scale.heights(values)), 0), spacing)
    return _without_strays(mask, spacing)


def _has_halo(values: np.ndarray, support: np.ndarray, scale: Scale) -> bool:
    """Whether the image fades to nothing at its rim, instead of ending where a mask cut it."""
    rims, insides = [], []
    for axis in range(values.ndim):
        every = tuple(slice(None, None, 1 if a == axis else 5) for a in range(values.ndim))
        inside, lines = (np.moveaxis(array[every], axis, 0) for array in (support, values))
        passed = np.cumsum(inside, axis=0, dtype=np.int32)
        rims.append(lines[inside & (passed == 1)])
        insides.append(lines[inside & (passed > 0.2 * passed[-1]) & (passed < 0.8 * passed[-1])])
    rim, inner = (np.abs(scale.heights(np.concatenate(parts))) for parts in (rims, insides))
    if not inner.size:
        return False
    darkest_tissue = np.quantile(inner, 0.01)
    return bool(np.mean(rim < max(RINGING, 0.6 * darkest_tissue)) > FADED_SHARE)


def _inside_halo(heights: np.ndarray, spacing: Spacing) -> np.ndarray:
    """The outline from before the blur: where the image falls to half of the value just inside."""
    clear = _without_strays(heights > HALO, spacing)
    body = shapes.filled(shapes.closed(clear, SULCUS_RADIUS, spacing))
    inner = ~shapes.grow(~body)
    return inner | (clear & (2 * heights > shapes.grow(heights)))


def _without_strays(mask: np.ndarray, spacing: Spacing) -> np.ndarray:
    factors = shapes.block_factors(STRAY_GAP, spacing)
    blocks = shapes.pooled(mask, factors, np.logical_or)
    kept = shapes.large_pieces(blocks, STRAY_SHARE)
    if np.array_equal(kept, blocks):
        return mask
    return mask & shapes.unpooled(kept, factors, mask.shape)
