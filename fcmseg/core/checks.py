"""What a fit refuses."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fcmseg.core.backends import on_host
from fcmseg.core.frame import Frame
from fcmseg.core.kernels import FARTHEST, Doubles
from fcmseg.core.model import DISTANCES, WITH_COVARIANCES, Model
from fcmseg.core.starts import STARTS, Start
from fcmseg.errors import InputError, OptionError

MOST_CLUSTERS = 4096
_MOST_COVARIANCES = 2**24  # clusters x features^2: 16 clusters of 1,024 features
_MOST_BITS = 900  # in clusters^m, the inverse of a flat u^m; float64 has 1022
_WIDEST_SPREAD = 1e120  # its square, summed over far samples, stays within float64


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise OptionError(f"The seed must be 0 or more and whole, not {random_state!r}.") from None


def check_settings(
    n_clusters: int,
    m: float | None,
    n_init: int | None,
    max_iter: int,
    tol: float,
    distance: str,
    shrinkage: float,
    noise: bool | float,
) -> None:
    for name, value, kind, low, high in (
        ("n_clusters", n_clusters, Integral, 1, MOST_CLUSTERS),
        ("m", 1 if m is None else m, Real, 1, math.inf),
        ("n_init", 1 if n_init is None else n_init, Integral, 1, math.inf),
        ("max_iter", max_iter, Integral, 1, math.inf),
        ("tol", tol, Real, 0, math.inf),
        ("shrinkage", shrinkage, Real, 0, 1),
        ("noise", noise, Real | np.bool_, 0, math.inf),
    ):
        if not (isinstance(value, kind) and math.isfinite(value) and low <= value <= high):
            number = "a whole number" if kind is Integral else "a number"
            bounds = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
            raise OptionError(f"{name} must be {number} {bounds}, not {value!r}.")
    if m is not None and m > (largest := int(_MOST_BITS / math.log2(n_clusters + 1))):
        raise OptionError(
            f"m must be at most {largest} for {n_clusters} clusters, not {m!r}; useful values lie "
            "between 1 and 3."
        )
    if distance not in DISTANCES:
        raise OptionError(f"distance must be one of {', '.join(DISTANCES)}, not {distance!r}.")


def check_covariances(distance: str, n_clusters: int, n_features: int) -> None:
    if distance in WITH_COVARIANCES and n_clusters * n_features**2 > _MOST_COVARIANCES:
        raise InputError(
            f"With {n_clusters} clusters, the {distance} distance takes at most "
            f"{math.isqrt(_MOST_COVARIANCES // n_clusters):,} features, not {n_features:,}; keep "
            "some principal components, or use the euclidean distance."
        )


def checked_init(init: Any, n_clusters: int, shape: tuple[int, ...]) -> Start | Doubles | Model:
    if shape[0] < n_clusters:
        raise InputError(
            f"There are {shape[0]} samples (n_samples={shape[0]}), fewer than the {n_clusters} "
            "clusters asked for; ask for fewer clusters."
        )
    if isinstance(init, str):
        if init not in STARTS:
            raise OptionError(f"init must be centres or one of {', '.join(STARTS)}, not {init!r}.")
        return init
    try:
        centers = init.centers if isinstance(init, Model) else np.array(on_host(init), np.float64)
    except (TypeError, ValueError):
        raise OptionError(f"init must be centres or one of {', '.join(STARTS)}.") from None
    if centers.shape != (n_clusters, shape[1]) or not np.isfinite(centers).all():
        raise OptionError(
            f"init has the shape {centers.shape}, but {n_clusters} clusters of this data need "
            f"finite centres of the shape {(n_clusters, shape[1])}."
        )
    return init if isinstance(init, Model) else centers


def checked_weights(weights: ArrayLike | None, n_samples: int) -> Doubles | None:
    if weights is None:
        return None
    array = np.ascontiguousarray(on_host(weights), np.float64)
    if array.shape != (n_samples,):
        raise InputError(f"The weights have the shape {array.shape}; pass one per sample.")
    if not (array.min() >= 0 and 0 < array.sum() < math.inf):
        raise InputError("The weights must be finite and not negative, and cannot all be zero.")
    return array


def check_spread(frame: Frame) -> None:
    if not 1 / _WIDEST_SPREAD < frame.scale < _WIDEST_SPREAD:
        raise InputError(
            f"The samples' spread is about {frame.scale:.0e}, outside {1 / _WIDEST_SPREAD:.0e} to "
            f"{_WIDEST_SPREAD:.0e}; rescale them."
        )


def check_reach(centers: Doubles, frame: Frame) -> None:
    """A centre near the values that kernels hold at `FARTHEST` is not where its samples are."""
    if not frame.angular and np.abs(centers - frame.origin).max() > FARTHEST / 10 * frame.scale:
        raise InputError(
            f"Some values lie over {FARTHEST / 10:.0e} times the data's spread from the rest, as "
            "no-data codes such as -3.4e38 do; drop those rows, or add a noise class."
        )
