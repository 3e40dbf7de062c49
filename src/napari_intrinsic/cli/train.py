"""``napari-intrinsic train``."""

import enum
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import napari_intrinsic as ni
from napari_intrinsic.cli import console, options
from napari_intrinsic.errors import ExistingFileError, InputError

if TYPE_CHECKING:
    from napari_intrinsic.training.train import TrainingState

Job = enum.StrEnum("Job", ["surface", "noise"])
Method = enum.StrEnum("Method", ["cascade", "thesis", "retinex"])
Holds = enum.StrEnum("Holds", ["shading", "albedo"])
Scene = enum.StrEnum("Scene", ["ellipsoids", "bars"])


def train(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.npz", help="The model file to write.")
    ],
    images: Annotated[
        Path | None,
        typer.Argument(
            metavar="IMAGES", help="A folder of images, or for noise with no TRUTH one file."
        ),
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Argument(
            metavar="TRUTH",
            help="A folder of their truth, under the same names. "
            "For noise it may hold second exposures, or be left out.",
        ),
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder of masks, under the same names.")
    ] = None,
    truth_is: Annotated[
        Holds, typer.Option(help="What TRUTH holds, for a surface model.")
    ] = Holds.shading,
    add_noise: Annotated[
        float | None,
        typer.Option(
            parser=options.amount,
            metavar="SIGMA",
            help="No TRUTH: IMAGES are clean, and get this much noise.",
        ),
    ] = None,
    marker: Annotated[
        tuple[int, int] | None,
        typer.Option(
            metavar="INK PLAIN",
            help="No TRUTH: colour INK (0 is red) shows the marker, and colour PLAIN does not.",
        ),
    ] = None,
    rendered: Annotated[Scene | None, typer.Option(help="No folders: render scenes.")] = None,
    task: Annotated[
        Job | None, typer.Option(help="What to learn. [default: that of --start, else surface]")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="Fine-tune surface, noise or a model file."),
    ] = None,
    method: Annotated[Method, typer.Option(help="How to train afresh.")] = Method.cascade,
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How long to train.")
    ] = None,
    held_out: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of the pairs that judges the model.")
    ] = 0.2,
    augment: Annotated[bool, typer.Option(help="Also train on turned and flipped pairs.")] = True,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Makes a run repeatable.")] = 0,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
) -> None:
    """Train a model on your own images.

    The model with the least held-out error is saved, for use with --model. Ctrl-C stops the
    training early and saves the best model so far.
    """
    lone = (task == Job.noise or (not task and start == "noise")) and truth is None
    _check_sources(images, truth, masks, lone, add_noise, marker, rendered)
    _check_output(output, overwrite, start)
    pairs = _pairs(images, truth, masks, add_noise, marker, rendered, seed)
    states: list[TrainingState] = []

    def monitor(state: "TrainingState") -> None:
        states[:] = [state]
        console.say(
            f"Step {state.step} of {state.steps}: training error {state.training_error:.4g}, "
            f"held-out error {state.held_out_error:.4g}"
        )

    try:
        with console.progress_bar() as progress:
            model = ni.train(
                pairs,
                task=task.value if task else None if add_noise is None else "noise",
                start=start,
                method=method.value,
                truth=truth_is.value,
                held_out=held_out,
                steps=steps,
                augment=augment,
                seed=seed,
                monitor=monitor,
                workers=workers,
                progress=progress,
            )
    except KeyboardInterrupt:
        if not states or states[0].step == 0:
            raise
        console.complain("Stopped. The best model so far is kept.")
        model = states[0].best_model
    model.save(output)
    console.say(f"The model is in {output}")


def _check_sources(
    images: Path | None, truth: Path | None, masks: Path | None, lone: bool, *others: object
) -> None:
    rendered, made = others[-1] is not None, sum(source is not None for source in others)
    if made + (truth is not None or (lone and not made)) != 1 or (images is None) != rendered:
        raise typer.BadParameter(
            "Give IMAGES TRUTH, IMAGES --task noise, IMAGES --add-noise SIGMA, "
            "IMAGES --marker INK PLAIN, or --rendered SCENE."
        )
    if masks is not None and made:
        raise typer.BadParameter("--masks goes with IMAGES TRUTH, or IMAGES --task noise.")


def _check_output(output: Path, overwrite: bool, start: str | None) -> None:
    """Find out now, not after the training, whether the model can be saved."""
    if output.suffix != ".npz" or output.is_dir():
        raise typer.BadParameter(f"{output} must be a file that ends in .npz.", param_hint="-o")
    if overwrite and start is not None and Path(start).resolve() == output.resolve():
        raise ExistingFileError(f"{output} is the model to start from. Choose another name.")
    options.require_replaceable(output, overwrite, "model", ni.load_model)
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output.parent, os.W_OK):
        raise PermissionError(f"The folder {output.parent} cannot be written to.")


def _pairs(
    images: Path | None,
    truth: Path | None,
    masks: Path | None,
    sigma: float | None,
    marker: tuple[int, int] | None,
    rendered: Scene | None,
    seed: int,
) -> list["ni.Pair"]:
    from napari_intrinsic.files import find_images, read_image

    if images is None:
        return ni.rendered_pairs(str(rendered), seed=seed)
    if sigma is None and marker is None:
        return ni.pairs_from_folders(images, truth, masks=masks)
    pairs = []
    for number, path in enumerate(find_images(images)):
        file = read_image(path)
        try:
            if sigma is not None:
                pair = ni.noisy_pair(
                    file.data, sigma, seed=seed + number, channel_axis=file.channel_axis
                )
            elif marker is not None and file.geometry.colour:
                pair = ni.marker_pair(file.data, ink=marker[0], plain=marker[1])
            else:
                raise InputError("--marker needs colour images, but this one is grey.")
        except (TypeError, ValueError) as error:
            raise InputError(f"{path}: {error}") from error
        pairs.append(pair)
    return pairs
