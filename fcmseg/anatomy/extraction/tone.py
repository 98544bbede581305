"""How like brain tissue a voxel of a head looks, whatever the contrast and the bias."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from fcmseg.spatial import morphology as shapes
from fcmseg.spatial.morphology import Spacing
from fcmseg.spatial.resampling import local_level, resized

LEVEL_SIGMA = 16.0  # mm: follows a surface coil's bias, yet spans several gyri

# Signs of each contrast, inside the brain. Brightness is relative to white matter.
T1_DARKER_SHARE = 0.6  # of the tissue is darker than white matter; under half on other contrasts
T2_BRIGHTEST = 1.8  # CSF is brighter than this; lesions on a FLAIR seldom are
FLAIR_DARK, FLAIR_DARK_SHARE = 0.6, 0.015  # CSF is this dark, and at least this common
CLEAR_OF_BONE = 8.0  # mm inside the outline

SOLID = 0.86  # of the darker tissue: most of a venous sinus is under this

# On a T2, likeness falls from where grey matter ends to just short of pure CSF.
T2_GREY, T2_FLUID = 1.3, 0.85  # of white matter; of the brightest

# On a PD, muscle is only a tenth darker than white matter. This power widens the gap.
PD_POWER = 4


class Fluid(Enum):
    """How CSF looks beside brain tissue."""

    DARK = auto()  # T1, FLAIR
    BRIGHT = auto()  # T2
    ALIKE = auto()  # PD


@dataclass(frozen=True)
class Tone:
    """The brightness of one brain.

    `level` is its typical tissue at each point of a coarse grid. The brightness of its `white`
    matter, and of its `darkest` and `brightest` parts, are relative to that level.
    """

    level: np.ndarray
    white: float
    darkest: float
    brightest: float
    fluid: Fluid

    @classmethod
    def of(
        cls,
        heights: np.ndarray,
        spacing: Spacing,
        *,
        brain: np.ndarray,
        tissue: np.ndarray,
        core: np.ndarray,
        fluid: Fluid | None = None,
    ) -> "Tone":
        """Measure a guess at the `brain`, with its `tissue` and its white matter `core`."""
        level = local_level(heights, tissue, spacing, LEVEL_SIGMA)
        even = heights / resized(level, heights.shape)
        typical, brightest = np.quantile(even[tissue], [0.5, 0.97])
        white = np.median(even[core])
        inner = even[shapes.erode(brain, CLEAR_OF_BONE, spacing) | core]
        fluid = fluid or _fluid(even[tissue] / white, inner / white, brightest / white)
        white, darkest, brightest = np.divide([white, np.quantile(inner, 0.01), brightest], typical)
        return cls(level * typical, float(white), float(darkest), float(brightest), fluid)

    @property
    def ceiling(self) -> float:
        """The likeness of the brightest brain tissue. Only fat lies far above it."""
        return {Fluid.DARK: self.brightest, Fluid.BRIGHT: 1.2, Fluid.ALIKE: 1.5}[self.fluid]

    @property
    def floor(self) -> float:
        """The likeness that solid tissue exceeds. The level lies between grey and white matter."""
        return SOLID * (1 - abs(self.white - 1)) if self.fluid is Fluid.DARK else 0.0

    def level_on(self, shape: tuple[int, ...]) -> np.ndarray:
        return resized(self.level, shape)

    def likeness(self, even: np.ndarray) -> np.ndarray:
        """Heights over the level, as a T1 would show them: tissue near 1, CSF and bone near 0."""
        if self.fluid is Fluid.DARK:
            return even
        relative = np.maximum(even, 0) / self.white
        if self.fluid is Fluid.ALIKE:
            return np.minimum(relative**PD_POWER, self.ceiling)
        fluid = T2_FLUID * max(self.brightest / self.white, T2_BRIGHTEST)
        not_fluid = np.clip((fluid - relative) / (fluid - T2_GREY), 0, 1)
        return np.minimum(relative**2, self.ceiling * not_fluid)

    def brighter_than_bone(self, even: np.ndarray) -> np.ndarray:
        """Whether a voxel that is not tissue is nearer to CSF than to the blackness of bone."""
        return even > (0.6 * self.darkest if self.fluid is Fluid.DARK else self.white)


def _fluid(tissue: np.ndarray, inner: np.ndarray, brightest: float) -> Fluid:
    if np.mean(tissue < 1) > T1_DARKER_SHARE:
        return Fluid.DARK
    if brightest > T2_BRIGHTEST:
        return Fluid.BRIGHT
    return Fluid.DARK if np.mean(inner < FLAIR_DARK) > FLAIR_DARK_SHARE else Fluid.ALIKE
