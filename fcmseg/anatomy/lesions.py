"""White-matter lesions: patches too bright on FLAIR for any tissue, with white matter around."""

from typing import NamedTuple

import numpy as np
from skimage.measure import label

from fcmseg.anatomy.contrast import CSF, GM, WM
from fcmseg.anatomy.tissues import Tissues
from fcmseg.core.threads import thread_map
from fcmseg.errors import InputError
from fcmseg.spatial import morphology as shapes
from fcmseg.spatial.morphology import Spacing
from fcmseg.spatial.resampling import blurred

LESION = 3  # its place among the maps

# A voxel's excess is how much brighter it is than the brightest normal tissue, as a share.
# Patches are cut at each of these, since a lesion parts from the cortex only at some height.
CUTS = (0.12, 0.18, 0.24, 0.30)
OUTLINE = 0.05  # the excess at which a lesion's edge is half lesion

# A patch's evidence is its contrast with the tissue around it, times that tissue's white share.
EVIDENCE = 0.17  # makes a lesion as likely as not: lower finds more lesions, and more cortex
EVIDENCE_MARGIN = 0.15  # this share above or below it, the answer is sure
CONFLUENT = 5000.0  # mm3: far larger patches reach the cortex, so half the evidence will do

SMALLEST = 10.0  # mm3: about 3 mm across, the least that is read as a lesion
BLUR = 0.5  # mm: evens out noise, and spares the smallest lesion
SURROUND = 2.0  # mm around a patch, in which its tissue is counted
CORTEX = 3.0  # mm under the mask's surface, where bright patches are cortex, dura or fat


class Lesions(NamedTuple):
    """The separate regions labelled as lesion, their volumes in mL, and their mean values."""

    number: int
    volume: float
    largest: float
    center: np.ndarray

    def to_dict(self) -> dict[str, float]:
        return {"count": self.number, "volume_ml": self.volume, "largest_ml": self.largest}

    def __str__(self) -> str:
        return f"{self.number} lesion{'s' * (self.number != 1)}, {self.volume:.2f} mL labelled."


def mark_lesions(
    tissues: Tissues, fractions: np.ndarray, labels: np.ndarray, spacing: Spacing, name: str
) -> Lesions:
    """Fill the last of four `fractions` with lesion, and amend the rest and `labels` to match."""
    if "flair" not in tissues.contrasts:
        raise InputError(
            f"Lesions need a FLAIR image, but {name} is {' and '.join(tissues.contrasts).upper()}; "
            "add a FLAIR, or name it with --contrast."
        )
    values = tissues.field.correct(tissues.smoothed)
    excess = _excess(values, tissues, fractions[WM], spacing)
    belief = _patch_belief(excess, fractions, tissues.mask, spacing)
    near = (belief > 0) & tissues.mask
    belief, shares = belief[near], fractions[:, near]
    lesion = np.minimum(belief, np.clip(excess[near] / (2 * OUTLINE), 0, 1))

    # A lesion's rim is as bright as grey matter, but is a mix of lesion and white matter.
    rim = shares[GM] * belief
    shares[GM] -= rim
    shares[WM] += rim
    shares *= 1 - lesion
    shares[LESION] = lesion
    fractions[:, near], labels[near] = shares, 1 + shares.argmax(axis=0)
    return _measured(labels == 1 + LESION, values, spacing)


def _excess(
    values: np.ndarray, tissues: Tissues, white: np.ndarray, spacing: Spacing
) -> np.ndarray:
    """Normal tissue is at its brightest in grey matter or, on a noisy scan, in white matter."""
    channel = tissues.contrasts.index("flair")
    origin = tissues.origin[channel]
    flair = np.where(tissues.mask, values[channel] - origin, 0)
    flair = blurred(flair.astype(np.float32), BLUR, spacing)
    brightest = tissues.levels.values[GM, channel] - origin
    if (pure := flair[white > 0.5]).size:
        middle, one_deviation_up = np.quantile(pure, [0.5, 0.84])
        brightest = max(brightest, middle + 2 * (one_deviation_up - middle))
    return flair / np.float32(brightest) - 1


def _patch_belief(
    excess: np.ndarray, fractions: np.ndarray, mask: np.ndarray, spacing: Spacing
) -> np.ndarray:
    """For each voxel in or beside a bright patch, how likely the patch is to be a lesion."""
    deep = shapes.erode(shapes.filled(shapes.closed(mask, CORTEX, spacing)), CORTEX, spacing)
    tissue = mask & (fractions[CSF] < 0.5)
    white = np.ascontiguousarray(fractions[WM])

    def at(cut: float) -> np.ndarray:
        patches, count = label(deep & (excess > cut), connectivity=1, return_num=True)
        inside = patches > 0
        members = patches[inside]
        voxels = np.bincount(members, minlength=count + 1)
        volumes = voxels * np.prod(spacing)
        patches[inside] = members = np.where(volumes[members] >= SMALLEST, members, 0)

        owners = shapes.box_maximum(patches, SURROUND, spacing)
        around = (owners > 0) & (patches == 0) & tissue
        white_share = _means(owners[around], white[around], count)
        surround = _means(owners[around], excess[around], count)
        contrast = _means(members, excess[inside], count) - surround
        evidence = contrast * white_share * (1 + volumes**2 / (volumes**2 + CONFLUENT**2))
        belief = np.zeros_like(excess)
        belief[inside] = np.clip(0.5 + (evidence / EVIDENCE - 1) / (2 * EVIDENCE_MARGIN), 0, 1)[
            members
        ]
        return belief

    return shapes.grow(np.maximum.reduce(thread_map(at, CUTS)))


def _means(patches: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    sizes = np.bincount(patches, minlength=count + 1)
    return np.bincount(patches, values, count + 1) / np.maximum(sizes, 1)


def _measured(lesion: np.ndarray, values: np.ndarray, spacing: Spacing) -> Lesions:
    """Voxels that touch, even at a corner, are one lesion."""
    pieces, number = label(lesion, return_num=True)
    volumes = np.bincount(pieces[lesion], minlength=1) * np.prod(spacing) / 1000
    center = values[:, lesion].mean(axis=1) if number else np.full(len(values), np.nan)
    return Lesions(number, float(volumes.sum()), float(volumes.max()), center)
