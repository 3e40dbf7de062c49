"""Train the shipped surface model.

    python recipes/surface.py DATA WORK

DATA holds ``surface/materials`` and ``surface/mit/train``. WORK receives the rendered scenes
(1.3 GB) and the checkpoints, from which an interrupted run resumes.
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from surface_pairs import Examples

from napari_intrinsic.models import load_model
from napari_intrinsic.models.shipped import FOLDER
from napari_intrinsic.progress import job
from napari_intrinsic.training.closed_loop import fit
from napari_intrinsic.training.losses import surface_loss
from napari_intrinsic.training.surface_cascade import surface_model

SCENES = 1600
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


@dataclass(frozen=True)
class Phase:
    """A stretch of training with one size of crop."""

    sides: tuple[int, ...]
    batch: int
    steps: int
    rate: float


# Many small crops teach edges quickest. Large ones then teach context, and not to drift.
PHASES = (Phase((50, 50, 60, 80), batch=10, steps=5000, rate=0.035),)


def main() -> None:
    """Train, writing the model as it stands every 500 steps."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--output", type=Path, default=FOLDER / "surface.npz")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    seed = options.seed
    model = surface_model(np.random.default_rng(seed), levels=LEVELS, hidden=(6, 12, 20, 24))
    model = replace(model, info=SOURCES | {"seed": seed})
    with job(workers=options.workers):
        examples = Examples.load(
            options.data, options.work, scenes=SCENES, real_share=0.35, seed=seed
        )
        for number, phase in enumerate(PHASES):
            losses = []
            checkpoint = options.work / f"phase-{seed}-{number}.npz"
            latest = checkpoint.with_suffix(".model.npz")
            for step in fit(
                model,
                partial(examples.draw, sides=phase.sides),
                steps=phase.steps,
                batch=phase.batch,
                rate=phase.rate,
                loss=surface_loss,
                seed=10 * seed + number,
                checkpoint=checkpoint,
            ):
                losses.append(step.loss)
                if step.index % 500 == 0 or step.index == phase.steps:
                    print(number, step.index, f"{np.mean(losses[-500:]):.4f}", flush=True)
                    step.model.save(latest)
            model = load_model(latest)
    model.save(options.output)


if __name__ == "__main__":
    main()
