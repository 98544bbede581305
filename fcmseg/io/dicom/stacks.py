"""Sorting frames into stacks, one for each series, echo or time point."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from fcmseg.io.dicom.frames import IDENTIFIERS, Frame
from fcmseg.io.refusals import damaged

_SHARED_BY_SLICES = ("SeriesInstanceUID", "SOPClassUID", "ImageType", "Rows", "Columns")
_IMAGE_KINDS = {"M": "magnitude", "P": "phase", "R": "real", "I": "imaginary"}


@dataclass(frozen=True)
class Stack:
    """The frames of one volume, and what tells it from the others."""

    frames: list[Frame]
    description: str

    @property
    def is_segmentation(self) -> bool:
        return "SegmentSequence" in self.frames[0].header

    def __str__(self) -> str:
        count, header = len(places(self.frames)), self.frames[0].header
        return f"{self.description}, {header.Columns} x {header.Rows} x {count}"


def stacks_of(frames: list[Frame]) -> list[Stack]:
    """In the order of their series numbers. Screenshots beside real slices are left out."""
    frames = _placed(frames) or frames
    unique = {_identity(frame): frame for frame in reversed(frames)}  # a file may be copied twice
    ordered = sorted(unique.values(), key=lambda f: (f.number("InstanceNumber"), f.path, f.index))
    every = _grouped(ordered, lambda frame: frame.get("SeriesInstanceUID"))
    stacks = []
    for uid in sorted(every, key=lambda uid: (every[uid][0].number("SeriesNumber"), str(uid))):
        series = Stack(every[uid], _series_text(every[uid][0]))
        stacks += [series] if series.is_segmentation else _split(series, _TRAITS)
    return stacks


def places(frames: Iterable[Frame]) -> dict[Any, list[Frame]]:
    """The frames at each position, to a hundredth of a millimetre."""
    return _grouped(frames, lambda f: tuple(round(x, 2) for x in (*f.position, *f.orientation)))


def _placed(frames: list[Frame]) -> list[Frame]:
    """To pass over a series' own slice would shorten the volume unseen, so that is refused."""

    def likeness(frame: Frame) -> Hashable:
        return tuple(str(frame.get(keyword)) for keyword in _SHARED_BY_SLICES)

    placed = [frame for frame in frames if frame.is_placed]
    if len(placed) < len(frames):
        slices = set(map(likeness, placed))
        for frame in frames:
            if not frame.is_placed and likeness(frame) in slices:
                raise damaged(str(frame.path), "DICOM", "it lacks its series' slice position")
    return placed


def _identity(frame: Frame) -> Hashable:
    uid = frame.get("SOPInstanceUID") or frame.path
    names = (frame.get("SeriesInstanceUID"), uid, frame.get("InstanceNumber"))
    return *names, frame.index, frame.position, frame.number("EchoTime")


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> dict[Any, list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return groups


def _split(stack: Stack, traits: tuple[Any, ...]) -> list[Stack]:
    """Where positions repeat, split by the first trait that differs at one of them."""
    repeated = [frames for frames in places(stack.frames).values() if len(frames) > 1]
    if not repeated:
        return [stack]
    if not traits:
        return _split_by_turn(stack)
    (key, text), *rest = traits
    if all(len(set(map(key, frames))) == 1 for frames in repeated):
        return _split(stack, tuple(rest))
    groups = _grouped(stack.frames, key)
    parts = [
        Stack(groups[value], f"{stack.description}, {text(number, value)}")
        for number, value in enumerate(sorted(groups), 1)
    ]
    return [piece for part in parts for piece in _split(part, tuple(rest))]


def _split_by_turn(stack: Stack) -> list[Stack]:
    """By the order of acquisition. With a slice missing that would mix times, so leave it."""
    at_each = list(places(stack.frames).values())
    if len(set(map(len, at_each))) > 1:
        return [stack]
    return [
        Stack(list(frames), f"{stack.description}, time point {number}")
        for number, frames in enumerate(zip(*at_each, strict=True), 1)
    ]


def _kind(frame: Frame) -> tuple[bool, str]:
    """What the pixels measure. Magnitude sorts first."""
    words = [_IMAGE_KINDS.get(word, word.lower()) for word in (frame.get("ImageType") or [])[2:]]
    return "magnitude" not in words, " ".join(dict.fromkeys(words)).replace("_", " ")


# Each is how to sort frames by a trait, and how to name the nth of its values.
_TRAITS = (
    (_kind, lambda _, kind: _printable(kind[1])),
    (lambda frame: frame.number("EchoTime"), lambda n, ms: f"echo {n} (TE {ms:g} ms)"),
    (lambda frame: frame.number("TemporalPositionIdentifier"), lambda n, _: f"time point {n}"),
)


def _series_text(frame: Frame) -> str:
    number = frame.get("SeriesNumber")
    description = without_identifiers(frame, frame.get("SeriesDescription"))
    words = ["series", "" if number is None else str(int(number)), frame.get("Modality") or ""]
    return _printable(" ".join(filter(None, [*words, description and f'"{description}"'])))


def without_identifiers(frame: Frame, text: object) -> str:
    """Free text from the header, or nothing if a patient identifier was typed into it."""
    text = _printable(str(text or ""))
    identifiers = " ".join(str(frame.get(keyword) or "") for keyword in IDENTIFIERS)
    secrets = re.split(r"[\s^=,]", identifiers.lower())
    return "" if any(len(word) > 2 and word in text.lower() for word in secrets) else text


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text)).strip()
