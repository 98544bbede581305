"""Fuzzy c-means as the textbook has it, in float64."""

import numpy as np


def squared_distances(samples, centers):
    return np.stack([((samples - center) ** 2).sum(axis=1) for center in centers], axis=1)


def memberships(distances, m):
    distances = distances + 1e-300
    closeness = (distances.min(axis=1, keepdims=True) / distances) ** (1 / (m - 1))
    return closeness / closeness.sum(axis=1, keepdims=True)


def fit(samples, centers, m, passes, weights=1.0):
    samples = np.asarray(samples, np.float64)
    for _ in range(passes):
        pulls = memberships(squared_distances(samples, centers), m).T ** m * weights
        centers = pulls @ samples / pulls.sum(axis=1, keepdims=True)
    return centers


def objective(samples, centers, m, weights=1.0):
    distances = squared_distances(np.asarray(samples, np.float64), centers)
    return ((memberships(distances, m) ** m * distances).sum(axis=1) * weights).sum()


def blobs(n_samples, n_features, n_clusters, apart=4.0, seed=0):
    """Samples of unit variance around random centres, the blob of each, and the centres."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(scale=apart, size=(n_clusters, n_features))
    truth = np.arange(n_samples) % n_clusters
    return centers[truth] + rng.normal(size=(n_samples, n_features)), truth, centers
