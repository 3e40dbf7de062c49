"""Train the shipped surface model.

    python recipes/surface.py DATA WORK

DATA holds ``surface/materials`` and ``surface/mit/train``. WORK receives the rendered scenes
(1.3 GB) and the checkpoint, from which an interrupted run resumes.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from surface_pairs import Examples

from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.progress import job
from napari_intrinsic.training.closed_loop import fit
from napari_intrinsic.training.losses import surface_loss
from napari_intrinsic.training.surface_cascade import surface_model

SCENES = 1600
SIDES = (50, 50, 60, 80)  # Many small crops teach more than few large ones of the same cost.
LEVELS = (0, 1, 2, 3, 4, 3, 3, 2, 2, 1, 0)
SOURCES = {
    "sources": [
        "Scenes from the package's renderer.",
        "13 scanned materials from ambientCG and others (CC0, or credited to ambientCG).",
        "10 objects of the MIT intrinsic images (Grosse, Johnson, Adelson and Freeman, 2009), "
        "in Barron and Malik's training split.",
    ],
    "terms": "The copy of the MIT images is for educational, research and not-for-profit use.",
}


def main() -> None:
    """Train, and write the model."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--output", type=Path, default=FOLDER / "surface.npz")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    seed, work = options.seed, options.work
    work.mkdir(parents=True, exist_ok=True)
    model = surface_model(np.random.default_rng(seed), levels=LEVELS, hidden=(6, 12, 20, 24))
    losses = []
    with job(workers=options.workers):
        examples = Examples.load(options.data, work, scenes=SCENES, real_share=0.35, seed=seed)
        for step in fit(
            replace(model, info=SOURCES | {"seed": seed}),
            partial(examples.draw, sides=SIDES),
            steps=5000,
            batch=10,
            rate=0.035,
            loss=surface_loss,
            seed=seed,
            checkpoint=work / f"checkpoint-{seed}.npz",
        ):
            losses.append(step.loss)
            if step.index % 500 == 0:
                print(step.index, f"{np.mean(losses[-500:]):.4f}", flush=True)
                step.model.save(options.output)


if __name__ == "__main__":
    main()
