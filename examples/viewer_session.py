"""Script a napari session: decompose part of a photograph, save the layers, and show them.

Run it with the folder for the results: ``python examples/viewer_session.py results``
"""

import sys
from pathlib import Path

import napari

from napari_intrinsic.gui import process_layer, save_layers


def session(viewer: napari.Viewer, folder: Path) -> None:
    """Decompose the cup, leaving out the table round it."""
    [photograph] = viewer.open_sample("napari-intrinsic", "photograph")
    cup = viewer.add_shapes(
        [[(200, 280), (195, 215)]], shape_type="ellipse", name="cup", visible=False
    )
    layers = process_layer(photograph, "decompose", mask=cup)
    for layer in layers:
        viewer.add_layer(layer)

    record = layers[0].metadata["napari_intrinsic"]
    print(f"Noise σ: {record['noise_profile']['sigma']:.2f}. Model: {record['model_hash'][:12]}.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in save_layers(layers, folder):
        print("Saved", path)


if __name__ == "__main__":
    viewer = napari.Viewer()
    session(viewer, Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
    napari.run()
