"""Giving labels other codes."""

import numpy as np


def renumber(
    labels: np.ndarray, old: np.ndarray, new: np.ndarray, others: int | None = None
) -> np.ndarray:
    """Replace each of `old`, which is sorted, by its `new`, and the rest by `others` if given."""

    def look_up(values: np.ndarray) -> np.ndarray:
        places = np.searchsorted(old, values).clip(max=old.size - 1)
        rest = values if others is None else others
        return np.where(old[places] == values, new[places], rest).astype(new.dtype)

    top = int(labels.max())
    if labels.min() >= 0 and top < labels.size:  # a table of every value is the quicker way
        return look_up(np.arange(top + 1))[labels]
    return look_up(labels)
