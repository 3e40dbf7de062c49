"""A trained model: arrays, and what they mean."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from napari_intrinsic.engine.cascade import run_cascade
from napari_intrinsic.engine.constraints import Constraint, constraint_filters
from napari_intrinsic.engine.experts import Mixture
from napari_intrinsic.engine.features import find_features
from napari_intrinsic.engine.features.unshuffle import shuffle
from napari_intrinsic.engine.pyramid import clear_channels, copy_channels
from napari_intrinsic.errors import InputError
from napari_intrinsic.progress import span

TASKS = ("surface", "illumination", "noise", "noise level", "noise stack", "stripes")
TRAITS = ("unshuffled", "noise_map", "patch_based", "tiled", "sharp_input", "drifts")
TARGETS = ("shading", "albedo", "clean")

Stencil = tuple[tuple[float, ...], ...]

WEIGHT_FLOOR = 1e-3
"""Added to every learned weight. A bounded range keeps the solve quick and unique."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """Experts that predict the constraints of an image, and how far to trust each.

    Get one from `train` or `load_model`.

    Attributes
    ----------
    task : {"surface", "illumination", "noise", "noise level", "noise stack", "stripes"}
    features : str
        The name of the function in `engine.features` that fills the first channels of the state.
    stages : tuple of Mixture
        The cascade that is run on that state.
    constraints : tuple of str or 2-D stencil
        The filters whose responses are predicted. A model with none predicts the
        image itself.
    values, weights : tuple of int
        The channel in which each constraint's value and weight end up. With no
        `weights`, all are 1.
    target : {"shading", "albedo", "clean"}
        The image that the constraints describe.
    conditions : tuple of int
        Channels that start as a constant which the caller gives, or as zero.
    offset_groups : tuple of tuple of int
        Channels to which one constant may be added with no effect on the experts.
        Training keeps that so, and keeps the sum over each group as it was.
    unshuffled : bool
        The state holds blocks of 2×2 pixels as four channels, and not single pixels.
    noise_map : bool
        The model takes linear values with a map of their noise, and not stabilised ones.
    patch_based : bool
        The experts are the thesis's, gated by the distance of a patch from their prototypes.
    tiled : bool
        A large plane goes through the cascade in tiles. Only colour differences allow this.
    sharp_input : bool
        The model learned from sharp images, so a soft one is shown to it at a smaller size.
    drifts : bool
        Its first differences of the shading have a bias that adds up, and is taken out.
    info : dict
        Free notes that JSON can hold: training data, terms of use, settings.
    """

    task: str
    features: str
    stages: tuple[Mixture, ...]
    constraints: tuple[str | Stencil, ...] = ()
    values: tuple[int, ...]
    weights: tuple[int, ...] = ()
    target: str = "shading"
    conditions: tuple[int, ...] = ()
    offset_groups: tuple[tuple[int, ...], ...] = ()
    # A trait that is left out, as in the first release's files, is the usual one for the features.
    unshuffled: bool | None = None
    noise_map: bool | None = None
    patch_based: bool | None = None
    tiled: bool | None = None
    sharp_input: bool | None = None
    drifts: bool | None = None
    info: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("values", "weights", "conditions"):
            object.__setattr__(self, name, tuple(map(int, getattr(self, name))))
        groups = tuple(tuple(map(int, group)) for group in self.offset_groups)
        object.__setattr__(self, "offset_groups", groups)
        object.__setattr__(self, "stages", tuple(self.stages))
        constraints = tuple(
            entry if isinstance(entry, str) else tuple(map(tuple, np.array(entry, float).tolist()))
            for entry in self.constraints
        )
        object.__setattr__(self, "constraints", constraints)
        if self.task not in TASKS or self.target not in TARGETS:
            raise InputError(f"No model has the task {self.task!r} and target {self.target!r}.")
        if not self.stages or not isinstance(self.info, Mapping):
            raise InputError("A model needs at least one stage, and a mapping as its info.")
        if self.task not in find_features(self.features).tasks:
            raise InputError(f"A model for {self.task} cannot use the features {self.features}.")
        for trait, usual in self._usual_traits().items():
            if (stated := getattr(self, trait)) and not usual:
                raise InputError(f"The trait {trait} does not suit this model's features.")
            object.__setattr__(self, trait, usual if stated is None else bool(stated))
        if self.task in ("surface", "illumination") and not self.constraints:
            raise InputError(f"A model for {self.task} needs constraints.")
        self.filters(np.zeros((1, 2, 2), np.float32))  # Refuses what is no constraint.
        if min(self.values + self.weights + self.conditions, default=0) < 0:
            raise InputError("A model's channels cannot be negative.")
        count = len(self.constraints)
        if count and (len(self.values) != count or len(self.weights) not in (0, count)):
            raise InputError("A model needs one value, and one weight or none, a constraint.")
        if not self.values or (self.unshuffled and (count or len(self.values) % 4)):
            raise InputError("A model needs values: four for each plane, if it is unshuffled.")

    def _usual_traits(self) -> dict[str, bool]:
        usual = {trait: trait in find_features(self.features).traits for trait in TRAITS}
        usual["drifts"] &= (self.constraints, self.target) == (("dx", "dy"), "shading")
        return usual

    def __dask_tokenize__(self) -> str:
        return self.digest

    def __repr__(self) -> str:
        experts = sum(len(stage.gate) for stage in self.stages)
        return f"<Model for {self.task}: {experts} experts in {len(self.stages)} stages>"

    @cached_property
    def channels(self) -> int:
        """The number of channels in the state at full resolution."""
        needed = [stage.channels for stage in self.stages if stage.level == 0]
        return max([1 + max(self.values + self.weights + self.conditions), *needed])

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of all that decides the model's results, in hexadecimal."""
        settings, arrays = self.parts()
        del settings["info"]
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for array in arrays.values():
            digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.hexdigest()

    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Split the model into settings for JSON, and arrays named ``stage/field``."""
        settings = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        settings |= {"info": dict(self.info), "stages": [{} for _ in self.stages]}
        for trait, usual in self._usual_traits().items():
            if settings[trait] == usual:  # Left out, so that recorded digests stay true.
                del settings[trait]
        arrays = {}
        for index, stage in enumerate(self.stages):
            for entry in fields(stage):
                if isinstance(value := getattr(stage, entry.name), np.ndarray):
                    arrays[f"{index}/{entry.name}"] = value
                elif entry.name not in ("noise", "linear", "narrow") or value != entry.default:
                    settings["stages"][index][entry.name] = int(value)
        return settings, arrays

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to an ``.npz`` file that `load_model` reads, whole or not at all."""
        from napari_intrinsic.models.file import save_model  # That module imports this one.

        save_model(self, path)

    def filters(self, observed: np.ndarray) -> tuple[Constraint, ...]:
        """Return the constraints' filters for an observed plane (C, H, W)."""
        guide = observed.mean(axis=0) if "steered" in self.constraints else None
        return constraint_filters(self.constraints, guide)

    def predict(
        self,
        observed: np.ndarray,
        valid: np.ndarray,
        conditions: Sequence[float] = (),
        inputs: list[np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the experts on a plane.

        Parameters
        ----------
        observed : (C, H, W) array
            The log image, or for a noise model the image over its σ. All finite.
        valid : (H, W) array of bool
            For an illumination model, both may have a first axis over several planes.
        conditions : sequence of float, optional
        inputs : list, optional
            Receives the cascade's states, for training.

        Returns
        -------
        values, weights : (J, H, W) arrays
        """
        with span(0.0, 0.0):
            features = find_features(self.features)(observed, valid)
        *batch, count, height, width = features.shape
        state = self.new_state(count, (height, width), *batch)
        copy_channels(np.ascontiguousarray(features, np.float32), state, range(count))
        del features
        for channel, value in zip(self.conditions, conditions, strict=False):
            state[..., channel, :, :] = value
        return self.evaluate(state, valid.shape, inputs)

    def new_state(self, features: int, shape: tuple[int, ...], *batch: int) -> np.ndarray:
        """Return a state that is zero but for its first channels, which await the features."""
        state = np.empty((*batch, max(self.channels, features), *shape), np.float32)
        clear_channels(state, range(features, self.channels))
        return state

    def evaluate(
        self, state: np.ndarray, shape: tuple[int, ...], inputs: list[np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Do the rest of `predict` for a plane of this shape. The state is used up."""
        state = run_cascade(self.stages, state, inputs)
        values, weights = (state.take(part, axis=-3) for part in (self.values, self.weights))
        if not (np.isfinite(values).all() and np.isfinite(weights).all()):
            raise InputError("The model's output overflows on this image. It may be damaged.")
        if self.unshuffled:
            values = shuffle(values, shape)
        if not self.weights:
            return values, np.broadcast_to(np.float32(1), values.shape)
        weights += np.float32(WEIGHT_FLOOR)
        return values, weights
