"""The scikit-learn face of the engine."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from fcmseg.core import fitting, solver, typicality
from fcmseg.core.backends import Device, Samples, is_dask, is_on_gpu, place
from fcmseg.core.checks import checked_weights
from fcmseg.core.frame import Frame
from fcmseg.core.labelling import dissimilarities
from fcmseg.core.model import Distance
from fcmseg.core.starts import Start
from fcmseg.core.threads import thread_limit
from fcmseg.errors import InputError


class FuzzyCMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Fuzzy c-means (Bezdek 1981): minimises the sum of weight * u^m * dissimilarity.

    `X` may be an array, a DataFrame, a memory map, a Dask array or, with `device="cuda"`, an array
    on the GPU.

    Parameters
    ----------
    n_clusters : int
        The number of clusters. `fcmseg.search` helps to choose it.
    m : float, optional
        At 1 this is k-means; near 1 memberships are almost binary; larger values flatten them. By
        default 2, lowered where centres would otherwise merge, as they do with many features.
    init : {"k-means++", "k-means", "random"} or array of shape (n_clusters, n_features)
        Seeds that outliers do not capture, a k-means fit from those, random memberships, or the
        centres themselves. Given centres keep their order; others rise by their mean.
    n_init : int, optional
        Starts to compare, on a subsample where the data is large; the best is finished. By
        default one for every two clusters, up to four.
    max_iter : int
        The most passes over the data.
    tol : float
        Stop when no centre moves by more than this share of the data's spread. With 0, and given
        centres, the fit is exactly `max_iter` plain passes.
    distance : {"euclidean", "gustafson-kessel", "gath-geva", "spectral-angle"}
        Round clusters; ellipsoids of equal volume; ellipsoids of any size and share; or directions
        alone, whatever the brightness.
    shrinkage : float
        For ellipsoids, the share of the pooled covariance in each cluster's. Raise it when
        clusters have few samples for their number of features.
    noise : bool or float
        Add a last class, label `n_clusters`, for samples far from every centre. A number is its
        dissimilarity (for "euclidean", a squared distance); True estimates one.
    device : {"cpu", "cuda"}
        Where the passes over the data run.
    threads : int, optional
        By default, every core that the process may use. The result does not depend on it.
    random_state : int, Generator or RandomState, optional
        Seed of the subsample and the starts. None gives a new one each time.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    membership_ : float32 array of shape (n_samples, n_classes), whose rows sum to 1
    labels_ : array of shape (n_samples,), the class with the largest membership, from 0
    m_ : float, the m that was used
    objective_ : float
    objective_history_ : ndarray, the objective at the start of each pass
    n_iter_ : int
    converged_ : bool
    device_ : "cpu", "cuda" or "dask", where the passes and memberships were computed
    model_ : the centres with their covariances, priors and noise distance
    """

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        m: float | None = None,
        init: Start | ArrayLike = "k-means++",
        n_init: int | None = None,
        max_iter: int = solver.MAX_ITER,
        tol: float = solver.TOL,
        distance: Distance = "euclidean",
        shrinkage: float = solver.SHRINKAGE,
        noise: bool | float = False,
        device: Device = "cpu",
        threads: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.distance = distance
        self.shrinkage = shrinkage
        self.noise = noise
        self.device = device
        self.threads = threads
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters. A weight of 2 counts a sample twice."""
        settings = {name: getattr(self, name) for name in _SETTINGS}
        with thread_limit(self.threads):
            samples = self._placed(X, reset=True)
            found = fitting.fit(samples, weights=sample_weight, **settings)
            memberships, self.labels_ = samples.label(found.model)
            self._spreads = typicality.spreads(found.model, found.glance)
        self.membership_ = memberships.T
        self.model_ = found.model
        self.cluster_centers_ = found.model.centers
        self.m_ = found.model.m
        self.objective_ = found.objective
        self.objective_history_ = np.array(found.history)
        self.n_iter_ = found.n_iter
        self.converged_ = found.converged
        self.device_ = found.device
        self._n_features_out = self.n_clusters
        return self

    def predict(self, X: Any) -> Any:
        """The class with the largest membership."""
        return self._label(X)[1]

    def predict_proba(self, X: Any) -> Any:
        """Memberships, (n_samples, n_classes)."""
        return self._label(X)[0].T

    def transform(self, X: Any) -> NDArray[np.floating]:
        """The distance to each centre, (n_samples, n_clusters); for "gath-geva" its logarithm."""
        with thread_limit(self.threads):
            X = self._in_memory(X)
            squares = dissimilarities(self.model_, X)[: len(self.cluster_centers_)].T
        return squares / 2 if self.model_.distance == "gath-geva" else np.sqrt(squares)

    def typicalities(self, X: Any) -> NDArray[np.float32]:
        """How typical each sample is of each cluster, from 0 to 1, (n_samples, n_clusters).

        Unlike memberships they need not sum to 1: an outlier is typical of nothing.
        """
        with thread_limit(self.threads):
            X = self._in_memory(X)
            return typicality.typicalities(self.model_, X, self._spreads).T

    def score(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The objective on `X`, negated. It always favours more clusters and a larger m."""
        check_is_fitted(self)
        with thread_limit(self.threads):
            samples = self._placed(X)
            weights = checked_weights(sample_weight, samples.shape[0])
            frame = Frame.of(self.model_)
            return -samples.source(frame, weights).sums(self.model_).objective

    def _in_memory(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return validate_data(self, X, reset=False)

    def _label(self, X: Any) -> tuple[Any, Any]:
        check_is_fitted(self)
        with thread_limit(self.threads):
            return self._placed(X).label(self.model_)

    def _placed(self, X: Any, reset: bool = False) -> Samples:
        if is_dask(X) or is_on_gpu(X):
            if len(X.shape) != 2 or 0 in X.shape:
                raise InputError(f"X has the shape {X.shape}; pass (n_samples, n_features).")
            return place(validate_data(self, X, reset=reset, skip_check_array=True), self.device)
        return place(validate_data(self, X, reset=reset), self.device)


_SETTINGS = [name for name in FuzzyCMeans().get_params() if name != "threads"]
