"""Turn users' pairs into examples, seen just as `decompose` and `denoise` would see them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np

from napari_intrinsic.decomposition.observation import logarithm, observe
from napari_intrinsic.decomposition.sharpness import halve, wants_halving
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.models import Model
from napari_intrinsic.noise.colours import to_opponent
from napari_intrinsic.noise.denoise import measure_stack
from napari_intrinsic.noise.estimate import measure_noise
from napari_intrinsic.noise.observation import observations
from napari_intrinsic.noise.options import dark_level
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.removal import cooled, remove_noise
from napari_intrinsic.progress import span
from napari_intrinsic.stacks.memory import require_memory
from napari_intrinsic.stacks.tiling import tiles
from napari_intrinsic.training.closed_loop import Example
from napari_intrinsic.training.exposures import Exposure, calibrated
from napari_intrinsic.training.pairs import Pair

Maker = Callable[[np.ndarray, np.ndarray, np.ndarray], list[Example]]
"""Makes the examples of one plane, given the plane, its truth and their valid pixels."""

_SHORTEST_SIDE = 8
_FEWEST_PIXELS = _SHORTEST_SIDE**2
# A gain and an offset that explain less of the difference than this are not real.
_REAL_MISMATCH = 0.05
_NOISY = 0.4  # Of the image's σ. A truth with more noise is a second exposure.
_LONE_PIXELS = 4_000_000  # Of images with no truth. Training would not get through more.
_PARTS, _SMALLEST_PART, _LARGEST_PART = 36, 48**2, 256**2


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
    """Pair each plane that a noise model would be shown with its truth (H, W), clean or not."""
    if len(known) < len(plane):
        raise InputError("The image has colour, but its clean version is grey. Both need it.")
    if len(known) > len(plane):
        known = known.mean(axis=0, keepdims=True)
    profile, own = measure_noise(plane, valid), measure_noise(known, valid)
    gains, offsets = _exposure_ratio(remove_noise(known, valid, own)[:, valid], plane[:, valid])
    known = known * gains + offsets
    spread = float((plane - known)[:, valid].std(dtype=float))
    if spread <= 1e-6 * np.abs(plane[:, valid]).max():
        raise InputError("The image equals its clean version, so there is no noise to learn.")
    if profile.sigma and noise_map and own.sigma * np.abs(gains).mean() > _NOISY * profile.sigma:
        return [*_exposures(plane, known, valid, profile)]
    profile = profile if profile.sigma else measure_noise(plane, valid, spread)
    examples = []
    for one in _exposures(plane, known, valid, profile):
        observed, truth = one.observed, one.truth
        if not noise_map:
            observed, truth = map(one.seen.curve.stabilise, (observed[:1], truth))
        examples.append(Example(observed, truth, valid, one.conditions))
    return examples


def _exposures(
    plane: np.ndarray, known: np.ndarray, valid: np.ndarray, profile: NoiseProfile
) -> list[Exposure]:
    # Where nothing is scored, any finite value will do.
    typical = np.median(plane[:, valid], axis=1)[:, None, None]
    noisy, known = (np.where(valid, each, typical) for each in (plane, known))
    noisy, known = cooled(noisy, profile), to_opponent(known) if profile.joint else known
    found, profile = [], replace(profile, limits=(None, None))
    for at, seen in observations(noisy, profile).items():
        if not (profile.joint and at):
            colours = np.s_[:] if profile.joint else np.s_[at : at + 1]
            own = replace(profile, curves=profile.curves[colours], bands=profile.bands[colours])
            parts = seen.observed, seen.scaled(known[at])[0], valid, seen.conditions
            found.append(Exposure(*parts, plane=noisy[colours], profile=own, seen=seen))
    return found


def _exposure_ratio(clean: np.ndarray, noisy: np.ndarray) -> np.ndarray:
    """Return the gains and offsets (2, C, 1, 1) that bring clean pixels (C, n) to noisy ones."""
    fits = []
    for x, y in zip(clean.astype(float), noisy.astype(float), strict=True):
        gain = np.mean((x - x.mean()) * y) / x.var() if x.var() else 1.0
        real = np.var(y - gain * x) < (1 - _REAL_MISMATCH) * np.mean((y - x) ** 2)
        fits.append((gain, y.mean() - gain * x.mean()) if real else (1, 0))
    return np.array(fits, np.float32).T[..., None, None]


def lone_examples(pair: Pair, model: Model, pixels: int) -> list[list[Example]]:
    """Return the examples of about so many pixels of an image with no truth, part by part."""
    stack = pair.stacks()[0].thinned(4 * pixels)
    parts = []
    for index, profile in np.ndenumerate(np.array(measure_stack(stack, "auto"), object)):
        plane, valid = (piece := stack.piece(index)).pixels()
        if profile.sigma and valid.any():
            found = _exposures(plane, plane, valid, profile.shifted(-dark_level(piece)))
            parts += _in_parts(found, len(stack.indices()))
    parts = parts[:: 1 + sum(part[0].valid.size for part in parts) // pixels]
    lone = iter(calibrated([*chain(*parts)], model) if parts else [])
    return [[next(lone) for _ in part] for part in parts]


def _in_parts(found: Sequence[Exposure], planes: int) -> list[list[Exposure]]:
    """Cut the exposures of one of so many planes into parts, some of which can be held out."""
    valid = found[0].valid
    most = int(np.clip(planes * valid.size // _PARTS, _SMALLEST_PART, _LARGEST_PART))
    windows = [tile.own for tile in tiles(valid.shape, most, 0, 2)]
    return [[one.within(w) for one in found] for w in windows if valid[w].sum() >= _FEWEST_PIXELS]


def count_planes(pairs: Sequence[Pair]) -> int:
    """Check the pairs without reading their pixels, and count their planes."""
    planes = pixels = 0
    for number, pair in enumerate(pairs, 1):
        if not isinstance(pair, Pair):
            raise InputTypeError(
                f"Pair {number} is a {type(pair).__name__}. Use Pair(image, truth)."
            )
        with _blaming(pair, number):
            stack = pair.stacks()[0]
        height, width = stack.layout.plane_shape
        if min(height, width) < _SHORTEST_SIDE:
            raise InputError(
                f"{_label(pair, number)} is {height}×{width} pixels. "
                f"Training needs at least {_SHORTEST_SIDE} on each side."
            )
        planes += len(stack.indices())
        pixels += (1 if pair.truth is None else len(stack.indices())) * height * width
    require_memory(20 * pixels, f"A set of {planes} planes", "Train on fewer, or on crops.")
    return planes


def read_examples(pairs: Sequence[Pair], make: Maker, start: Model | None) -> list[list[Example]]:
    """Return the examples of each plane, or part of one, that has enough usable pixels."""
    planes: list[list[Example]] = []
    for number, pair in enumerate(pairs, 1):
        with _blaming(pair, number), span(*[(number - 1) / len(pairs)] * 2):
            if start and pair.truth is None:
                planes += lone_examples(pair, start, _LONE_PIXELS // len(pairs) + 1)
                continue
            found = [make(*one) for one in pair.planes() if one[2].sum() >= _FEWEST_PIXELS]
        if not (found := [one for one in found if one[0].valid.sum() >= _FEWEST_PIXELS]):
            raise InputError(
                f"{_label(pair, number)} has under {_FEWEST_PIXELS} usable pixels. The others "
                "are masked or not finite or, for a surface, black or clipped."
            )
        for examples in found:
            exposures = [one for one in examples if isinstance(one, Exposure)]
            planes += (
                [[*part] for part in _in_parts(exposures, len(found))] if exposures else [examples]
            )
    return planes


@contextmanager
def _blaming(pair: Pair, number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{_label(pair, number)}: {error}") from None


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
        """Return all the examples, or if they have over `pixels`, about that many in crops.

        Exposures are small enough, and stay whole.
        """
        if sum(example.valid.size for example in self._examples) <= pixels:
            return list(self._examples)
        if any(isinstance(example, Exposure) for example in self._examples):
            shuffled = [self._examples[at] for at in rng.permutation(len(self._examples))]
            return shuffled[
                : 1 + np.searchsorted(np.cumsum([e.valid.size for e in shuffled]), pixels)
            ]
        crops: list[Example] = []
        while sum(crop.valid.size for crop in crops) < pixels:
            crops.append(self.draw(rng, side))
        return crops
