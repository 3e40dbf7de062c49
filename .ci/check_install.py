"""Check an installed wheel: its manifest is found, and the demo's layers give back the image."""

import sys
from pathlib import Path

import npe2
import numpy as np
import tifffile

import napari_intrinsic as ni

assert Path(ni.__file__).is_relative_to(sys.prefix), f"{ni.__file__} is not the installed copy."
assert npe2.PluginManifest.from_distribution("napari-intrinsic").contributions.widgets

folder = Path(sys.argv[1])
image = ni.read_image(folder / "photograph.png").data
shading, albedo, noise = (
    tifffile.imread(folder / f"photograph_{layer}.tif") for layer in ("shading", "albedo", "noise")
)
np.testing.assert_allclose(shading[..., None] * albedo + noise, image, atol=1e-5 * image.max())
assert shading.std() > 0.01, "The shading is flat."
