"""Samples as mixtures: the classes are the corners of a simplex, and memberships are fractions.

This is fuzzy clustering with proportional memberships (Nascimento, Mirkin and Moura-Pires 2003),
known in remote sensing as fully constrained linear unmixing.
"""

import numpy as np

from fcmseg.core.jit import kernel
from fcmseg.core.threads import spans, thread_map

# A corner is the mean of this share of its class's samples, those lying farthest out. Fewer
# would follow the noise; more would be mixtures themselves.
_PUREST = 0.1
_ROUNDS = 30
_SETTLED = 1e-6  # a fraction's largest change in a sweep
_MOST_SWEEPS = 200
_SPAN = 2**14


def corners(samples: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Move cluster centres out to the purest samples, (samples, features), of each class."""
    for _ in range(_ROUNDS):
        # Barycentric coordinates, which exceed 1 beyond a corner.
        offsets = (samples - centers[0]) @ np.linalg.pinv(centers[1:] - centers[0])
        shares = np.column_stack([1 - offsets.sum(axis=1), offsets])
        owner, before, centers = shares.argmax(axis=1), centers, centers.copy()
        for corner in np.unique(owner):
            own = np.flatnonzero(owner == corner)
            purest = own[shares[own, corner] >= np.quantile(shares[own, corner], 1 - _PUREST)]
            centers[corner] = samples[purest].mean(axis=0, dtype=np.float64)
        if np.array_equal(centers, before):
            break
    return centers


def fractions(centers: np.ndarray, samples: np.ndarray, where: np.ndarray) -> np.ndarray:
    """float32 (classes, samples): the mixture of centres nearest to each sample; 0 off `where`."""
    out = np.zeros((len(centers), len(samples)), np.float32)
    centers = np.ascontiguousarray(centers, np.float64)
    gram = centers @ centers.T

    def unmix_span(span: slice) -> None:
        rows = np.ascontiguousarray(samples[span], np.float32)
        _unmix(centers, gram, rows, where[span].copy(), span.start, out)

    thread_map(unmix_span, spans(len(samples), _SPAN))
    return out


@kernel
def _unmix(
    centers: np.ndarray,
    gram: np.ndarray,
    samples: np.ndarray,
    where: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    """Move weight between pairs of classes, by the best amount, until no move helps."""
    k = len(centers)
    shares, slopes = np.empty(k), np.empty(k)
    for sample in range(len(samples)):
        if not where[sample]:
            continue
        for a in range(k):
            shares[a], slopes[a] = a == 0, gram[a, 0]
            for feature in range(centers.shape[1]):
                slopes[a] -= centers[a, feature] * samples[sample, feature]
        for _ in range(_MOST_SWEEPS):
            largest = 0.0
            for a in range(k):
                for b in range(a + 1, k):
                    gap = max(gram[a, a] + gram[b, b] - 2 * gram[a, b], 1e-300)
                    move = min(max((slopes[b] - slopes[a]) / gap, -shares[a]), shares[b])
                    if move != 0:
                        shares[a] += move
                        shares[b] -= move
                        for c in range(k):
                            slopes[c] += move * (gram[c, a] - gram[c, b])
                        largest = max(largest, abs(move))
            if largest < _SETTLED:
                break
        for a in range(k):
            out[a, start + sample] = shares[a]
