"""From pixels to maps: a pure function of the model and one window with its halo."""

from dataclasses import replace
from functools import partial

import numpy as np

from fcmseg.core.projection import Projection
from fcmseg.core.threads import spans
from fcmseg.io.image import Block, Image
from fcmseg.jobs.maps import Maps, label_dtype
from fcmseg.jobs.segmenting.model import ImageModel, memberships
from fcmseg.jobs.segmenting.pixels import cells_of, is_scene
from fcmseg.spatial import smoothing
from fcmseg.spatial.bias import BiasField
from fcmseg.spatial.neighbourhood import radii, with_neighbours
from fcmseg.spatial.windows import HaloReader, Window, shape_of, with_halo

_MOST_READ = 2**23  # values of a hyperspectral scene that are read at once
_HELD_ROW = 112 * 2**20  # bytes of features kept for halos; a wider scene reads some tiles twice


def turned(array: np.ndarray) -> np.ndarray:
    """(channels, *shape) with its spatial axes reversed, which puts a NIfTI volume in C order."""
    return array.transpose(0, *range(array.ndim - 1, 0, -1))


def features_of(pixels: Image, projection: Projection | None, field: BiasField | None) -> Image:
    """Each pixel on its own: without the bias field, which lies on `turned` axes, and projected."""
    if projection is None:
        return pixels

    def read(window: Window) -> Block:
        values, valid = pixels.read(window)
        if field is not None:
            values = turned(field.correct(turned(values), window[::-1]))
        return projection.apply(values), valid

    def read_in_strips(window: Window) -> Block:
        rows, columns = window
        block = (pixels.block_shape or (1,))[0]
        height = max(1, _MOST_READ // (pixels.n_channels * shape_of(window)[1] * block)) * block
        strips = spans(rows.stop - rows.start, height)
        parts = [read((slice(rows.start + s.start, rows.start + s.stop), columns)) for s in strips]
        return np.concatenate([p[0] for p in parts], 1), np.concatenate([p[1] for p in parts])

    if projection.axes is None:
        return replace(pixels, dtype=np.dtype(np.float32), reader=read)
    names = tuple(f"component {number + 1}" for number in range(projection.n_features))
    reader = read_in_strips if is_scene(pixels) else read
    return replace(pixels, dtype=np.dtype(np.float32), reader=reader, channel_names=names)


def smoothed(features: Image, noise: np.ndarray | None) -> Image:
    """`features` without their noise. A volume of one window is worked out once, and kept."""
    if noise is None:
        return features
    smooth = replace(features, reader=partial(_read_smoothed, features, noise))
    if len(cells_of(smooth)) == 1:
        smooth.hold()
    return smooth


def _read_smoothed(features: Image, noise: np.ndarray, window: Window) -> Block:
    outer, inner = with_halo(window, smoothing.HALO, features.shape)
    values, valid = features.read(outer)
    return smoothing.smooth(values, valid, noise, features.grid.spacing)[:, *inner], valid[inner]


class Labeller:
    """The maps of any window. They are quickest to get in the order of `windows`."""

    def __init__(self, model: ImageModel, features: Image, smooth: Image, size: int) -> None:
        """`smooth` is `smoothed(features)`, which the fit may have worked out already."""
        self._model, self._features = model, smooth
        self._codes = np.array(
            [*(one.code for one in model.classes), 0], label_dtype(model.classes)
        )
        self.windows = cells_of(features)
        if is_scene(features):
            halo = model.neighbourhood + (0 if model.smoothing is None else smoothing.HALO)
            panel = max(2, _HELD_ROW // (size * size * (4 * features.n_channels + 1)))
            reader = HaloReader(features.read, features.shape, size, halo, panel)
            self.windows = reader.windows
            if halo and len(self.windows) > 1:
                self._features = smoothed(replace(features, reader=reader), model.smoothing)

    def __call__(self, window: Window) -> Maps:
        model, grid = self._model, self._features.grid
        outer, inner = with_halo(window, model.neighbourhood, grid.shape)
        values, valid = self._features.read(outer)
        shown = values[:, *inner]
        reach = radii(model.neighbourhood, grid.spacing)
        flip = abs(valid.strides[0]) < abs(valid.strides[-1])  # to run along memory
        if flip:
            values, valid, inner, reach = turned(values), valid.T, inner[::-1], reach[::-1]
        samples = values.reshape(len(values), -1).T
        shares, best = memberships(model.clusters, model.mixed, samples, valid.ravel())
        shares, best = shares.reshape(-1, *valid.shape), best.reshape(valid.shape)
        if model.neighbourhood:
            shares, best = with_neighbours(shares, reach, inner)
        labels = self._coded(best)
        return Maps(turned(shares), labels.T, shown) if flip else Maps(shares, labels, shown)

    def _coded(self, best: np.ndarray) -> np.ndarray:
        if self._codes[:-1].tolist() == list(range(1, len(self._codes))):  # no look-up needed
            labels = best.astype(self._codes.dtype)
            labels += 1
            return labels
        return self._codes[best]
