"""A smooth multiplicative field, as a polynomial over the grid."""

from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from fcmseg.spatial.windows import Window, whole

_DEGREE = 3  # a fourth degree follows anatomy more than it follows coils


@dataclass(frozen=True, eq=False)
class BiasField:
    """One field for each channel of an image of the spatial `shape`.

    Attributes
    ----------
    coefficients
        (channels, 4, 4[, 4]): log gain, in Legendre polynomials over the grid. Its mean over the
        fitted voxels is 0.
    limits
        (channels, 2): the range of log gain on the fitted voxels, which holds beyond them too.
    origin
        (channels,): the value that the field leaves unchanged.
    """

    shape: tuple[int, ...]
    coefficients: np.ndarray
    limits: np.ndarray
    origin: np.ndarray

    @classmethod
    def none(cls, n_channels: int, shape: tuple[int, ...]) -> "BiasField":
        coefficients = np.zeros((n_channels, *[_DEGREE + 1] * len(shape)))
        return cls(shape, coefficients, np.zeros((n_channels, 2)), np.zeros(n_channels))

    def gain(self, window: Window | None = None) -> np.ndarray:
        """float32, (channels, *window shape)."""
        sides = zip(window or whole(self.shape), self.shape, strict=True)
        gain = self.coefficients.astype(np.float32)
        for side, size in sides:
            polynomials = _polynomials(np.arange(size)[side], size).astype(np.float32)
            gain = np.tensordot(gain, polynomials, (1, 1))
        for channel, limits in zip(gain, self.limits.astype(np.float32), strict=True):
            np.exp(channel.clip(*limits, out=channel), out=channel)
        return gain

    def correct(self, values: np.ndarray, window: Window | None = None) -> np.ndarray:
        """`values`, (channels, *window shape), without the field; float32."""
        origin = self.origin.astype(np.float32).reshape(-1, *[1] * len(self.shape))
        corrected = np.subtract(values, origin, dtype=np.float32)
        if self.coefficients.any():
            corrected /= self.gain(window)
        return np.add(corrected, origin, out=corrected) if origin.any() else corrected

    def correct_at(self, values: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """`values`, (channels, n), of the voxels at `indices`, (axes, n), without the field."""
        terms = terms_for(self.shape)
        log_gain = self.coefficients[:, *terms.T] @ design_matrix(indices, self.shape, terms)
        origin = self.origin[:, None]
        return (values - origin) * np.exp(-log_gain.clip(*self.limits.T[..., None])) + origin

    def to_dict(self) -> dict[str, Any]:
        return {"gain_range": np.exp(self.limits).tolist(), "origin": self.origin.tolist()}


def terms_for(shape: tuple[int, ...]) -> np.ndarray:
    """The degree of each term along each axis, (terms, axes), lowest first."""
    degrees = product(*(range(min(_DEGREE, (size - 1) // 2) + 1) for size in shape))
    return np.array(sorted((term for term in degrees if sum(term) <= _DEGREE), key=sum))


def design_matrix(indices: np.ndarray, shape: tuple[int, ...], terms: np.ndarray) -> np.ndarray:
    """Each term at each voxel, (terms, n)."""
    axes = zip(indices, shape, terms.T, strict=True)
    return reduce(np.multiply, (_polynomials(at, size).T[degrees] for at, size, degrees in axes))


def _polynomials(indices: np.ndarray, size: int) -> np.ndarray:
    return legvander((2 * indices + 1) / size - 1, _DEGREE)
