"""Options that several subcommands share."""

import enum
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from napari_intrinsic.errors import ExistingFileError


class Format(enum.StrEnum):
    """The format of the outputs, named by their extension."""

    tif = "tif"
    zarr = "zarr"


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
OutputFormat = Annotated[Format, typer.Option("--format", help="Write TIFF or OME-Zarr.")]
Png = Annotated[bool, typer.Option("--png", help="Also write a side-by-side PNG to look at.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing results.")]
SkipExisting = Annotated[
    bool, typer.Option("--skip-existing", help="Keep existing results, to resume a run.")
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

    def __post_init__(self) -> None:
        check_output(self.output, self.overwrite, self.skip_existing)


def check_output(folder: Path, overwrite: bool, skip_existing: bool) -> None:
    """Refuse an output folder that is a file, and two rules for existing results."""
    if overwrite and skip_existing:
        raise typer.BadParameter("Choose either --overwrite or --skip-existing.")
    if folder.exists() and not folder.is_dir():
        raise typer.BadParameter(f"{folder} is a file, not a folder.", param_hint="-o")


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


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop before any work is done if a lone output would replace something unasked."""
    if path.exists() and not overwrite:
        raise ExistingFileError(f"{path} already exists. Pass --overwrite to replace it.")
