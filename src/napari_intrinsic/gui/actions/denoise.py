"""Denoise a selection."""

from typing import Any

import numpy as np

from napari_intrinsic.gui.layers.outputs import LayerSpec, Outcome
from napari_intrinsic.gui.layers.overlays import on_source
from napari_intrinsic.gui.layers.selection import Selection
from napari_intrinsic.models import ModelLike, resolve
from napari_intrinsic.noise.denoise import separated
from napari_intrinsic.noise.options import Sigma
from napari_intrinsic.noise.profile import listed, reasons
from napari_intrinsic.noise.stripes import Stripes
from napari_intrinsic.stacks.axes import StackAxes


def run(
    source: Selection,
    *,
    model: ModelLike = "noise",
    sigma: Sigma | None = None,
    strength: float = 1.0,
    along: StackAxes = "auto",
    stripes: Stripes | None = None,
    mask: Any = None,
) -> Outcome:
    """Return the clean image, shown as the source is so that the two can be compared.

    One plane of a stack has the help of its neighbours too.
    """
    model, stack = resolve(model, "noise"), source.whole or source
    result = separated(
        stack.data,
        tuple(at for at in source.region if isinstance(at, int)) if source.whole else None,
        model=model,
        sigma=sigma,
        strength=strength,
        along=along,
        stripes=stripes,
        **stack.arguments(),
        **on_source(mask=mask),
    )
    return Outcome(
        [LayerSpec("denoised", result.clean, source.look, rgb=source.rgb)],
        model,
        findings={"noise_profile": result.noise_profile},
        summary=describe_noise(result.noise_profile),
        extra=result.noise_profile,
    )


def describe_noise(profiles: Any) -> str:
    """Return a sentence on the noise of a plane or of a stack, if it was measured."""
    found = listed(profiles)
    if not (sigmas := [profile.sigma for profile in found if profile.sigma]):
        return reasons(found)
    low, high = (
        np.format_float_positional(sigma, precision=3, fractional=False, trim="-")
        for sigma in (min(sigmas), max(sigmas))
    )
    return f"Noise σ = {low if low == high else f'{low} to {high}'}. {reasons(found)}".strip()
