"""Constants that stand for no data, such as around a stripped brain or beyond a swath's edge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fcmseg.core.projection import percentiles
from fcmseg.io.image import Block, Image
from fcmseg.jobs.segmenting.pixels import cells_of, is_scene, narrowed
from fcmseg.jobs.segmenting.sampling import Survey
from fcmseg.spatial.flood import flood_from_border
from fcmseg.spatial.windows import Window

Fill = dict[int, Any]  # the value that it has in each of some channels

_LEAST_BORDER = 0.01  # share of the border that a fill covers
_LEAST_RUNS = 8  # border pixels
# Share of its border pixels whose next one is the same. Noise clipped at a floor has about half.
_SOLID = 0.8
_SPIKE = 5  # times as common as the nearest other values: a flat stretch of real data is not
_NEAR, _HARDLY = 0.03, 0.002  # shares of the data's range, and of its pixels
_MOST_COMPARED = 512
_FEWEST_LEVELS = 32  # of a measured channel; with fewer, its constants are categories
_RAGGED = 0.05  # share of a scene by which one band may end early; more is a sea clipped to 0
_CODES, _HUGE = (-9999, -32767, -32768), 1e36  # what programs write for no data
# Under this share, both of the mask and of the fill, what a mask keeps of a fill is meant to stay.
_STRAY = 0.02


def find_fills(image: Image, survey: Survey) -> list[Fill]:
    """The fill of all channels, if there is one, and then those of single channels."""
    channels = range(image.n_channels)
    joint = _on_border(survey, survey.values, channels)
    fills = [joint] if joint else []
    rest = outside(survey.values, fills)
    is_picture = is_scene(image) and not image.grid.crs  # whose flat colours are no fills
    for channel in channels if rest.size else ():
        own = _code(rest, channel)
        if not own and len(channels) > 1 and not is_picture:
            own = _ragged_edge(rest, channel, joint) or _own_fill(survey, rest, channel)
        fills += [own] if own else []
    return [fill for fill in fills if not _is_stray(fill, survey)]


def _covered(values: np.ndarray, fills: Sequence[Fill]) -> np.ndarray:
    """Where (channels, ...) holds any of the fills."""
    found = np.zeros_like(values[0], bool)
    for fill in fills:
        found |= _equals(values, fill)
    return found


def without(image: Image, fills: Sequence[Fill], sample: np.ndarray) -> Image:
    """A fill that real data comes near counts only where it is joined to the border."""
    rest = outside(sample, fills)
    foreign = [fill for fill in fills if _is_foreign(rest, fill)]

    def passable_in(cell: Window) -> np.ndarray:
        values, valid = image.read(cell)
        return _covered(values, fills) & valid

    def read(window: Window) -> Block:
        values, valid = image.read(window)
        return values, valid & ~_covered(values, foreign)

    cleared = replace(image, reader=read) if foreign else image
    if len(foreign) == len(fills):
        return cleared
    flooded = flood_from_border(passable_in, cells_of(image), image.shape)
    return narrowed(cleared, flooded.remove_from)


def describe(fills: Sequence[Fill], sample: np.ndarray) -> dict[str, Any]:
    by_channel = {c: value.item() for fill in reversed(fills) for c, value in fill.items()}
    values = [by_channel.get(channel) for channel in range(len(sample))]
    return {"value": values, "share": float(_covered(sample, fills).mean())}


def outside(sample: np.ndarray, fills: Sequence[Fill]) -> np.ndarray:
    return sample.compress(~_covered(sample, fills), axis=1) if fills else sample


def _on_border(survey: Survey, sample: np.ndarray, channels: Sequence[int]) -> Fill:
    """The values in these channels that fill part of the border; empty if none do."""
    border = survey.border[channels]
    repeated = border[:, 1:][:, (border[:, 1:] == border[:, :-1]).all(axis=0)]
    least = max(_LEAST_RUNS, _LEAST_BORDER * border.shape[1])
    if repeated.shape[1] < least:
        return {}
    some = repeated[:, :: repeated.shape[1] // _MOST_COMPARED + 1]
    value = np.array(Counter(map(tuple, some.T.tolist())).most_common(1)[0][0], some.dtype)[:, None]
    runs, all_over = (np.count_nonzero((part == value).all(axis=0)) for part in (repeated, border))
    fill = dict(zip(channels, value.flat, strict=True))
    return fill if runs >= max(least, _SOLID * all_over) and _stands_out(sample, fill) else {}


def _code(sample: np.ndarray, channel: int) -> Fill:
    """A no-data code that the file does not declare. It need not touch the border."""
    for value in (sample[channel].min(), sample[channel].max()):
        fill = {channel: value}
        if (float(value) in _CODES or abs(float(value)) > _HUGE) and _is_apart(sample, fill):
            return fill
    return {}


def _ragged_edge(sample: np.ndarray, channel: int, joint: Fill) -> Fill:
    """A satellite's bands do not all end at the same pixel."""
    if len(set(joint.values())) != 1 or sample[channel].min() != joint[channel]:
        return {}
    return {channel: joint[channel]} if np.mean(sample[channel] == joint[channel]) < _RAGGED else {}


def _own_fill(survey: Survey, sample: np.ndarray, channel: int) -> Fill:
    """Such as the padding of a CT, where the MR image beside it has data."""
    fill = _on_border(survey, sample, [channel])
    return fill if fill and _is_apart(sample, fill) else {}


def _is_apart(sample: np.ndarray, fill: Fill) -> bool:
    """Whether a fill of one channel occurs, far from the measurements in that channel."""
    (channel,), rest = fill, outside(sample, [fill])
    measured = rest.size < sample.size and len(np.unique(rest[channel])) >= _FEWEST_LEVELS
    return measured and _is_foreign(rest, fill)


def _is_foreign(others: np.ndarray, fill: Fill) -> bool:
    """Whether real data hardly comes near the fill, so that it is one wherever it occurs."""
    others = others[list(fill)]
    low, high = percentiles(others, (1, 99))[..., None]
    near = np.abs(others - np.array([*fill.values()], float)[:, None]) <= _NEAR * (high - low)
    return bool(near.all(axis=0).mean() < _HARDLY)


def _stands_out(sample: np.ndarray, fill: Fill) -> bool:
    """Whether in some channel the value is far from the rest, or far commoner than the next."""
    filled = _equals(sample, fill)
    if filled.all():
        return False
    for channel, value in fill.items():
        levels, counts = np.unique(sample[channel, ~filled], return_counts=True)
        gaps = np.abs(levels.astype(np.float64) - float(value))
        step = np.median(np.diff(levels.astype(np.float64))) if len(levels) > 1 else 0
        if np.count_nonzero(filled) >= _SPIKE * counts[gaps <= 1.5 * step].max(initial=0):
            return True
    return False


def _is_stray(fill: Fill, survey: Survey) -> bool:
    filled, inside = _equals(survey.values, fill), survey.inside
    return not inside.all() and (filled & inside).sum() < _STRAY * min(inside.sum(), filled.sum())


def _equals(values: np.ndarray, fill: Fill) -> np.ndarray:
    (channel, value), *others = fill.items()
    same = values[channel] == value
    for channel, value in others:
        if not same.any():
            break
        same &= values[channel] == value
    return same
