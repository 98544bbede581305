"""Outputs appear whole or not at all, and never in place of an input."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fcmseg.errors import FcmsegError, OptionError, OutputExistsError, WriteError

PathLike = str | os.PathLike[str]


def check_free(
    directory: PathLike,
    names: Iterable[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Refuse now what could not be written later. Creates nothing."""
    directory = Path(directory)
    with writing(directory):
        nearest = next(folder for folder in (directory, *directory.parents) if folder.exists())
        if not nearest.is_dir():
            raise WriteError(f"{nearest} is a file, not a folder; choose another output folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise WriteError(f"{nearest} is read-only; choose another output folder.")
        protected = {_identity(Path(path)) for path in inputs} - {None}
        for name in names:
            if Path(name).name != name:
                raise OptionError(f"{name!r} is not a plain file name; leave out its folders.")
            _check_target(directory / name, overwrite, protected)


@contextmanager
def staged(
    directory: PathLike,
    names: Sequence[str],
    *,
    overwrite: bool = False,
    inputs: Iterable[PathLike] = (),
) -> Iterator[Path]:
    """A scratch folder to write `names` in. On success they move into `directory`, in order.

    The last name vouches for the others: its old version goes first and its new one comes last.
    """
    directory, inputs = Path(directory), list(inputs)
    check_free(directory, names, overwrite=overwrite, inputs=inputs)
    with writing(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".fcmseg-", dir=directory) as scratch:
            yield Path(scratch)
            check_free(directory, names, overwrite=overwrite, inputs=inputs)  # time has passed
            if len(names) > 1:
                (directory / names[-1]).unlink(missing_ok=True)
            for name in names:
                Path(scratch, name).replace(directory / name)


def _check_target(path: Path, overwrite: bool, protected: set[tuple[int, int] | None]) -> None:
    if _identity(path) in protected:
        raise OutputExistsError(f"{path} is an input; choose another output folder.")
    if path.is_dir():
        raise OutputExistsError(f"{path} is a folder; move it, or choose another output folder.")
    if not overwrite and (path.exists() or path.is_symlink()):
        raise OutputExistsError(
            f"{path} already exists; pass --overwrite (overwrite=True in Python) to replace it."
        )


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name and link of a file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def writing(directory: Path) -> Iterator[None]:
    """Turn a full disk or a refused write into a one-line error."""
    try:
        yield
    except FcmsegError:
        raise
    except OSError as error:
        raise WriteError(
            f"could not write to {directory} ({error.strerror or error.__cause__ or error}); "
            "check its free space and permissions."
        ) from error
