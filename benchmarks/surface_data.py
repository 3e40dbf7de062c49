"""Ask whether rendered scenes alone teach as well as with the real objects mixed in.

    python benchmarks/surface_data.py DATA WORK

Two small models are trained alike for about a minute each. The folders are those of
``recipes/surface.py``.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
from surface import grey, means, plain
from timing import print_table

from napari_intrinsic.training.closed_loop import fit
from napari_intrinsic.training.losses import surface_loss
from napari_intrinsic.training.mit import read_objects
from napari_intrinsic.training.surface_cascade import surface_model

sys.path.append(str(Path(__file__).parents[1] / "recipes"))
from surface_pairs import Examples


def main():
    """Train on both mixtures of data, and score on the validation objects."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    things = read_objects(options.data / "surface" / "mit" / "validation")
    rows = []
    for share in (0, 0.35):
        examples = Examples.load(options.data, options.work, scenes=1600, real_share=share, seed=0)
        *_, last = fit(
            surface_model(np.random.default_rng(0)),
            partial(examples.draw, sides=(50,)),
            steps=600,
            batch=10,
            rate=0.05,
            loss=surface_loss,
        )
        found = [
            means(things, partial(way, model=last.model, noise="off")) for way in (plain, grey)
        ]
        rows.append([f"{share:.0%}", *np.ravel(found)])
    print_table(["Real objects", "LMSE", "Whole image", "LMSE, grey", "Whole image, grey"], rows)


if __name__ == "__main__":
    main()
