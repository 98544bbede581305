"""A pass turns samples and a model into sums. A source is whatever can make that pass."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fcmseg.core import blocks, kernels
from fcmseg.core.frame import Frame, Terms
from fcmseg.core.kernels import BLOCK, Doubles, Singles
from fcmseg.core.model import Model
from fcmseg.core.threads import spans, thread_map
from fcmseg.errors import InputError

# A pass is cut into parts that depend on the data alone and are added in order, so that any number
# of threads gives the same bits. A part's work, in multiply-adds, outweighs handing it to a thread.
_WORK_PER_PART = 2**22
_MOST_PARTS = 128
# Every part's sums are held until the last is done, so large sums get fewer parts.
_FEWEST_PARTS, _MOST_HELD_SUMS = 8, 2**22

NOT_FINITE = "The samples hold NaN or infinite values; drop or fill those rows first."


@dataclass(frozen=True, eq=False)
class Sums:
    """With g = weight * u^m and y = x - centre, each cluster's sums of g, g y and g y y^T.

    All are in the data's units, so the sums of any two sources under one model add up.
    """

    objective: float
    mass: Doubles
    moment: Doubles
    scatter: Doubles | None = None

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.objective + other.objective,
            self.mass + other.mass,
            self.moment + other.moment,
            None if self.scatter is None or other.scatter is None else self.scatter + other.scatter,
        )

    def in_data_units(self, frame: Frame, model: Model, terms: Terms, weight: float) -> "Sums":
        """From a kernel's sums, which are in working units and whose moment is about the origin."""
        moment = self.moment - self.mass[:, None] * terms.centers
        lift = float(terms.lift)
        pull = weight * lift**-model.m
        cost = weight if terms.logarithmic else pull * lift
        return Sums(
            self.objective * cost * frame.unit(model),
            self.mass * pull,
            moment * (pull * frame.scale),
            None if self.scatter is None else self.scatter * (pull * frame.scale**2),
        )


class Source(Protocol):
    @property
    def frame(self) -> Frame: ...

    def sums(self, model: Model) -> Sums: ...


class MemorySource:
    """One float32 copy of (samples, features), packed for the kernels."""

    def __init__(
        self, samples: NDArray[Any], frame: Frame, weights: NDArray[Any] | None = None
    ) -> None:
        self.frame = frame
        self.n_samples, n_features = samples.shape
        self._blocks = blocks.aligned(blocks.block_count(self.n_samples), n_features)

        def pack_span(span: slice) -> bool:
            out = self._blocks[span.start // BLOCK : blocks.block_count(span.stop)]
            return blocks.pack(samples[span], frame, out)

        if not all(thread_map(pack_span, blocks.row_spans(self.n_samples, n_features))):
            raise InputError(NOT_FINITE)
        # Without weights, a row of ones serves every block but the last, whose padding weighs 0.
        self._weights = np.zeros((2 if weights is None else len(self._blocks), BLOCK), np.float32)
        self._heaviest = 1.0 if weights is None else float(weights.max()) or 1.0
        padding = len(self._blocks) * BLOCK - self.n_samples
        used = self._weights.reshape(-1)[: self._weights.size - padding]
        np.divide(1 if weights is None else weights, self._heaviest, out=used)

    def sums(self, model: Model) -> Sums:
        terms = self.frame.terms(model)
        parts = self._parts(model)
        summed = reduce(add, thread_map(lambda part: self._part_sums(part, terms), parts))
        return summed.in_data_units(self.frame, model, terms, self._heaviest)

    def dissimilarities(self, model: Model) -> Singles:
        """(classes, samples), in working units."""
        return blocks.unpack(
            blocks.distances(self._blocks, self.frame.terms(model)), self.n_samples
        )

    def _parts(self, model: Model) -> list[slice]:
        n_blocks, n_features, _ = self._blocks.shape
        n_columns = n_features if model.covariances is None else n_features**2
        n_sums = (model.n_classes + 2) * (n_columns + 4)  # with the fixed cost of a sample
        most = min(_MOST_PARTS, max(_FEWEST_PARTS, _MOST_HELD_SUMS // n_sums))
        return spans(n_blocks, math.ceil(max(_WORK_PER_PART / (BLOCK * n_sums), n_blocks / most)))

    def _part_sums(self, part: slice, terms: Terms) -> Sums:
        n_clusters, n_features = terms.centers.shape
        mass, moment = np.zeros(n_clusters), np.zeros((n_clusters, n_features))
        shaped = terms.whiteners is not None
        scatter = np.zeros((n_clusters, n_features, n_features)) if shaped else None
        scratch = blocks.aligned(len(terms.offsets) + 2 * (n_features if shaped else 1))
        lacking = len(self._blocks) - len(self._weights)
        weights = self._weights[max(0, part.start - lacking) : max(1, part.stop - lacking)]
        objective = kernels.add_sums(
            self._blocks[part], weights, *terms, scratch, mass, moment, scatter
        )
        return Sums(objective, mass, moment, scatter)


Chunk = tuple[NDArray[Any], NDArray[Any] | None]


@dataclass(frozen=True)
class StreamSource:
    """Samples that need not fit in memory: each pass calls `chunks` for (samples, weights) anew."""

    chunks: Callable[[], Iterable[Chunk]]
    frame: Frame

    def sums(self, model: Model) -> Sums:
        sources = (MemorySource(x, self.frame, weights) for x, weights in self.chunks() if len(x))
        return reduce(add, (source.sums(model) for source in sources))
