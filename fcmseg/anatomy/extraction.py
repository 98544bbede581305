"""Find the brain in an image, with or without its skull."""

from typing import NamedTuple

import numpy as np

from fcmseg.anatomy.skull import has_skull
from fcmseg.anatomy.stripped import Levels, stripped_mask
from fcmseg.errors import InputError
from fcmseg.spatial.morphology import Spacing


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
    long_axes = [axis for axis in axes if values.shape[axis] > 1]
    if len(long_axes) < 2:
        raise InputError(f"{name} has shape {values.shape}; a brain needs a slice or a volume.")
    plain_values, plain_valid = (array.transpose(axes).squeeze() for array in (values, valid))
    mask, whole_head = _find(plain_values, plain_valid, [spacing[a] for a in long_axes], name)
    return Brain(mask.reshape(np.take(values.shape, axes)).transpose(np.argsort(axes)), whole_head)


def _find(values: np.ndarray, valid: np.ndarray, spacing: Spacing, name: str) -> Brain:
    levels = Levels.of(values, valid)
    if levels.span == 0:
        raise InputError(f"{name} shows nothing but background; check that it is the right file.")
    if not has_skull(values, valid, spacing, levels):
        return Brain(stripped_mask(values, valid, spacing, levels), whole_head=False)
    raise InputError(f"{name} shows a whole head; pass a brain mask with --mask.")
