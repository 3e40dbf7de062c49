"""Denoise a selection."""

from functools import partial
from typing import Any

import numpy as np

from napari_intrinsic.gui.layers.outputs import LayerSpec, Outcome
from napari_intrinsic.gui.layers.selection import Selection
from napari_intrinsic.gui.layers.streaming import by_plane
from napari_intrinsic.models import ModelLike, resolve
from napari_intrinsic.noise.denoise import separate_noise


def run(
    source: Selection,
    *,
    model: ModelLike = "noise",
    sigma: float | None = None,
    strength: float = 1.0,
    mask: Any = None,
) -> Outcome:
    """Return the clean image, shown as the source is so that the two can be compared."""
    model = resolve(model, "noise")
    separate = partial(
        separate_noise,
        model=model,
        sigma=sigma,
        strength=strength,
        channel_axis=source.channel_axis,
    )
    results = by_plane(source, lambda plane, _, mask: vars(separate(plane, mask=mask)), mask=mask)
    return Outcome(
        [LayerSpec("denoised", results["clean"], source.look, rgb=source.rgb)],
        model,
        findings={"noise_profile": results["noise_profile"]},
        summary=describe_noise(results["noise_profile"]),
    )


def describe_noise(profiles: Any) -> str:
    """Return a sentence on the noise of a plane or of a stack, if it was measured."""
    sigmas = [profile.sigma for profile in np.ravel([profiles]) if profile is not None]
    if not sigmas:
        return ""
    if not any(sigmas):
        return "No noise was found."
    low, high = (
        np.format_float_positional(sigma, precision=3, fractional=False, trim="-")
        for sigma in (min(sigmas), max(sigmas))
    )
    return f"Noise σ = {low}." if low == high else f"Noise σ = {low} to {high}."
