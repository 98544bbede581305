"""The arithmetic of one sample, compiled for CPU lanes and for GPU threads alike.

Fuzzy c-means (Bezdek 1981) gives a sample the memberships u_k = c_k / sum(c), where the closeness
c_k = (nearest / d_k) ^ (1 / (m - 1)) and d is a squared distance. Dividing by the nearest distance
keeps every power within 0 to 1, however near m is to 1.

Each function takes and returns float32 values or lanes of them, and calls no other function here.
`exponent` is 1 / (m - 1). Gath-Geva's distances overflow float32, so they come as logarithms.
"""

import math
from typing import Any

from numpy import float32


def closeness(distance: Any, nearest: Any, exponent: Any, logarithmic: bool) -> tuple[Any, Any]:
    """c and c^m. The latter needs no second power, since m * exponent = exponent + 1."""
    ratio: Any
    if logarithmic:
        ratio = math.exp(nearest - distance)
        close = ratio if exponent == 1 else math.exp((nearest - distance) * exponent)
    else:
        ratio = min(float32(1), nearest / distance)  # 0 / 0, a sample on a centre, becomes 1
        close = ratio if exponent == 1 else ratio**exponent
    return close, close * ratio


def pull_and_cost(
    summed: Any, nearest: Any, m: Any, lift: Any, ceiling: Any, logarithmic: bool
) -> tuple[Any, Any]:
    """The factor that turns each c^m into u^m, and the sample's part of the objective.

    The part is sum(u^m d), or its logarithm, which comes to nearest * sum(c)^(1 - m). At a large
    m these powers would underflow, so u is multiplied by `lift`, up to `ceiling`: see `Terms`.
    """
    share = lift / summed
    shrunk = share if m == 2 else min(share, ceiling) ** (m - float32(1))
    cost = nearest - (m - float32(1)) * math.log(summed) if logarithmic else nearest * shrunk
    return shrunk * share, cost
