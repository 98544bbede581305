"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fcmseg.cli.terminal import messages_to_stderr
from fcmseg.core.threads import thread_limit
from fcmseg.errors import OptionError

Output = Annotated[Path, Parameter(alias="-o", help="Folder for the results.")]


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class Common:
    """Options of every command that fits.

    Parameters
    ----------
    threads
        Threads to use. By default, every core that the process may use.
    seed
        Seed of the random starts and samples.
    overwrite
        Replace earlier results.
    quiet
        Show no progress and no messages, only results and errors.
    verbose
        Say what each step found.
    """

    threads: int | None = None
    seed: int = 0
    overwrite: bool = False
    quiet: Annotated[bool, Parameter(alias="-q")] = False
    verbose: Annotated[bool, Parameter(alias="-v")] = False

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Put the thread limit and the verbosity in force."""
        with thread_limit(self.threads), messages_to_stderr(quiet=self.quiet, verbose=self.verbose):
            yield


DEFAULTS = Common()


def parse_number(text: str | None, kind: type, option: str, word: str | None = None) -> Any:
    """An option's int or float, or the one `word` that may stand in its place."""
    if text is None or text.lower() == word:
        return text and word
    try:
        return kind(text)
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise OptionError(
            f"{option} takes {wanted}{f' or {word}' if word else ''}, not {text!r}."
        ) from None


def parse_clusters(text: str | None) -> int | Literal["auto"] | None:
    return parse_number(text, int, "-c", "auto")


def parse_fuzziness(text: str | None) -> float | Literal["search"] | None:
    return parse_number(text, float, "-m", "search")
