"""A model from labelled samples, which stays sound when a class has only a few."""

from dataclasses import dataclass

import numpy as np

from fcmseg.core.model import WITH_COVARIANCES, Distance, Model

# A class's own covariance counts for half at this many samples per feature, and never for more
# than the limit: pixels of one polygon are alike, so they understate the class however many.
_SAMPLES_PER_FEATURE = 2
_MOST_OWN = 0.8
_RIDGE = 1e-6  # of the mean variance; keeps constant features invertible


@dataclass(frozen=True, eq=False)
class Moments:
    """A count of samples, their sum and the sum of their outer products."""

    count: int
    total: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Moments":
        """From (features, samples)."""
        features = features.astype(np.float64)
        return cls(features.shape[1], features.sum(axis=1), features @ features.T)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count, self.total + other.total, self.products + other.products
        )

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.count

    @property
    def scatter(self) -> np.ndarray:
        return self.products - np.outer(self.total, self.mean)


def guided_model(classes: list[Moments], local: np.ndarray, m: float, distance: Distance) -> Model:
    """Centres at the labelled means, with covariances regularised as in Friedman (1989).

    Each class's covariance is drawn toward the pooled one, and that toward `local`, the
    covariance of the unlabelled data within small regions, by as much as samples are lacking.
    """
    centers = np.array([one.mean for one in classes])
    if distance not in WITH_COVARIANCES:
        return Model(centers, m, distance)
    counts = np.array([one.count for one in classes], np.float64)
    scatters = np.array([one.scatter for one in classes])
    freedom, n_features = (counts - 1)[:, None, None], len(local)
    pooled = (scatters.sum(axis=0) + n_features * local) / (freedom.sum() + n_features)
    pooled += _RIDGE * max(np.trace(pooled) / n_features, 1) * np.eye(n_features)
    own = _MOST_OWN * freedom / (freedom + _SAMPLES_PER_FEATURE * n_features)
    covariances = own * scatters / freedom.clip(1) + (1 - own) * pooled
    priors = counts / counts.sum() if distance == "gath-geva" else None
    return Model(centers, m, distance, (covariances + covariances.mT) / 2, priors)
