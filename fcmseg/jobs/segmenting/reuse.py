"""Applying a saved model to another image, once it is clear that the image suits it."""

from dataclasses import replace

import numpy as np

from fcmseg.core.projection import identity
from fcmseg.errors import InputError
from fcmseg.io.image import Image, numbered
from fcmseg.jobs.bands import listed, plain_names
from fcmseg.jobs.segmenting import learning
from fcmseg.jobs.segmenting.learning import Learned
from fcmseg.jobs.segmenting.model import ImageModel
from fcmseg.jobs.segmenting.preparing import Features, Pixels, make_features, with_smoothing
from fcmseg.jobs.segmenting.settings import Settings

# Shares of the pixels that lie beyond the reach of every class. Of the fitted image, 1 % do.
_DOUBTFUL, _FOREIGN = 0.1, 0.6
# A shift counts from this share of the centres' spread, if undoing it brings the pixels this many
# times nearer to them. Lower values refuse more of the honest changes between dates.
_LARGE_SHIFT, _BETTER = 0.3, 1.6
_COMPARED = 2**13  # pixels
_SHRUNKEN = 20  # times smaller than the model's, values are in other units and not just dark


def bands_for(
    model: ImageModel, image: Image, chosen: tuple[int, ...] | None
) -> tuple[int, ...] | None:
    """The bands of `image` that the model needs. The user's own choice vouches for their names."""
    needed = [model.channels[band] for band in model.bands or range(len(model.channels))]
    bands = chosen or (model.bands if image.n_channels == len(model.channels) else None)
    offered = [image.channel_names[band] for band in bands or range(image.n_channels)]
    named = not chosen and all(n != numbered(len(n)) for n in (model.channels, image.channel_names))
    if len(offered) != len(needed) or (named and plain_names(offered) != plain_names(needed)):
        raise InputError(
            f"the model needs {len(needed)} bands ({listed(needed)}) but {image.name} gives "
            f"{len(offered)} ({listed(offered)}); pick the same ones, in order, with --bands."
        )
    return bands


def reuse(
    model: ImageModel, pixels: Pixels, settings: Settings, adapt: bool | None
) -> tuple[Features, Learned]:
    """With `adapt` None, an image that does not suit the model is refused; with False, labelled."""
    n_clusters = len(model.centers)
    projection = model.projection
    line = _matching_line(model.quantiles, _quantiles(pixels))
    if adapt:
        projection = (projection or identity(pixels.image.n_channels)).following(*line)
    features = make_features(
        pixels, projection, n_clusters * bool(settings.bias), settings.random_state
    )
    remeasure = adapt and model.smoothing is not None
    features = with_smoothing(features, features.sample.noise() if remeasure else model.smoothing)
    classes = model.classes[:n_clusters]
    if not adapt:
        share, doubts = _check_fit(model, features, refuse=adapt is None)
        details = {"reuse": {"adapted": False, "share_beyond_reach": share}}
        return features, Learned(model.clusters, classes, model.centers, details, doubts=doubts)
    if model.trained:  # an unguided fit would take the classes away from what their names say
        centers = line[0] + line[1] * model.centers
        return features, Learned(model.clusters, classes, centers, {"reuse": {"adapted": True}})
    found = learning.refit(model.clusters, features, settings, mixed=model.mixed)
    centers = learning.own_centers(found.model, features, mixed=model.mixed)
    record = {"reuse": {"adapted": True}, "convergence": learning.convergence(found)}
    return features, Learned(found.model, classes, centers, record, found.warnings, found.device)


def settings_of(model: ImageModel, settings: Settings) -> Settings:
    """The settings that the model brings, under those that the user may change."""
    radius, bias = settings.neighbourhood, settings.bias
    return replace(
        settings,
        distance=model.clusters.distance,
        noise=model.clusters.noise_distance is not None,
        mixed=model.mixed,
        smoothing=model.smoothing is not None,
        neighbourhood=model.neighbourhood if radius is None else radius,
        bias=model.bias if bias is None else bias,
    )


def _quantiles(pixels: Pixels) -> np.ndarray:
    return learning.quantiles(pixels.sample.values.T)


def _matching_line(before: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each band, the offset and slope that take the model's quantiles to this image's."""
    was, has = before[2] - before[0], now[2] - now[0]
    slope = np.divide(has, was, out=np.ones(len(was)), where=(was > 0) & (has > 0))
    return (now - slope * before).mean(axis=0), slope


def _check_fit(model: ImageModel, features: Features, *, refuse: bool) -> tuple[float, list[str]]:
    owner, distance = learning.nearest_centers(model.clusters, features.sample.values.T)
    share = float(np.mean(distance > model.reach[owner]))
    before, now = model.quantiles, _quantiles(features.pixels)
    displaced = _is_displaced(model, features.pixels.sample.values, now)
    if share < _DOUBTFUL and not displaced:
        return share, []
    band = int(np.argmax(np.abs(now[1] - before[1]) / (np.ptp(before, axis=0) + 1e-300)))
    image = features.pixels.image
    finding = (
        f"band {image.channel_names[band]} lies from {now[0, band]:.4g} to {now[2, band]:.4g} "
        f"where the model's lay from {before[0, band]:.4g} to {before[2, band]:.4g}"
    )
    if share >= _DOUBTFUL:
        finding = f"{share:.0%} of its pixels fit no class, and {finding}"
    if refuse and (displaced or share > _FOREIGN):
        raise InputError(
            f"{image.name} is far from what the model was fitted on: {finding}. Check its units "
            "and offset and mask any cloud, or pass --adapt to move the centres to it."
        )
    return share, [f"The image differs from what the model was fitted on: {finding}."]


def _is_displaced(model: ImageModel, values: np.ndarray, now: np.ndarray) -> bool:
    """Whether undoing a large change of units or offset would make the classes fit much better.

    Shifted pixels often land on another class, and so within reach. A tile that merely holds other
    shares of the classes does not fit better for being shifted or stretched.
    """
    before, values = model.quantiles, values[:, :: values.shape[1] // _COMPARED + 1]
    if model.clusters.distance != "spectral-angle" and (
        _SHRUNKEN * np.abs(now).max() < np.abs(before).max()
    ):
        return True

    def project(pixels: np.ndarray) -> np.ndarray:
        return (model.projection.apply(pixels) if model.projection else pixels).astype(np.float64)

    def misfit(features: np.ndarray) -> float:
        return float(np.percentile(learning.nearest_centers(model.clusters, features.T)[1], 60))

    as_is, spread = project(values), np.linalg.norm(model.clusters.centers.std(axis=0))
    for offset, slope in (_matching_line(before, now), (now[0] - before[0], np.ones(len(values)))):
        undone = project((values - offset[:, None]) / slope[:, None])
        moved = np.median(np.linalg.norm(undone - as_is, axis=0))
        if moved > _LARGE_SHIFT * spread and misfit(as_is) > _BETTER * misfit(undone):
            return True
    return False
