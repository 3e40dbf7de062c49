"""Show which patches a model trusts.

References
----------
M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
PhD thesis, MIT, 2006, Fig. 4-14.
"""

from dataclasses import replace

import numpy as np
from skimage.util import montage

from napari_intrinsic.decomposition.observation import observe
from napari_intrinsic.engine.cascade import moves
from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.errors import InputError
from napari_intrinsic.models import Model, ModelLike, resolve
from napari_intrinsic.stacks.arrays import ArrayLike
from napari_intrinsic.stacks.axes import UNSET, ChannelAxis
from napari_intrinsic.stacks.stack import Stack
from napari_intrinsic.synthetic.scenes import render_scene

_RADIUS = 7
_LARGEST_SIDE = 256
_EXPERTS_AT_ONCE = 128


def prototype_sheet(
    model: ModelLike,
    image: ArrayLike | None = None,
    *,
    constraint: int = 0,
    channel_axis: ChannelAxis = UNSET,
) -> np.ndarray:
    """Draw a patch for each expert, ranked by the weight that it gives a constraint.

    For the thesis's models these are the prototypes themselves. A cascade has none, so each
    expert is shown by the patch of an image of which it takes the largest share.

    Parameters
    ----------
    model : str, path or Model
        One with learned weights.
    image : array_like, optional
        A plane in whose middle to look for a cascade's patches. By default a rendered scene.
    constraint : int
        An index into ``model.constraints``.
    channel_axis : int or None, optional
        The image's axis of RGB(A) colour.

    Returns
    -------
    (H, W) ndarray of float32
        From 0 to 1, with the heaviest patch first in reading order. All patches share one
        scale of contrast, about mid-grey.

    Examples
    --------
    >>> prototype_sheet("surface").ndim
    2
    """
    found = resolve(model, "surface", "noise")
    if not found.weights:
        raise InputError("This model weighs all constraints alike, so there is nothing to rank.")
    if constraint not in range(len(found.weights)):
        raise InputError(f"constraint must be an index into {found.constraints}, not {constraint}.")
    channel = found.weights[constraint]
    patches: list[np.ndarray] = []
    alphas: list[float] = []
    for stage in found.stages:
        rows = np.flatnonzero(stage.targets[len(stage.readout) :, 0] == channel)
        if rows.size and found.patch_based:
            patches.extend(_prototypes(stage))
        elif rows.size:
            patches.extend(_favourites(found, stage, *_observed(image, channel_axis)))
        alphas.extend(np.abs(stage.alphas[rows[:1]]).ravel())
    ranked = np.array(patches)[np.argsort(np.negative(alphas), kind="stable")]
    ranked -= ranked.mean(axis=(1, 2), keepdims=True)
    ranked = 0.5 + 0.5 * ranked / (np.quantile(np.abs(ranked), 0.99) or 1)
    return montage(ranked.clip(0, 1), fill=0, padding_width=1).astype(np.float32)


def _prototypes(stage: Mixture) -> np.ndarray:
    """Recover a stage's prototypes as patches (K, side, side), with their scales added up."""
    # The gate holds twice the filters' responses to each prototype.
    patches = stage.gate[:, :-1] @ np.linalg.pinv(stage.filters, rcond=1e-5).T / 2
    side = 2 * stage.taps[:, 1].max() + 1
    return patches.reshape(len(patches), side, side, -1).sum(axis=-1)


def _observed(image: ArrayLike | None, channel_axis: ChannelAxis) -> tuple[np.ndarray, np.ndarray]:
    if image is None:
        plane = render_scene(1, (_LARGEST_SIDE, _LARGEST_SIDE)).image
        return observe(plane, np.ones(plane.shape[1:], bool))
    stack = Stack.of(image, channel_axis=channel_axis)
    if stack.layout.stack_shape:
        raise InputError(f"Give one plane to look in, not a stack of {stack.layout.stack_shape}.")
    plane, valid = stack.piece().pixels()
    top, left = (max(size - _LARGEST_SIDE, 0) // 2 for size in valid.shape)
    middle = np.s_[..., top : top + _LARGEST_SIDE, left : left + _LARGEST_SIDE]
    return observe(plane[middle], valid[middle])


def _favourites(
    model: Model, stage: Mixture, observed: np.ndarray, valid: np.ndarray
) -> list[np.ndarray]:
    """Return, for each expert of a stage, the grey patch of which it takes the largest share."""
    states: list[np.ndarray] = []
    model.predict(observed, valid, inputs=states)
    state = states[list(moves(model.stages)).index(stage)]
    grey = np.pad(brightness(observed), _RADIUS, mode="edge")
    step, side = 2**stage.level, 2 * _RADIUS + 1
    patches = []
    for first in range(0, len(stage.gate), _EXPERTS_AT_ONCE):
        # A weight whose alphas single out one expert is that expert's share.
        alphas = np.eye(len(stage.gate))[first : first + _EXPERTS_AT_ONCE]
        spare = range(len(state), len(state) + len(alphas))
        targets = np.concatenate([stage.targets[: len(stage.readout)], window(spare)])
        wider = np.pad(state, [(0, len(alphas)), (0, 0), (0, 0)])
        out = np.zeros_like(wider)
        replace(stage, alphas=alphas, targets=targets).evaluate(wider, out)
        for shares in out[len(state) :] * valid[::step, ::step]:
            top, left = step * np.array(np.unravel_index(shares.argmax(), shares.shape))
            patches.append(grey[top : top + side, left : left + side])
    return patches
