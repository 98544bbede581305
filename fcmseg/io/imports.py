"""Importing a library without one of its optional companions."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Hider:
    def __init__(self, name: str) -> None:
        self._name, self._thread = name, threading.get_ident()

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == self._name and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name, name=name)


@contextmanager
def hidden(name: str) -> Iterator[None]:
    """To this thread, a package that is not imported yet looks as if it were not installed."""
    hider = _Hider(name)
    # New lists, since another thread may be walking the present one.
    sys.meta_path = [hider, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hider]
