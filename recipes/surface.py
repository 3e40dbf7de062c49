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

from napari_intrinsic.models import Model, load_model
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
    """A stretch of training, with its sizes of crop and its shares of kinds of example."""

    sides: tuple[int, ...]
    batch: int
    steps: int
    rate: float
    shares: dict[str, float]
    cools: bool = True  # Whether the rate falls to nothing by its end.


# Many small crops teach edges quickest. Large ones then teach context, and JPEG comes last.
LARGE, LATER = (80, 100, 120, 160), {"real_share": 0.42, "faded_share": 0.4}
PHASES = (
    Phase((50, 50, 60, 80), batch=10, steps=5000, rate=0.035, shares={}),
    Phase(LARGE, batch=6, steps=1400, rate=0.018, shares=LATER, cools=False),
    Phase(LARGE, batch=6, steps=3300, rate=0.018, shares=LATER | {"encoded_share": 0.7}),
)


def train(model: Model, examples: Examples, phase: Phase, seed: int, checkpoint: Path) -> Model:
    """Run one phase, or its rest if the checkpoint has a beginning."""
    finished = checkpoint.with_suffix(".model.npz")
    if finished.exists():
        return load_model(finished)
    losses = []
    for step in fit(
        model,
        partial(replace(examples, **phase.shares).draw, sides=phase.sides),
        steps=phase.steps if phase.cools else 5 * phase.steps,
        batch=phase.batch,
        rate=phase.rate,
        loss=surface_loss,
        seed=seed,
        checkpoint=checkpoint,
    ):
        losses.append(step.loss)
        if step.index % 200 == 0:
            print(checkpoint.stem, step.index, f"{np.mean(losses[-200:]):.4f}", flush=True)
        if step.index == phase.steps:
            break
    step.model.save(finished)
    return step.model


def main() -> None:
    """Train through all phases, and write the model."""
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
    with job(workers=options.workers):
        examples = Examples.load(options.data, work, scenes=SCENES, real_share=0.35, seed=seed)
        for number, phase in enumerate(PHASES):
            checkpoint = work / f"phase-{seed}-{number}.npz"
            model = train(model, examples, phase, 10 * seed + number, checkpoint)
    replace(model, info=SOURCES | {"seed": seed}).save(options.output)


if __name__ == "__main__":
    main()
