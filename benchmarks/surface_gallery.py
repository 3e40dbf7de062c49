"""Draw the pictures of docs/decompose.md and the README.

python benchmarks/surface_gallery.py docs/images
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import napari_intrinsic as ni
from napari_intrinsic.synthetic.camera import encode_srgb
from napari_intrinsic.synthetic.scenes import render_scene

GAP = 4


def panel(layer, title, width):
    """Show a layer from zero to nearly its maximum, under its title."""
    shown = np.clip(layer / np.quantile(layer, 0.995), 0, 1)
    picture = Image.fromarray(np.uint8(np.round(255 * shown))).convert("RGB")
    picture = picture.resize((width, picture.height * width // picture.width), Image.LANCZOS)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    pen.text((6, 4), title, "white", font, stroke_width=2, stroke_fill="black")
    return np.pad(picture, [(0, GAP), (0, GAP), (0, 0)], constant_values=255)


def save(path, rows, width=1000):
    """Write rows of titled layers as one JPEG."""
    strips = [
        np.hstack([panel(layer, title, width // len(row)) for title, layer in row.items()])
        for row in rows
    ]
    Image.fromarray(np.vstack(strips)[:-GAP, :-GAP]).save(path, quality=85, optimize=True)


def split(image, **options):
    """Return an image and its layers, by title."""
    layers = ni.decompose(image, channel_axis=-1 if image.ndim == 3 else None, **options)
    return {"Image": image, "Shading": layers.shading, "Albedo": layers.albedo}


def rendered(seed):
    """Return a rendered scene with its layers, beside the true ones."""
    scene = render_scene(seed, (320, 320))
    white = np.quantile(scene.image, 0.999)
    found = split(np.moveaxis(encode_srgb(scene.image / white), 0, -1))
    found["True shading"] = scene.shading ** (1 / 2.2)
    found["True albedo"] = np.moveaxis(encode_srgb(scene.albedo), 0, -1)
    order = "Image", "Shading", "True shading", "Albedo", "True albedo"
    return {title: found[title] for title in order}


def main():
    """Write the pictures into the folder that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    save(folder / "result.jpg", [split(data.coffee())], 1200)
    photographs = data.astronaut(), data.text()
    save(folder / "surface-photographs.jpg", map(split, photographs))
    save(folder / "surface-rendered.jpg", map(rendered, (4, 14, 16)))
    save(folder / "surface-failure.jpg", [split(data.chelsea())])


if __name__ == "__main__":
    main()
