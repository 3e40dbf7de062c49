"""Models, their file format, and those that come with the package."""

from napari_intrinsic.models.file import load_model
from napari_intrinsic.models.model import Model
from napari_intrinsic.models.shipped import ModelLike, resolve

__all__ = ["Model", "ModelLike", "load_model", "resolve"]
