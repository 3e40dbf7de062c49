"""What the user is told: notices, and errors that are theirs to mend. Any other is a bug."""

import logging

logger = logging.getLogger("napari_intrinsic")


class UserError(Exception):
    """An error whose message names its cause and what to do about it."""


class InputError(UserError, ValueError):
    """An image or an option cannot be used."""


class InputTypeError(UserError, TypeError):
    """An argument is of the wrong kind."""


class FileError(UserError, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file is not there."""


class ExistingFileError(FileError, FileExistsError):
    """A file is in the way of a result."""


class ClusterError(UserError, ConnectionError):
    """A dask.distributed cluster cannot be reached, or has no workers left."""


class ConvergenceError(UserError, RuntimeError, ArithmeticError):
    """A solve or a training run did not converge."""


USER_ERRORS = (UserError, OSError, MemoryError)
"""What is shown without a traceback: ours, and the system's word on a disk or the memory."""
