"""Scoring probability maps."""

from collections.abc import Callable

import numpy as np

from fcmseg.core.threads import thread_map
from fcmseg.errors import InputError
from fcmseg.io.grid import Window
from fcmseg.io.image import Block, Image, numbered
from fcmseg.io.labels import read_labels
from fcmseg.io.load import Source
from fcmseg.jobs.scoring.inputs import on_one_grid, strip_windows
from fcmseg.metrics.overlap import ratio, soft_overlap

# How far past 0 or 1 a probability may lie, as it does after interpolation or 8-bit scaling.
_OVERSHOOT = 0.05
# A map of whole numbers that peaks in this range stores probabilities as bytes, 0 to 255.
_BYTE_PEAKS = range(251, 256)


def soft_dice(predicted: Source, reference: Source, *, resample: bool = False) -> dict[str, float]:
    """{map's name: 2 sum(min(p, r)) / (sum(p) + sum(r))}, which is 1 for equal maps.

    Parameters
    ----------
    predicted
        One probability map, an image with a band for each class, or a list of maps.
    reference
        As many maps in the same order, or labels whose codes 1, 2, ... stand for them.
    resample
        Put the prediction on the reference's grid if they differ, instead of refusing.
    """
    sources = {"the reference": reference, "the prediction": predicted}
    reference, predicted = on_one_grid(sources, resample=resample, labels=False)
    windows = strip_windows(reference, predicted)
    read_predicted = _map_reader(predicted, windows)
    if reference.n_channels == predicted.n_channels:
        read_reference = _map_reader(reference, windows)
    elif reference.n_channels == 1:
        read_reference = _label_reader(reference, predicted.n_channels)
    else:
        raise InputError(
            f"{predicted.name} has {predicted.n_channels} maps but {reference.name} has "
            f"{reference.n_channels}; give a map of each class in both."
        )

    def sums(window: Window) -> list[np.ndarray]:
        truths, scored = read_reference(window)
        maps = zip(read_predicted(window)[0], truths, strict=True)
        return [soft_overlap(guess * scored, truth) for guess, truth in maps]

    totals = np.sum(thread_map(sums, windows), axis=0).tolist()
    values = [ratio(2 * shared, guessed + true) for guessed, true, shared in totals]
    names = predicted.channel_names
    if len(set(names)) < len(names):
        names = numbered(len(names))
    return dict(zip(names, values, strict=True))


def _map_reader(image: Image, windows: list[Window]) -> Callable[[Window], Block]:
    """Reads the maps from 0 to 1, with 0 where they have no data."""

    def stored(window: Window) -> Block:
        values, valid = image.read(window)
        return np.where(valid, values, 0), valid

    def read(window: Window) -> Block:
        values, valid = stored(window)
        low, high = float(values.min()) / scale, float(values.max()) / scale
        if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
            raise InputError(
                f"{image.name} holds {high if high > 1 + _OVERSHOOT else low:.4g}, which is no "
                "probability; give a map from 0 to 1, or of bytes from 0 to 255."
            )
        return (values / np.float32(scale)).clip(0, 1), valid

    scale = 1
    if image.dtype.kind != "f":
        peak = max(thread_map(lambda window: int(stored(window)[0].max()), windows))
        scale = 255 if peak in _BYTE_PEAKS else 1
    return read


def _label_reader(image: Image, n_classes: int) -> Callable[[Window], Block]:
    def read(window: Window) -> Block:
        labels, valid = read_labels(image, window)
        if (stray := labels[(labels < 0) | (labels > n_classes)]).size:
            raise InputError(
                f"{image.name} holds the label {stray[0]}, but the prediction has maps for 1 to "
                f"{n_classes}; number the labels in the order of the maps."
            )
        return np.array([labels == code for code in range(1, n_classes + 1)]), valid

    return read
