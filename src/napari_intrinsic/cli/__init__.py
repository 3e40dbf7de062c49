"""The ``napari-intrinsic`` command.

Each subcommand imports what it needs when it runs, so that ``--help`` answers at once.
"""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer

from napari_intrinsic import __version__
from napari_intrinsic.cli import console
from napari_intrinsic.cli.correct import correct
from napari_intrinsic.cli.decompose import decompose
from napari_intrinsic.cli.demo import demo
from napari_intrinsic.cli.denoise import denoise
from napari_intrinsic.cli.measure import measure
from napari_intrinsic.cli.options import batched
from napari_intrinsic.cli.stereo import stereo
from napari_intrinsic.cli.train import train
from napari_intrinsic.errors import USER_ERRORS

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo,
    batched(decompose),
    batched(denoise),
    measure,
    batched(correct),
    stereo,
    train,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        console.say(f"napari-intrinsic {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Split images into shading, albedo and noise."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command, and exit with 0 if all went well, 1 on a failure or 2 on wrong usage."""
    # Collecting numba's objects at exit would take a tenth of a short run.
    atexit.register(gc.freeze)
    # And so would searching them for garbage again and again while they are imported.
    thresholds = gc.get_threshold()
    gc.set_threshold(20_000)
    # A cluster's queue ends a job with SIGTERM. It should clear up as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with console.notices():
            app(arguments, prog_name="napari-intrinsic")
    except USER_ERRORS as error:
        console.complain(f"Error: {console.explain(error)}")
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)
        gc.set_threshold(*thresholds)
