"""The record of how a result was made, for layer metadata and saved files."""

import dataclasses
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_intrinsic import __version__

SOFTWARE = "napari-intrinsic"


def provenance(
    task: str, settings: Mapping[str, Any], model_hash: str | None = None, **results: Any
) -> dict[str, Any]:
    """Describe a run in values that JSON can hold.

    Parameters
    ----------
    task : str
        The public function that was called, such as ``"decompose"``.
    settings : mapping
        Its keyword arguments. An image among them is recorded by shape and dtype only.
    model_hash : str, optional
        The `digest` of the model that ran.
    **results
        Further entries, such as the layer's name or the noise estimate.
    """
    record = {"software": SOFTWARE, "version": __version__, "task": task}
    return plain({**record, "settings": settings, "model_hash": model_hash, **results})


def plain(value: Any) -> Any:
    """Turn a value into what JSON can hold."""
    if hasattr(value, "digest"):
        return f"model {value.digest}"
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, np.generic | np.ndarray) and (value.ndim < 2 or value.dtype == object):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "shape"):
        return f"{value.dtype} array of shape {tuple(value.shape)}"
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, str | int | None) else repr(value)
