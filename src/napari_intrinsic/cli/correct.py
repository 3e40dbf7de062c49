"""``napari-intrinsic correct``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from napari_intrinsic.cli import options


def correct(
    batch: options.Batch,
    field: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A saved field or a measured flat field, to divide by."),
    ] = None,
    dark: options.Dark = "0",
    pool: Annotated[
        str,
        typer.Option(
            metavar="AXES|none",
            help="The axes along which planes share a field, such as T or TZ, or none for a "
            "field for each plane. auto is all but those that are or may be channels.",
        ),
    ] = "auto",
    together: Annotated[
        bool,
        typer.Option(
            "--together", help="Estimate one field from all files, as for tiles or wells."
        ),
    ] = False,
    model: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="illumination, or a model file.")
    ] = "illumination",
    mask: options.Mask = None,
) -> None:
    """Correct uneven illumination in micrographs, scans and pages.

    Writes float32 NAME_corrected.tif, which is (image - dark) / field, and NAME_field.tif.
    A stack shares one field for each channel. --png also plots the brightness before and after.
    """
    if together and (field or pool.lower() == "none"):
        raise typer.BadParameter("--together goes with neither --field nor --pool none.")

    from napari_intrinsic.cli.correcting import Correction
    from napari_intrinsic.cli.frames import Frames
    from napari_intrinsic.models import resolve

    settings: dict[str, Any] = {"field": field, "pool": pool, "model": model, "mask": mask}
    settings |= {"dark": dark, "together": together, "axes": batch.axes}
    found = resolve(model, "illumination")
    with Frames() as frames:
        Correction(found, frames.mask(mask), frames.dark(dark), settings, frames).run(batch)
