"""``napari-intrinsic denoise``."""

from typing import Annotated, Any

import typer

import napari_intrinsic as ni
from napari_intrinsic.cli import options


def denoise(
    batch: options.Batch,
    strength: Annotated[
        float,
        typer.Option(
            parser=options.amount,
            metavar="NUMBER",
            help="Below 1 keeps more grain and detail; above 1 smooths more.",
        ),
    ] = 1.0,
    sigma: Annotated[
        str | None,
        typer.Option(
            parser=options.level,
            metavar="NUMBER|FILE.json",
            help="The noise level in the image's units, or a profile from measure. "
            "[default: estimated]",
        ),
    ] = None,
    along: options.Along = "auto",
    stripes: options.Stripes = None,
    model: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="noise, or a model file from train.")
    ] = "noise",
    mask: options.Mask = None,
) -> None:
    """Remove noise from images.

    Writes float32 NAME_denoised.tif in the input's units, and prints each file's noise level.
    Subfolders are mirrored.
    """
    from napari_intrinsic.cli.batch import run_batch
    from napari_intrinsic.cli.frames import Frames
    from napari_intrinsic.cli.task import Panels, Report, Task, arguments, noise_models
    from napari_intrinsic.models import resolve

    def removed(_: Any, panels: Panels) -> Panels:
        return {"noise": panels["image"] - panels["denoised"]}

    found = resolve(model, "noise")
    settings: dict[str, Any] = {"sigma": sigma, "strength": strength, "stripes": stripes}
    with Frames() as frames:
        given: dict[str, Any] = settings | {"model": found, "mask": frames.mask(mask)}
        given["sigma"] = frames.noise("sigma", sigma)

        def call(image: Any, out: Any) -> Report:
            axes = options.stack_axes(along, "--along", image.geometry.stack_axes)
            result = ni.separate_noise(image.data, along=axes, out=out, **arguments(image), **given)
            return Report.of_noise(result.noise_profile, estimated=sigma is None)

        settings |= {"model": model, "mask": mask, "along": along, "axes": batch.axes}
        layers = {"clean": "denoised"}
        task = Task(
            "denoise", layers, call, settings, found.digest, frames.paths, noise_models(), removed
        )
        run_batch(task, batch)
