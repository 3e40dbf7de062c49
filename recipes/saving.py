"""Follow a run of one of the noise recipes, and write its model as it stands."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from clean_images import SOURCES

from napari_intrinsic.training.closed_loop import Step


def follow(steps: Iterable[Step], path: Path, seed: int, every: int = 200) -> None:
    """Take all steps. After every so many, print their mean loss and save the model."""
    losses = []
    for step in steps:
        losses.append(step.loss)
        if step.index % every == 0:
            print(step.index, f"{np.mean(losses[-every:]):.4f}", flush=True)
            replace(step.model, info=SOURCES | {"steps": step.index, "seed": seed}).save(path)
