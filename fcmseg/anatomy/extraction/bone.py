"""Bone inside a loose mask. A T1 shows it as CSF, but on a T2 or PD it would take a cluster."""

import numpy as np

from fcmseg.spatial import morphology as shapes
from fcmseg.spatial.morphology import Spacing

_COARSE = 3.0  # mm between the voxels that are looked at
_RIM = 12.0  # mm under the mask's surface, past any bone
_TAIL = 0.02  # of the voxels deeper than that: the ventricles and fissures fill more
_BONE = 0.55  # of their median; the darkest white matter has about 0.7
_LEAST_SHARE = 0.02  # of the mask: less bone does not sway the clusters


def without_bone(
    channels: np.ndarray, mask: np.ndarray, spacing: Spacing, origin: np.ndarray
) -> np.ndarray:
    """`mask`, less a rim that is darker than anything inside, if CSF is bright in every channel."""
    steps = shapes.block_factors(_COARSE, spacing)
    every = tuple(slice(None, None, step) for step in steps)
    inside, values = mask[every], channels[:, *every]
    deep = _deep(inside, np.multiply(spacing, steps).tolist())
    if not deep.any():
        return mask
    low, middle, high = np.quantile(values[:, deep], [_TAIL, 0.5, 1 - _TAIL], axis=1) - origin
    if (high * low <= middle**2).any():  # the longer tail is CSF; as ratios, whatever the bias
        return mask
    floor = origin[0] + min(low[0], _BONE * middle[0])
    if np.sum(inside & ~deep & (values[0] < floor)) < _LEAST_SHARE * inside.sum():
        return mask
    # One voxel more, since a mix of bone and CSF looks like tissue.
    return mask & ~shapes.grow(mask & (channels[0] < floor) & ~_deep(mask, spacing))


def _deep(mask: np.ndarray, spacing: Spacing) -> np.ndarray:
    return shapes.erode(shapes.filled(mask), _RIM, spacing)
