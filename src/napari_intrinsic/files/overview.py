"""A side-by-side picture of an image and its layers, for a quick look."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from napari_intrinsic.files.records import png_with_record

_LONGEST_SIDE, _SHORTEST_PANEL, _GAP, _TITLE = 640, 160, 8, 28


SAMPLED_SIDE = 3 * _LONGEST_SIDE
"""A plane may first be subsampled to this."""


def overview(panels: Mapping[str, np.ndarray], record: Mapping[str, Any]) -> bytes:
    """Draw ``(H, W)`` and ``(H, W, C)`` planes in a row, each with its own contrast, as a PNG.

    A panel named ``"noise"`` runs from blue through white to red.
    """
    pictures = {name: _picture(plane, signed=name == "noise") for name, plane in panels.items()}
    width = max(_SHORTEST_PANEL, *(picture.width for picture in pictures.values())) + _GAP
    height = max(picture.height for picture in pictures.values())
    sheet = Image.new("RGB", (_GAP + width * len(pictures), _TITLE + height + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for place, (name, picture) in enumerate(pictures.items()):
        draw.text((_GAP + place * width, 5), name.capitalize(), fill="black", font=font)
        sheet.paste(picture, (_GAP + place * width, _TITLE))
    sheet.save(png := io.BytesIO(), format="PNG", compress_level=3)
    return png_with_record(png.getvalue(), {**record, "layer": "overview"})


def _picture(plane: np.ndarray, *, signed: bool) -> Image.Image:
    # Averaging would hide the noise, so a big plane is only subsampled.
    stride = max(1, max(plane.shape[:2]) // (_LONGEST_SIDE if signed else SAMPLED_SIDE))
    values = np.atleast_3d(np.asarray(plane[::stride, ::stride], dtype=np.float32))[..., :3]
    values = np.nan_to_num(values, posinf=0, neginf=0)
    shown = _diverging(values.mean(axis=-1)) if signed else _stretched(values)
    rgb = np.broadcast_to(np.rint(255 * shown).astype(np.uint8), (*shown.shape[:2], 3))
    longest = max(plane.shape[:2])
    zoom = np.clip(longest, _SHORTEST_PANEL, _LONGEST_SIDE) / longest
    size = max(1, round(plane.shape[1] * zoom)), max(1, round(plane.shape[0] * zoom))
    resampling = Image.Resampling.NEAREST if signed or zoom > 1 else Image.Resampling.LANCZOS
    return Image.fromarray(np.ascontiguousarray(rgb)).resize(size, resampling)


def _stretched(values: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values, [0.1, 99.8])
    low, high = min(low, 0), high if high > min(low, 0) else values.max()
    return np.clip((values - low) / ((high - low) or 1), 0, 1)


def _diverging(values: np.ndarray) -> np.ndarray:
    scaled = np.clip(values / (np.percentile(np.abs(values), 99.5) or 1), -1, 1)
    return 1 - np.stack([np.maximum(-scaled, 0), np.abs(scaled), np.maximum(scaled, 0)], axis=-1)
