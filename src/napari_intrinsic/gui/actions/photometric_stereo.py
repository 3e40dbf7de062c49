"""Recover a surface from a selection whose one stack axis runs over the lights."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.files import find_images
from napari_intrinsic.gui.layers.outputs import LayerSpec, Outcome, stretched
from napari_intrinsic.gui.layers.overlays import Overlay, ShapesOverlay
from napari_intrinsic.gui.layers.selection import Selection
from napari_intrinsic.stereo.arguments import checked_origin, checked_plan
from napari_intrinsic.stereo.export import mesh_over, vertex_colours
from napari_intrinsic.stereo.folders import usual_gamma
from napari_intrinsic.stereo.light_files import read_light_file
from napari_intrinsic.stereo.photographs import Gamma, Photographs
from napari_intrinsic.stereo.plan import Plan
from napari_intrinsic.stereo.result import StereoResult

# napari prepares a mesh on the GUI thread.
_MOST_VERTICES = 150_000
_DISPLAY_GAMMA = 1 / 2.2


def run(
    source: Selection,
    *,
    lights: Any = None,
    sphere: Any = None,
    mask: Any = None,
    dark: Any = 0,
    gamma: Gamma | None = None,
    strengths: Any = None,
    method: str = "robust",
    equal_lamps: bool = False,
    equal_albedo: Any = None,
    flip: bool = False,
    depth_edges: Any = None,
    mesh: bool = True,
) -> Outcome:
    """Return albedo, height, residual and normals; with `mesh`, the height as a surface too.

    The outcome's `extra` is the `StereoResult`.
    """
    if len(source.stack_shape) != 1:
        raise InputError(
            f"Photometric stereo needs a stack with one plane for each light, but {source.name!r} "
            f"has the shape {source.data.shape} here. Open the photographs as a stack, with "
            "File ▸ Open Files as Stack; where it has more axes, fix them with region."
        )
    if isinstance(lights, str | os.PathLike):
        # napari stacks files in the natural order of their names.
        lights = read_light_file(lights).by_name()
    gamma = _usual_gamma(source) if gamma is None else gamma
    photographs = Photographs.of(source.data, source.channel_axis, _drawn(mask), dark, gamma)
    points, edges = _drawn(equal_albedo), _drawn(depth_edges)
    lights = checked_origin(photographs, lights, _circle(sphere), equal_lamps, points, flip)
    spacing = np.linalg.norm(source.placement.matrix[:-1, source.axes[-2:]], axis=0)
    plan = Plan(photographs, lights, strengths, method, points, flip, True, edges, spacing)
    surface = checked_plan(plan).result()
    return Outcome(
        _images(source, surface, encoded=gamma != 1) + ([_mesh(source, surface)] if mesh else []),
        findings={
            "lights": np.asarray(surface.lights).tolist(),
            "assumption": surface.assumption,
            "gamma": gamma,
        },
        summary=surface.describe(),
        extra=surface,
    )


def _usual_gamma(source: Selection) -> Gamma:
    if source.path is None:
        return 1
    path = Path(source.path)
    return usual_gamma((find_images(path, recursive=False) if path.is_dir() else [path])[:1])


def _drawn(option: Any) -> Any:
    """Return what is drawn on a layer, on whichever light's plane it was drawn."""
    return option.mask((0,)) if isinstance(option, Overlay) else option


def _circle(sphere: Any) -> Any:
    """Take a drawn circle exactly: half a pixel of its radius can be a degree of a light."""
    if not isinstance(sphere, ShapesOverlay) or [kind for kind, *_ in sphere.shapes] != ["ellipse"]:
        return _drawn(sphere)
    corners = sphere.shapes[0][1][:, sphere.source.axes[-2:]]
    diameters = np.linalg.norm(corners[[1, 3]] - corners[0], axis=1)
    if diameters.max() > 1.15 * diameters.min():
        raise InputError(
            f"The ellipse in {sphere.name!r} is no circle. Hold Shift while drawing it."
        )
    return (*corners.mean(axis=0), diameters.mean() / 2)


def _images(source: Selection, surface: StereoResult, *, encoded: bool) -> list[LayerSpec]:
    plane = source.axes[-2:]
    albedo_look = stretched(surface.albedo, black=0) | {"gamma": _DISPLAY_GAMMA if encoded else 1}
    residual_look = stretched(surface.residual, black=0) | {"colormap": "inferno"}
    height_look = stretched(surface.height) | {"colormap": "viridis"}
    return [
        LayerSpec("residual", surface.residual, residual_look, visible=False, axes=plane),
        LayerSpec("height", surface.height, height_look, axes=plane),
        LayerSpec("albedo", surface.albedo, albedo_look, rgb=source.rgb, axes=plane),
        LayerSpec("normals", surface.normals, {"contrast_limits": (-1, 1)}, rgb=True, axes=plane),
    ]


def _mesh(source: Selection, surface: StereoResult) -> LayerSpec:
    """Return the surface in world coordinates, standing on the first light's plane."""
    rows, columns, faces = mesh = mesh_over(surface.valid, _MOST_VERTICES)
    placement, plane = source.placement, list(source.axes[-2:])
    across = np.column_stack([rows, columns]) @ placement.matrix[np.ix_(plane, plane)].T
    height = np.asarray(surface.height)[rows, columns]
    vertices = (
        np.column_stack([height - height.min(), across]) + placement.matrix[list(source.axes), -1]
    )
    look = {
        "vertex_colors": np.array(vertex_colours(surface.albedo, mesh)),
        "shading": "smooth",
        "units": [placement.units[axis] for axis in source.axes],
        "axis_labels": [placement.axis_labels[axis] for axis in source.axes],
        **dict.fromkeys(("scale", "translate", "rotate", "shear", "affine")),
    }
    data = (vertices, faces, height)
    return LayerSpec("surface", data, look, visible=False, axes=tuple(plane), layer_type="surface")
