"""Options that several subcommands share."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_intrinsic.errors import ExistingFileError, InputError

if TYPE_CHECKING:
    from napari_intrinsic.files.results import Existing

Format = enum.StrEnum("Format", ["tif", "zarr"])
Direction = enum.StrEnum("Direction", ["rows", "columns", "both"])

Stripes = Annotated[
    Direction | None, typer.Option(help="Also remove stripes that run along these.")
]
Along = Annotated[
    str,
    typer.Option(
        metavar="AXES|none",
        help="The axes along which planes help to denoise each other, such as T or TZ, or none. "
        "auto is Z, T, and unnamed axes of more than eight planes.",
    ),
]
OutputFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")
]
Mask = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="One plane that is black where pixels should be ignored."),
]
Dark = Annotated[
    str, typer.Option(metavar="NUMBER|FILE", help="The camera's offset, or a frame with no light.")
]
Png = Annotated[bool, typer.Option("--png", help="Also write a side-by-side PNG to look at.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier results, and nothing else.")
]
SkipExisting = Annotated[
    bool,
    typer.Option(
        "--skip-existing", help="Keep results of the same input and options, to resume a run."
    ),
]
Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Threads to use. [default: all cores]")
]

_FORMATS = "PNG, JPEG, BMP, TIFF, OME-TIFF or OME-Zarr, or folders of them."
_INPUTS = typer.Argument(metavar="FILE_OR_FOLDER", help=_FORMATS, readable=False)
_AXES = "Name the axes where the files do not, as in TZCYX: time, depth, channel, position."
_SCHEDULER = "Compute on this dask.distributed cluster."


@dataclass(frozen=True)
class Batch:
    """Which files to process, where the results go, and where the work is done."""

    inputs: Annotated[list[Path], _INPUTS]
    output: OutputFolder
    axes: Annotated[str | None, typer.Option(metavar="LETTERS", help=_AXES)] = None
    format: Annotated[Format, typer.Option("--format", help="Write TIFF or OME-Zarr.")] = Format.tif
    png: Png = False
    overwrite: Overwrite = False
    skip_existing: SkipExisting = False
    workers: Workers = None
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help=_SCHEDULER)] = None

    def __post_init__(self) -> None:
        if self.overwrite and self.skip_existing:
            raise typer.BadParameter("Choose either --overwrite or --skip-existing.")
        if self.output.exists() and not self.output.is_dir():
            raise typer.BadParameter(f"{self.output} is a file, not a folder.", param_hint="-o")

    @property
    def existing(self) -> "Existing":
        """What to do about an earlier result."""
        return "overwrite" if self.overwrite else "skip" if self.skip_existing else "refuse"


def batched(command: Callable[..., None]) -> Callable[..., None]:
    """Give a subcommand the options of a `Batch`, in place of its first parameter."""
    shared, own = (list(signature(each).parameters.values()) for each in (Batch, command))

    @wraps(command)
    def run(**given: Any) -> None:
        command(Batch(**{option.name: given.pop(option.name) for option in shared}), **given)

    run.__dict__["__signature__"] = Signature([*shared[:2], *own[1:], *shared[2:]])
    return run


def level(text: str, option: str | None = None) -> float | Path:
    """Parse a noise level: a σ, or the file of a profile."""
    return Path(text) if str(text).lower().endswith(".json") else amount(text, option)


def amount(text: str | float, option: str | None = None) -> float:
    """Parse a finite number that is not negative."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise typer.BadParameter(
            f"{text!r} is not a number from 0 up, such as 2.5.", param_hint=option
        )
    return value


def stack_axes(text: str, option: str, letters: str) -> str | list[int]:
    """Parse "auto", "none" or some of an image's stack axes. A lone plane takes any."""
    given = text.upper().replace(",", "")
    if given not in ("AUTO", "NONE") and letters and not (given and set(given) <= set(letters)):
        raise InputError(f"{option} {text} must be auto, none, or some of {letters}.")
    named = [axis for axis, letter in enumerate(letters) if letter in given and given != "NONE"]
    return "auto" if given == "AUTO" else named


def require_replaceable(
    path: Path, overwrite: bool, kind: str, load: Callable[[Path], object]
) -> None:
    """Refuse at once to replace a file unasked, or one that is not of the same kind."""
    if path.exists():
        if not overwrite:
            raise ExistingFileError(f"{path} already exists. Pass --overwrite to replace it.")
        try:
            load(path)
        except InputError:
            raise ExistingFileError(f"{path} is no {kind}, so it is not replaced.") from None
