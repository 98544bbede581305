"""How unsure a set of probability maps is."""

import numpy as np


def uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """One minus the lead of the likeliest class over the next: 0 is sure or unlabelled, 1 a tie."""
    best, second = np.zeros_like(probabilities[0]), np.zeros_like(probabilities[0])
    for probability in probabilities:
        np.maximum(second, np.minimum(best, probability), out=second)
        np.maximum(best, probability, out=best)
    return np.where(best > 0, 1 - (best - second), np.float32(0))
