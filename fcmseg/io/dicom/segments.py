"""A DICOM segmentation as labels, or as a probability map per segment."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from fcmseg.io.dicom.frames import Frame
from fcmseg.io.dicom.geometry import scattered
from fcmseg.io.dicom.pixels import decoded
from fcmseg.io.dicom.stacks import without_identifiers
from fcmseg.io.image import Image, numbered
from fcmseg.io.refusals import check_size, choose


def read_segments(frames: list[Frame], name: str, segment: int | None, **fields: Any) -> Image:
    """Each voxel's segment number. `segment` picks one, as it must where they overlap."""
    header = frames[0].header
    slots, grid = scattered(frames, name)
    names = {
        int(item.SegmentNumber): without_identifiers(frames[0], item.get("SegmentLabel"))
        for item in header.SegmentSequence
        if item.SegmentNumber
    }
    choices = [f"segment {text}" for text in names.values()]
    numbers = list(names) if segment is None else [list(names)[choose(name, choices, segment)]]
    top = header.get("MaximumFractionalValue") or 1
    fields |= {"name": name, "is_cropped": True}

    labels = np.zeros(grid.shape[::-1], np.min_scalar_type(max(names)))
    for number, slot, plane in _planes(frames, slots, numbers):
        if top > 1 and ((plane > 0) & (plane < top)).any():
            break
        if ((plane > 0) & (labels[slot] > 0) & (labels[slot] != number)).any():
            if top > 1:
                break
            choose(name, choices, None, "overlapping segments: " + ", ".join(names.values()))
        labels[slot][plane > 0] = number
    else:
        return Image.in_memory(labels.T[np.newaxis], grid, label_names=names, **fields)

    check_size(name, (len(numbers), *grid.shape))
    maps = np.zeros((len(numbers), *labels.shape), np.float32)
    for number, slot, plane in _planes(frames, slots, numbers):
        maps[numbers.index(number), slot] = plane / np.float32(top)
    texts = tuple(names[number] for number in numbers)
    texts = texts if all(texts) and len(set(texts)) == len(texts) else numbered(len(texts))
    return Image.in_memory(maps.transpose(0, 3, 2, 1), grid, channel_names=texts, **fields)


def _planes(
    frames: list[Frame], slots: np.ndarray, numbers: list[int]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """The segment number, slice and pixels of each frame of the wanted segments."""
    for _, pairs in groupby(zip(frames, slots, strict=True), lambda pair: pair[0].path):
        in_file, file_slots = zip(*pairs, strict=True)
        for frame, slot, plane in zip(in_file, file_slots, decoded(list(in_file)), strict=True):
            if frame.get("SegmentationType") == "LABELMAP":
                present = np.intersect1d(plane, numbers)
                yield from ((int(number), slot, plane == number) for number in present)
            elif (number := int(frame.number("ReferencedSegmentNumber", 1))) in numbers:
                yield number, slot, plane
