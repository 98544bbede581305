"""Whether an image shows a skull: a dark layer under a bright one, over much of its surface."""

import numpy as np

from fcmseg.anatomy.extraction.stripped import FILL_SHARE, Scale
from fcmseg.spatial.morphology import Spacing

# Heights are on the image's `Scale`: 0 is background, 1 bright tissue.
SKIN_HEIGHT = 0.25

REACH = 150  # mm from the centre, which is beyond the scalp of any head
DEPTH = 32  # mm under the surface, which is beyond the skull

# Rays go in bundles, whose median shows the skull, which is broad, but no sulcus.
BUNDLES = 60
RAYS_PER_BUNDLE = 15
BUNDLE_RADIUS = 12.0  # mm

BONE_CONTRAST = 0.55  # the dark layer's height, as a share of the dimmer of its two sides

# Shares of the surface with a dark layer. Heads show 0.55 or more, stripped brains under 0.15;
# but in a few slices of an atrophic brain, wide sulci can pass for bone.
SKULL_SHARE = 0.35
SKULL_SHARE_IN_SLICES = 0.68
SLAB = 30.0  # mm: an image thinner than this is a few slices

SHORTEST, HEAD, LONGEST = 100.0, 190.0, 600.0  # mm of tissue along the longest axis
LARGEST_BRAIN = 2600.0  # mL, with room for the brains of templates, which are enlarged


def has_skull(values: np.ndarray, valid: np.ndarray, spacing: Spacing, scale: Scale) -> bool:
    """Whether the image has the layers of a head, or more tissue than any brain."""
    steps = [max(1, length // 32) for length in values.shape]
    every = tuple(slice(None, None, step) for step in steps)
    heights = np.where(valid[every], scale.heights(values[every]), 0)
    tissue = np.argwhere(np.abs(heights) > SKIN_HEIGHT)
    if not tissue.size:
        return False
    # The layers are sought at a human scale, even in an animal or under a header in wrong units.
    length = np.max((np.ptp(tissue, axis=0) + 1) * steps * spacing)
    human = SHORTEST < length < LONGEST
    spacing = np.multiply(spacing, 1 if human else HEAD / length).tolist()
    center, slab = tissue.mean(axis=0) * steps, is_slab(values.shape, spacing)
    if slab and values.ndim == 3:  # rays would leave it at once, so one slice must tell
        thin = int(np.multiply(values.shape, spacing).argmin())
        values, valid = (array.take(int(center[thin]), thin) for array in (values, valid))
        return has_skull(values, valid, np.delete(spacing, thin).tolist(), scale)
    share = _layered_share(values, valid, spacing, scale, center)
    if np.count_nonzero(heights < -SKIN_HEIGHT) > 0.1 * len(tissue):
        share = 0  # z-scored inside a mask, so that nothing tells how dark bone would be
    if slab:
        masked = np.mean(heights == 0) > FILL_SHARE
        return share > (SKULL_SHARE_IN_SLICES if masked else SKULL_SHARE)
    millilitres = len(tissue) * np.prod(np.multiply(steps, spacing)) / 1000
    return bool(share > SKULL_SHARE or (human and millilitres > LARGEST_BRAIN))


def is_slab(shape: tuple[int, ...], spacing: Spacing) -> bool:
    return len(shape) == 2 or np.multiply(shape, spacing).min() < SLAB


def _layered_share(
    values: np.ndarray, valid: np.ndarray, spacing: Spacing, scale: Scale, center: np.ndarray
) -> float:
    """The share of the visible surface under which there lies a dark layer."""
    directions = _spread(BUNDLES, values.ndim)
    offsets = BUNDLE_RADIUS * _spread(RAYS_PER_BUNDLE, values.ndim)
    starts = center * spacing + offsets
    inward = np.arange(REACH, -1, -1)
    index, in_view = [], np.ones((BUNDLES, RAYS_PER_BUNDLE, len(inward)), bool)
    for axis, length in enumerate(values.shape):
        along = starts[:, axis, None] + directions[:, axis, None, None] * inward
        voxel = np.rint(along / spacing[axis]).astype(np.intp)
        index.append(voxel.clip(0, length - 1))
        in_view &= voxel == index[-1]
    rays = np.where(in_view & valid[*index], scale.heights(values[*index]), 0)

    surface = (np.abs(rays) > SKIN_HEIGHT).argmax(axis=-1, keepdims=True)
    under = np.minimum(surface + np.arange(DEPTH), REACH)
    profiles = np.median(np.take_along_axis(rays, under, -1), axis=1)
    outer = np.maximum.accumulate(profiles, axis=1)
    inner = np.maximum.accumulate(profiles[:, ::-1], axis=1)[:, ::-1]
    sides = np.minimum(outer, inner)
    layered = ((profiles < BONE_CONTRAST * sides) & (sides > SKIN_HEIGHT)).any(axis=1)

    # Where a ray enters the array in tissue it has met a cut, not a surface.
    visible = np.take_along_axis(in_view, np.maximum(surface - 1, 0), -1).mean(axis=(1, 2)) > 0.5
    return float(np.count_nonzero(layered & visible) / max(1, int(np.count_nonzero(visible))))


def _spread(count: int, ndim: int) -> np.ndarray:
    """Unit vectors spread evenly over a circle or a sphere, by the golden angle."""
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    if ndim == 2:
        return np.column_stack([np.cos(turn), np.sin(turn)])
    height = (2 * np.arange(count) + 1) / count - 1
    ring = np.sqrt(1 - height**2)
    return np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])
