"""Applying a model. Each sample's answer depends on that sample and the model alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcmseg.core import blocks, kernels
from fcmseg.core.frame import Frame, Terms
from fcmseg.core.kernels import Singles
from fcmseg.core.model import Model
from fcmseg.core.threads import thread_map

_WIDEST_UNIT = 1e18  # leaves float32 twenty powers of ten for the dissimilarities themselves


def label(
    model: Model, samples: NDArray[Any], where: NDArray[np.bool_] | None = None
) -> tuple[Singles, NDArray[np.int32]]:
    """The memberships, (classes, samples), and the class with the largest, from 0.

    Where `where` is False the memberships are 0 and the label is -1.
    """
    frame = Frame.of(model)
    terms = frame.terms(model)
    # Zeros cost nothing until they are touched, and spans outside `where` never are.
    memberships = np.zeros((model.n_classes, len(samples)), np.float32)
    labels = np.empty(len(samples), np.int32)

    def label_span(span: slice) -> None:
        wanted = np.ones(span.stop - span.start, bool) if where is None else where[span].copy()
        if not wanted.any():
            labels[span] = -1
            return
        kernels.write_memberships(
            _distances(samples[span], frame, terms),
            terms.exponent,
            terms.logarithmic,
            wanted,
            blocks.aligned(2),
            memberships,
            span.start,
            labels[span],
        )

    thread_map(label_span, _spans(model, samples))
    return memberships, labels


def dissimilarities(model: Model, samples: NDArray[Any]) -> NDArray[np.floating]:
    """(classes, samples), as `Model` defines them: float32, unless the data needs more."""
    frame = Frame.of(model)
    terms = frame.terms(model)
    narrow = samples.dtype != np.float64 and 1 / _WIDEST_UNIT < frame.unit(model) < _WIDEST_UNIT
    dtype = np.float32 if narrow else np.float64
    out = np.empty((model.n_classes, len(samples)), dtype)

    def measure_span(span: slice) -> None:
        working = blocks.unpack(_distances(samples[span], frame, terms), span.stop - span.start)
        np.multiply(working, frame.unit(model), out=out[:, span], dtype=dtype)

    thread_map(measure_span, _spans(model, samples))
    return out


def _spans(model: Model, samples: NDArray[Any]) -> list[slice]:
    return blocks.row_spans(len(samples), samples.shape[1] + model.n_classes)


def _distances(samples: NDArray[Any], frame: Frame, terms: Terms) -> Singles:
    packed = blocks.aligned(blocks.block_count(len(samples)), samples.shape[1])
    blocks.pack(samples, frame, packed)
    return blocks.distances(packed, terms)
