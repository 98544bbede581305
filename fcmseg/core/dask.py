"""Samples in a Dask array: each chunk gives its sums where it lies, and the sums are added here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from importlib.util import find_spec
from itertools import accumulate, pairwise
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcmseg.core.frame import Frame
from fcmseg.core.kernels import Doubles
from fcmseg.core.labelling import label
from fcmseg.core.model import Model
from fcmseg.core.sums import NOT_FINITE, MemorySource, Sums
from fcmseg.core.threads import thread_limit
from fcmseg.errors import InputError, UnavailableError


def require_dask() -> None:
    if not (find_spec("dask") and find_spec("distributed")):
        raise UnavailableError(
            'Dask is not installed; run `pip install ".[dask]"` in a clone of fcmseg.'
        )


class DaskSamples:
    device = "dask"

    def __init__(self, array: Any) -> None:
        if np.isnan(array.shape).any():  # as after a filter, or from a DataFrame
            array = array.copy().compute_chunk_sizes()
        self._array = array.rechunk({1: -1})
        self.shape: tuple[int, ...] = array.shape

    def rows(self, index: slice | NDArray[np.intp]) -> Doubles:
        return np.asarray(self._array[index].compute(), np.float64)

    def source(self, frame: Frame, weights: Doubles | None) -> "DaskSource":
        import dask

        ends = pairwise(accumulate(self._array.chunks[0], initial=0))
        parts = [
            dask.delayed(_alone)(
                MemorySource, chunk, frame, None if weights is None else weights[a:b]
            )
            for chunk, (a, b) in zip(self._array.to_delayed().ravel(), ends, strict=True)
            if b > a
        ]
        # A cluster keeps the packed chunks, spills them, and remakes those of a lost worker. A
        # local scheduler could only hold them all, so there each pass reads the array again.
        on_cluster = hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler")
        return DaskSource(dask.persist(*parts) if on_cluster else tuple(parts), frame)

    def label(self, model: Model) -> tuple[Any, Any]:
        """Lazy, like the input."""
        memberships = self._array.map_blocks(
            _memberships,
            model.to_dict(),
            chunks=(self._array.chunks[0], (model.n_classes,)),
            meta=np.empty((0, 0), np.float32),
        )
        return memberships.T, memberships.argmax(axis=1).astype(np.int32)


@dataclass(frozen=True)
class DaskSource:
    parts: tuple[Any, ...]
    frame: Frame

    def sums(self, model: Model) -> Sums:
        import dask

        shared = dask.delayed(model, traverse=False)
        tasks = [dask.delayed(_alone)(MemorySource.sums, part, shared) for part in self.parts]
        return reduce(add, dask.compute(*tasks))


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with thread_limit(1):  # Dask has given each core a task
        return function(*arguments)


def _memberships(chunk: NDArray[Any], model: dict[str, Any]) -> NDArray[np.float32]:
    if not np.isfinite(chunk).all():
        raise InputError(NOT_FINITE)
    return _alone(label, Model.from_dict(model), chunk)[0].T
