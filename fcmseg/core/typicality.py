"""Possibilistic typicality (Krishnapuram and Keller 1993).

A membership says which cluster a sample is nearest, and is 1/2 both midway between two clusters and
far from both. A typicality says how well the sample fits each cluster on its own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcmseg.core.kernels import Doubles
from fcmseg.core.labelling import dissimilarities, label
from fcmseg.core.model import Model


def spreads(model: Model, samples: NDArray[Any]) -> Doubles:
    """Each cluster's mean squared distance, weighted by u^m. A few thousand samples are enough."""
    pulls = label(model, samples)[0][: len(model.centers)].astype(np.float64) ** model.m
    mass = np.maximum(pulls.sum(axis=1), np.finfo(np.float64).tiny)
    distances = dissimilarities(model.with_squared_distances(), samples)
    return np.einsum("kn,kn->k", pulls, distances) / mass


def typicalities(model: Model, samples: NDArray[Any], spread: Doubles) -> NDArray[np.float32]:
    """(clusters, samples): 1 / (1 + (d / spread)^(1 / (m - 1))), which is 1/2 at the spread."""
    distances = dissimilarities(model.with_squared_distances(), samples)
    with np.errstate(divide="ignore", over="ignore"):
        relative = np.divide(distances, spread[:, None], out=distances, where=distances > 0)
        np.power(relative, np.divide(1, model.m - 1), out=relative)
    return np.reciprocal(relative + 1, dtype=np.float32)
