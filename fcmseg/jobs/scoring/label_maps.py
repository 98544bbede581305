"""Label maps, which merge or renumber the labels of an image before it is scored."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fcmseg.errors import InputError, OptionError
from fcmseg.io.grid import Window
from fcmseg.io.image import Block, Image
from fcmseg.io.labels import read_labels
from fcmseg.metrics.renumbering import renumber

# {old: new}, where None means "not scored"; "2=3,41=3"; a table's path; or a name in `_NUMBERINGS`.
LabelMap = Mapping[int, int | None] | str | os.PathLike[str]

_UNSCORED = int(np.iinfo(np.int32).min)
_TISSUE_NAMES = {1: "CSF", 2: "grey matter", 3: "white matter", 4: "lesion"}

# For each of fcmseg's brain labels, the codes that stand for it. Codes not listed are not scored.
_NUMBERINGS: dict[str, dict[int, list[int]]] = {
    "freesurfer": {
        0: [0],
        1: [4, 43, 5, 44, 14, 15, 72, 24, 31, 63],  # ventricles, CSF and choroid plexus
        2: [
            *(3, 42, 8, 47),  # cerebral and cerebellar cortex
            *(9, 48, 10, 49, 11, 50, 12, 51, 13, 52, 17, 53, 18, 54, 26, 58, 28, 60),  # deep nuclei
            *range(1000, 3000),  # cortical parcels
            *range(11100, 12200),
        ],
        3: [
            *(2, 41, 7, 46, 16),  # cerebrum, cerebellum and brainstem
            *(77, 78, 79, 85, 86, 5001, 5002, *range(250, 256)),  # hypointensities and tracts
            *range(3000, 5000),  # the white matter under each cortical parcel
        ],
    },
    "bids": {0: [0, 4, 5, 6], 1: [3], 2: [1, 8, 9], 3: [2, 10], 4: [7]},
}


def mapped(image: Image, label_map: LabelMap | None) -> Image:
    """`image` with its labels mapped as they are read. Those mapped to None become no-data."""
    if label_map is None:
        return image
    if isinstance(label_map, str) and (numbering := _NUMBERINGS.get(label_map.lower())):
        codes = {old: new for new, olds in numbering.items() for old in olds}
        return _through(image, codes, _UNSCORED, _TISSUE_NAMES)
    codes = _codes(label_map)
    kept = image.label_names.keys() - codes.keys() - set(codes.values())
    return _through(image, codes, None, {code: image.label_names[code] for code in kept})


def _through(
    image: Image, codes: Mapping[int, int], others: int | None, names: Mapping[int, str]
) -> Image:
    if not codes:
        return image
    old, new = np.array(sorted(codes.items()), np.int32).T
    reader = partial(_read_mapped, image, old, new, others)
    return replace(image, reader=reader, dtype=new.dtype, label_names=names)


def _read_mapped(
    image: Image, old: np.ndarray, new: np.ndarray, others: int | None, window: Window
) -> Block:
    labels, valid = read_labels(image, window)
    labels = renumber(labels, old, new, others)
    return labels[np.newaxis], valid & (labels != _UNSCORED)


def _codes(label_map: LabelMap) -> dict[int, int]:
    if isinstance(label_map, Mapping):
        return _parsed(label_map.items(), "the label map", OptionError)
    if isinstance(label_map, str) and "=" in label_map and not Path(label_map).suffix:
        entries = re.sub(r"\s*=\s*", "=", label_map).replace(",", " ").split()
        return _parsed((e.partition("=")[::2] for e in entries), repr(label_map), OptionError)
    if not Path(label_map).is_file():
        raise OptionError(
            f"the label map {label_map} is not a file; give a table, pairs such as 2=3,41=3, "
            f"or one of {', '.join(_NUMBERINGS)}."
        )
    return _parsed(_table_pairs(Path(label_map)), str(label_map), InputError)


def _table_pairs(path: Path) -> list[tuple[str, str]]:
    from fcmseg.io.tables.reader import read_table

    table = read_table(path)
    columns = {name.lower(): name for name in table.columns}
    if not {"from", "to"} <= columns.keys():
        raise InputError(
            f"{path} needs the columns from and to, but has {', '.join(table.columns)}."
        )
    return [(row[columns["from"]], row[columns["to"]]) for _, row in table.records()]


def _parsed(
    pairs: Iterable[tuple[object, object]], name: str, refusal: type[Exception]
) -> dict[int, int]:
    codes: dict[int, int] = {}
    for source, target in pairs:
        ignored = target is None or str(target).lower() == "ignore"
        old, new = _code(source), _UNSCORED if ignored else _code(target)
        if old is None or new is None:
            raise refusal(
                f"{name} maps {source!r} to {target!r}; "
                "map each label to a whole number or to ignore."
            )
        if codes.setdefault(old, new) != new:
            raise refusal(f"{name} maps {old} to two labels; keep one.")
    return codes


def _code(value: object) -> int | None:
    whole = re.fullmatch(r"(-?[0-9]{1,10})(\.0*)?", str(value))
    return int(whole[1]) if whole and abs(int(whole[1])) < 2**31 else None
