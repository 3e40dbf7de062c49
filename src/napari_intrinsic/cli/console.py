"""What the command prints: lines, errors, the package's notices and a progress bar."""

import logging
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

from napari_intrinsic.errors import USER_ERRORS, logger

# Faults that matter become errors of ours. The rest are remarks on harmless oddities.
_CHATTY_LOGGERS = ("tifffile", "imagecodecs", "distributed.client", "distributed.core")


def say(text: str) -> None:
    """Print a line of the results, above any progress bar."""
    _write(text, sys.stdout)


def complain(text: str) -> None:
    """Print a line to the error stream, above any progress bar."""
    _write(text, sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    # A file's name may hold terminal escapes, or letters that this stream cannot encode.
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    encoding = stream.encoding or "utf-8"
    tqdm.write(text.encode(encoding, "backslashreplace").decode(encoding), stream)
    stream.flush()


def explain(error: BaseException) -> str:
    """Put an error in one line."""
    if isinstance(error, MemoryError):
        return "Memory ran out. Close other programs, or crop the image."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    text = " ".join(str(error).splitlines())
    return text if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {text}"


def show_traceback(error: BaseException) -> None:
    """Print what a report of a bug needs."""
    for line in "".join(traceback.format_exception(error)).splitlines():
        complain(line)


def counted(count: int, noun: str) -> str:
    """Return "1 file" or "2 files"."""
    return f"{count} {noun}{'s' * (count != 1)}"


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "napari_intrinsic.noise":
            return  # Each file's own line says why a plane was left as it is.
        # Each of a thousand like files would give the same warning.
        if (text := record.getMessage()) not in self._said:
            self._said.add(text)
            complain(text)


@contextmanager
def notices() -> Iterator[None]:
    """Show the package's INFO records, such as the one on compiling, and quieten the decoders."""
    handler = _Notices()
    wanted = {logger: logging.INFO} | {
        logging.getLogger(n): logging.CRITICAL for n in _CHATTY_LOGGERS
    }
    before = {one: one.level for one in wanted}
    logger.addHandler(handler)
    for one, level in wanted.items():
        one.setLevel(level)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        for one, level in before.items():
            one.setLevel(level)


@contextmanager
def progress_bar() -> Iterator[Callable[[float], object]]:
    """Yield a callback that moves a bar from 0 to 1. The bar shows only on a terminal."""
    layout = "{percentage:3.0f}% |{bar}| {elapsed}, {remaining} to go"
    with tqdm(total=1.0, disable=None, leave=False, miniters=0, bar_format=layout) as bar:
        yield lambda fraction: bar.update(max(0.0, min(fraction, 1.0) - bar.n))
