"""Decompose a selection, and solve it again under new hints."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.base import tokenize

from napari_intrinsic.decomposition.decompose import Noise, decompose
from napari_intrinsic.decomposition.result import Decomposition
from napari_intrinsic.gui.actions.denoise import describe_noise
from napari_intrinsic.gui.layers.outputs import LayerSpec, Outcome, diverging, stretched
from napari_intrinsic.gui.layers.overlays import on_source
from napari_intrinsic.gui.layers.selection import Selection
from napari_intrinsic.models import Model, ModelLike, resolve
from napari_intrinsic.noise.stripes import Stripes
from napari_intrinsic.stacks.axes import StackAxes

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
    along: StackAxes = "auto",
    stripes: Stripes | None = None,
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
    seen: dict[str, Any] = {"noise": noise, "stripes": stripes, **on_source(mask=mask, dark=dark)}
    solving: dict[str, Any] = {"norm": norm, "whole_edges": whole_edges}
    solving |= on_source(same_albedo=same_albedo, same_shading=same_shading)
    data, token = source.data, ""
    if keep:
        data = np.asanyarray(data)
        pixels = [one[:, :] if len(getattr(one, "shape", ())) > 1 else one for one in seen.values()]
        token = tokenize(data, pixels, model.digest)
    if earlier is not None and earlier.seen == token:
        result, solved = earlier.result.solve_again(**solving), earlier
    else:
        options = source.arguments() | seen | solving
        options["along"] = along if source.stack_shape else None
        result = decompose(data, model=model, keep_constraints=maps or keep, **options)
        solved = Solved(result, token)
    return Outcome(
        _outputs(source, model, result, maps=maps),
        model,
        findings={"noise_profile": result.noise_profile},
        summary=describe_noise(result.noise_profile),
        extra=solved if keep else None,
    )


def _outputs(source: Selection, model: Model, result: Any, *, maps: bool) -> list[LayerSpec]:
    shading, albedo, noise = result.shading, result.albedo, result.noise
    black = source.look["contrast_limits"][0]
    # Uneven light varies so little that it would look flat on a scale from zero.
    darkest = np.inf if model.task == "illumination" else 0
    outputs = [
        LayerSpec("shading", shading, stretched(shading, black=darkest)),
        LayerSpec("albedo", albedo, source.look | stretched(albedo, black=black), rgb=source.rgb),
        LayerSpec("noise", noise, diverging(noise), rgb=source.rgb, visible=False),
    ]
    for index, name in enumerate(model.constraints if maps else ()):
        values, weights = result.constraints[..., index, :, :], result.weights[..., index, :, :]
        if not isinstance(name, str) or model.constraints.count(name) > 1:
            name = f"filter {index}"
        weight_look = stretched(weights, black=0) | {"colormap": "viridis"}
        outputs += [
            LayerSpec(f"{name} constraint", values, diverging(values), visible=False),
            LayerSpec(f"{name} weight", weights, weight_look, visible=False),
        ]
    return outputs
