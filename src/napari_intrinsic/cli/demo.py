"""``napari-intrinsic demo``."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from napari_intrinsic.cli import console, options
from napari_intrinsic.cli.decompose import decompose

_FOLDER = "napari-intrinsic-demo"


def demo(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Write files here; open no window."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Decompose a sample photograph and show it in napari.

    Where no window can open, the layers and a side-by-side PNG go into a new folder instead.
    """
    if output is None:
        from napari_intrinsic.gui.display import viewer_problem

        if (problem := viewer_problem()) is None:
            from napari_intrinsic.gui.demo import run_demo

            run_demo()
            return
        console.complain(f"napari cannot open ({problem}), so the demo is written to files.")
        output = Path(_FOLDER) if overwrite else _new_folder()
    _write_demo(output, overwrite)


def _new_folder() -> Path:
    folders = (Path(_FOLDER if n == 1 else f"{_FOLDER}-{n}") for n in count(1))
    return next(folder for folder in folders if not folder.exists())


def _write_demo(output: Path, overwrite: bool) -> None:
    import imagecodecs

    from napari_intrinsic.files.records import png_with_record
    from napari_intrinsic.files.results import Results
    from napari_intrinsic.provenance import provenance
    from napari_intrinsic.samples import grainy_photograph

    source, record = output / "photograph.png", provenance("demo", {}, inputs={})
    with Results({"": source}, record, "overwrite" if overwrite else "refuse").staged() as hidden:
        png = bytes(imagecodecs.png_encode(grainy_photograph()))
        hidden[""].write_bytes(png_with_record(png, record))
    decompose(options.Batch([source], output, png=True, overwrite=overwrite))
    console.say(f"Look at {output / 'photograph_overview.png'}")
