"""What a fit learns: enough to give any sample its memberships."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

Distance = Literal["euclidean", "gustafson-kessel", "gath-geva", "spectral-angle"]
DISTANCES: tuple[Distance, ...] = get_args(Distance)
WITH_COVARIANCES: tuple[Distance, ...] = ("gustafson-kessel", "gath-geva")


@dataclass(frozen=True, eq=False)
class Model:
    """Centres, (clusters, features) in the samples' units, and how distance to them is measured.

    With F a cluster's covariance, p its prior and q = (x - centre)^T F^-1 (x - centre), the
    dissimilarity of a sample x is

    - euclidean: |x - centre|^2
    - spectral-angle: the same with both scaled to length 1, which is 2 - 2 cos(angle)
    - gustafson-kessel: det(F)^(1 / features) q (Gustafson and Kessel 1978)
    - gath-geva: the logarithm of sqrt(det F) exp(q / 2) / p (Gath and Geva 1989)

    A noise class (Dave 1991) comes last, at the dissimilarity `noise_distance` from every sample.
    """

    centers: NDArray[np.float64]
    m: float
    distance: Distance = "euclidean"
    covariances: NDArray[np.float64] | None = None
    priors: NDArray[np.float64] | None = None
    noise_distance: float | None = None

    @property
    def n_classes(self) -> int:
        return len(self.centers) + (self.noise_distance is not None)

    def reordered(self, order: ArrayLike) -> "Model":
        """The model whose cluster i is this one's cluster `order[i]`."""
        index = np.asarray(order)
        return replace(self, **{name: array[index] for name, array in self._arrays().items()})

    def in_rising_order(self) -> "Model":
        """Clusters by the rising mean of their centre, so that no seed can swap them."""
        return self.reordered(np.argsort(self.centers.mean(axis=1), kind="stable"))

    def with_squared_distances(self) -> "Model":
        """No noise class, and Gath-Geva's shapes without its logarithm and priors."""
        distance = "gustafson-kessel" if self.distance == "gath-geva" else self.distance
        return replace(self, distance=distance, priors=None, noise_distance=None)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {name: array.tolist() for name, array in self._arrays().items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Model":
        values = (stored[field.name] for field in fields(cls))
        return cls(*(np.array(v, np.float64) if isinstance(v, list) else v for v in values))  # type: ignore[arg-type]

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
