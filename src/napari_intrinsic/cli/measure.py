"""``napari-intrinsic measure``."""

from pathlib import Path
from typing import Annotated

import typer

import napari_intrinsic as ni
from napari_intrinsic.cli import console, options
from napari_intrinsic.errors import InputError


def measure(
    image: Annotated[
        Path, typer.Argument(metavar="FILE", help="A plane or a stack of one channel.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.json", help="The profile to write.")
    ],
    mask: options.Mask = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure a detector's noise once, and save its profile.

    Give that to denoise as --sigma, or to decompose as --noise, for other images at the same
    settings. Of a stack, the plane with the median noise is taken.
    """
    if output.suffix != ".json":
        raise typer.BadParameter(f"{output} must end in .json.", param_hint="-o")

    from napari_intrinsic.cli.frames import Frames
    from napari_intrinsic.cli.task import arguments
    from napari_intrinsic.noise.profile import typical

    options.require_replaceable(output, overwrite, "profile", ni.NoiseProfile.load)
    with Frames() as frames:
        file = frames.opened(image)
        if dict(zip(file.axes, file.stack_shape, strict=False)).get("C", 1) > 1:
            raise InputError(f"{image} has several channels, each with its own noise. Split them.")
        profile = typical(ni.estimate_noise(file.data, mask=frames.mask(mask), **arguments(file)))
    profile.save(output, overwrite=overwrite)
    console.say(f"The noise sigma is {profile.sigma:.4g}. The profile is in {output}")
