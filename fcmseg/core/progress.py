"""Long loops report their progress here, and whoever wants to show it listens."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("progress_display", default=None)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Yield `steps`, counting them on the display if there is one."""
    display = _display.get()
    return steps if display is None else display(steps, description, total)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
