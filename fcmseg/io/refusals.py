"""The checks that every reader makes, so that all formats fail alike."""

import logging
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fcmseg.errors import FcmsegError, InputError, MissingFileError

# Values held in memory at once. A 0.2 mm head has 1.3 billion; a wild header asks for far more.
MAX_VALUES = 2**32
MAX_VOLUMES = 2**20  # time points or components in one file
MAX_LISTED = 12  # volumes named in a message; `fcmseg info` shows them all

_filters_lock = threading.RLock()


class SeveralVolumesError(InputError):
    """A source holds several series, echoes or time points, and none was chosen."""

    def __init__(self, message: str, choices: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.choices = choices


def check_size(name: str, shape: Sequence[int], limit: int = MAX_VALUES) -> None:
    """Refuse a shape that is empty or over the limit, before anything is allocated."""
    size = " x ".join(map(str, shape))
    if min(shape, default=0) < 1:
        raise InputError(f"{name} has no values: its shape is {size or '()'}.")
    if math.prod(map(int, shape)) > limit:
        raise InputError(
            f"{name} claims {size} values, over the size limit of {limit:,}; "
            "if its header is right, crop it first."
        )


def choose(name: str, choices: Sequence[str], volume: int | None, what: str = "") -> int:
    """The index of the volume to read. `what` sums up choices that need not be listed."""
    count = len(choices)
    if volume is None and count > 1:
        if not what:
            listed = [f"{number}: {text}" for number, text in enumerate(choices[:MAX_LISTED], 1)]
            what = "; ".join(listed + ["..."] * (count > MAX_LISTED))
        raise SeveralVolumesError(
            f"{name} holds {count} volumes ({what}); "
            f"pick one with --volume N (volume=N in Python), from 1 to {count}.",
            choices,
        )
    if volume is not None and not 1 <= volume <= count:
        held = "only one volume" if count == 1 else f"volumes 1 to {count}"
        raise InputError(f"{name} holds {held}, so volume {volume} cannot be picked.")
    return (volume or 1) - 1


@contextmanager
def reading(name: str, format_name: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into a one-line refusal."""
    try:
        yield
    except FcmsegError:
        raise
    except MemoryError as error:
        raise InputError(f"{name} does not fit in memory; crop it first.") from error
    except FileNotFoundError as error:  # the other half of a pair, or a detached header's data
        needed = error.filename or "a second file"
        raise MissingFileError(
            f"{name} needs {needed}, which does not exist; put it back."
        ) from error
    except PermissionError as error:
        raise InputError(f"{name} may not be read; check its permissions.") from error
    except Exception as error:  # parsers raise anything from KeyError to struct.error
        raise damaged(name, format_name, _last_line(error.__cause__ or error)) from error


@contextmanager
def muted(logger_name: str) -> Iterator[list[str]]:
    """Keep what a library logs from this thread off the terminal, and collect its errors."""
    thread, errors = threading.get_ident(), []

    def passes(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return record.thread != thread

    logger = logging.getLogger(logger_name)
    logger.addFilter(passes)
    try:
        yield errors
    finally:
        logger.removeFilter(passes)


@contextmanager
def ignoring(**which: Any) -> Iterator[None]:
    """Drop a library's warnings. The filters are global, so threads take turns."""
    with _filters_lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", **which)
        yield


def damaged(name: str, format_name: str, cause: str) -> InputError:
    return InputError(
        f"{name} cannot be read as {format_name} ({cause}); "
        "it may be truncated or damaged, so copy or export it again."
    )


def _last_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return "".join(filter(str.isprintable, lines[-1])).strip(" .")[:200]
