"""From an image and a mask to features and a sample of them."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fcmseg.core.projection import Projection, fenced, fit_projection, identity, resemblance
from fcmseg.errors import InputError
from fcmseg.io.image import Image
from fcmseg.jobs.segmenting import padding, sampling
from fcmseg.jobs.segmenting.labeller import features_of, smoothed, turned
from fcmseg.jobs.segmenting.pixels import Mask, narrowed
from fcmseg.jobs.segmenting.sampling import Sample
from fcmseg.jobs.segmenting.settings import Settings
from fcmseg.spatial.bias import BiasField, estimate_bias

_SIGNED = 0.05  # share of negative values from which an image has no natural zero
_COMPACT = 0.5  # resemblance of neighbours from which bright pixels are objects and not specks

log = logging.getLogger("fcmseg")


@dataclass(frozen=True, eq=False)
class Pixels:
    """The pixels that take part, a sample of them, and the fill that was left out."""

    image: Image
    sample: Sample
    fill: dict[str, Any] | None = None
    keep_fill: bool = False


@dataclass(frozen=True, eq=False)
class Features:
    """The pixels as they are clustered.

    `rough` and `smooth` are lazy images, before and after smoothing away `noise`. `sample` is of
    the latter, at the places of the pixels' sample, and `typical` marks its pixels that are no
    outliers.
    """

    pixels: Pixels
    projection: Projection | None
    field: BiasField | None
    noise: np.ndarray | None
    rough: Image
    smooth: Image
    sample: Sample
    typical: np.ndarray

    @cached_property
    def rows(self) -> np.ndarray:
        """The typical features, (pixels, features)."""
        return _kept(self.sample.values, self.typical).T

    @property
    def values(self) -> np.ndarray:
        """The same pixels in the image's own units, (pixels, channels)."""
        return _kept(self.pixels.sample.values, self.typical).T


def _kept(values: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """`values[..., keep]`, with each channel still contiguous."""
    return values if keep.all() else values.compress(keep, axis=-1)


def masked(image: Image, mask: Mask | None) -> Image:
    return image if mask is None else narrowed(image, mask.narrow)


def choose_pixels(
    image: Image, mask: Mask | None, settings: Settings, *, keep_fill: bool
) -> Pixels:
    size = settings.sample if isinstance(settings.sample, int) else None
    sample, survey = sampling.draw(image, mask, size, settings.random_state)
    check_some(sample.values, image, mask)
    fills = [] if keep_fill else padding.find_fills(image, survey)
    if not fills:
        return Pixels(masked(image, mask), sample, keep_fill=keep_fill)
    if not has_distinct(padding.outside(sample.values, fills), settings.known_count):
        # The classes are flat, and the fill is one of them.
        return Pixels(masked(image, mask), sample, keep_fill=True)

    image = padding.without(image, fills, survey.values)
    rest = sampling.draw(image, mask, size, settings.random_state)[0]
    check_some(rest.values, image, mask)
    return Pixels(masked(image, mask), rest, padding.describe(fills, survey.values))


def check_some(values: np.ndarray, image: Image, mask: Mask | None) -> None:
    if not values.size:
        where = (
            f" inside {mask.layer.name}; check the mask" if mask else "; check its no-data value"
        )
        raise InputError(f"{image.name} has no pixel with data in every channel{where}.")


def has_distinct(values: np.ndarray, enough: int) -> bool:
    return count_distinct(values, enough) >= enough


def count_distinct(values: np.ndarray, enough: int) -> int:
    """The different pixels of (channels, pixels), counted only until there are `enough`."""
    for pixels in (values[:, :: values.shape[1] // (16 * enough) + 1], values):
        if (count := np.unique(pixels, axis=1).shape[1] if pixels.size else 0) >= enough:
            break
    return count


def learn_features(pixels: Pixels, settings: Settings) -> tuple[Features, Settings]:
    """Estimate all that is global, and so make the choices that were left open."""
    values, pairs = pixels.sample.values, pixels.sample.pairs()
    limits = _limits(values, pairs, settings)
    values, pairs = _kept(values, limits.within(values)), _pairs_within(limits, pairs)
    shares = resemblance(pairs)
    settings = settings.for_image(
        pixels.image,
        structured=bool(shares.any()),
        signed=bool(_signed(values).all()),
    )
    assert settings.scaling is not None
    centred = settings.distance != "spectral-angle"
    projection = fit_projection(
        limits, values, pairs, shares, settings.scaling, settings.components, centred=centred
    )
    n_classes = settings.known_count if settings.bias else None
    features = make_features(pixels, projection, n_classes, settings.random_state)
    noise = features.sample.noise() if settings.smoothing else None
    return with_smoothing(features, noise), settings


def _signed(values: np.ndarray) -> np.ndarray:
    return np.count_nonzero(values < 0, axis=1) > _SIGNED * values.shape[1]


def _limits(values: np.ndarray, pairs: np.ndarray, settings: Settings) -> Projection:
    """The fence around ordinary values, unless what lies beyond it is what the user is after."""
    if settings.keep_outliers or settings.train or settings.distance == "spectral-angle":
        return identity(len(values))
    limits = fenced(values, cloudy=settings.noise)
    ordinary = limits.within(values)
    if ordinary.all():
        return limits
    too_few = not has_distinct(_kept(values, ordinary), settings.known_count)
    on_blank = not resemblance(_pairs_within(limits, pairs)).any()
    objects_on_blank = on_blank and resemblance(pairs).max() > _COMPACT
    return identity(len(values)) if too_few or objects_on_blank else limits


def _pairs_within(limits: Projection, pairs: np.ndarray) -> np.ndarray:
    return _kept(pairs, limits.within(pairs[0]) & limits.within(pairs[1]))


def make_features(
    pixels: Pixels, projection: Projection | None, bias_classes: int | None, seed: int
) -> Features:
    """Features under a projection that is known; with `bias_classes`, after fitting a field."""
    sample = pixels.sample
    if projection is None:
        every = np.ones(sample.values.shape[1], bool)
        return Features(pixels, None, None, None, pixels.image, pixels.image, sample, every)
    field = _field(pixels, projection, bias_classes, seed) if bias_classes else None
    rough = features_of(pixels.image, projection, field)
    typical = projection.within(sample.values)
    if field is None:
        values, blocks = projection.apply(sample.values), projection.apply(sample.blocks)
        sample = replace(sample, values=values, blocks=blocks)
    else:
        sample = sample.again(rough)
    return Features(pixels, projection, field, None, rough, rough, sample, typical)


def with_smoothing(features: Features, noise: np.ndarray | None) -> Features:
    if noise is None or not noise.any():
        return features
    smooth = smoothed(features.rough, noise)
    # The blocks stay rough: they tell how much neighbours differ in the image itself.
    sample = replace(features.sample, values=features.sample.again(smooth).values)
    return replace(features, noise=noise, smooth=smooth, sample=sample)


def _field(pixels: Pixels, limits: Projection, n_classes: int, seed: int) -> BiasField | None:
    values, valid = pixels.image.read()
    ordinary = valid.copy(order="K")
    for channel, low, high in zip(values, limits.low, limits.high, strict=True):
        ordinary &= channel >= low
        ordinary &= channel <= high
    field = estimate_bias(turned(values), ordinary.T, n_classes, random_state=seed)
    if not (signed := _signed(pixels.sample.values)).all():  # a CT beside an MR image has none
        field.coefficients[signed] = field.limits[signed] = 0
    if not field.coefficients.any():
        return None
    log.debug(
        "Found a bias field, of gain %s.", np.round(field.to_dict()["gain_range"], 2).tolist()
    )
    return field
