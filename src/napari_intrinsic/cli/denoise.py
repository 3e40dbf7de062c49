"""``napari-intrinsic denoise``."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_intrinsic.cli import options
from napari_intrinsic.cli.task import PlaneResult, Task

if TYPE_CHECKING:
    import numpy as np


def denoise(
    inputs: options.Inputs,
    output: options.OutputFolder,
    strength: Annotated[
        float,
        typer.Option(
            parser=options.amount,
            metavar="NUMBER",
            help="Below 1 keeps more grain and detail; above 1 smooths more.",
        ),
    ] = 1.0,
    sigma: Annotated[
        float | None,
        typer.Option(
            parser=options.amount,
            metavar="NUMBER",
            help="The noise level, in the image's units. [default: estimated for each plane]",
        ),
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="noise, or a model file from train.")
    ] = "noise",
    mask: options.Mask = None,
    format: options.OutputFormat = options.Format.tif,
    png: options.Png = False,
    overwrite: options.Overwrite = False,
    skip_existing: options.SkipExisting = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Remove noise from images.

    Writes float32 NAME_denoised.tif in the input's units, and prints each file's noise level.
    Subfolders are mirrored.
    """
    batch = options.Batch(inputs, output, format, png, overwrite, skip_existing, workers, scheduler)

    from napari_intrinsic.cli.batch import run_batch
    from napari_intrinsic.cli.frames import mask_plane
    from napari_intrinsic.models import resolve

    found = resolve(model, "noise")
    settings: dict[str, Any] = {"sigma": sigma, "strength": strength}
    process = partial(_process, show_noise=png, model=found, mask=mask_plane(mask), **settings)
    settings |= {"model": model, "mask": mask}
    run_batch(Task("denoise", ("denoised",), process, settings, found.digest), batch)


def _process(
    plane: "np.ndarray", channel_axis: int | None, *, show_noise: bool, **settings: Any
) -> PlaneResult:
    from napari_intrinsic.noise.denoise import separate_noise

    result = separate_noise(plane, channel_axis=channel_axis, **settings)
    layers = {"denoised": result.clean}
    if show_noise:
        layers["noise"] = (plane if channel_axis is None else plane[..., :3]) - result.clean
    return PlaneResult(layers, result.noise_profile)
