"""The `fcmseg` command: its subcommands, and how failures become exit codes."""

import gc
import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from fcmseg import __version__
from fcmseg.cli.batch import batch
from fcmseg.cli.brain import brain
from fcmseg.cli.cluster import cluster
from fcmseg.cli.fuse import fuse
from fcmseg.cli.info import info
from fcmseg.cli.score import score
from fcmseg.cli.segment import segment
from fcmseg.errors import FcmsegError, OptionError

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = App(
    name="fcmseg",
    help="Segment medical volumes, satellite scenes and tables with fuzzy c-means.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for _command in (brain, segment, score, info, fuse, cluster, batch):
    app.command(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 when done, 1 when the work failed and 2 for wrong usage."""
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except BrokenPipeError:  # the reader has seen enough, as `| head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CycloptsError, FcmsegError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, CycloptsError | OptionError) else 1
    except MemoryError:
        print("error: out of memory; use a smaller input or a larger machine.", file=sys.stderr)
        return 1


def program() -> int:
    """`main` for a process of its own, whose global settings are ours to choose."""
    # Our matrix products are small, and idle BLAS threads spin on the cores that kernels need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing numba and matplotlib makes many objects and no garbage. Searching them again
    # and again, and once more at exit, is a fifth of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal's encoding may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return main()
    finally:
        gc.freeze()
