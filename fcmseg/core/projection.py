"""From an image's channels to the features that are clustered: clipped, scaled, maybe fewer."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

import numpy as np

from fcmseg.core.jit import kernel
from fcmseg.core.threads import spans

Scaling = Literal["standard", "noise", "none"]
SCALINGS: tuple[Scaling, ...] = get_args(Scaling)

_BULK = (0.5, 99.5)  # percentiles; a value is an outlier if it lies a whole bulk's width beyond
_CLEAR, _CLOUD_WIDTHS = 88, 3  # a percentile that is not cloud, and how far above it cloud lies
# Of the largest local variance, added to all. Without it, smooth but faint patterns such as
# detector stripes would count as much as land cover.
_NOISE_FLOOR = 1e-3
_LEAST_NOISE = 0.05  # share of the variance granted as noise, so that no clean channel rules alone
_SIGNIFICANT = 4  # standard errors by which neighbours must resemble each other to count as alike
_CANDIDATES = 1024  # samples among which an origin is sought
_CHUNK = 2**17  # values that are multiplied at once


@dataclass(frozen=True, eq=False)
class Projection:
    """features = axes @ ((clip(x, low, high) - origin) * gain); without `axes`, one per channel."""

    low: np.ndarray
    high: np.ndarray
    origin: np.ndarray
    gain: np.ndarray
    axes: np.ndarray | None = None

    @property
    def n_features(self) -> int:
        return len(self.gain if self.axes is None else self.axes)

    @property
    def is_invertible(self) -> bool:
        return self.axes is None and bool(self.gain.all())

    def apply(self, values: np.ndarray) -> np.ndarray:
        """(channels, ...) to float32 (features, ...). Each sample's bits depend on it alone."""
        if self.axes is None:
            return self._scaled(values)
        flat, weights = values.reshape(len(values), -1), self.axes.astype(np.float32, order="C")
        features = np.zeros((len(self.axes), flat.shape[1]), np.float32)
        for span in spans(flat.shape[1], max(_CHUNK // len(values), 256)):
            scaled = np.ascontiguousarray(self._scaled(flat[:, span]))
            _add_products(weights, scaled, features, span.start)
        return features.reshape(len(features), *values.shape[1:])

    def restore(self, features: np.ndarray) -> np.ndarray:
        """Rows of features in the channels' own units. Only if it `is_invertible`."""
        return self.origin + features / self.gain

    def within(self, values: np.ndarray) -> np.ndarray:
        """Which samples of (channels, samples) no clipping would change."""
        inside = (values >= self.low[:, None]) & (values <= self.high[:, None])
        return np.logical_and.reduce(inside)

    def following(self, offset: np.ndarray, slope: np.ndarray) -> "Projection":
        """The projection that treats `offset + slope * x` as this one treats x."""
        moved = {name: offset + slope * getattr(self, name) for name in ("low", "high", "origin")}
        return replace(self, gain=self.gain / slope, **moved)

    def to_dict(self) -> dict[str, Any]:
        return {name: None if v is None else v.tolist() for name, v in vars(self).items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Projection":
        parts = {f.name: np.array(stored[f.name], np.float64) for f in fields(cls)}
        # JSON has no infinity: a limit that is not there is stored as null, and read as NaN.
        low = np.where(np.isnan(parts["low"]), -np.inf, parts["low"])
        high = np.where(np.isnan(parts["high"]), np.inf, parts["high"])
        axes = None if stored["axes"] is None else parts["axes"]
        return cls(low, high, parts["origin"], parts["gain"], axes)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        out = np.empty_like(values, np.float32)
        each = (slice(None), *[np.newaxis] * (values.ndim - 1))
        origin, gain = self.origin[each], self.gain[each]
        with np.errstate(all="ignore"):  # no-data may be anything
            if np.can_cast(values.dtype, np.float32) and (np.float32(origin) == origin).all():
                np.subtract(values, np.float32(origin), out=out)
                out *= np.float32(gain)
            else:
                np.multiply(values - origin, gain, out=out, casting="same_kind")
            ends = (np.array([self.low[each], self.high[each]]) - origin) * gain
            return np.clip(out, *np.nan_to_num(ends).astype(np.float32), out=out)


@kernel
def _add_products(weights: np.ndarray, scaled: np.ndarray, out: np.ndarray, start: int) -> None:
    """`out[:, start:] += weights @ scaled`. BLAS would round each sample by its position."""
    for feature in range(len(weights)):
        total = out[feature, start:]
        for channel in range(len(scaled)):
            weight, row = weights[feature, channel], scaled[channel]
            for sample in range(len(row)):
                total[sample] += weight * row[sample]


def percentiles(values: np.ndarray, ranks: Sequence[float]) -> np.ndarray:
    """(ranks, channels) of (channels, samples). Sorting is quicker than `np.percentile`."""
    places = np.rint(np.multiply(ranks, (values.shape[1] - 1) / 100)).astype(int)
    wide = np.promote_types(values.dtype, np.float32)  # which every processor sorts in vectors
    return np.array([np.sort(channel.astype(wide))[places] for channel in values], np.float64).T


def identity(n_channels: int) -> Projection:
    endless = np.full(n_channels, np.inf)
    return Projection(-endless, endless, np.zeros(n_channels), np.ones(n_channels))


def fenced(values: np.ndarray, *, cloudy: bool = False) -> Projection:
    """No scaling yet, only limits that the outliers of (channels, samples) lie beyond.

    If `cloudy`, far more of the samples may be bright outliers.
    """
    low, clear, high = percentiles(values, (_BULK[0], _CLEAR, _BULK[1]))
    width = np.where(high > low, high - low, np.inf)
    top = high + width
    if cloudy:
        top = np.where(clear > low, np.minimum(top, clear + _CLOUD_WIDTHS * (clear - low)), top)
    return replace(identity(len(values)), low=low - width, high=top)


def resemblance(pairs: np.ndarray) -> np.ndarray:
    """Each channel's correlation between neighbours, (2, channels, pairs); 0 if it may be chance.

    It is the share of the channel's variance that is not pixel-to-pixel noise.
    """
    if pairs.shape[2] <= _SIGNIFICANT**2:
        return np.zeros(pairs.shape[1])
    variance = pairs.var(axis=(0, 2))
    local = np.square(pairs[0] - pairs[1]).mean(axis=1) / 2
    shares = 1 - np.divide(local, variance, out=np.ones(len(local)), where=variance > 0)
    return np.where(shares > _SIGNIFICANT / np.sqrt(pairs.shape[2]), shares, 0.0)


def fit_projection(
    limits: Projection,
    values: np.ndarray,
    pairs: np.ndarray,
    shares: np.ndarray,
    scaling: Scaling,
    components: int | None,
    *,
    centred: bool = True,
) -> Projection:
    """Add scaling and components to `limits`, from (channels, samples).

    `pairs` are of neighbours, and `shares` their `resemblance`.

    "standard" gives each channel a variance that follows its signal-to-noise ratio, so that a
    channel of noise has no say. "noise" makes the differences between neighbours equally large in
    every direction; its components are the minimum noise fraction (Green et al. 1988).
    """
    mean = values.mean(axis=1, dtype=np.float64)
    offsets = values - mean[:, None]
    spread = np.sqrt(np.einsum("ij,ij->i", offsets, offsets) / values.shape[1])
    spread[values.min(axis=1) == values.max(axis=1)] = np.inf
    if scaling == "none":
        gain = np.full(len(values), 1 / np.where(spread < np.inf, spread, 0).max(initial=1e-300))
    elif scaling == "standard" and shares.any():
        ratios = shares / (1 - shares + _LEAST_NOISE)
        gain = np.sqrt(ratios / ratios.max()) / spread
    else:
        gain = 1 / spread
    # A value of the data itself, near the mean, is subtracted exactly in the data's own type.
    some = values[:, :: values.shape[1] // _CANDIDATES + 1].astype(np.float64)
    origin = some[np.arange(len(some)), np.abs(some - mean[:, None]).argmin(axis=1)] * centred
    projection = replace(limits, origin=origin, gain=gain)
    whitening = scaling == "noise" and shares.any()
    if not whitening and (components is None or components >= len(values)):
        return projection

    basis = _whitener((pairs[0] - pairs[1]) * gain[:, None]) if whitening else np.eye(len(values))
    products = offsets @ offsets.T + (not centred) * values.shape[1] * np.outer(mean, mean)
    moments = basis @ (np.outer(gain, gain) * products) @ basis.T
    axes = np.linalg.eigh(moments)[1].T[::-1][:components] @ basis
    return replace(projection, axes=axes * np.where(axes.sum(axis=1) < 0, -1, 1)[:, None])


def _whitener(differences: np.ndarray) -> np.ndarray:
    variances, directions = np.linalg.eigh(differences @ differences.T / (2 * differences.shape[1]))
    floor = _NOISE_FLOOR * variances[-1] or 1.0
    return directions.T / np.sqrt(variances.clip(0) + floor)[:, None]
