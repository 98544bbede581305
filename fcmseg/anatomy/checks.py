"""Whether a tissue segmentation looks like that of a human brain."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fcmseg.anatomy.contrast import CSF, GM, WM
from fcmseg.anatomy.tissues import Tissues

# Wide enough for children, the old, and masks that are tight or loose.
_SHARES = {
    "CSF": (0.02, 0.40),
    "Grey matter": (0.30, 0.65),
    "White matter": (0.18, 0.52),
}
_MIN_VOXELS = 1000  # a small slice of a brain has more
_MAX_LACKING = 0.01
_MIN_SEPARATION = 2.0  # standard deviations; there, one pure voxel in six is mislabelled
_MAX_GAIN_RATIO = 3.0  # from the field's darkest place to its brightest; 3 T coils give about 2


@dataclass(frozen=True)
class Check:
    """`doubt` says what is wrong and what to do, if the check failed."""

    name: str
    value: Any
    passed: bool
    doubt: str

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "value": self.value, "passed": self.passed}


def check_tissues(tissues: Tissues, shares: np.ndarray, missing: int) -> list[Check]:
    """`shares` are the tissues'. `missing` counts the brain's voxels that lack data."""
    levels, clustering = tissues.levels, tissues.clustering
    separation = min(levels.separation(GM, WM), levels.separation(GM, CSF))
    gain_ratio = float(np.exp(np.ptp(tissues.field.limits, axis=1).max()))
    voxels = int(np.count_nonzero(tissues.mask))
    lacking, converged = missing / (voxels + missing), clustering.converged
    return [
        Check(
            "voxels",
            voxels,
            voxels >= _MIN_VOXELS,
            f"The brain has only {voxels} voxels, too few to learn from; check the mask.",
        ),
        Check(
            "voxels without data",
            missing,
            lacking <= _MAX_LACKING,
            f"{lacking:.0%} of the brain lacks data in an image, so it has no label "
            "and the volumes are too small; give only images that cover the brain.",
        ),
        *map(_check_share, _SHARES, shares.tolist()),
        Check(
            "tissue contrast",
            separation,
            separation >= _MIN_SEPARATION,
            f"Grey matter is only {separation:.1f} standard deviations from the next tissue, so "
            "their border is unreliable; add a T1 image if there is one.",
        ),
        Check(
            "white matter lies inside",
            tissues.layout_agrees,
            tissues.layout_agrees,
            "The tissue named white matter is not the one that fills the inside of the brain; "
            "check --contrast, and the order of --priors.",
        ),
        Check(
            "bias field ratio",
            gain_ratio,
            gain_ratio <= _MAX_GAIN_RATIO,
            f"The bias field varies {gain_ratio:.1f}-fold, and may have followed anatomy; "
            "look at it with --save-bias.",
        ),
        Check(
            "convergence",
            converged,
            converged,
            "The tissue levels and the bias field did not settle; look at the picture.",
        ),
    ]


def _check_share(tissue: str, share: float) -> Check:
    low, high = _SHARES[tissue]
    return Check(
        f"{tissue} share",
        share,
        low <= share <= high,
        f"{tissue} is {share:.0%} of the brain, outside the usual {low:.0%} to {high:.0%}; "
        "check the mask and the contrast in the picture.",
    )
