"""Save result layers as files that record their settings."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from napari.layers import Image, Layer

from napari_intrinsic import files
from napari_intrinsic.files.image import Geometry
from napari_intrinsic.files.units import spacing_from
from napari_intrinsic.gui.layers.outputs import METADATA_KEY
from napari_intrinsic.progress import tracked
from napari_intrinsic.stacks.axes import letter_of


def save_layers(layers: Iterable[Layer], folder: str | os.PathLike[str]) -> list[Path]:
    """Save the image layers among some results as float32 TIFFs, named after the layers.

    Each file keeps the pixel size and the layer's ``metadata["napari_intrinsic"]``, which
    napari's own writer would drop. No file is overwritten: a name in use gets a number.

    Parameters
    ----------
    layers : iterable of napari.layers.Layer
        From a widget or from `process_layer`.
    folder : path-like
        It is made if it does not exist.

    Returns
    -------
    list of Path
        The files written.

    Examples
    --------
    >>> save_layers(process_layer(viewer.layers["cells"]), "results")  # doctest: +SKIP
    """
    return write_files(planned_files(layers, folder))


def planned_files(
    layers: Iterable[Layer], folder: str | os.PathLike[str]
) -> dict[Path, Callable[[], None]]:
    """Return the call that writes each file. The calls no longer touch the layers."""
    images = [layer for layer in layers if isinstance(layer, Image)]
    stems = [re.sub(r"[^\w.-]+", "_", layer.name).strip("_.") or "layer" for layer in images]
    stems = [
        f"{stem}_{index}" if stem in stems[:index] else stem for index, stem in enumerate(stems)
    ]
    paths = unused_paths([Path(folder, f"{stem}.tif") for stem in stems])
    return {
        path: partial(
            files.write_image,
            path,
            layer.data[0] if layer.multiscale else layer.data,
            geometry=_geometry(layer),
            provenance=layer.metadata.get(METADATA_KEY),
        )
        for path, layer in zip(paths, images, strict=True)
    }


def write_files(planned: dict[Path, Callable[[], None]]) -> list[Path]:
    """Write what `planned_files` returned."""
    for write in tracked(list(planned.values())):
        write()
    return list(planned)


def unused_paths(paths: Sequence[Path]) -> list[Path]:
    """Return the paths, all with the same number added if any of them exists."""
    endings = (f"_{number}" if number > 1 else "" for number in count(1))
    candidates = ([path.with_stem(path.stem + ending) for path in paths] for ending in endings)
    return next(chosen for chosen in candidates if not any(path.exists() for path in chosen))


def _geometry(layer: Image) -> Geometry:
    axes = ""
    for label in layer.axis_labels[:-2]:
        letter = letter_of(label)
        axes += letter if letter in "TZC" and letter not in axes else "Q"
    axes += "YX"
    known = [axis for axis, letter in enumerate(axes) if letter not in "QC"]
    return Geometry(
        axes + "S" * layer.rgb,
        spacing_from(**{axes[axis]: (layer.scale[axis], str(layer.units[axis])) for axis in known}),
        {axes[axis]: float(layer.translate[axis]) for axis in known if layer.translate[axis]},
    )
