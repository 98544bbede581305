"""Every refusal is an `FcmsegError` and also the built-in error that a caller would expect."""


class FcmsegError(Exception):
    """Base of all refusals. The message names the thing, the cause and the next step."""


class InputError(FcmsegError, ValueError):
    """The data cannot be read or used as it is."""


class OptionError(FcmsegError, ValueError):
    """A setting is out of range, or contradicts another."""


class MissingFileError(FcmsegError, FileNotFoundError):
    """An input does not exist."""


class OutputExistsError(FcmsegError, FileExistsError):
    """An output is already there, and replacing it was not asked for."""


class WriteError(FcmsegError, OSError):
    """An output could not be written."""


class UnavailableError(FcmsegError, RuntimeError):
    """An extra, a device or a cluster that the job needs is not there."""


class FcmsegWarning(UserWarning):
    """The work was done, but its result deserves a look."""
