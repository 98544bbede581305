"""Samples on an NVIDIA card: one more source of sums for the same solver."""

import math
import sys
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcmseg.core.frame import Frame, Terms, exact_float, unit_length
from fcmseg.core.kernels import Doubles
from fcmseg.core.model import Model
from fcmseg.core.sums import NOT_FINITE, Sums
from fcmseg.errors import InputError, OptionError, UnavailableError

# Eight blocks for each multiprocessor of an H100. More would only lengthen the final reduction.
_MOST_BLOCKS = 1056
_OUT_OF_MEMORY = 2  # the driver's error code


def require_cuda() -> None:
    if not find_spec("numba_cuda"):
        raise UnavailableError(
            'CUDA support is not installed; run `pip install ".[cuda]"` in a clone of fcmseg, '
            "or use the device 'cpu'."
        )
    from numba import cuda

    if not cuda.is_available():
        raise UnavailableError(
            "No NVIDIA card with a working driver was found; check `nvidia-smi`, or use the "
            "device 'cpu'."
        )


class CudaSamples:
    """A host array goes to the card once. One that is there already is used in place."""

    device = "cuda"

    def __init__(self, array: Any) -> None:
        require_cuda()
        from numba import cuda

        self._given, self.shape = array, tuple(array.shape)
        self._on_host = isinstance(array, np.ndarray)
        self._array: Any = None
        self._scaled = False
        if not self._on_host:
            self._array = cuda.as_cuda_array(array.detach() if hasattr(array, "detach") else array)
            cuda.synchronize()  # a tensor does not say which stream may still be writing it

    def rows(self, index: slice | NDArray[np.intp]) -> Doubles:
        if self._on_host:
            return np.asarray(self._given[index], np.float64)
        from fcmseg.core.cuda_kernels import gather

        wanted = np.arange(*index.indices(self.shape[0])) if isinstance(index, slice) else index
        out = _allocate((len(wanted), self.shape[1]), np.float64)
        _launch(gather, len(wanted), self._array, _upload(wanted), out)
        return out.copy_to_host()

    def source(self, frame: Frame, weights: Doubles | None) -> "CudaSource":
        return CudaSource(self._on_card(frame), frame, weights)

    def label(self, model: Model) -> tuple[Any, Any]:
        frame = Frame.of(model)
        memberships, labels = self.source(frame, None).label(model)
        return self._as_given(memberships), self._as_given(labels)

    def _on_card(self, frame: Frame) -> Any:
        if frame.angular and not self._scaled:  # scaling to length 1 has no GPU form
            self._array = _upload(unit_length(self.rows(slice(None))).astype(np.float32))
            self._scaled = True
        elif self._array is None:
            self._array = _upload(np.ascontiguousarray(self._given, exact_float(self._given.dtype)))
        return self._array

    def _as_given(self, result: Any) -> Any:
        if self._on_host:
            return result.copy_to_host()
        library = sys.modules[type(self._given).__module__.partition(".")[0]]
        if library.__name__ == "torch":
            return library.as_tensor(result, device=self._given.device)
        return library.asarray(result) if library.__name__ == "cupy" else result


class CudaSource:
    def __init__(self, samples: Any, frame: Frame, weights: Doubles | None) -> None:
        self._samples = samples
        # Kernels subtract in the samples' own precision, so the origin must be exact in it.
        shift = np.append(frame.origin, 1 / frame.scale).astype(exact_float(samples.dtype))
        self.frame = Frame(shift[:-1].astype(np.float64), frame.scale, frame.angular)
        self._shift = _upload(shift)
        self._heaviest = 1.0 if weights is None else float(weights.max())
        scaled = np.empty(0) if weights is None else weights / self._heaviest
        self._weights = _upload(scaled.astype(np.float32))

    def sums(self, model: Model) -> Sums:
        terms = self.frame.terms(model)
        shape, kernels, flat = _prepare(terms)
        k, d = terms.centers.shape
        table = _upload(np.zeros((k + 1, shape.n_columns)))
        arguments = self._samples, self._weights, self._shift, flat, table
        _launch(kernels.add_sums, len(self._samples), *arguments)
        rows = table.copy_to_host()
        if not np.isfinite(rows).all():
            raise InputError(NOT_FINITE)
        scatter = rows[:k, 1 + d :].reshape(k, d, d) if shape.shaped else None
        summed = Sums(float(rows[k, 0]), rows[:k, 0], rows[:k, 1 : 1 + d], scatter)
        return summed.in_data_units(self.frame, model, terms, self._heaviest)

    def label(self, model: Model) -> tuple[Any, Any]:
        _, kernels, flat = _prepare(self.frame.terms(model))
        n_samples, spoilt = len(self._samples), _upload(np.zeros(1, np.int32))
        out = _allocate((model.n_classes, n_samples), np.float32), _allocate((n_samples,), np.int32)
        arguments = self._samples, self._shift, flat, *out, spoilt
        _launch(kernels.write_memberships, n_samples, *arguments)
        if spoilt.copy_to_host()[0]:  # which also waits for the kernel
            raise InputError(NOT_FINITE)
        return out


def _prepare(terms: Terms) -> tuple[Any, Any, Any]:
    from fcmseg.core import cuda_kernels

    shape = cuda_kernels.Shape.of(terms)
    if shape.n_classes > cuda_kernels.MOST_CLASSES:
        raise OptionError(
            f"A GPU fit has at most {cuda_kernels.MOST_CLASSES} classes, not {shape.n_classes}; "
            "use the device 'cpu'."
        )
    if shape.n_clusters * shape.n_columns > cuda_kernels.MOST_SUMS:
        raise OptionError(
            f"{shape.n_clusters} clusters of {shape.n_features} features need more sums than a GPU "
            "fit can hold; reduce the features, or use the device 'cpu'."
        )
    kernels = cuda_kernels.kernels_for(shape, cuda_kernels.THREADS)
    return shape, kernels, _upload(cuda_kernels.flatten(terms))


def _launch(kernel: Any, n_items: int, *arguments: Any) -> None:
    from fcmseg.core.cuda_kernels import THREADS

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # small data cannot fill the card
        kernel[min(-(-n_items // THREADS), _MOST_BLOCKS), THREADS](*arguments)


def _allocate(shape: tuple[int, ...], dtype: Any) -> Any:
    from numba import cuda
    from numba.cuda.cudadrv.driver import CudaAPIError

    try:  # rather than asking what is free: Numba returns dead arrays only when it runs short
        return cuda.device_array(shape, dtype)
    except CudaAPIError as error:
        if error.code != _OUT_OF_MEMORY:
            raise
        needed = math.prod(shape) * np.dtype(dtype).itemsize
        free = cuda.current_context().get_memory_info().free
        raise UnavailableError(
            f"An array of the shape {shape} needs {needed / 1e9:.3g} GB on the card, which has "
            f"{free / 1e9:.3g} GB free; fit a sample of the data, or use the device 'cpu'."
        ) from None


def _upload(array: NDArray[Any]) -> Any:
    copy = _allocate(array.shape, array.dtype)
    copy.copy_to_device(array)
    return copy
