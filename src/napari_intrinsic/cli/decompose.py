"""``napari-intrinsic decompose``."""

import enum
from typing import Annotated, Any

import typer

import napari_intrinsic as ni
from napari_intrinsic.cli import options

Norm = enum.StrEnum("Norm", ["l2", "l1"])


def decompose(
    batch: options.Batch,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE",
            help="surface, illumination, a model file, or a baseline: retinex, colour-retinex, "
            "homomorphic.",
        ),
    ] = "surface",
    noise: Annotated[
        str,
        typer.Option(
            metavar="auto|off|SIGMA|FILE.json",
            help="The noise level in the image's units, or a profile from measure.",
        ),
    ] = "auto",
    along: options.Along = "auto",
    stripes: options.Stripes = None,
    mask: options.Mask = None,
    dark: options.Dark = "0",
    norm: Annotated[
        Norm, typer.Option(help="l1 keeps a wrong edge from spreading, and is slower.")
    ] = Norm.l2,
    whole_edges: Annotated[
        bool, typer.Option("--whole-edges", help="Give each edge wholly to shading or to albedo.")
    ] = False,
) -> None:
    """Split images into shading, albedo and noise.

    Writes float32 NAME_shading.tif, NAME_albedo.tif and NAME_noise.tif, such that
    image = dark + shading * albedo + noise. Subfolders are mirrored.
    """
    level = noise if noise in ("auto", "off") else options.level(noise, "--noise")

    from napari_intrinsic.cli.batch import run_batch
    from napari_intrinsic.cli.frames import Frames
    from napari_intrinsic.cli.task import Report, Task, arguments, noise_models
    from napari_intrinsic.models import resolve

    found = resolve(model, "surface", "illumination")
    settings: dict[str, Any] = {"noise": level, "norm": str(norm), "whole_edges": whole_edges}
    settings["stripes"] = stripes
    with Frames() as frames:
        given: dict[str, Any] = settings | {
            "model": found,
            "noise": frames.noise("noise", level),
            "mask": frames.mask(mask),
            "dark": frames.dark(dark),
        }

        def call(image: Any, out: Any) -> Report:
            axes = options.stack_axes(along, "--along", image.geometry.stack_axes)
            result = ni.decompose(image.data, along=axes, out=out, **arguments(image), **given)
            return Report.of_noise(result.noise_profile, estimated=level == "auto")

        layers = {name: name for name in ("shading", "albedo", "noise")}
        settings |= {"model": model, "mask": mask, "dark": dark, "along": along, "axes": batch.axes}
        run_batch(
            Task("decompose", layers, call, settings, found.digest, frames.paths, noise_models()),
            batch,
        )
