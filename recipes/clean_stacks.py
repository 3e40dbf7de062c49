"""Clean stacks for the stack recipe: real ones, pictures that move, volumes and particles."""

from pathlib import Path

import numpy as np
import tifffile
from clean_images import CleanImages, resized
from scipy import ndimage

import napari_intrinsic as ni
from napari_intrinsic.synthetic.patterns import Rng, fractal, log_uniform, noise, step

SIDE = 96
_ROOM = 144  # The side of a picture that moves behind the frame.


class CleanStacks:
    """Stacks (planes, `SIDE`, `SIDE`) from 0 to about 1, given each plane's offset from the one."""

    def __init__(self, data: Path) -> None:
        self.images, self.real = CleanImages(data), []
        for path in sorted((data / "stacks" / "train").glob("*.tif")):
            stack = tifffile.imread(path).astype(np.float32)
            stack += (
                ni.denoise(stack, along=None) - stack
            ) / 3  # Wholly denoised, it is too plain.
            scaled = [np.array([resized(one, scale) for one in stack]) for scale in (0.5, 0.7)]
            self.real += [stack, *scaled] * (2 if path.stem in ("em-z", "nuclei-z") else 1)
            if path.stem.endswith("z"):
                self.real += [stack.transpose(1, 0, 2), scaled[1].transpose(2, 0, 1)]

    def stack(self, rng: Rng, times: np.ndarray) -> tuple[np.ndarray, bool]:
        """Draw any stack, under a light that may fade, flicker or fail. Say if it is `sparse`."""
        makers = self.recorded, self.movie, volume, self.sparse, self.unrelated
        stack = makers[kind := rng.choice(5, p=[0.28, 0.36, 0.12, 0.13, 0.11])](rng, times)
        if makers[kind] in (volume, self.movie) and rng.random() < 0.5:
            stack = stack * (1 + grain(rng, len(times)) * log_uniform(rng, 0.02, 0.25)).clip(0)
        if rng.random() < 0.12:
            stack = stack + particles(rng, times) * log_uniform(rng, 0.2, 2)
        light = np.exp(times * rng.normal(0, 0.025) * (rng.random() < 0.3))
        light *= np.exp(
            rng.normal(0, log_uniform(rng, 0.01, 0.2), len(times)) * (rng.random() < 0.15)
        )
        if rng.random() < 0.05:
            light *= rng.random(len(times)) > 0.15
        if rng.random() < 0.04:  # A cut to another scene.
            cut = times * rng.choice([-1, 1]) > rng.integers(4)
            stack[cut] = self.images.scene(rng, SIDE)
        return (stack * light[:, None, None]).astype(np.float32), makers[kind] == self.sparse

    def recorded(self, rng: Rng, times: np.ndarray) -> np.ndarray:
        """Cut from a real stack, at every plane or with gaps, where there is something to see."""
        stack = self.real[rng.integers(len(self.real))]
        crops = []
        for _ in range(3):
            places = [times * rng.choice([1, 1, 1, 2, 3, 5]) + rng.integers(len(stack))]
            places += [
                np.arange(SIDE) + rng.integers(max(n - SIDE, 0) + 1) for n in stack.shape[1:]
            ]
            crops.append([_mirrored(at, n) for at, n in zip(places, stack.shape, strict=True)])
        planes, *lines = max(
            crops, key=lambda at: stack[at[0][times == 0][0]][np.ix_(*at[1:])].std()
        )
        crop = stack[np.ix_(planes, *lines)]
        low, high = np.percentile(crop[:, ::3, ::3], [0.1, rng.choice([99, 99.9, 99.9])])
        crop = ((crop - low) / (high - low + 1e-3 * np.ptp(stack[planes[0]]) + 1e-6)).clip(0)
        crop = crop ** rng.choice([1, 1, 0.7, 0.5])
        return (1.1 - crop).clip(0) if rng.random() < 0.15 else crop

    def movie(self, rng: Rng, times: np.ndarray, picture: np.ndarray | None = None) -> np.ndarray:
        """Move a picture, which may be covered by another, turn into it, defocus or glow."""
        given = picture is not None
        stack = moving(rng, self._picture(rng) if picture is None else picture, times)
        if (kind := rng.random()) < 0.25:
            cover = step(
                fractal(rng, (_ROOM, _ROOM), rng.uniform(25, 90), 0.3) - rng.random(), 0.05
            )
            other = picture[..., ::-1, ::-1] if given else self._picture(rng)
            layers = np.concatenate([cover[np.newaxis], other.reshape(-1, _ROOM, _ROOM)])
            cover, other = np.split(moving(rng, layers, times, 0), [1], axis=1)
            stack += (cover * (other - stack.reshape(other.shape))).reshape(stack.shape)
        elif kind < 0.43 and not given:  # Sections, each of which has detail of its own too.
            phase = (times * log_uniform(rng, 0.03, 0.8) + rng.uniform(0, 7))[:, None, None]
            share = rng.uniform(0.2, 0.6) * np.cos(phase + noise(rng, (SIDE, SIDE), 40)) ** 2
            stack += share * (moving(rng, self._picture(rng), times) - stack)
        elif kind < 0.52:
            widths = np.abs(times - rng.normal(0, 3)) * log_uniform(rng, 0.08, 0.8)
            stack = np.array(
                [
                    ndimage.gaussian_filter(one, min(w, 5), axes=(-2, -1), truncate=3)
                    for one, w in zip(stack, widths, strict=True)
                ]
            )
        elif kind < 0.64 and not given:
            stack *= 1 + cells(rng, times) * log_uniform(rng, 0.15, 2)
        return stack.clip(0)

    def _picture(self, rng: Rng) -> np.ndarray:
        if rng.random() < 0.4:
            return self.images.photograph(rng, _ROOM) / 255
        return self.images.scene(rng, _ROOM)

    def sparse(self, rng: Rng, times: np.ndarray) -> np.ndarray:
        """Draw particles or firing cells on a plain or faint background."""
        scene = self.images.scene(rng, SIDE) * log_uniform(rng, 0.03, 0.6) * rng.integers(2)
        stack = particles(rng, times) if rng.random() < 0.5 else cells(rng, times)
        stack = stack + scene + log_uniform(rng, 0.01, 1)
        return (1.3 - stack).clip(0) if rng.random() < 0.08 else stack

    def unrelated(self, rng: Rng, times: np.ndarray) -> np.ndarray:
        """Draw pictures that have nothing in common, or only their kind."""
        if rng.random() < 0.7:
            return np.array([self.images.photograph(rng, SIDE) for _ in times]) / 255
        picture, corners = (
            self.images.scene(rng, 2 * SIDE),
            rng.integers(SIDE, size=(len(times), 3)),
        )
        return np.array([np.rot90(picture[y : y + SIDE, x : x + SIDE], k) for y, x, k in corners])


def _mirrored(places: np.ndarray, length: int) -> np.ndarray:
    return length - 1 - np.abs(places % (2 * length - 2) - (length - 1))


def _walk(rng: Rng, times: np.ndarray, *shape: int) -> np.ndarray:
    """Return random walks in the complex plane, with unit steps, that pass zero at time 0."""
    path = np.cumsum(rng.normal(0, 0.7, (len(times), *shape, 2)).view(complex)[..., 0], axis=0)
    return path - path[times == 0]


def moving(rng: Rng, picture: np.ndarray, times: np.ndarray, still: float = 0.3) -> np.ndarray:
    """Let a picture (..., n, n) drift, shake, turn, grow and flow, or with some chance rest."""
    edge = (picture.shape[-1] - SIDE) // 2
    if rng.random() < still:
        return np.array([picture[..., edge : edge + SIDE, edge : edge + SIDE]] * len(times), "f4")

    def some(low: float, high: float, chance: float) -> complex:
        return log_uniform(rng, low, high) * np.exp(7j * rng.random()) * (rng.random() < chance)

    line = np.arange(SIDE) - (SIDE - 1) / 2
    places = line + 1j * line[:, None]
    path = times * some(0.05, 4, 0.6) + _walk(rng, times) * some(0.1, 2, 0.4)
    path += rng.normal(size=(len(times), 2)).view(complex)[:, 0] * some(0.1, 3, 0.3) * (times != 0)
    flow = [noise(rng, places.shape, size) for size in [log_uniform(rng, 12, 80)] * 2]
    flow = (flow[0] + 1j * flow[1]) * some(0.05, 1.5, 0.55) + places * some(0.001, 0.03, 0.3)
    pace = times + rng.integers(2) * _walk(rng, times).real
    places = (places + path[:, None, None] + pace[:, None, None] * flow).astype(np.complex64)
    # Linear interpolation in an enlarged picture hardly blurs.
    large = [resized(one, 3) for one in picture.reshape(-1, *picture.shape[-2:])]
    at = [3 * part + (len(large[0]) - 1) / 2 for part in (places.imag, places.real)]
    stack = np.stack([ndimage.map_coordinates(one, at, order=1, mode="mirror") for one in large], 1)
    return stack.reshape(len(times), *picture.shape[:-2], SIDE, SIDE)


def _smooth(rng: Rng, count: int, size: float, depth: float) -> np.ndarray:
    """Return a Gaussian random volume, with grains of `size` pixels and `depth` planes."""
    field = rng.standard_normal(
        [int(n) + 5 for n in (count / depth, SIDE / size, SIDE / size)], "f4"
    )
    for length, grain in ((SIDE, size), (SIDE, size), (count, depth)):
        distances = np.arange(field.shape[-1]) - 2 - np.arange(length)[:, None] / grain
        weights = np.exp(-np.square(distances))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        field = np.moveaxis(field @ weights.T.astype("f4"), -1, 0)
    return field


def grain(rng: Rng, count: int) -> np.ndarray:
    """Return a texture of several scales, of which the finer change sooner from plane to plane."""
    depth, weights = log_uniform(rng, 0.12, 1.5), rng.dirichlet([1, 1.5, 1])
    return sum(
        np.float32(weight**0.5) * _smooth(rng, count, size, max(depth * size, 0.6))
        for size, weight in zip(rng.uniform(0.8, 1.3, 3) * [1.3, 2.8, 6], weights, strict=True)
    )


def volume(rng: Rng, times: np.ndarray) -> np.ndarray:
    """Slice blobs, membranes, tubes or folded tissue, thinly or thickly."""
    size, spacing, count = log_uniform(rng, 4, 25), log_uniform(rng, 0.4, 8), len(times)

    def field(grain: float) -> np.ndarray:
        return _smooth(rng, count, grain, max(grain / spacing, 0.5))

    shape = field(size) + rng.uniform(0, 0.4) * field(size / 2.5) - rng.uniform(0, 1.5)
    width, kind = log_uniform(rng, 0.8, 3) / size, rng.random()
    inside, wall = step(shape, width), np.exp(-np.square(shape / width))
    if kind < 0.15:
        wall, inside = wall * np.exp(-np.square(field(size) / width)), 0 * inside
    elif kind < 0.4:
        inside = inside * rng.random() + step(shape + rng.uniform(0.3, 1.5), width)
    stack = inside * (kind < 0.8) + wall * rng.uniform(-0.6 if 0.15 < kind < 0.8 else 0.3, 1) * (
        rng.random() < 0.6 or not 0.15 < kind < 0.8
    )
    stack = stack * np.exp(field(log_uniform(rng, 1.5, 8)) * log_uniform(rng, 0.02, 0.5))
    stack = (stack - stack.min()) / (np.percentile(stack[:, ::3, ::3], 99.9) - stack.min() + 1e-3)
    return (1.1 - stack).clip(0) if rng.random() < 0.25 else stack + log_uniform(rng, 0.003, 0.2)


def _activity(rng: Rng, times: np.ndarray, count: int) -> np.ndarray:
    """Return transients (planes, count) that rise at once and decay."""
    since = np.subtract.outer(times, np.arange(times[0] - 10, times[-1] + 1))
    decay = np.exp(-np.abs(since) / log_uniform(rng, 1, 12)) * (since >= 0)
    spikes = rng.random((since.shape[1], count)) < log_uniform(rng, 0.01, 0.1)
    return decay @ (spikes * rng.lognormal(-0.3, 0.5, spikes.shape))


def cells(rng: Rng, times: np.ndarray) -> np.ndarray:
    """Draw discs and rings that fire, as in calcium imaging."""
    radius = log_uniform(rng, 2.5, 10)
    count = int(2 + log_uniform(rng, 0.03, 0.4) * SIDE**2 / (3 * radius**2))
    y, x = np.arange(SIDE, dtype="f4") - rng.uniform(0, SIDE, (2, count, 1)).astype("f4")
    distance = np.hypot(y[:, :, None], x[:, None] * np.float32(rng.uniform(0.8, 1.2)))
    shapes = step(radius - distance, log_uniform(rng, 0.2, radius))
    shapes -= rng.choice([0, 0, 0.6]) * step(radius / 2 - distance, 1.5)
    light = _activity(rng, times, count) + rng.uniform(0, 0.6) * rng.random(count)
    return np.tensordot(light.astype("f4"), shapes, 1)


def particles(rng: Rng, times: np.ndarray) -> np.ndarray:
    """Draw spots that stay, wander, blink for one plane or several, or pass through the focus."""
    count, width = int(log_uniform(rng, 3, 120)), log_uniform(rng, 0.8, 3)
    places = rng.uniform(0, SIDE, (count, 2)).view(complex)[:, 0] + np.zeros((len(times), 1))
    places += _walk(rng, times, count) * log_uniform(rng, 0.15, 4) * (rng.random() < 0.4)
    places += np.outer(times, rng.normal(0, 1, (count, 2)).view(complex)) * (rng.random() < 0.15)
    since = times[:, None] - np.rint(rng.normal(0, rng.choice([1.5, 6]), count))
    lives = [
        np.ones(since.shape),
        since == 0,
        (since >= 0) & (since < rng.integers(1, 12, count)),
        np.exp(-np.square((since + rng.random(count)) / log_uniform(rng, 0.7, 6))),
    ]
    light = np.choose(rng.choice(4, count, p=rng.dirichlet([0.7, 0.6, 0.3, 0.3])), lives)
    light = light * rng.lognormal(-0.2, rng.uniform(0, 0.8), count)
    down, across = (
        np.exp(-np.square((np.arange(SIDE) - at[..., None]) / width).clip(0, 60) / 2, dtype="f4")
        for at in (places.imag, places.real)
    )
    return (down * light[..., None].astype("f4")).swapaxes(1, 2) @ across
