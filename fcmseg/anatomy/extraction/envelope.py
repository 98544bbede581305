"""A closed surface around the brain, drawn where the head is darkest: through bone and CSF."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fcmseg.anatomy.extraction.tone import Tone
from fcmseg.spatial import morphology as shapes
from fcmseg.spatial.morphology import Spacing
from fcmseg.spatial.resampling import blurred, regridded, resized
from fcmseg.spatial.surface import cheapest_region

# The core: white matter, which is the largest even region of a head.
AIR = 0.2  # on the image's `Scale`
EVEN_SHARE = 0.15  # of the head: more would let the core spread into muscle
CORE_CENTER, CORE_REACH = 50.0, 85.0  # mm from the centre: it comes this near, and goes this far

# What the surface pays per mm2. Through tissue it pays 1.
BONE_COST = 0.03  # keeps it smooth where everything is dark
BONE_LIKENESS = 0.4  # up to here it pays no more than that
EDGE_COST = 0.2  # along the array's faces, or it would escape down the neck
BRAIN_WIDTH = 130.0  # mm

# What the region earns per mm3.
CORE_GAIN = 0.3
TISSUE_GAIN = 0.01  # offsets the surface's wish to shrink; more takes in the skull base
TISSUE_REACH = 85.0  # mm from the centre, beyond which tissue counts against
DARK_LOSS = 0.004  # picks the inner side of the skull
FAT_LOSS = 0.1
SCALP_LOSS, SCALP_DEPTH = 0.12, 4.1  # to this depth in mm: too little to peel a bare brain

ON_SURFACE = 0.4  # the voxels that the surface passes through are half in, and are kept
FAT = 1.2  # times the brightest brain tissue

# Sweeps of the solver, in voxels twice the size and then in the grid's own.
ROUGH_SWEEPS, FINE_SWEEPS = 150, 90
FINE_MARGIN = 6.0  # mm around the rough envelope, in which the fine one is sought


class Envelope(NamedTuple):
    """`cost` is the mean over the surface: near 0 in bone, near 1 if it cuts through tissue."""

    region: np.ndarray
    tone: Tone
    cost: float


def find_envelope(heights: np.ndarray, spacing: Spacing) -> Envelope | None:
    """The envelope in a head of 2 mm voxels, or None if nothing in it looks like white matter.

    The brain's brightness is first measured around the core, then again inside a rough envelope.
    """
    core = _white_core(heights, spacing)
    if not core.any():
        return None
    region = shapes.closed(shapes.dilate(core, 6, spacing), 15, spacing)
    tissue = region & (heights > 0.35 * np.median(heights[core]))
    tone = Tone.of(heights, spacing, brain=region, tissue=tissue, core=core)
    even = heights / tone.level_on(heights.shape)
    certain = (
        CORE_GAIN * core - SCALP_LOSS * _scalp(even, spacing) - _edge_loss(core.shape, spacing)
    )

    cost, gain = _terms(tone.likeness(even), tone, region, spacing)
    region = _rough_cut(cost, gain + certain, spacing) > 0.5
    region = shapes.closed(region | core, 6, spacing)
    tissue = region & (even > 0.5)
    tone = Tone.of(heights, spacing, brain=region, tissue=tissue, core=core, fluid=tone.fluid)

    likeness = tone.likeness(heights / tone.level_on(heights.shape))
    cost, gain = _terms(likeness, tone, region, spacing)
    gain += certain - FAT_LOSS * _ramp(likeness, FAT * tone.ceiling, FAT**2 * tone.ceiling)
    shares = _rough_cut(cost, gain, spacing)
    allowed = shapes.dilate((shares > 0.5) | core, FINE_MARGIN, spacing)
    gain[~allowed] = -1  # or the faces of the box, which cost nothing, would draw the surface out
    box = shapes.bounding_box(allowed, 2, spacing)
    shares[box] = cheapest_region(cost[box], gain[box], spacing, shares[box], FINE_SWEEPS)
    region = main_pieces((shares > ON_SURFACE) | core, core, 0)
    surface = region & shapes.grow(~region)
    cheapest_nearby = -shapes.grow(-cost)[surface]
    return Envelope(region, tone, float(cheapest_nearby.mean()) if surface.any() else 1.0)


def main_pieces(mask: np.ndarray, counted: np.ndarray, share: float) -> np.ndarray:
    """The pieces that hold more than `share` as many `counted` voxels as the best one."""
    pieces, count = ndimage.label(mask)
    sizes = np.bincount(pieces[mask & counted], minlength=count + 1)
    return (sizes > share * sizes.max())[pieces]


def _white_core(heights: np.ndarray, spacing: Spacing) -> np.ndarray:
    """The large even regions near the place that is most even, bright and deep in the head."""
    calm = blurred(heights, 1.2, spacing)
    mean = blurred(calm, 2, spacing)
    head = mean > AIR
    if not head.any():
        return head
    unevenness = blurred(calm**2, 2, spacing) / np.maximum(mean, AIR) ** 2
    even = ~shapes.grow(~head | (unevenness > np.quantile(unevenness[head], EVEN_SHARE)))

    evidence, coarse = regridded(even * np.sqrt(mean.clip(0, 1)), spacing, 8)
    solid = np.pad(shapes.filled(resized(head, evidence.shape) > 0.3), 1)
    depth = ndimage.distance_transform_edt(solid, coarse)[1:-1, 1:-1, 1:-1]
    score = depth * ndimage.gaussian_filter(evidence, np.divide(30, coarse), mode="constant")
    center = np.add(np.unravel_index(score.argmax(), score.shape), 0.5) * coarse

    distance = _distance(center, heights.shape, spacing)
    even &= (distance < CORE_REACH) & (heights > AIR / 2)
    return main_pieces(even, distance < CORE_CENTER, 0.1)


def _scalp(even: np.ndarray, spacing: Spacing) -> np.ndarray:
    """The air around the head, and the skin."""
    rough, coarse = regridded(even, spacing, 4)
    head = shapes.filled(shapes.closed(rough > 0.35, 10, coarse))
    return ~shapes.erode(resized(head, even.shape) > 0.5, SCALP_DEPTH, spacing)


def _edge_loss(shape: tuple[int, ...], spacing: Spacing) -> np.ndarray:
    loss = np.zeros(shape, np.float32)
    for axis, size in enumerate(spacing):
        thinness = min(1, shape[axis] * size / BRAIN_WIDTH)  # a slab is mostly faces
        np.moveaxis(loss, axis, 0)[[0, -1]] += thinness**2 * EDGE_COST / size
    return loss


def _terms(
    likeness: np.ndarray, tone: Tone, guess: np.ndarray, spacing: Spacing
) -> tuple[np.ndarray, np.ndarray]:
    """The cost of a surface through each voxel, and the gain from its looks and its place."""
    # Thin bone is blurred with the bright tissue beside it, so it is dark only by comparison.
    beside = np.clip(shapes.box_maximum(likeness, 2, spacing), 1, max(1, tone.ceiling))
    cost = BONE_COST + _ramp(likeness / beside, BONE_LIKENESS, 1) ** 2
    center = (np.argwhere(guess).mean(axis=0) + 0.5) * spacing
    nearness = np.clip((TISSUE_REACH - _distance(center, guess.shape, spacing)) / 30, -0.5, 1)
    tissue = _ramp(likeness, 0.55, 0.8)
    return cost, TISSUE_GAIN * tissue * nearness - DARK_LOSS * (1 - tissue)


def _rough_cut(cost: np.ndarray, gain: np.ndarray, spacing: Spacing) -> np.ndarray:
    """Solve in voxels twice the size. Half of their cost is the least, which keeps thin bone."""
    least = shapes.pooled(cost, (2, 2, 2), np.minimum)
    rough_cost = (least + resized(cost, least.shape)) / 2
    undecided = np.full(least.shape, 0.5)
    coarse = (np.multiply(spacing, cost.shape) / least.shape).tolist()
    shares = cheapest_region(
        rough_cost, resized(gain, least.shape), coarse, undecided, ROUGH_SWEEPS
    )
    return resized(shares, cost.shape)


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((values - low) / (high - low), 0, 1)


def _distance(point: np.ndarray, shape: tuple[int, ...], spacing: Spacing) -> np.ndarray:
    """From each voxel to a point, given in mm from the array's corner."""
    axes = zip(np.indices(shape, sparse=True), spacing, point, strict=True)
    return np.sqrt(sum(np.float32((index + 0.5) * size - at) ** 2 for index, size, at in axes))
