"""Options that several subcommands share."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_intrinsic.errors import ExistingFileError, InputError

if TYPE_CHECKING:
    from napari_intrinsic.files.results import Existing


class Format(enum.StrEnum):
    """The format of the outputs, named by their extension."""

    tif = "tif"
    zarr = "zarr"


Direction = enum.StrEnum("Direction", ["rows", "columns", "both"])

Stripes = Annotated[
    Direction | None, typer.Option(help="Also remove stripes that run along these.")
]
Inputs = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE_OR_FOLDER",
        help="PNG, JPEG, BMP, TIFF, OME-TIFF or OME-Zarr, or folders of them.",
        readable=False,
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
Axes = Annotated[
    str | None,
    typer.Option(
        metavar="LETTERS",
        help="Name the axes where the files do not, as in TZCYX: time, depth, channel, position.",
    ),
]
OutputFormat = Annotated[Format, typer.Option("--format", help="Write TIFF or OME-Zarr.")]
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
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Compute on this dask.distributed cluster.")
]


@dataclass(frozen=True)
class Batch:
    """Which files to process, where the results go, and where the work is done."""

    inputs: list[Path]
    output: Path
    format: Format = Format.tif
    png: bool = False
    overwrite: bool = False
    skip_existing: bool = False
    workers: int | None = None
    scheduler: str | None = None
    axes: str | None = None

    def __post_init__(self) -> None:
        if self.overwrite and self.skip_existing:
            raise typer.BadParameter("Choose either --overwrite or --skip-existing.")
        if self.output.exists() and not self.output.is_dir():
            raise typer.BadParameter(f"{self.output} is a file, not a folder.", param_hint="-o")

    @property
    def existing(self) -> "Existing":
        """What to do about an earlier result."""
        return "overwrite" if self.overwrite else "skip" if self.skip_existing else "refuse"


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
