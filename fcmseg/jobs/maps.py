"""The classes of a result, and its maps in one window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fcmseg.spatial.windows import Window

NOISE_KEY = "noise"


@dataclass(frozen=True)
class Class:
    """`code` is the class's value in the labels, `key` its part of a file name."""

    code: int
    key: str
    name: str

    @classmethod
    def numbered(cls, code: int, name: str | None = None) -> "Class":
        return cls(code, str(code), name or f"class {code}")

    def renamed(self, name: str | None) -> "Class":
        return replace(self, name=name or self.name)


class Maps(NamedTuple):
    """Both are 0 outside the mask and where there is no data."""

    probabilities: np.ndarray  # float32, (classes, *window)
    labels: np.ndarray  # class codes, (*window)
    values: np.ndarray | None = None  # what a scene's picture shows, which saves a second read


MapSource = Callable[[Window], Maps]


def held(
    probabilities: np.ndarray, labels: np.ndarray, values: np.ndarray | None = None
) -> MapSource:
    """The source of maps that are already in memory."""
    return partial(_cut, Maps(probabilities, labels, values))


def label_dtype(classes: Sequence[Class]) -> np.dtype:
    return np.min_scalar_type(max(one.code for one in classes))


def _cut(maps: Maps, window: Window) -> Maps:
    values = None if maps.values is None else maps.values[:, *window]
    return Maps(maps.probabilities[:, *window], maps.labels[window], values)
