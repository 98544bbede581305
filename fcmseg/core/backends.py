"""Where the samples lie decides who makes the passes over them."""

import sys
from functools import partial
from typing import Any, Literal, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from fcmseg.core import labelling
from fcmseg.core.cuda import CudaSamples
from fcmseg.core.dask import DaskSamples
from fcmseg.core.frame import Frame
from fcmseg.core.kernels import Doubles
from fcmseg.core.model import Model
from fcmseg.core.sums import Chunk, MemorySource, Source, StreamSource
from fcmseg.core.threads import spans
from fcmseg.errors import OptionError

Device = Literal["cpu", "cuda"]

_STREAMED_VALUES = 2**24  # per chunk of a memory-mapped file: 64 MB as float32


class Samples(Protocol):
    """A (samples, features) array, wherever it lies."""

    device: str
    shape: tuple[int, ...]

    def rows(self, index: slice | NDArray[np.intp]) -> Doubles:
        """Some rows, in host memory. An array of indices is sorted."""

    def source(self, frame: Frame, weights: Doubles | None) -> Source: ...

    def label(self, model: Model) -> tuple[Any, Any]:
        """Memberships, (classes, samples), and labels, as the kind of array that came in."""


class HostSamples:
    device = "cpu"

    def __init__(self, array: NDArray[Any]) -> None:
        self.array, self.shape = array, array.shape

    def rows(self, index: slice | NDArray[np.intp]) -> Doubles:
        return np.asarray(self.array[index], np.float64)

    def source(self, frame: Frame, weights: Doubles | None) -> Source:
        if _is_mapped(self.array) and self.array.size > _STREAMED_VALUES:
            return StreamSource(partial(self._chunks, weights), frame)
        return MemorySource(self.array, frame, weights)

    def label(self, model: Model) -> tuple[Any, Any]:
        return labelling.label(model, self.array)

    def _chunks(self, weights: Doubles | None) -> list[Chunk]:
        cuts = spans(self.shape[0], max(1, _STREAMED_VALUES // self.shape[1]))
        return [(self.array[cut], None if weights is None else weights[cut]) for cut in cuts]


def is_dask(array: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(array, module.Array)


def is_on_gpu(array: Any) -> bool:
    # Asking a tensor for its interface raises while it tracks gradients.
    return getattr(array, "is_cuda", False) is True or hasattr(array, "__cuda_array_interface__")


def on_host(array: Any) -> Any:
    """A copy in host memory of a vector or matrix on the GPU. Anything else as it is."""
    if not is_on_gpu(array):
        return array
    return CudaSamples(array.reshape(len(array), -1)).rows(slice(None)).reshape(array.shape)


def place(array: Any, device: Device = "cpu") -> Samples:
    """Hand the array to the backend for `device`. What was placed before is returned as it is."""
    if isinstance(array, HostSamples | CudaSamples | DaskSamples):
        return array
    if device not in get_args(Device):
        raise OptionError(f"device must be 'cpu' or 'cuda', not {device!r}.")
    if is_dask(array):
        if device == "cuda":
            raise OptionError("A Dask array is fitted on its workers' CPUs; use the device 'cpu'.")
        return DaskSamples(array)
    return CudaSamples(array) if device == "cuda" or is_on_gpu(array) else HostSamples(array)


def _is_mapped(array: Any) -> bool:
    """Validation strips the memmap class, but the map stays behind the view."""
    return isinstance(array, np.memmap) or (
        isinstance(array, np.ndarray) and _is_mapped(array.base)
    )
