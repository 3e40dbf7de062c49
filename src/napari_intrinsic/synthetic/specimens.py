"""Evenly lit specimens and pages, as float32 squares whose background is near 1."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw
from scipy import spatial

from napari_intrinsic.synthetic import patterns
from napari_intrinsic.synthetic.patterns import Rng, blurred, fractal, log_uniform, step

_MOST_CELLS = 1500


def _texture(rng: Rng, side: int, strongest: float) -> np.ndarray:
    grain = fractal(rng, (side, side), log_uniform(rng, 2, 20), rng.uniform(0.4, 1))
    return np.exp(grain * log_uniform(rng, strongest / 30, strongest))


def _stray_light(rng: Rng, side: int) -> np.ndarray:
    """Return a background that is often not quite even, though the light is."""
    swell = fractal(rng, (side, side), side * rng.uniform(0.3, 1.2), 0.3)
    return np.exp(swell * rng.uniform(0, 0.16) * (rng.random() < 0.45))


def region(rng: Rng, side: int) -> np.ndarray:
    """Return a stencil of something large: a half plane, a disc, a slab or a section."""
    shape, kind = (side, side), rng.integers(5)
    along, across = patterns.axes(rng, shape, centred=True)
    if rng.random() < 0.3:
        across, along = np.indices(shape, np.float32)[:: rng.choice([-1, 1])] - side / 2
    along, across = (axis - side * rng.normal(0, 0.15) for axis in (along, across))
    size = side * rng.uniform(0.1, 0.45)
    if kind == 0:
        depth = along
    elif kind == 1:
        depth = size - np.hypot(along, across * rng.choice([1, rng.uniform(0.5, 1)]))
    elif kind == 2:
        depth = size - np.maximum(np.abs(along), np.abs(across) * rng.uniform(0.4, 1.5))
    else:
        depth = fractal(rng, shape, side * rng.uniform(0.4, 1.5), rng.uniform(0.1, 0.5)) * side / 3
        depth += along * rng.random()
    return step(depth, log_uniform(rng, 0.5, 3))


def _bodies(rng: Rng, side: int, spread: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Draw cells, round or spiky, scattered or in colonies: bodies, nuclei and their radius."""
    radius = log_uniform(rng, 1.2, 20)
    cover = log_uniform(rng, 0.02, 1.5) if rng.random() < 0.7 else rng.uniform(0.5, 2)
    count = int(np.clip(cover * side**2 / (3 * radius**2), 3, _MOST_CELLS))
    crowding = np.exp(patterns.noise(rng, (32, 32), rng.uniform(4, 16)) * rng.uniform(0, 1.2) ** 2)
    places = rng.choice(crowding.size, count, p=(crowding / crowding.sum()).ravel())
    centres = (
        (places % 32 + rng.random(count) + 1j * (places // 32 + rng.random(count))) * side / 32
    )
    turns = np.exp(2j * np.pi * np.arange(14) / 14)
    outlines = turns.real + 1j * turns.imag * rng.uniform(rng.uniform(0.25, 1), 1, (count, 1))
    outlines *= np.exp(2j * np.pi * rng.random((count, 1)) + rng.normal(0, 0.2, (count, 1)))
    spikes = np.exp(rng.normal(0, rng.choice([0.02, 0.15, 0.4]), outlines.shape))
    levels = np.exp(rng.normal(0, spread, count))
    drawn = []
    for shapes in (outlines * spikes, outlines * 0.45):
        sheet = Image.new("F", (2 * side, 2 * side))
        pen = ImageDraw.Draw(sheet)
        points = (2 * (centres[:, None] + radius * shapes)).view(float).tolist()
        for outline, level in zip(points, levels.tolist(), strict=True):
            pen.polygon(outline, level)
        drawn.append(np.asarray(sheet.reduce(2)))
    return drawn[0], drawn[1], radius


def fluorescence(rng: Rng, side: int) -> np.ndarray:
    """Return bright cells, from a few to a confluent sheet, with the haze that they scatter."""
    spread = rng.choice([0, 0.15, 0.3, 0.3, 0.5, 0.5, 0.7])
    bodies, nuclei, radius = _bodies(rng, side, spread)
    cells = bodies + blurred(nuclei, radius / 5) * rng.choice([0, 1, 3])
    cells = blurred(cells * _texture(rng, side, 0.4), rng.uniform(0, 1.2))
    if rng.random() < 0.15:
        cells *= region(rng, side)
    if rng.random() < 0.65:
        cells += blurred(cells, radius * rng.uniform(0.5, 2)) * rng.uniform(0, 0.3)
        cells += blurred(cells, rng.uniform(12, 50)) * log_uniform(rng, 0.02, 0.5)
    return (_stray_light(rng, side) if spread else 1) + cells.clip(0) * log_uniform(rng, 0.7, 30)


def brightfield(rng: Rng, side: int) -> np.ndarray:
    """Return cells that absorb, or show as rims, halos or relief, on bright glass."""
    bodies, nuclei, radius = _bodies(rng, side, 0.3)
    cells = blurred((bodies + nuclei * rng.random()) * _texture(rng, side, 0.5), 0.7)
    halo = cells - blurred(cells, rng.uniform(1, 1 + radius / 2))
    relief = cells - np.roll(cells, 1, axis=rng.integers(2))
    shares = rng.random(3) * (rng.random(3) < 0.6) + [0, 0.1, 0]
    density = shares[0] * cells + rng.choice([-2, 2]) * shares[1] * halo + shares[2] * relief
    return np.exp(-density * log_uniform(rng, 0.15, 1.2))


def section(rng: Rng, side: int) -> np.ndarray:
    """Return tissue that is stained or glows, and fills part of the frame or all of it."""
    shape = (side, side)
    cover = region(rng, side) if rng.random() < 0.75 else np.ones(shape, np.float32)
    if rng.random() < 0.3:
        cover = cover * (1 - patterns.blotches(rng, shape))
    anatomy = fractal(rng, shape, rng.uniform(40, 300), rng.uniform(0.2, 0.6))
    tissue = _texture(rng, side, 0.3) * np.exp(anatomy * log_uniform(rng, 0.03, 0.35))
    tissue *= 1 + (1 - blurred(cover, rng.uniform(4, 30))) * rng.uniform(-0.8, 1) * rng.integers(2)
    if rng.random() < 0.5:
        tissue *= 1 + _bodies(rng, side, 0.3)[1].clip(0, 1.5) * rng.uniform(-0.5, 1)
    tissue = blurred(tissue * cover, rng.uniform(0, 1.5))
    if rng.random() < 0.4:
        return np.exp(-tissue * rng.uniform(0.15, 1.2))
    glow = blurred(tissue, rng.uniform(5, 60)) * log_uniform(rng, 0.005, 0.2)
    return 1 + (tissue + glow) * log_uniform(rng, 0.7, 20)


def grains(rng: Rng, side: int) -> np.ndarray:
    """Return an etched metal or a rock: grains of several greys, with their boundaries."""
    count = int(log_uniform(rng, 8, 1500))
    pixels = np.indices((side // 2, side // 2)).reshape(2, -1).T * 2
    distances, owners = spatial.KDTree(rng.uniform(0, side, (count, 2))).query(pixels, 2)
    greys = rng.normal(size=count) if rng.random() < 0.6 else rng.integers(2, size=count) * 2.0
    logarithm = greys[owners[:, 0]] * rng.uniform(0, 0.4)
    logarithm -= np.exp(-(np.diff(distances)[:, 0] ** 2) / 4) * rng.uniform(-0.3, 1)
    picture = patterns.resized(logarithm.reshape(side // 2, -1), (side, side))
    return np.exp(picture) * _texture(rng, side, 0.15)


def page(rng: Rng, side: int, picture: Callable[[], np.ndarray] | None = None) -> np.ndarray:
    """Return columns of print, with headings, tinted boxes and figures from `picture`."""
    large = 2 * side
    ink = np.zeros((large, large), np.float32)
    margin, columns = int(large * rng.uniform(0, 0.12)), rng.integers(1, 4)
    width, pitch = (large - 2 * margin) // columns, int(log_uniform(rng, 5, 26))
    paper, gutter = np.ones_like(ink), rng.integers(4, 24)
    for left in margin + width * np.arange(columns):
        top, across = margin, slice(left, left + width - gutter)
        while top < large - margin - pitch:
            rows = slice(top, min(top + int(large * rng.uniform(0.05, 0.4)), large - margin))
            kind, shape = rng.random(), ink[rows, across].shape
            if kind < 0.7:
                ink[rows, across] = _print(rng, shape, pitch * rng.choice([1, 1, 1, 1, 2, 3]))
            if 0.6 < kind < 0.74:
                paper[rows, across] = rng.uniform(0.3, 0.95)
            elif 0.74 < kind < 0.9:
                figure = picture() if picture else section(rng, side // 2)
                figure = patterns.resized(figure / figure.max(), shape).clip(0, 1)
                paper[rows, across] = 0.12 + 0.88 * figure ** rng.uniform(0.5, 1.5)
            top = rows.stop + int(rng.integers(2 * pitch))
    sheet = Image.fromarray(paper * (1 - blurred(ink, 0.7) * rng.uniform(0.4, 0.92)))
    angle = rng.normal(0, 3) * rng.integers(2)
    surround = 1.0 if rng.random() < 0.7 else rng.uniform(0.1, 1)
    sheet = sheet.rotate(angle, Image.Resampling.BILINEAR, fillcolor=surround).reduce(2)
    return np.asarray(sheet) * _texture(rng, side, 0.01)


def _print(rng: Rng, shape: tuple[int, ...], pitch: int) -> np.ndarray:
    """Return lines of marks that pass for words at a thumbnail's resolution."""
    stroke = max(1, pitch // 8)
    rows, columns = np.arange(shape[0]), np.arange(shape[1])
    lines = shape[0] // pitch + 1
    marks = rng.random((shape[0] // stroke // 2 + 1, shape[1] // stroke + 1)) < 0.5
    words = rng.random((lines, 2 * shape[1] // pitch + 1)) < 0.85
    lengths = shape[1] * np.minimum(1, rng.uniform(0, 5, lines))
    return (
        marks[np.ix_(rows // stroke // 2, columns // stroke)]
        & words[np.ix_(rows // pitch, 2 * columns // pitch)]
        & ((rows % pitch < 0.6 * pitch)[:, None] & (columns < lengths[rows // pitch, None]))
    )


def beads(rng: Rng, side: int) -> np.ndarray:
    """Return equal discs or spots, on a grid or scattered. A few may be brighter or dimmer."""
    across = int(log_uniform(rng, 2, 16))
    spacing = side / across
    centres = (np.indices((across, across)).reshape(2, -1).T + 0.5) * spacing
    centres = side / 2 + (centres - side / 2) * rng.uniform(0.9, 1.15)
    centres += rng.uniform(-0.3, 0.3, centres.shape) * spacing * rng.integers(2)
    centres = centres[rng.random(len(centres)) < rng.choice([1, 1, 0.6])]
    radius = max(1.5, spacing * rng.uniform(0.07, 0.4))
    softness = rng.choice([0.3, 0.8, 0.8, radius])
    odd, reach = rng.choice([0, 0.1, 0.3]), int(radius + softness) + 2
    picture = np.zeros((side, side), np.float32)
    for centre in centres:
        near = tuple(slice(max(int(at) - reach, 0), max(int(at) + reach, 0)) for at in centre)
        y, x = (np.arange(side)[part] - at for part, at in zip(near, centre, strict=True))
        level = log_uniform(rng, 0.35, 3) if rng.random() < odd else 1
        picture[near] += level * step(radius - np.hypot(y[:, None], x), softness)
    if rng.random() < 0.15:
        return np.exp(-picture * rng.uniform(0.3, 1.5))
    return 1 + picture * log_uniform(rng, 1, 50)


def shapes(rng: Rng, side: int) -> np.ndarray:
    """Return flat greys in hard-edged patterns, like a test chart."""
    makers = (patterns.patches, patterns.stripes, patterns.joints, patterns.strokes)
    logarithm = np.zeros((side, side), np.float32)
    for _ in range(rng.integers(3)):
        logarithm += makers[rng.integers(len(makers))](rng, (side, side)) * rng.normal(0, 1)
    return np.exp(logarithm + region(rng, side) * rng.normal(0, 1.2) * rng.integers(2))


SPECIMENS = (fluorescence, brightfield, section, grains, page, beads, shapes)
