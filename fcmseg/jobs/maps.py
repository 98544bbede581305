"""The classes of a result, and its maps in one window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


class Maps(NamedTuple):
    """Both are 0 outside the mask and where there is no data."""

    probabilities: np.ndarray  # float32, (classes, *window)
    labels: np.ndarray  # class codes, (*window)
    values: np.ndarray | None = None  # the image's own, where passing them on saves a second read


MapSource = Callable[[Window], Maps]


def held(probabilities: np.ndarray, labels: np.ndarray) -> MapSource:
    """The source of maps that are already in memory."""
    return partial(_cut, probabilities, labels)


def label_dtype(classes: Sequence[Class]) -> np.dtype:
    return np.min_scalar_type(max(one.code for one in classes))


def _cut(probabilities: np.ndarray, labels: np.ndarray, window: Window) -> Maps:
    return Maps(probabilities[:, *window], labels[window])
