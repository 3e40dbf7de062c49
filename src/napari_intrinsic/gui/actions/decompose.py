"""Decompose a selection, and solve it again under new hints."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from napari_intrinsic.decomposition.decompose import Noise, decompose
from napari_intrinsic.decomposition.result import Decomposition
from napari_intrinsic.gui.actions.denoise import describe_noise
from napari_intrinsic.gui.layers.outputs import LayerSpec, Outcome, diverging, stretched
from napari_intrinsic.gui.layers.selection import Selection
from napari_intrinsic.gui.layers.streaming import by_plane
from napari_intrinsic.models import Model, ModelLike, resolve

# The experts' output is several times the image, so a larger one is not kept unasked.
_MOST_PIXELS_KEPT = 8_000_000


@dataclass(frozen=True)
class Solved:
    """A plane's result with the experts' output, and a hash of all that the experts saw."""

    result: Decomposition
    seen: str


def run(
    source: Selection,
    earlier: Solved | None = None,
    *,
    model: ModelLike = "surface",
    noise: Noise = "auto",
    dark: Any = 0,
    norm: str = "l2",
    whole_edges: bool = False,
    mask: Any = None,
    same_albedo: Any = None,
    same_shading: Any = None,
    maps: bool = False,
) -> Outcome:
    """Return shading, albedo and noise; with `maps`, also each constraint and its weight.

    For a lone plane the outcome's `extra` is a `Solved`. Given back as `earlier`, it spares
    the experts if only the hints or the way of solving have changed.
    """
    model = resolve(model)
    hinted = same_albedo is not None or same_shading is not None
    small = math.prod(source.plane_shape) <= _MOST_PIXELS_KEPT
    keep = not source.stack_shape and (hinted or small) and model.task == "surface"
    names = ["shading", "albedo", "noise", "noise_profile"] + ["constraints", "weights"] * maps

    def one_plane(plane: NDArray, _: Any, mask: Any, dark: Any, **hints: Any) -> dict[str, Any]:
        solving = {"norm": norm, "whole_edges": whole_edges, **hints}
        seen = tokenize(plane, mask, dark, noise, model.digest) if keep else ""
        if earlier is not None and earlier.seen == seen:
            result, solved = earlier.result.solve_again(**solving), earlier
        else:
            result = decompose(
                plane,
                model=model,
                channel_axis=source.channel_axis,
                mask=mask,
                dark=dark,
                noise=noise,
                keep_constraints=maps or keep,
                **solving,
            )
            solved = Solved(result, seen)
        return {name: getattr(result, name) for name in names} | {
            "solved": solved if keep else None
        }

    parts = by_plane(
        source, one_plane, mask=mask, dark=dark, same_albedo=same_albedo, same_shading=same_shading
    )
    return Outcome(
        _outputs(source, model, parts),
        model,
        findings={"noise_profile": parts["noise_profile"]},
        summary=describe_noise(parts["noise_profile"]),
        extra=parts["solved"] if keep else None,
    )


def _outputs(source: Selection, model: Model, parts: dict[str, Any]) -> list[LayerSpec]:
    shading, albedo, noise = parts["shading"], parts["albedo"], parts["noise"]
    black = source.look["contrast_limits"][0]
    # Uneven light varies so little that it would look flat on a scale from zero.
    darkest = np.inf if model.task == "illumination" else 0
    outputs = [
        LayerSpec("shading", shading, stretched(shading, black=darkest)),
        LayerSpec("albedo", albedo, source.look | stretched(albedo, black=black), rgb=source.rgb),
        LayerSpec("noise", noise, diverging(noise), rgb=source.rgb, visible=False),
    ]
    for index, name in enumerate(model.constraints if "constraints" in parts else ()):
        values, weights = (parts[key][..., index, :, :] for key in ("constraints", "weights"))
        if not isinstance(name, str) or model.constraints.count(name) > 1:
            name = f"filter {index}"
        weight_look = stretched(weights, black=0) | {"colormap": "viridis"}
        outputs += [
            LayerSpec(f"{name} constraint", values, diverging(values), visible=False),
            LayerSpec(f"{name} weight", weights, weight_look, visible=False),
        ]
    return outputs
