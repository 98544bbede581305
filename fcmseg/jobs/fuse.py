"""One consensus from the label images of several raters."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, Literal, get_args

import numpy as np

from fcmseg.core.progress import track
from fcmseg.errors import FcmsegWarning, InputError, OptionError
from fcmseg.io.formats import shared_stem
from fcmseg.io.grid import Grid, Window
from fcmseg.io.image import Image
from fcmseg.io.labels import read_labels
from fcmseg.io.load import Source
from fcmseg.jobs.maps import Class, Maps
from fcmseg.jobs.records import strict_json
from fcmseg.jobs.result import Segmentation
from fcmseg.jobs.scoring.inputs import on_one_grid
from fcmseg.jobs.scoring.record import defined_mean
from fcmseg.metrics import fusion
from fcmseg.metrics.ballots import ABSTAIN, Ballots, distinct_votes
from fcmseg.metrics.difficulty import Glad
from fcmseg.metrics.overlap import Overlap
from fcmseg.spatial.windows import shape_of, stream_map, tiles

Method = Literal["auto", "staple", "vote"]
Model = fusion.Staple | Glad

MOST_LABELS = 500  # each gets a map; FreeSurfer's finest whole-brain atlas has about 200
_LARGEST_CODE = 2**16 - 1
# Values in a window's votes or maps. More use more memory, and fewer more time in Python.
_WINDOW_VALUES = 1 << 22
_TILE = 512  # the side of the blocks that rasters are written in


@dataclass(frozen=True)
class Rater:
    """How well one rater follows the consensus, each voxel weighted by its probability."""

    name: str
    labels: Mapping[int, Overlap]

    @property
    def reliability(self) -> float:
        """The rater's expected Dice against the truth, as a mean over the labels."""
        return defined_mean(overlap.dice for overlap in self.labels.values())

    def to_dict(self) -> dict[str, Any]:
        labels = {
            label: {"dice": o.dice, "sensitivity": o.recall, "precision": o.precision}
            for label, o in self.labels.items()
        }
        return strict_json({"name": self.name, "reliability": self.reliability, "labels": labels})


@dataclass(eq=False, repr=False, kw_only=True)
class Consensus(Segmentation):
    """A segmentation whose maps fall short of 1 by the probability of background.

    Attributes
    ----------
    raters
        In the order given, each with its `reliability` and its overlaps by label.
    """

    raters: Sequence[Rater]


def fuse(
    labels: Sequence[Source],
    *,
    method: Method = "auto",
    image: Source | None = None,
    resample: bool = False,
) -> Consensus:
    """Fuse several raters' label images into labels, probability maps and reliabilities.

    Parameters
    ----------
    labels
        One label image per rater, all numbered alike: arrays, Images, nibabel images or paths.
        0 is a vote for background. Where an image has no data, its rater abstains.
    method
        "staple" learns each rater's errors and weighs the votes by them; "vote" counts all alike.
        "auto" is STAPLE unless the raters err at the same places, which misleads it; then GLAD.
    image
        The scan that was labelled. The picture shows it, and the result takes its grid.
    resample
        Put the raters on one grid if theirs differ, instead of refusing.
    """
    if method not in get_args(Method):
        raise OptionError(f"method must be auto, staple or vote, not {method!r}.")
    images, shown = _open(labels, image, resample)
    windows = _windows(shown.grid, len(images))
    counted = stream_map(lambda window: Ballots.of(_votes(images, window)), windows)
    ballots = Ballots.total(track(counted, "Counting votes", len(windows)))
    codes = _codes(ballots, images)

    model = _fit(ballots, method)
    rule = model or fusion.vote
    overlaps = fusion.expected_overlaps(ballots, rule)
    raters = [Rater(one.name, own) for one, own in zip(images, overlaps, strict=True)]
    doubts = _doubts(raters, ballots, model)
    for doubt in doubts:
        warnings.warn(doubt, FcmsegWarning, stacklevel=2)

    title = model.name if model else "Vote"
    names = {code: name for one in reversed(images) for code, name in one.label_names.items()}
    return Consensus(
        image=shown,
        classes=[Class.numbered(code, names.get(code)) for code in codes[1:].tolist()],
        maps=partial(_maps, images, rule, codes),
        job="fuse",
        raters=raters,
        windows=_windows(shown.grid, max(len(images), len(codes))),
        inputs=[path for one in images for path in one.paths],
        warnings=doubts,
        notes=_notes(raters, title, image is None),
        details={
            "settings": {"method": method, "resample": resample},
            "fused_by": title.lower(),
            "convergence": model and {"n_iter": model.n_iter, "converged": model.converged},
            "raters": [rater.to_dict() for rater in raters],
        },
    )


def _open(
    labels: Sequence[Source], scan: Source | None, resample: bool
) -> tuple[list[Image], Image]:
    """The raters, and the image that the result is shown on and named after."""
    if not isinstance(labels, Sequence) or isinstance(labels, str) or len(labels) < 2:
        raise OptionError("fusing needs a list of two or more label images, one per rater.")
    sources = {} if scan is None else {"the image": scan}
    sources |= {f"rater {number}": source for number, source in enumerate(labels, 1)}
    images = on_one_grid(sources, resample=resample)
    raters = images[-len(labels) :]
    if len(raters[0].shape) == 1:
        raise InputError("the labels have one axis; give images with two or three.")
    return raters, replace(images[0], stem=shared_stem([rater.stem for rater in raters]))


def _windows(grid: Grid, depth: int) -> list[Window]:
    """Windows as results are written: tiles of a scene, or slabs across a volume's last axis."""
    *others, _ = grid.shape
    if grid.suffix == ".tif":
        return tiles(grid.shape, (_TILE, _TILE * max(_WINDOW_VALUES // (depth * _TILE**2), 1)))
    return tiles(grid.shape, (*others, max(_WINDOW_VALUES // (depth * prod(others)), 1)))


def _order(grid: Grid) -> Literal["C", "F"]:
    """How the voxels of such a grid usually lie in memory, and are quickest written."""
    return "C" if grid.suffix == ".tif" else "F"


def _votes(images: Sequence[Image], window: Window) -> np.ndarray:
    votes = np.empty((len(images), prod(shape_of(window))), np.int32)
    for image, row in zip(images, votes, strict=True):
        labels, valid = read_labels(image, window)
        low, high = int(labels.min()), int(labels.max())
        if low < 0 or high > _LARGEST_CODE:
            raise InputError(
                f"{image.name} holds the label {low if low < 0 else high}; renumber its labels "
                f"to lie from 0 to {_LARGEST_CODE}, or declare that value as no-data."
            )
        own = row.reshape(labels.shape, order=_order(image.grid))
        own[...] = labels
        if not valid.all():
            own[~valid] = ABSTAIN
    return votes


def _codes(ballots: Ballots, images: Sequence[Image]) -> np.ndarray:
    """0, and every label that a rater uses."""
    used = [np.unique(votes[votes > 0]) for votes in ballots.votes]
    codes = np.unique(np.concatenate([[0], *used]))
    if codes.size == 1:
        raise InputError(f"neither {images[0].name} nor any other holds a label; check the files.")
    if codes.size > MOST_LABELS + 1:
        busiest = images[int(np.argmax([own.size for own in used]))]
        raise InputError(
            f"the raters use {codes.size - 1} labels, most of all {busiest.name}, and the limit is "
            f"{MOST_LABELS}; check that each file holds labels, not intensities."
        )
    return codes.astype(np.min_scalar_type(codes[-1]))


def _fit(ballots: Ballots, method: Method) -> Model | None:
    if method == "vote":
        return None
    staple = fusion.Staple.fit(ballots)
    return staple if method == "staple" or staple.explains(ballots) else Glad.fit(ballots)


def _maps(images: Sequence[Image], rule: fusion.Rule, codes: np.ndarray, window: Window) -> Maps:
    votes, places = distinct_votes(_votes(images, window))
    table, winners = fusion.decide(votes, rule, codes)
    shape, order = shape_of(window), _order(images[0].grid)
    maps = table[1:].take(places, axis=1)
    return Maps(
        maps.reshape((-1, *shape), order=order), winners[places].reshape(shape, order=order)
    )


def _doubts(raters: Sequence[Rater], ballots: Ballots, model: Model | None) -> list[str]:
    doubts = []
    if len(raters) == 2:
        doubts.append("Two raters cannot show which of them is right where they differ.")
    if model and not model.converged:
        doubts.append(f"{model.name} had not settled after {model.n_iter} steps.")
    if ties := fusion.tied_voxels(ballots, model or fusion.vote):
        doubts.append(f"{ties:,} voxels were tied, and got the lowest of their likeliest labels.")
    used = [{label for label, o in rater.labels.items() if o.predicted} for rater in raters]
    if len(set().union(*used)) == 1 and ballots.votes.all():
        doubts.append(
            "No rater votes for background, so the consensus is the union of the masks; "
            "if they declare 0 as no-data, remove that declaration."
        )
    for place, rater in enumerate(raters):
        others = set().union(*used[:place], *used[place + 1 :])
        if used[place] and others and not used[place] & others:
            doubts.append(f"{rater.name} shares no label with the others; number them alike.")
    return doubts


def _notes(raters: Sequence[Rater], title: str, on_first_rater: bool) -> list[str]:
    values = ", ".join(f"{rater.reliability:.3f}" for rater in raters)
    notes = [f"{title} of {len(raters)} raters, whose reliabilities are {values}."]
    return notes + ["The image shown is the first rater's labels."] * on_first_rater
