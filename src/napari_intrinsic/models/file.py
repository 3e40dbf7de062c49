"""The model file: an ``.npz`` of arrays, with the settings as JSON in ``metadata``."""

import json
import math
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from napari_intrinsic.engine.experts import PARAMETERS, TABLES, Mixture
from napari_intrinsic.errors import InputError
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.models.model import Model

FORMAT = "napari-intrinsic model"
VERSION = 1

MAX_BYTES = 256 * 2**20
MAX_METADATA = 4 * 2**20
MAX_COMPRESSION = 100  # Learned numbers hardly shrink. Up to `MAX_METADATA`, any file may.
MAX_CHANNELS = 256
MAX_LEVEL = 12
MAX_RADIUS = 256
MAX_STENCIL = 1024


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write `model` to exactly `path`."""
    settings, arrays = model.parts()
    metadata = json.dumps({"format": FORMAT, "version": VERSION, **settings})
    with atomic_path(Path(path)) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, metadata=metadata, **arrays)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path-like
        An ``.npz`` file.

    Returns
    -------
    Model
        To pass as ``model``, or as ``start`` for `train`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a later version.

    Examples
    --------
    >>> clean = ni.denoise(image, model=ni.load_model("mine.npz"))  # doctest: +SKIP
    """
    with Path(path).open("rb") as file:
        try:
            if not zipfile.is_zipfile(file):
                raise InputError("it is cut short or not an .npz file (pickles are never read)")
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive, os.fstat(file.fileno()).st_size)
        except (
            *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
            *(EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error),
        ) as error:
            raise InputError(f"Cannot read the model {path}: {error}") from error


def _read_model(archive: zipfile.ZipFile, size: int) -> Model:
    room = min(MAX_BYTES, MAX_METADATA + MAX_COMPRESSION * size)
    if (unpacked := sum(member.file_size for member in archive.infolist())) > room:
        raise InputError(f"its {size:,} bytes unpack to {unpacked:,}, and the limit is {room:,}")
    if archive.getinfo("metadata.npy").file_size > MAX_METADATA:
        raise InputError(f"its metadata exceeds {MAX_METADATA // 2**20} MiB")
    settings: dict[str, Any] = json.loads(_read_array(archive, "metadata", "U").item())
    if settings.pop("format", None) != FORMAT:
        raise InputError("it is not a napari-intrinsic model")
    if (version := settings.pop("version")) != VERSION:
        raise InputError(
            f"it has format version {version}, and this release reads version {VERSION}. "
            "Upgrade napari-intrinsic to read a later version."
        )
    stages = tuple(
        Mixture(
            **{name: int(value) for name, value in stage.items()},  # type: ignore[arg-type]
            **{name: _read_array(archive, f"{index}/{name}", "i") for name in TABLES},  # type: ignore[arg-type]
            **{name: _read_array(archive, f"{index}/{name}", "f") for name in PARAMETERS},  # type: ignore[arg-type]
        )
        for index, stage in enumerate(settings.pop("stages"))
    )
    if any(np.size(stencil) > MAX_STENCIL for stencil in settings["constraints"]):
        raise InputError(f"one of its constraints has over {MAX_STENCIL} taps")
    model = Model(stages=stages, **settings)
    if model.channels > MAX_CHANNELS or any(
        stage.channels > MAX_CHANNELS or stage.level > MAX_LEVEL or stage.layout.radius > MAX_RADIUS
        for stage in stages
    ):
        raise InputError(
            f"it exceeds {MAX_CHANNELS} channels, {MAX_LEVEL} levels or a reach of {MAX_RADIUS}"
        )
    return model


def _read_array(archive: zipfile.ZipFile, name: str, kind: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        # NumPy's own reader allocates what the header declares before it reads any data.
        np.lib.format.read_magic(member)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        declared = math.prod(max(size, 1) for size in shape) * dtype.itemsize
        if declared > archive.getinfo(member.name).file_size:
            raise InputError(f"its array {name} declares the huge shape {shape}")
        if dtype.kind != kind:
            raise InputError(f"its array {name} holds {dtype} (pickles are never read)")
        return np.frombuffer(member.read(), dtype).reshape(shape, order="F" if fortran else "C")
