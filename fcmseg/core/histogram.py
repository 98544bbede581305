"""One feature needs no pass over the samples: a weighted histogram has the same sums."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcmseg.core.jit import kernel
from fcmseg.core.kernels import Doubles
from fcmseg.core.sums import NOT_FINITE
from fcmseg.core.threads import spans
from fcmseg.errors import InputError

BINS = 2**16
# The widest bin, as a share of the data's spread. A bin stands at the mean of its samples, so the
# error in the centres is of the order of this squared.
_WIDEST = 1e-3


def histogram(
    values: NDArray[Any], weights: NDArray[Any] | None, spread: float
) -> tuple[Doubles, Doubles] | None:
    """The bins' means, (bins, 1), and weights; None if outliers would make the bins too coarse.

    Bins are a power of two wide, so each integer of a 16-bit range has its own.
    """
    low, high = float(values.min()), float(values.max())
    if not math.isfinite(high - low):
        raise InputError(NOT_FINITE)
    width = 2.0 ** math.frexp(max(high - low, _WIDEST * spread) / BINS)[1]
    if width > _WIDEST * spread and not (values.dtype.kind in "iub" and width <= 1):
        return None
    bins = np.zeros((BINS, 2))
    for span in spans(len(values), BINS):
        offsets = np.subtract(values[span], low, dtype=np.float64)
        _count(offsets, None if weights is None else weights[span], 1 / width, bins)
    mass, moment = bins[bins[:, 0] > 0].T
    return (low + moment / mass)[:, None], mass


@kernel
def _count(offsets: Doubles, weights: Doubles | None, gain: float, bins: Doubles) -> None:
    for sample, offset in enumerate(offsets):
        weight = 1.0 if weights is None else weights[sample]
        index = np.uint32(offset * gain)
        bins[index, 0] += weight
        bins[index, 1] += weight * offset
