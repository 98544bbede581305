"""Finding, by name, the prediction that belongs to each reference in a folder."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from fcmseg.errors import FcmsegWarning, InputError, MissingFileError
from fcmseg.io.formats import is_image_name, stem_of

# Words in a path that say what a file is, and not whose it is.
_LABEL_WORDS = {"label", "labels", "seg", "dseg", "aseg", "segmentation", "gt", "truth"}
_MAP_WORDS = {"prob", "probseg", "pve"}
_OTHER_WORDS = {"pred", "prediction", "ref", "reference", "manual", "mask", "anat", "t1", "t1w"}
_ROLE_WORDS = _LABEL_WORDS | _MAP_WORDS | _OTHER_WORDS
_TRAILING_ROLES = re.compile(rf"([\W_]+({'|'.join(sorted(_ROLE_WORDS))}))+$", re.IGNORECASE)


class Pairing(NamedTuple):
    name: str
    predicted: Path | None
    reference: Path
    error: str | None = None


class _File(NamedTuple):
    path: Path
    stem: str  # the path inside its folder, without extensions
    words: tuple[str, ...]  # those that tell its case from others


def pair_files(predicted: Path, reference: Path, *, soft: bool = False) -> list[Pairing]:
    """Each reference with its prediction, or with the reason why it has none."""
    guesses, truths = _files(predicted, soft), _files(reference, soft)
    candidates = _candidates(guesses, truths)
    claims = Counter(guess for found in candidates.values() for guess in found)
    if not claims:
        raise InputError(
            f"no file in {predicted} is named like one in {reference} ({guesses[0].stem} against "
            f"{truths[0].stem}, for example); give each case one name in both."
        )
    if unclaimed := [guess.path for guess in guesses if guess not in claims]:
        message = (
            f"{len(unclaimed)} of {len(guesses)} predictions left out, for lack of a reference"
        )
        warnings.warn(f"{message}; the first is {unclaimed[0]}.", FcmsegWarning, stacklevel=3)

    short = {truth: _TRAILING_ROLES.sub("", truth.stem) for truth in truths}
    uses = Counter(short.values())
    return [
        Pairing(
            name if uses[name] == 1 else truth.path.relative_to(reference).as_posix(),
            *_choose(truth, candidates[truth], claims),
        )
        for truth, name in short.items()
    ]


def _candidates(guesses: list[_File], truths: list[_File]) -> dict[_File, list[_File]]:
    """The predictions of the same name; else of the same words; else of more or fewer words."""
    by_stem, by_words, by_start = defaultdict(list), defaultdict(list), defaultdict(list)
    stems, cases = {truth.stem for truth in truths}, {truth.words for truth in truths}
    for guess in guesses:
        by_stem[guess.stem].append(guess)
        if guess.stem not in stems:
            by_words[guess.words].append(guess)
        if guess.words not in cases:
            for start in _starts(guess.words):
                by_start[start].append(guess)

    def near(words: tuple[str, ...]) -> list[_File]:
        shorter = (by_words[start] for start in _starts(words) if start not in cases)
        return by_start[words] + [guess for found in shorter for guess in found]

    return {t: by_stem[t.stem] or by_words[t.words] or near(t.words) for t in truths}


def _starts(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [words[:length] for length in range(1, len(words))]


def _choose(
    truth: _File, found: list[_File], claims: Mapping[_File, int]
) -> tuple[Path | None, Path, str | None]:
    if not found:
        error = f"{truth.path} has no prediction of a like name."
    elif len(found) > 1:
        error = f"{truth.path} fits both {found[0].path} and {found[1].path}; keep one."
    elif claims[found[0]] > 1:
        error = f"{found[0].path} fits {truth.path} and another reference; keep one."
    else:
        return found[0].path, truth.path, None
    return None, truth.path, error


def _files(folder: Path, soft: bool) -> list[_File]:
    """The images below `folder`. Where some are named as labels (or as maps), only those."""
    if not folder.is_dir():
        raise MissingFileError(f"{folder} is not a folder; give two folders, or two files.")
    files, named = [], []
    for path in _images(folder):
        stem = (path.relative_to(folder).parent / stem_of(path)).as_posix()
        files.append(_File(path, stem, _case_words(stem)))
        words = set(_words(stem))
        if words & _MAP_WORDS if soft else words & _LABEL_WORDS and not words & _MAP_WORDS:
            named.append(files[-1])
    if not files:
        raise InputError(f"{folder} holds no images; check the path.")
    return named or files


def _images(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            is_half_of_a_pair = path.suffix == ".hdr" and path.with_suffix(".img").exists()
            if is_image_name(path) and not (name.startswith(".") or is_half_of_a_pair):
                yield path


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _case_words(stem: str) -> tuple[str, ...]:
    """A name that repeats its folders' names, as in BIDS, counts once."""
    words: list[str] = []
    for part in stem.split("/"):
        own = [word for word in _words(part) if word not in _ROLE_WORDS]
        words = own if own[: len(words)] == words else words + own
    return tuple(words)
