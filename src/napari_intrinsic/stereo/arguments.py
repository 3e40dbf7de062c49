"""Turn the arguments of `photometric_stereo` into a plan, or say what is wrong with them."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from napari_intrinsic import files
from napari_intrinsic.errors import InputError, logger
from napari_intrinsic.stacks.axes import ChannelAxis
from napari_intrinsic.stacks.memory import require_memory
from napari_intrinsic.stereo import unknown
from napari_intrinsic.stereo.folders import names_files, open_shoot, usual_gamma
from napari_intrinsic.stereo.known import METHODS
from napari_intrinsic.stereo.light_files import read_light_file
from napari_intrinsic.stereo.lights import checked_lights, checked_strengths, require_three
from napari_intrinsic.stereo.photographs import Gamma, Photographs
from napari_intrinsic.stereo.plan import Plan
from napari_intrinsic.stereo.sphere import Circle

_BYTES_PER_PIXEL = {False: 40, True: 150}


def gathered(
    images: Any,
    lights: Any,
    channel_axis: ChannelAxis,
    mask: Any = None,
    dark: Any = 0,
    gamma: Gamma | None = None,
    sphere: Any = None,
) -> tuple[Photographs, Any]:
    """Open whatever is given as a path, and return the photographs and their lights."""
    listed = read_light_file(lights) if isinstance(lights, str | os.PathLike) else None
    if names_files(images):
        shoot = open_shoot(images, listed.names if listed else (), [mask, sphere])
        images, channel_axis = shoot.images, shoot.channel_axis
        gamma = usual_gamma(shoot.paths) if gamma is None else gamma
        if mask is None and shoot.mask is not None:
            logger.info("The mask is %s.", mask := shoot.mask)
        if shoot.in_listed_order:
            lights, listed = listed and listed.lights, None
    if listed is not None:
        if not np.array_equal(listed.lights, listed.by_name()):
            raise InputError(
                f"{lights} does not list its images in natural order, and these images do not have "
                "its names, so it is unclear which light belongs to which. Give the folder of the "
                "named files, or pass read_lights(path) if the images follow the file's order."
            )
        lights = listed.lights
    if isinstance(mask, str | os.PathLike):
        mask = files.read_mask(mask)
    return Photographs.of(images, channel_axis, mask, dark, 1 if gamma is None else gamma), lights


def checked_origin(
    photographs: Photographs, lights: Any, sphere: Any, equal_lamps: bool, points: Any, flip: bool
) -> np.ndarray | Circle | str:
    """Return the lights, the sphere that mirrors them, or the assumption by which to find them."""
    require_three(count := len(photographs))
    if lights is None and sphere is None:
        return _assumption(equal_lamps, points, count)
    if lights is not None and sphere is not None:
        raise InputError("Give either lights or sphere, not both.")
    if equal_lamps or points is not None or flip:
        raise InputError(
            "equal_lamps, equal_albedo and flip are for unknown lights. Leave them out, or leave "
            "out the lights."
        )
    shape = photographs.plane_shape
    return Circle.of(sphere, shape) if lights is None else checked_lights(lights, count)


def checked_plan(plan: Plan) -> Plan:
    """Check a plan whose options are as the user gave them, without reading a photograph."""
    photographs, points, edges = plan.photographs, plan.equal_albedo, plan.depth_edges
    height, width = shape = photographs.plane_shape
    needed = height * width * _BYTES_PER_PIXEL[bool(plan.height)]
    require_memory(needed, f"A surface of {height} × {width} pixels", "Crop or downscale it.")
    if plan.method not in METHODS:
        raise InputError(f"method must be 'robust' or 'least-squares', not {plan.method!r}.")
    if plan.assumption and plan.strengths is not None:
        raise InputError("strengths goes with known lights. Unknown ones are found with theirs.")
    return replace(
        plan,
        strengths=checked_strengths(plan.strengths, len(photographs), photographs.colours),
        equal_albedo=None if points is None else _points(points, shape),
        depth_edges=None if edges is None else _plane_mask(edges, "depth_edges", shape),
        spacing=_spacing(plan.spacing),
    )


def _assumption(equal_lamps: bool, equal_albedo: Any, count: int) -> str:
    if not equal_lamps:
        return unknown.NATURAL if equal_albedo is None else unknown.EQUAL_ALBEDO
    if equal_albedo is not None:
        raise InputError("Assume either equal_lamps or equal_albedo, not both.")
    if count < 6:
        raise InputError(f"Equal lamps needs six or more lights, but there are {count}.")
    return unknown.EQUAL_LAMPS


def _plane_mask(given: Any, name: str, shape: tuple[int, int]) -> np.ndarray:
    if np.shape(given) != shape:
        raise InputError(f"{name} has the shape {np.shape(given)}, but the images need {shape}.")
    return np.asarray(given) != 0


def _points(given: Any, shape: tuple[int, int]) -> np.ndarray:
    if np.shape(given) == shape or np.shape(given)[1:] != (2,):
        marked = _plane_mask(given, "equal_albedo", shape)
    else:
        places = np.rint(np.asarray(given, dtype=float))
        if not ((places >= 0) & (places < shape)).all():
            raise InputError(f"Every point of equal_albedo must be a (row, column) within {shape}.")
        marked = np.zeros(shape, bool)
        marked[tuple(places.astype(int).T)] = True
    if (count := np.count_nonzero(marked)) < 6:
        raise InputError(f"Equal albedo needs six or more points, but has {count}.")
    return marked


def _spacing(given: Any) -> tuple[float, float]:
    sizes = np.asarray(given)
    if (
        sizes.dtype.kind not in "iuf"
        or sizes.shape not in ((), (2,))
        or not np.all((sizes > 0) & (sizes < np.inf))
    ):
        raise InputError(f"spacing must be a positive number or a pair of them, not {given!r}.")
    down, across = np.broadcast_to(sizes, 2)
    return float(down), float(across)
