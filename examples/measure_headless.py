"""Measure the paint of objects under uneven light, from files to a table, with no viewer.

Run ``python examples/measure_headless.py OUTPUT_FOLDER``.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from skimage import draw, filters, measure

import napari_intrinsic as ni


def photograph_discs(path: Path) -> None:
    """Save a picture of eight equal dark discs on card, lit far more brightly at the right."""
    paint = np.ones((192, 384))
    for row in (56, 136):
        for column in (60, 148, 236, 324):
            paint[draw.disk((row, column), 20)] = 0.4
    light = np.linspace(600, 3000, paint.shape[1])
    ni.write_image(path, np.random.default_rng(0).poisson(paint * light), overwrite=True)


def measure_discs(path: Path, output: Path) -> list[dict[str, float]]:
    """Find the discs with one threshold on the albedo, and return a row for each."""
    file = ni.read_image(path)
    layers = ni.decompose(file.data, channel_axis=file.channel_axis)
    target = output / f"{path.stem}_albedo.tif"
    ni.write_image(target, layers.albedo, geometry=file.geometry, overwrite=True)
    labels = measure.label(layers.albedo < filters.threshold_otsu(layers.albedo))
    return [
        {
            "area": disc.area,
            "image": file.data[labels == disc.label].mean(),
            "albedo": disc.intensity_mean,
        }
        for disc in measure.regionprops(labels, layers.albedo)
    ]


def main(output: Path) -> None:
    """Make the picture, measure it, and write the table."""
    photograph_discs(output / "discs.tif")
    rows = measure_discs(output / "discs.tif", output)
    with (output / "discs.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(rows)
    for column in ("image", "albedo"):
        means = [row[column] for row in rows]
        print(f"In the {column}, {len(rows)} discs differ by {np.std(means) / np.mean(means):.0%}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
