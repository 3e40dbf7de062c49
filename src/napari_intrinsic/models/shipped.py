"""Find a model by its name, or by its file."""

import os
from functools import cache
from pathlib import Path

from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.models.baselines import BASELINES
from napari_intrinsic.models.file import load_model
from napari_intrinsic.models.model import Model

ModelLike = str | os.PathLike[str] | Model

FOLDER = Path(__file__).with_name("data")
SHIPPED = ("surface", "illumination", "noise")
"""The trained models that users pick by name."""


@cache
def shipped_model(name: str) -> Model:
    """Load a model that comes with the package."""
    return BASELINES[name]() if name in BASELINES else load_model(FOLDER / f"{name}.npz")


def resolve(model: ModelLike, *tasks: str) -> Model:
    """Turn a name, a path or a model into a model, for one of `tasks` if any are given."""
    names = [*SHIPPED, *BASELINES]
    if isinstance(model, Model):
        found = model
    elif not isinstance(model, str | os.PathLike):
        raise InputTypeError(
            f"model must be a name, a path or a Model, not {type(model).__name__}."
        )
    elif isinstance(model, str) and model in names:
        found = shipped_model(model)
    elif Path(model).is_file():
        found = load_model(model)
    else:
        raise InputError(f"The model '{model}' is neither a file nor one of {', '.join(names)}.")
    if tasks and found.task not in tasks:
        raise InputError(f"This needs a {' or '.join(tasks)} model, but got one for {found.task}.")
    return found
