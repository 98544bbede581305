"""From an image and a mask to features and a sample of them."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fcmseg.core.projection import Projection, fenced, fit_projection, identity, resemblance
from fcmseg.errors import InputError
from fcmseg.io.image import Block, Image
from fcmseg.jobs.segmenting import sampling
from fcmseg.jobs.segmenting.labeller import features_of, smoothed, turned
from fcmseg.jobs.segmenting.pixels import Mask, cells_of, narrowed
from fcmseg.jobs.segmenting.sampling import Sample, Survey
from fcmseg.jobs.segmenting.settings import Settings
from fcmseg.spatial.bias import BiasField, estimate_bias
from fcmseg.spatial.fill import equals, find_fill, flood_from_border, is_foreign
from fcmseg.spatial.windows import Window

# Under this share, both of the mask and of the fill, what a mask keeps of a fill is meant to stay.
_STRAY_FILL = 0.02
_SIGNED = 0.05  # share of negative values from which an image has no natural zero
_COMPACT = 0.5  # resemblance of neighbours from which bright pixels are objects and not specks
_UNKNOWN_CLASSES = 3  # that a bias field is fitted with before the number is known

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

    @property
    def rows(self) -> np.ndarray:
        """The typical features, (pixels, features)."""
        return self.sample.values[:, self.typical].T

    @property
    def values(self) -> np.ndarray:
        """The same pixels in the image's own units, (pixels, channels)."""
        return self.pixels.sample.values[:, self.typical].T


def masked(image: Image, mask: Mask | None) -> Image:
    return image if mask is None else narrowed(image, mask.narrow)


def choose_pixels(
    image: Image, mask: Mask | None, settings: Settings, *, keep_fill: bool
) -> Pixels:
    size = settings.sample if isinstance(settings.sample, int) else None
    sample, survey = sampling.draw(image, mask, size, settings.random_state)
    check_some(sample.values, image, mask)
    value = None if keep_fill else _fill_value(survey)
    if value is None:
        return Pixels(masked(image, mask), sample, keep_fill=keep_fill)
    others = sample.values[:, ~equals(sample.values, value)]
    if count_distinct(others, _classes(settings)) < _classes(settings):
        return Pixels(
            masked(image, mask), sample, keep_fill=True
        )  # flat classes: it is one of them

    image = _without_fill(image, value, everywhere=is_foreign(survey.values, value))
    rest = sampling.draw(image, mask, size, settings.random_state)[0]
    check_some(rest.values, image, mask)
    fill = {"value": value.tolist(), "share": float(equals(survey.values, value).mean())}
    return Pixels(masked(image, mask), rest, fill)


def _without_fill(image: Image, value: np.ndarray, *, everywhere: bool) -> Image:
    """Unless `everywhere`, pixels of this value that are not joined to the border are data."""

    def passable_in(cell: Window) -> np.ndarray:
        values, valid = image.read(cell)
        return equals(values, value) & valid

    def read(window: Window) -> Block:
        values, valid = image.read(window)
        return values, valid & ~equals(values, value)

    if everywhere:
        return replace(image, reader=read)
    return narrowed(image, flood_from_border(passable_in, cells_of(image), image.shape).remove_from)


def check_some(values: np.ndarray, image: Image, mask: Mask | None) -> None:
    if not values.size:
        where = (
            f" inside {mask.layer.name}; check the mask" if mask else "; check its no-data value"
        )
        raise InputError(f"{image.name} has no pixel with data in every channel{where}.")


def count_distinct(values: np.ndarray, enough: int) -> int:
    """The different pixels of (channels, pixels), counted only until there are `enough`."""
    for pixels in (values[:, :: values.shape[1] // (16 * enough) + 1], values):
        if (count := np.unique(pixels, axis=1).shape[1] if pixels.size else 0) >= enough:
            break
    return count


def _classes(settings: Settings) -> int:
    known = settings.n_clusters not in (None, "auto")
    return int(settings.n_clusters) if known else _UNKNOWN_CLASSES  # type: ignore[arg-type]


def _fill_value(survey: Survey) -> np.ndarray | None:
    value = find_fill(survey.borders, survey.values)
    if value is None or survey.inside.all():
        return value
    filled = equals(survey.values, value)
    stray = (filled & survey.inside).sum() < _STRAY_FILL * min(survey.inside.sum(), filled.sum())
    return None if stray else value


def learn_features(pixels: Pixels, settings: Settings) -> tuple[Features, Settings]:
    """Estimate all that is global, and so make the choices that were left open."""
    values, pairs = pixels.sample.values, pixels.sample.pairs()
    limits = _limits(values, pairs, settings)
    values, pairs = values[:, limits.within(values)], _pairs_within(limits, pairs)
    settings = settings.for_image(
        pixels.image,
        structured=bool(resemblance(pairs).any()),
        signed=bool(((values < 0).mean(axis=1) > _SIGNED).any()),
    )
    assert settings.scaling is not None
    centred = settings.distance != "spectral-angle"
    projection = fit_projection(
        limits, values, pairs, settings.scaling, settings.components, centred=centred
    )
    n_classes = _classes(settings) if settings.bias else None
    features = make_features(pixels, projection, n_classes, settings.random_state)
    return with_smoothing(
        features, features.sample.noise()
    ) if settings.smoothing else features, settings


def _limits(values: np.ndarray, pairs: np.ndarray, settings: Settings) -> Projection:
    """The fence around ordinary values, unless what lies beyond it is what the user is after."""
    limits = fenced(values)
    ordinary = limits.within(values)
    if settings.keep_outliers or settings.train or settings.distance == "spectral-angle":
        return identity(len(values))
    if ordinary.all():
        return limits
    too_few = count_distinct(values[:, ordinary], _classes(settings)) < _classes(settings)
    on_blank = not resemblance(_pairs_within(limits, pairs)).any()
    objects_on_blank = on_blank and resemblance(pairs).max() > _COMPACT
    return identity(len(values)) if too_few or objects_on_blank else limits


def _pairs_within(limits: Projection, pairs: np.ndarray) -> np.ndarray:
    return pairs[:, :, limits.within(pairs[0]) & limits.within(pairs[1])]


def make_features(
    pixels: Pixels, projection: Projection | None, bias_classes: int | None, seed: int
) -> Features:
    """Features under a projection that is known; with `bias_classes`, after fitting a field."""
    sample = pixels.sample
    if projection is None:
        every = np.ones(sample.values.shape[1], bool)
        return Features(pixels, None, None, None, pixels.image, pixels.image, sample, every)
    field = _field(pixels.image, projection, bias_classes, seed) if bias_classes else None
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


def _field(image: Image, limits: Projection, n_classes: int, seed: int) -> BiasField | None:
    values, valid = image.read()
    ordinary = valid.copy(order="K")
    for channel, low, high in zip(values, limits.low, limits.high, strict=True):
        ordinary &= channel >= low
        ordinary &= channel <= high
    field = estimate_bias(turned(values), ordinary.T, n_classes, random_state=seed)
    if not field.coefficients.any():
        return None
    log.debug(
        "Found a bias field, of gain %s.", np.round(field.to_dict()["gain_range"], 2).tolist()
    )
    return field
