"""Turn users' pairs into examples, seen just as `decompose` and `denoise` would see them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from napari_intrinsic.decomposition.observation import logarithm, observe
from napari_intrinsic.decomposition.sharpness import halve, wants_halving
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.models import Model
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.estimate import measure_noise
from napari_intrinsic.noise.observation import observations
from napari_intrinsic.noise.removal import cooled, remove_noise
from napari_intrinsic.progress import span
from napari_intrinsic.stacks.memory import require_memory
from napari_intrinsic.training.closed_loop import Example
from napari_intrinsic.training.pairs import Pair

Maker = Callable[[np.ndarray, np.ndarray, np.ndarray], list[Example]]
"""Makes the examples of one plane, given the plane, its truth and their valid pixels."""

_SHORTEST_SIDE = 8
_FEWEST_PIXELS = _SHORTEST_SIDE**2
# A gain and an offset that explain less of the difference than this are not real.
_REAL_MISMATCH = 0.05


def surface_examples(
    plane: np.ndarray,
    known: np.ndarray,
    valid: np.ndarray,
    *,
    truth: str,
    target: str,
    denoise: bool,
) -> list[Example]:
    """Pair the log image with the log of the layer `target`, given the layer `truth`."""
    clean = remove_noise(plane, valid, measure_noise(plane, valid)) if denoise else None
    observed, usable = observe(plane, valid, clean)
    with np.errstate(invalid="ignore"):
        usable &= known.sum(axis=0) > 0
    layer = brightness(logarithm(known, usable))
    return [Example(observed, layer if truth == target else brightness(observed) - layer, usable)]


def at_working_scale(model: Model, example: Example) -> Example:
    """Reduce a soft image as far as `decompose` would for this model."""
    while wants_halving(model, example.observed, example.valid):
        observed, valid = halve(example.observed, example.valid)
        example = Example(observed, halve(example.truth[None], example.valid)[0][0], valid)
    return example


def noise_examples(
    plane: np.ndarray, known: np.ndarray, valid: np.ndarray, *, noise_map: bool
) -> list[Example]:
    """Pair each plane that a noise model would be shown with its clean version (H, W)."""
    if len(known) < len(plane):
        raise InputError("The image has colour, but its clean version is grey. Both need it.")
    if len(known) > len(plane):
        known = known.mean(axis=0, keepdims=True)
    known = np.stack([_aligned(*colour, valid) for colour in zip(known, plane, strict=True)])
    spread = float((plane - known)[:, valid].std(dtype=float))
    if spread <= 1e-6 * np.abs(plane[:, valid]).max():
        raise InputError("The image equals its clean version, so there is no noise to learn.")
    profile = measure_noise(plane, valid)
    if not profile.sigma:
        profile = measure_noise(plane, valid, spread)
    # Where nothing is scored, any finite value will do.
    typical = np.median(plane[:, valid], axis=1)[:, None, None]
    noisy, clean = (np.where(valid, each, typical) for each in (plane, known))
    clean = to_opponent(clean) if profile.joint else clean
    examples = []
    for colour, seen in observations(cooled(noisy, profile), profile).items():
        observed, truth = seen.observed, seen.scaled(clean[colour])[0]
        if not noise_map:
            observed, truth = seen.curve.stabilise(observed[:1]), seen.curve.stabilise(truth)
        examples.append(Example(observed, truth, valid, seen.conditions))
        if profile.joint:
            break
    return examples


def _aligned(clean: np.ndarray, noisy: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give a clean plane the noisy one's gain and offset, as a longer exposure needs."""
    x, y = clean[valid].astype(float), noisy[valid].astype(float)
    gain = np.mean((x - x.mean()) * y) / x.var() if x.var() else 1.0
    if np.var(y - gain * x) >= (1 - _REAL_MISMATCH) * np.mean((y - x) ** 2):
        return clean
    return (gain * (clean - x.mean()) + y.mean()).astype(np.float32)


def count_planes(pairs: Sequence[Pair]) -> int:
    """Check the pairs without reading their pixels, and count their planes."""
    planes = pixels = 0
    for number, pair in enumerate(pairs, 1):
        if not isinstance(pair, Pair):
            raise InputTypeError(
                f"Pair {number} is a {type(pair).__name__}. Use Pair(image, truth)."
            )
        try:
            stack = pair.stacks()[0]
        except ValueError as error:
            raise InputError(f"{_label(pair, number)}: {error}") from None
        height, width = stack.layout.plane_shape
        if min(height, width) < _SHORTEST_SIDE:
            raise InputError(
                f"{_label(pair, number)} is {height}×{width} pixels. "
                f"Training needs at least {_SHORTEST_SIDE} on each side."
            )
        planes += len(stack.indices())
        pixels += len(stack.indices()) * height * width
    require_memory(20 * pixels, f"A set of {planes} planes", "Train on fewer, or on crops.")
    return planes


def read_examples(pairs: Sequence[Pair], make: Maker) -> list[list[Example]]:
    """Return the examples of each plane, leaving out planes with hardly a usable pixel."""
    planes: list[list[Example]] = []
    for index, pair in enumerate(pairs):
        before = len(planes)
        for plane, known, valid in pair.planes():
            try:
                with span(index / len(pairs), index / len(pairs)):
                    found = make(plane, known, valid) if valid.sum() >= _FEWEST_PIXELS else []
            except ValueError as error:
                raise InputError(f"{_label(pair, index + 1)}: {error}") from None
            if found and found[0].valid.sum() >= _FEWEST_PIXELS:
                planes.append(found)
        if len(planes) == before:
            raise InputError(
                f"{_label(pair, index + 1)} has under {_FEWEST_PIXELS} usable pixels. The others "
                "are masked or not finite or, for a surface, black or clipped."
            )
    return planes


def _label(pair: Pair, number: int) -> str:
    return f"The pair {pair.name}" if pair.name else f"Pair {number}"


def _mapped(example: Example, change: Callable[[np.ndarray], np.ndarray]) -> Example:
    names = "observed", "truth", "valid"
    changed: dict = {name: np.ascontiguousarray(change(getattr(example, name))) for name in names}
    return replace(example, **changed)


def turned(example: Example, rng: np.random.Generator, *, rotate: bool) -> Example:
    """Flip an example at random, and with `rotate` also turn it by right angles."""
    rows, columns, swap = rng.choice([1, -1], 3)

    def turn(array: np.ndarray) -> np.ndarray:
        flipped = array[..., ::rows, ::columns]
        return flipped.swapaxes(-1, -2) if rotate and swap < 0 else flipped

    return _mapped(example, turn)


class Crops:
    """Draws square crops around valid pixels, so that a sparse mask wastes no steps."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples
        self._rows = [np.cumsum(example.valid.sum(axis=1)) for example in examples]
        pixels = np.array([rows[-1] for rows in self._rows])
        self._chances = pixels / pixels.sum()

    def draw(self, rng: np.random.Generator, side: int) -> Example:
        """Return a crop of at most `side` pixels each way."""
        index = rng.choice(len(self._examples), p=self._chances)
        example, rows = self._examples[index], self._rows[index]
        row = np.searchsorted(rows, rng.integers(rows[-1]), side="right")
        centre = row, rng.choice(np.flatnonzero(example.valid[row]))
        top, left = (
            max(0, min(at - side // 2, size - side))
            for at, size in zip(centre, example.valid.shape, strict=True)
        )
        return _mapped(example, lambda array: array[..., top : top + side, left : left + side])

    def sample(self, rng: np.random.Generator, pixels: int, side: int) -> list[Example]:
        """Return all the examples, or if they have over `pixels`, about that many in crops."""
        if sum(example.valid.size for example in self._examples) <= pixels:
            return list(self._examples)
        crops: list[Example] = []
        while sum(crop.valid.size for crop in crops) < pixels:
            crops.append(self.draw(rng, side))
        return crops
