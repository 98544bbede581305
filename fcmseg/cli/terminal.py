"""What commands show: tables on stdout, messages and progress on stderr."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from fcmseg.core.progress import Display, shown_by


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, the first to the left and the others to the right."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        print("  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip())


@contextmanager
def messages_to_stderr(*, quiet: bool = False, verbose: bool = False) -> Iterator[None]:
    """Show the library's log and warnings as plain lines, and on a terminal its progress."""
    log = logging.getLogger("fcmseg")
    with ExitStack() as stack:
        if sys.stderr.isatty() and not quiet:
            stack.enter_context(shown_by(stack.enter_context(_progress_bars())))
        handler = logging.StreamHandler()  # made now, so that it prints above the bars
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.ERROR if quiet else logging.DEBUG if verbose else logging.INFO)
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
        yield


@contextmanager
def _progress_bars() -> Iterator[Display]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def display(steps: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
            task = bars.add_task(escape(description), total=total)
            try:
                for step in steps:
                    yield step
                    bars.advance(task)
            finally:
                bars.remove_task(task)

        yield display
