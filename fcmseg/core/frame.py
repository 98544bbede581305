"""Working units: centred and divided by one number, so that float32 serves data in any units."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcmseg.core.model import Distance, Model

_HARD = 1e30  # stands for 1 / (m - 1) at m = 1: every power of a ratio below 1 is then 0
# Powers of two between which u^m is held, so that its products with distances stay within float32.
_FLAT_PULL, _MOST_PULL = -40, 60
_COMPARED_CENTERS = 16  # in looking for a close pair, which costs this squared


class Terms(NamedTuple):
    """A model as kernels take it: float32, in working units.

    Flat memberships give u^m = classes^-m, which underflows at a large m. Kernels then sum
    (lift * u)^m instead. Only a sample that outweighs all others anyway reaches the ceiling.
    """

    centers: NDArray[np.float32]
    whiteners: NDArray[np.float32] | None  # lower triangular, one per centre
    offsets: NDArray[np.float32]  # one per class; the noise class has only this
    m: np.float32
    exponent: np.float32
    lift: np.float32
    ceiling: np.float32
    logarithmic: bool


@dataclass(frozen=True, eq=False)
class Frame:
    """working = (x - origin) / scale, after scaling x to length 1 if `angular`."""

    origin: NDArray[np.float64]
    scale: float
    angular: bool = False

    @classmethod
    def around(cls, rows: NDArray[Any], distance: Distance = "euclidean") -> "Frame":
        """The frame of some typical rows, from medians, which no outlier moves."""
        angular = distance == "spectral-angle"
        rows = unit_length(rows) if angular else np.asarray(rows, np.float64)
        return cls._at(np.sort(rows, axis=0)[len(rows) // 2], rows, angular)

    @classmethod
    def of(cls, model: Model) -> "Frame":
        """The frame for applying a model: at its closest centres, which need the most digits."""
        angular = model.distance == "spectral-angle"
        centers = unit_length(model.centers) if angular else np.asarray(model.centers, np.float64)
        some = centers[:: -(-len(centers) // _COMPARED_CENTERS)]
        gaps = np.abs(some[:, None] - some).max(axis=2)
        nearest = np.where(gaps > 0, gaps, np.inf).min(axis=1)
        first = np.lexsort((np.abs(some).max(axis=1), nearest))[0]  # of the pair, the smaller
        return cls._at(some[first].copy(), centers, angular)

    @classmethod
    def _at(cls, origin: NDArray[np.float64], rows: NDArray[np.float64], angular: bool) -> "Frame":
        reach = np.abs(rows - origin).max(axis=1)
        reach = np.sort(reach[reach > 0])
        scale = reach[len(reach) // 2] if len(reach) else np.abs(origin).max() or 1.0
        return cls(origin, math.ldexp(0.5, math.frexp(scale)[1]), angular)  # 2^n divides exactly

    def points(self, centers: NDArray[np.float64]) -> NDArray[np.float32]:
        working = ((unit_length(centers) if self.angular else centers) - self.origin) / self.scale
        return working.astype(np.float32, order="C")

    def unit(self, model: Model) -> float:
        """What turns a dissimilarity in working units into one in the data's."""
        return 1.0 if model.distance == "gath-geva" else self.scale**2

    def terms(self, model: Model) -> Terms:
        offsets = np.zeros(model.n_classes, np.float32)
        if model.noise_distance is not None:
            offsets[-1] = model.noise_distance / self.unit(model)
        whiteners = None
        if model.covariances is not None:
            roots = np.linalg.cholesky(model.covariances)
            log_sides = np.log(np.diagonal(roots, axis1=1, axis2=2))
            if model.priors is None:
                gains = np.exp(log_sides.mean(axis=1))[:, None, None]
            else:
                gains = self.scale / math.sqrt(2)
                offsets[: len(roots)] = log_sides.sum(axis=1) - np.log(model.priors)
            whiteners = (np.linalg.inv(roots) * gains).astype(np.float32, order="C")
        return Terms(
            self.points(model.centers),
            whiteners,
            offsets,
            m=np.float32(model.m),
            exponent=np.float32(1 / (model.m - 1) if model.m > 1 else _HARD),
            lift=np.float32(max(1, model.n_classes * 2 ** (_FLAT_PULL / model.m))),
            ceiling=np.float32(2 ** (_MOST_PULL / model.m)),
            logarithmic=model.distance == "gath-geva",
        )


def exact_float(dtype: Any) -> type[np.floating]:
    """The narrowest float that holds values of this type until they are centred."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def unit_length(rows: NDArray[Any]) -> NDArray[np.float64]:
    """Each row divided by its length. A row of zeros stays, equally far from every direction."""
    rows = np.asarray(rows, np.float64)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    with np.errstate(invalid="ignore"):  # infinities are refused or masked by the caller
        return rows / np.where(lengths > 0, lengths, 1)
