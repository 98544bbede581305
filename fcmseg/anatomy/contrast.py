"""Which cluster is which tissue, and which contrast each image has."""

from collections.abc import Sequence
from itertools import permutations, product
from typing import Literal

import numpy as np

Contrast = Literal["t1", "t2", "pd", "flair"]

CSF, GM, WM = range(3)

#: The tissues from the darkest to the brightest.
RISING: dict[Contrast, tuple[int, int, int]] = {
    "t1": (CSF, GM, WM),
    "t2": (WM, GM, CSF),
    "pd": (WM, GM, CSF),
    "flair": (CSF, WM, GM),
}

# In standard deviations of the brain's extent: about 10 mm in an adult, past the cortex.
_PROBE_REACH = 0.3
# How far the deepest cluster's correlation with depth must exceed the next one's. A T1 gives
# about 0.4, a FLAIR 0.1 to 0.25, and an image with no layers about 0.
_MIN_LEAD = 0.06
_SURFACE = 0.2  # the share of the brain that counts as its surface
# CSF lies this many times farther from grey matter than white matter does: about 5 on T2, 1 on PD.
_T2_RATIO = 2.5


def order_by_contrast(
    centers: np.ndarray, spread: np.ndarray, contrasts: Sequence[Contrast]
) -> list[int]:
    """The clusters that are CSF, grey and white matter, if the channels have these contrasts."""
    ranks = np.array([np.argsort(RISING[contrast]) for contrast in contrasts]).T
    scaled = centers / spread
    return list(max(permutations(range(3)), key=lambda order: np.vdot(scaled[list(order)], ranks)))


def order_by_priors(memberships: np.ndarray, priors: np.ndarray) -> list[int]:
    """The same, from the overlap of the memberships with prior maps, both (3, n)."""
    overlap = memberships @ priors.T
    return list(max(permutations(range(3)), key=lambda order: overlap[list(order)].trace()))


def order_by_depth(
    centers: np.ndarray, spread: np.ndarray, memberships: np.ndarray, depths: np.ndarray
) -> list[int] | None:
    """The same, from anatomy alone, or None if that does not tell.

    White matter is the cluster that fills the inside of the brain and keeps off its surface. In
    every contrast, grey matter is more like it than CSF is.
    """
    if not depths.std():
        return None
    inward = (memberships @ (depths - depths.mean())) / (len(depths) * depths.std())
    inward /= memberships.std()
    _, second, white = np.argsort(inward)
    # In the midline little white matter shows, and cortex fills the inside too.
    exposure = memberships @ (depths <= np.quantile(depths, _SURFACE)) / memberships.sum(axis=1)
    if inward[white] - inward[second] < _MIN_LEAD or exposure.argmin() != white:
        return None
    distances = np.linalg.norm((centers - centers[white]) / spread, axis=1)
    csf, grey, _ = order = np.argsort(-distances).tolist()
    # No adult's image rises from grey through white matter to CSF, but low slices suggest it.
    return None if (np.diff(centers[[grey, white, csf]], axis=0) > 0).all() else order


def depths_at(indices: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For the voxels at `indices`, (axes, n), the share of probes around them that hit the mask."""
    reach = np.ceil(_PROBE_REACH * indices.std(axis=1))
    directions = [move for move in product((-1, 0, 1), repeat=mask.ndim) if np.sum(move) % 2]
    hits = np.zeros(indices.shape[1])
    for move in directions:
        at = indices + np.rint(reach * move / np.linalg.norm(move)).astype(int)[:, None]
        hits += mask[*at.clip(0, np.array(mask.shape)[:, None] - 1)]  # a cut is no surface
    return hits / len(directions)


def contrast_of(levels: np.ndarray) -> Contrast:
    """The contrast of a channel in which CSF, grey and white matter have these levels."""
    csf, grey, white = levels
    if csf < (grey + white) / 2:
        return "t1" if white > grey else "flair"
    return "t2" if csf - grey > _T2_RATIO * abs(grey - white) else "pd"
