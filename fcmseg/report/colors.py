"""One colour per class, the same in every figure and colour table."""

import colorsys

import numpy as np

# Okabe and Ito's colours, then some of Paul Tol's: both sets were made for colour-blind readers.
# No set stays safe for many more than eight classes, so figures also name their classes.
_PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#56B4E9", "#D55E00", "#332288",
    "#882255", "#999933", "#44AA99", "#EE8866", "#AA4499", "#117733", "#FFAABB", "#99DDFF",
)  # fmt: skip
_GOLDEN_TURN = 0.618034  # steps round the hue circle that never land near an earlier one

NOISE_COLOR = "#999999"


def class_color(index: int) -> str:
    """The colour of the class at this position, from 0, as `#RRGGBB`."""
    if index < len(_PALETTE):
        return _PALETTE[index]
    shade = colorsys.hsv_to_rgb(index * _GOLDEN_TURN % 1, 0.65, (0.95, 0.75, 0.55)[index % 3])
    return "#" + bytes(round(255 * part) for part in shade).hex().upper()


def class_colors(count: int) -> list[str]:
    """The colours of the first `count` classes."""
    return [class_color(index) for index in range(count)]


def to_rgb(colors: list[str]) -> np.ndarray:
    """`#RRGGBB` colours as a uint8 array of shape (colours, 3)."""
    return np.array([list(bytes.fromhex(color[1:])) for color in colors], np.uint8)
