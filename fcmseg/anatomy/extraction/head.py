"""The brain in a whole head."""

import numpy as np

from fcmseg.anatomy.extraction.envelope import FAT, Envelope, find_envelope, main_pieces
from fcmseg.anatomy.extraction.skull import LARGEST_BRAIN, LONGEST, SHORTEST, SLAB, is_slab
from fcmseg.anatomy.extraction.tone import Fluid
from fcmseg.errors import InputError
from fcmseg.spatial import morphology as shapes
from fcmseg.spatial.morphology import Spacing
from fcmseg.spatial.resampling import blurred, regridded, resized

TISSUE_LIKENESS = 0.6  # half-way from CSF to grey matter
MEMBRANE = 2.0  # mm: a ball of this radius fits in a gyrus, but not in dura, nerves or vessels
REGROWTH = 2.0  # mm: gives back the crowns that the ball rounds off
LOBE_SHARE = 0.02  # of the largest piece: more than a venous sinus, less than the cerebellum
SULCUS = 8.0  # mm: gaps that a ball of this radius cannot enter are inside the brain
FLUID_DEPTH = 3.0  # mm of CSF around the brain; more would take bone, which a T1 shows as dark too

# What a brain can be. Volumes are in mL.
SMALLEST_BRAIN = 500.0
CUT_SHARE = 0.1  # of its surface on the array's faces: then only part of it is in view
THROUGH_TISSUE = 0.11  # the envelope's mean cost: 0.03 in most heads, 0.07 in 7 mm slices
SPHERICITY = 0.6  # the area of a ball of the same volume, over its own. Brains have about 0.8


def head_mask(heights: np.ndarray, spacing: Spacing, name: str) -> np.ndarray:
    """The brain and its CSF in a volume on the image's `Scale`, or a refusal."""
    extent = np.multiply(heights.shape, spacing)
    if not SHORTEST < extent.max() < LONGEST:
        raise _refusal(name, f"it is {extent.max():.4g} mm long, unlike a scan of a human head")
    if is_slab(heights.shape, spacing):
        raise _refusal(name, f"that takes at least {SLAB:.0f} mm of slices")
    envelope = find_envelope(*regridded(heights, spacing, 2))
    if envelope is None:
        raise _refusal(name, "nothing in it looks like white matter")
    outline, fine = _outline(heights, spacing, envelope)
    if doubt := _doubt(outline, fine, envelope):
        raise _refusal(name, doubt)
    return outline if outline.shape == heights.shape else resized(outline, heights.shape) > 0.5


def _refusal(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} is not a stripped brain, and no brain could be found in it: {cause}. "
        "Pass a brain mask with --mask."
    )


def _doubt(mask: np.ndarray, spacing: Spacing, envelope: Envelope) -> str | None:
    """Why this mask is not a brain, if it is not."""
    voxel = np.prod(spacing)
    millilitres = np.count_nonzero(mask) * voxel / 1000
    ball = 4 * np.pi * (3000 * millilitres / (4 * np.pi)) ** (2 / 3)
    sides = list(enumerate(voxel / np.asarray(spacing)))
    cut = sum(side * np.count_nonzero(mask.take([0, -1], axis)) for axis, side in sides)
    # The faces of voxels overstate a smooth area by half.
    area = sum(side * np.count_nonzero(np.diff(mask, axis=axis)) for axis, side in sides) / 1.5
    whole = cut <= CUT_SHARE * area
    if millilitres > LARGEST_BRAIN or (whole and millilitres < SMALLEST_BRAIN):
        return f"the best candidate holds {millilitres:.0f} mL"
    if envelope.cost > THROUGH_TISSUE:
        return "no skull encloses the best candidate"
    if whole and ball < SPHERICITY * area:
        return "the best candidate is too ragged or too long"
    return None


def _outline(
    heights: np.ndarray, spacing: Spacing, envelope: Envelope
) -> tuple[np.ndarray, Spacing]:
    """The envelope without the dura, sinuses and bone that it holds, in 1 mm voxels."""
    heights, spacing = regridded(heights, spacing, 1)
    tone = envelope.tone
    inside = resized(envelope.region, heights.shape) > 0.3
    box = shapes.bounding_box(inside, FLUID_DEPTH, spacing)
    even = blurred(heights[box], 0.6, spacing) / tone.level_on(heights.shape)[box]
    likeness = tone.likeness(even)
    bright = likeness > TISSUE_LIKENESS
    tissue = inside[box] & bright & (likeness < FAT * tone.ceiling)

    solid = tissue & (likeness > tone.floor)
    body = main_pieces(shapes.erode(solid, MEMBRANE, spacing), solid, LOBE_SHARE)
    body = shapes.dilate(body, MEMBRANE + REGROWTH, spacing) & tissue
    brain = shapes.closed(body, SULCUS, spacing)
    fluid = ~bright & tone.brighter_than_bone(even)
    if tone.fluid is Fluid.DARK:  # on a T2 the envelope runs through the CSF, not around it
        fluid &= inside[box]
    brain |= shapes.dilate(brain, FLUID_DEPTH, spacing) & fluid

    mask = np.zeros(heights.shape, bool)
    mask[box] = shapes.filled(shapes.opened(brain, 1.5, spacing))
    return mask, spacing
