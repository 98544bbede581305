"""Between arrays of any type and layout, and the blocks that the CPU kernels read."""

import ctypes
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fcmseg.core import kernels
from fcmseg.core.frame import Frame, Terms, exact_float, unit_length
from fcmseg.core.kernels import BLOCK, Singles
from fcmseg.core.simd import CACHE_LINE
from fcmseg.core.threads import spans


def aligned(*shape: int) -> Singles:
    """Uninitialised (*shape, BLOCK) float32 in which no vector straddles two cache lines."""
    size = math.prod(shape) * BLOCK
    room = np.empty(size + CACHE_LINE // 4, np.float32)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(room.data)) % CACHE_LINE // 4
    return room[skip : skip + size].reshape(*shape, BLOCK)


def block_count(n_samples: int) -> int:
    return -(-n_samples // BLOCK)


def row_spans(n_samples: int, width: int) -> list[slice]:
    """Runs of whole blocks whose `width` rows of float32 fit a core's share of the cache."""
    return spans(n_samples, BLOCK * max(4, 2048 // width))


def pack(samples: NDArray[Any], frame: Frame, out: Singles) -> bool:
    """Fill `out` with the samples in working units. False if any of them is not finite."""
    rows = unit_length(samples) if frame.angular else samples
    # The kernel is vectorised only for strides that it knows, which repays a copy.
    order: Literal["C", "F"] = "F" if abs(rows.strides[0]) < abs(rows.strides[1]) else "C"
    rows = np.asarray(rows, exact_float(rows.dtype), order).view()
    rows.flags.writeable = False  # one compiled form for writable and read-only input
    return bool(kernels.pack(rows, frame.origin, 1 / frame.scale, out))


def distances(blocks: Singles, terms: Terms) -> Singles:
    """(blocks, classes, BLOCK), in working units."""
    out = aligned(len(blocks), len(terms.offsets))
    kernels.write_distances(blocks, terms.centers, terms.whiteners, terms.offsets, out)
    return out


def unpack(blocks: Singles, n_samples: int) -> Singles:
    """(blocks, rows, BLOCK) as (rows, samples)."""
    return blocks.transpose(1, 0, 2).reshape(blocks.shape[1], -1)[:, :n_samples]
