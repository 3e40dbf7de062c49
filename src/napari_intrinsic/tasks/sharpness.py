"""Show the experts a soft image at the size at which it is sharp.

Experts tell paint from shadow partly by how sharp an edge is. In an enlarged or soft
image every edge is wide, so it is halved until that would lose detail. The constraints
found there are carried back to the full size.
"""

import numpy as np

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.features.colour import FEATURES, brightness
from napari_intrinsic.engine.pyramid import shrink
from napari_intrinsic.models import Model
from napari_intrinsic.progress import span, steps

# Second differences over first ones: 1.1 to 2.4 in photographs, and half that for each doubling.
_SOFT = 0.85
_SMALLEST = 100  # No side is halved to below this, for the experts need surroundings.
_LINES = 60  # Rows, and columns, on which softness is judged.
_FLAT = 1e-5  # A squared step that is too small to say which layer has it.


def predict(model: Model, observed: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the values and weights of `Model.predict`, from a smaller copy if it is soft."""
    if not wants_halving(model, observed, usable):
        return model.predict(observed, usable)
    coarse, coarse_usable = halve(observed, usable)
    with span(0.1, 0.7):
        values, weights = predict(model, coarse, coarse_usable)
    fine_grey, coarse_grey = brightness(observed), brightness(coarse)
    doubled = np.empty((2, 2, *usable.shape), np.float32)
    with span(0.7, 1):
        for index, derivative in enumerate(steps(GRADIENT)):
            known = derivative.support(coarse_usable)
            step, value = derivative.respond(coarse_grey) * known, values[index] * known
            # The shading's share of a step carries over to finer steps. Only the rest is blurred.
            share = np.clip((value * step + _FLAT / 2) / (step * step + _FLAT), 0, 1)
            share, rest, resistance = (
                _double_steps(part, 1 - index, usable.shape)
                for part in (share, value - share * step, 1 / weights[index])
            )
            doubled[:, index] = share * derivative.respond(fine_grey) + rest / 2, 1 / resistance
    return doubled[0], doubled[1]


def wants_halving(model: Model, observed: np.ndarray, usable: np.ndarray) -> bool:
    """Say whether the model is one for sharp images, and this image is soft or pixel-doubled."""
    if model.features != FEATURES or min(usable.shape) < 2 * _SMALLEST:
        return False
    bends = slopes = within_pairs = 0.0
    for planes, inside in ((observed, usable), (observed.swapaxes(1, 2), usable.T)):
        lines = np.flatnonzero(inside.any(axis=1))
        lines = lines[:: len(lines) // _LINES + 1]
        # The square root is fair to shadows, without the logarithm's noise near black.
        root, inside = np.exp(brightness(planes[:, lines]) / 2), inside[lines]
        step, known = np.diff(root), inside[:, 1:] & inside[:, :-1]
        within_pairs += np.square(step[:, ::2]).sum(where=known[:, ::2])
        known = known[:, 1:] & known[:, :-1]
        bends += np.square(step[:, 1:] - step[:, :-1]).sum(where=known)
        slopes += np.square(step[:, 1:] + step[:, :-1]).sum(where=known) / 4
    return bool(slopes > 0 and (bends < _SOFT**2 * slopes or within_pairs == 0))


def halve(logarithms: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average log planes (C, H, W) over the usable ones of 2×2 pixels, as a sensor would."""
    count = shrink(usable[None].astype(np.float32))[0]
    total = shrink(np.exp(logarithms, out=np.zeros(logarithms.shape, np.float32), where=usable))
    return np.log(np.divide(total, count, out=np.ones_like(total), where=count > 0)), count > 0


def _double_steps(coarse: np.ndarray, axis: int, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolate a map of the steps along `axis`. Every other fine step lies on a coarse one."""
    coarse = np.moveaxis(coarse, axis, 0)
    fine = coarse.repeat(2, axis=0)
    fine[2:-2:2] = (coarse[:-2] + coarse[1:-1]) / 2
    fine[-2:] = coarse[-2]  # The last coarse step leaves the image.
    return np.moveaxis(fine.repeat(2, axis=1), 0, axis)[: shape[0], : shape[1]]
