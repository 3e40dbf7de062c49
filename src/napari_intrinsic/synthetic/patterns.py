"""Random patterns, from which reliefs, paint and shadows are all made.

Sizes are in pixels. A *stencil* is a float32 plane of coverage, from 0 to 1.
"""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

Shape = tuple[int, int]
Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def resized(plane: np.ndarray, shape: Shape, method: int = Image.Resampling.BICUBIC) -> np.ndarray:
    """Resample the last two axes to `shape`, without aliasing."""
    if plane.ndim == 3:
        return np.stack([resized(channel, shape, method) for channel in plane])
    return np.array(Image.fromarray(np.asarray(plane, np.float32)).resize(shape[::-1], method))


def blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    """Blur the last two axes, at a cost that does not grow with `sigma`."""
    if sigma < 4:
        return ndimage.gaussian_filter(plane, sigma, axes=(-2, -1), truncate=3)
    height, width = plane.shape[-2:]
    coarse = (int(2 * height / sigma) + 1, int(2 * width / sigma) + 1)
    return resized(blurred(resized(plane, coarse, Image.Resampling.BOX), 2), (height, width))


def axes(rng: Rng, shape: Shape, *, centred: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's coordinates in a frame with a random origin and direction."""
    origin = np.multiply(shape, 0.5 if centred else rng.random(2)).tolist()
    y = np.arange(shape[0], dtype=np.float32)[:, None] - origin[0]
    x = np.arange(shape[1], dtype=np.float32) - origin[1]
    angle = rng.uniform(0, 2 * np.pi)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return cos * x + sin * y, cos * y - sin * x


def noise(rng: Rng, shape: Shape, size: float, *, stretch: float = 1) -> np.ndarray:
    """Return smooth noise with a deviation near 1 and grains of `size` by `size × stretch`."""
    grid = (int(shape[0] / size) + 3, int(shape[1] / (size * stretch)) + 3)
    field = rng.standard_normal(grid, np.float32)
    if size > 6:
        # Cubic interpolation alone shows its grid in the slope.
        field = blurred(resized(field, (3 * grid[0], 3 * grid[1])), 1.0) * 1.3
    return resized(field, shape)


def fractal(rng: Rng, shape: Shape, size: float, roughness: float = 0.5) -> np.ndarray:
    """Return noise with octaves below `size`, each `roughness` times the one before."""
    return sum(
        (roughness**k * noise(rng, shape, size / 2**k) for k in range(1, 5) if size > 1.5 * 2**k),
        start=noise(rng, shape, size),
    )


def fibres(rng: Rng, shape: Shape, size: float) -> np.ndarray:
    """Return noise drawn out along a wandering direction, like fur or wood grain."""
    along, across = axes(rng, shape)
    across += noise(rng, shape, rng.uniform(30, 120)) * rng.uniform(2, 15)
    tile = noise(rng, (256, 256), size, stretch=log_uniform(rng, 3, 20))
    return ndimage.map_coordinates(tile, [across + 128, along + 128], order=1, mode="mirror")


def step(field: np.ndarray, width: float) -> np.ndarray:
    """Rise smoothly from 0 to 1 as `field` goes from `-width` to `width`."""
    ramp = np.clip(field * (0.5 / width) + 0.5, 0, 1)
    return ramp * ramp * (3 - 2 * ramp)


def strokes(rng: Rng, shape: Shape) -> np.ndarray:
    """Return a stencil of pen strokes."""
    sheet, pen = _sheet(shape)
    width = log_uniform(rng, 1.5, 12)
    curl = log_uniform(rng, 0.01, 0.3)
    for _ in range(_count(rng, shape, 60 + 5 * width, 200)):
        length = int(log_uniform(rng, 6, 120))
        turns = ndimage.gaussian_filter1d(rng.normal(0, 3 * curl, length), 3)
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(turns)
        path = 3 * np.cumsum([np.cos(heading), np.sin(heading)], axis=1).T
        path += rng.random(2) * shape[::-1] - path.mean(axis=0)
        pen.line((2 * path).ravel().tolist(), 255, round(2 * width), joint="curve")
    return _stencil(sheet)


def lettering(rng: Rng, shape: Shape) -> np.ndarray:
    """Return a stencil of print, from small and light to large and bold."""
    side = int(np.hypot(*shape)) + 1
    sheet = Image.new("L", (side, side))
    size = int(log_uniform(rng, 12, 110))
    font = ImageFont.load_default(size)
    letters = list(string.ascii_letters + string.digits + " " * 10)
    bold = int(size * rng.uniform(0, 0.06))
    for top in range(0, side, int(size * log_uniform(rng, 1.1, 4)) + side // 30):
        line = "".join(rng.choice(letters, rng.integers(2, 3 + 2 * side // size)))
        left = rng.uniform(-0.1, 0.5) * side
        ImageDraw.Draw(sheet).text((left, top), line, 255, font, stroke_width=bold)
    sheet = sheet.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR)
    top, left = (side - shape[0]) // 2, (side - shape[1]) // 2
    return np.asarray(sheet, np.float32)[top : top + shape[0], left : left + shape[1]] / 255


def patches(rng: Rng, shape: Shape, size: float | None = None) -> np.ndarray:
    """Return a stencil of ellipses, polygons and stars, about `size` in radius."""
    sheet, pen = _sheet(shape)
    size = size or log_uniform(rng, 3, 110)
    for _ in range(_count(rng, shape, 3 * size + 20, 6 * size + 100)):
        corners = rng.choice([3, 4, 4, 5, 10, 40, 40, 40])
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 6)
        radii = size * rng.uniform(0.5, 1.5) * np.resize([1, 0.45 if corners == 10 else 1], corners)
        outline = radii * (np.cos(angles) + 1j * rng.uniform(0.3, 1) * np.sin(angles))
        outline *= np.exp(2j * np.pi * rng.random())
        points = np.stack([outline.real, outline.imag], axis=1) + rng.random(2) * shape[::-1]
        pen.polygon((2 * points).ravel().tolist(), 255)
    return _stencil(sheet)


def stripes(rng: Rng, shape: Shape) -> np.ndarray:
    """Return a stencil of gently bent bands, stripes or checks."""
    along, across = axes(rng, shape)
    along += noise(rng, shape, 200) * rng.uniform(0, 15)
    period = log_uniform(rng, 10, 300)
    duty = rng.uniform(0.03, 0.3)
    bands = step((duty - np.abs(along / period % 1 - 0.5)) * period, 1)
    if rng.random() < 0.25:
        return np.abs(bands - step(np.sin(across * (6 / period)) * period / 6, 1))
    if rng.random() < 0.5:
        return bands * step(across, 1)
    return bands


def blotches(rng: Rng, shape: Shape) -> np.ndarray:
    """Return a stencil of irregular spots, with crisp or feathered edges."""
    size = log_uniform(rng, 6, 150)
    field = fractal(rng, shape, size, rng.uniform(0.1, 0.6)) - rng.uniform(0, 1.5)
    return step(field * size, log_uniform(rng, 1, 1 + size / 3))


def joints(rng: Rng, shape: Shape) -> np.ndarray:
    """Return a stencil of the joints between bricks, tiles or planks."""
    along, across = axes(rng, shape)
    height = log_uniform(rng, 14, 90)
    length = height * log_uniform(rng, 1, 6)
    along += np.floor(across / height) * length * float(rng.choice([0, 0.5, 0.37]))
    inside = np.minimum(
        (0.5 - np.abs(across / height % 1 - 0.5)) * height,
        (0.5 - np.abs(along / length % 1 - 0.5)) * length,
    )
    return step(rng.uniform(0.8, 1 + height / 14) - inside, 1)


def _count(rng: Rng, shape: Shape, closest: float, farthest: float) -> int:
    return 1 + int(shape[0] * shape[1] / log_uniform(rng, closest, farthest) ** 2)


def _sheet(shape: Shape) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    # Pillow draws without anti-aliasing, so draw at twice the size.
    sheet = Image.new("L", (2 * shape[1], 2 * shape[0]))
    return sheet, ImageDraw.Draw(sheet)


def _stencil(sheet: Image.Image) -> np.ndarray:
    return np.asarray(sheet.reduce(2), np.float32) / 255
