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
_SMALL = 2**20  # bytes; not worth asking the driver whether they fit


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
        self._array: Any = None if self._on_host else cuda.as_cuda_array(array)
        self._scaled = False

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
        frame = Frame.around(model.centers, model.distance)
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
        from numba import cuda

        _, kernels, flat = _prepare(self.frame.terms(model))
        n_samples = len(self._samples)
        out = _allocate((model.n_classes, n_samples), np.float32), _allocate((n_samples,), np.int32)
        _launch(kernels.write_memberships, n_samples, self._samples, self._shift, flat, *out)
        cuda.synchronize()
        return out


def _prepare(terms: Terms) -> tuple[Any, Any, Any]:
    from fcmseg.core import cuda_kernels

    shape = cuda_kernels.Shape.of(terms)
    if shape.n_classes > cuda_kernels.MOST_CLASSES:
        raise OptionError(
            f"A GPU fit has at most {cuda_kernels.MOST_CLASSES} classes, not {shape.n_classes}; "
            "use the device 'cpu'."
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

    needed = math.prod(shape) * np.dtype(dtype).itemsize
    if needed > _SMALL and needed > (free := cuda.current_context().get_memory_info().free):
        raise UnavailableError(
            f"An array of the shape {shape} needs {needed / 1e9:.3g} GB on the card, which has "
            f"{free / 1e9:.3g} GB free; fit a sample of the data, or use the device 'cpu'."
        )
    return cuda.device_array(shape, dtype)


def _upload(array: NDArray[Any]) -> Any:
    copy = _allocate(array.shape, array.dtype)
    copy.copy_to_device(array)
    return copy
