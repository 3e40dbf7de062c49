"""A line chart as a picture, for the side-by-side PNG."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 480, 320, 44, 28, 40
_COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7")


def chart(curves: Mapping[str, tuple[np.ndarray, np.ndarray]], x_label: str) -> np.ndarray:
    """Draw up to four curves, given as ``name: (x, y)`` with x from 0 to 100, as RGB."""
    sheet = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    values = np.concatenate([y[np.isfinite(y)] for _, y in curves.values()] + [[95, 105]])
    low, high = 10 * np.floor(values.min() / 10), 10 * np.ceil(values.max() / 10)

    def place(x: float, y: float) -> tuple[float, float]:
        down = (high - y) / (high - low) * (_HEIGHT - _TOP - _BOTTOM)
        return _LEFT + x / 100 * (_WIDTH - _LEFT - 16), _TOP + down

    for y in (low, 100, high):
        pen.line([place(0, y), place(100, y)], "lightgrey")
        pen.text((_LEFT - 6, place(0, y)[1]), f"{y:.0f}", "black", font, "rm")
    for x in (0, 50, 100):
        pen.text((place(x, low)[0], _HEIGHT - _BOTTOM + 4), str(x), "black", font, "ma")
    pen.text((place(50, low)[0], _HEIGHT - 2), x_label, "black", font, "md")
    for index, (name, curve) in enumerate(curves.items()):
        points = [place(x, y) for x, y in zip(*curve, strict=True) if np.isfinite(y)]
        pen.line(points, _COLOURS[index], 2)
        pen.text((_LEFT + 90 * index, 4), name, _COLOURS[index], font)
    return np.asarray(sheet)
