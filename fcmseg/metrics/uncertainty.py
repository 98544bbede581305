"""How unsure a set of probability maps is."""

import numpy as np


def uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """One minus the lead of the likeliest class over the next: 0 is sure, 1 a tie.

    What the maps leave of 1 is the background's chance, so outside a mask it is 0.
    """
    best = np.maximum(1 - probabilities.sum(axis=0), 0)
    second = np.zeros_like(best)
    for probability in probabilities:
        np.maximum(second, np.minimum(best, probability), out=second)
        np.maximum(best, probability, out=best)
    return 1 - (best - second)
