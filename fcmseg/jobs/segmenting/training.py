"""Classes from pixels or polygons that the user has labelled."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fcmseg.core.guidance import Moments, guided_model
from fcmseg.core.opening import with_noise_class
from fcmseg.core.progress import track
from fcmseg.errors import InputError
from fcmseg.io.image import Image
from fcmseg.io.labels import as_labels
from fcmseg.io.polygons import MAX_CODE
from fcmseg.io.refusals import reading
from fcmseg.jobs.maps import Class
from fcmseg.jobs.segmenting.learning import Learned, check_mixable
from fcmseg.jobs.segmenting.pixels import cells_of
from fcmseg.jobs.segmenting.preparing import Features, Pixels
from fcmseg.jobs.segmenting.settings import MOST_CLASSES, Settings
from fcmseg.spatial.windows import Window, stream_map

Names = Mapping[int, str] | str | os.PathLike[str]
_Seen = dict[int, tuple[Moments, np.ndarray]]  # by code: the features' moments, the channels' sums


def open_names(names: Names | None) -> dict[int, str]:
    """From a mapping, or a JSON file of one such as {"1": "water"}."""
    if names is None:
        return {}
    name = "the class names" if isinstance(names, Mapping) else str(names)
    with reading(name, 'JSON such as {"1": "water"}'):
        stored: Any = names if isinstance(names, Mapping) else json.loads(Path(names).read_bytes())
        return {int(code): str(text) for code, text in stored.items()}


def train(
    labels: Image, names: Mapping[int, str], features: Features, settings: Settings
) -> Learned:
    seen = _measure(labels, features)
    names = {**labels.label_names, **names}
    # Polygons name every class that they hold, even one that covers no pixel's centre.
    offered = seen.keys() | (labels.label_names.keys() if labels.details.get("shapes") else ())
    classes = {code: Class.numbered(code, names.get(code)) for code in sorted(offered)}
    codes = [code for code in classes if code in seen and seen[code][0].count]
    dropped = [one for code, one in classes.items() if code not in codes]
    if len(codes) < 2:
        raise InputError(
            f"{labels.name} labels pixels with data of {len(codes)} class{'es' * (not codes)}; "
            "label at least two, inside the mask and away from no-data."
        )
    if settings.mixed:
        check_mixable(len(codes), features)

    moments = [seen[code][0] for code in codes]
    m: Any = settings.m or settings.usual_m
    assert settings.distance is not None
    clusters = guided_model(moments, _local_covariance(features), m, settings.distance)
    if settings.noise:
        if codes[-1] == MAX_CODE:
            raise InputError(f"{labels.name} leaves no code for a noise class; lower {MAX_CODE}.")
        clusters = with_noise_class(clusters, features.rows.astype(np.float64))
    centers = np.array([seen[code][1] / seen[code][0].count for code in codes])
    counts = {code: seen[code][0].count for code in codes}
    details = {"training": {"pixels": counts, "dropped": {one.code: one.name for one in dropped}}}
    doubts = [
        f"{one.name} (code {one.code}) has no labelled pixel with data, so it was dropped."
        for one in dropped
    ]
    return Learned(clusters, [classes[code] for code in codes], centers, details, doubts=doubts)


def labels_the_fill(labels: Image, before: Image, after: Pixels) -> bool:
    """Whether some class lies mostly on what was taken for a fill, and so is meant to be it."""
    on_fill, everywhere = Counter[int](), Counter[int]()
    for cell in cells_of(labels):
        if (codes := as_labels(labels, cell)).any():
            kept = (codes != 0) & before.read(cell)[1]
            for tally, where in ((everywhere, kept), (on_fill, kept & ~after.image.read(cell)[1])):
                tally.update(dict(zip(*np.unique(codes[where], return_counts=True), strict=True)))
    return any(2 * count > everywhere[code] for code, count in on_fill.items())


def _measure(labels: Image, features: Features) -> _Seen:
    cells, total = cells_of(labels), _Seen()
    parts = stream_map(lambda cell: _measure_cell(labels, features, cell), cells)
    for part in track(parts, "Reading labels", len(cells)):
        for code, (moments, sums) in part.items():
            before = total.get(code)
            total[code] = (before[0] + moments, before[1] + sums) if before else (moments, sums)
        _check_codes(list(total), labels)
    return total


def _measure_cell(labels: Image, features: Features, cell: Window) -> _Seen:
    codes = as_labels(labels, cell)
    spots = np.array(np.nonzero(codes))
    if not spots.size:
        return {}
    low, high, codes = spots.min(axis=1), spots.max(axis=1) + 1, codes[*spots]
    present = np.unique(codes).tolist()
    _check_codes(present, labels)
    box = tuple(slice(s.start + a, s.start + b) for s, a, b in zip(cell, low, high, strict=True))
    spots -= low[:, None]
    (values, valid), (projected, _) = features.pixels.image.read(box), features.smooth.read(box)
    chosen = {code: spots[:, (codes == code) & valid[*spots]] for code in present}
    return {
        code: (Moments.of(projected[:, *at]), values[:, *at].sum(axis=1, dtype=np.float64))
        for code, at in chosen.items()
    }


def _check_codes(codes: list[int], labels: Image) -> None:
    if len(codes) > MOST_CLASSES:
        raise InputError(
            f"{labels.name} holds over {MOST_CLASSES} different values; give an image of class "
            "codes, with 0 where the class is not known."
        )
    if wild := [code for code in codes if not 0 < code <= MAX_CODE]:
        raise InputError(
            f"{labels.name} holds the code {wild[0]}, but codes run from 1 to {MAX_CODE}; "
            "declare it as no-data, or set it to 0."
        )


def _local_covariance(features: Features) -> np.ndarray:
    first, second = features.sample.pairs()
    return (first - second) @ (first - second).T / (2 * max(first.shape[1], 1))
