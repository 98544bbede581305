"""Find the brain in an image, with or without its skull."""

from typing import NamedTuple

import numpy as np

from fcmseg.anatomy.extraction.skull import has_skull
from fcmseg.anatomy.extraction.stripped import Scale, has_background, stripped_mask
from fcmseg.errors import InputError
from fcmseg.spatial.morphology import Spacing

BRIGHTEST = 8.0  # on the image's `Scale`: above any tissue, so that only spikes are cut


class Brain(NamedTuple):
    """`mask` is brain tissue and its CSF; `whole_head` says that a skull had to be removed."""

    mask: np.ndarray
    whole_head: bool


def find_brain(
    values: np.ndarray,
    spacing: Spacing,
    *,
    valid: np.ndarray | None = None,
    name: str = "the image",
) -> Brain:
    """The brain in one channel of an MR image, of any contrast and orientation.

    `values` is 2-D or 3-D and `spacing` in mm. `valid` marks the usable voxels, by default the
    finite ones, and `name` is for messages.
    """
    if valid is None:
        valid = np.isfinite(values)
    # No step cares which axis is which, and all are quickest in the order of memory.
    axes = np.argsort(-np.abs(values.strides), kind="stable")
    if np.squeeze(values).ndim < 2:
        raise InputError(f"{name} has shape {values.shape}; a brain needs a slice or a volume.")
    shape = np.take(values.shape, axes)
    sizes = np.take(spacing, axes)[shape > 1].tolist()
    values, valid = (array.transpose(axes).squeeze() for array in (values, valid))
    mask, whole_head = _find(values, valid, sizes, name)
    return Brain(mask.reshape(shape).transpose(np.argsort(axes)), whole_head)


def _find(values: np.ndarray, valid: np.ndarray, spacing: Spacing, name: str) -> Brain:
    scale = Scale.of(values, valid)
    if scale.span == 0:
        raise InputError(f"{name} shows nothing but background; check that it is the right file.")
    if has_skull(values, valid, spacing, scale):
        return Brain(_in_head(values, valid, spacing, scale, name), whole_head=True)
    if not has_background(values, valid, scale):
        raise InputError(
            f"{name} shows neither a skull nor an empty background, so the brain cannot be told "
            "from the rest. Pass a brain mask with --mask."
        )
    return Brain(stripped_mask(values, valid, spacing, scale), whole_head=False)


def _in_head(
    values: np.ndarray, valid: np.ndarray, spacing: Spacing, scale: Scale, name: str
) -> np.ndarray:
    # Imported late: a stripped image needs neither SciPy nor this kernel.
    from fcmseg.anatomy.extraction.head import head_mask

    heights = scale.heights(values)
    heights[~valid] = 0
    np.clip(heights, 0, BRIGHTEST, out=heights)
    return head_mask(heights, spacing, name) & valid
