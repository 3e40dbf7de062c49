"""Run a job on each plane of a stack with its neighbours, and with the noise that they share."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from napari_intrinsic.noise.neighbours import RUNS, Neighbours, padded
from napari_intrinsic.noise.options import NoiseOptions
from napari_intrinsic.noise.removal import cooled, mirror_into_gaps
from napari_intrinsic.noise.stack_noise import Sampled, StackNoise, is_blank
from napari_intrinsic.progress import span
from napari_intrinsic.stacks.axes import Index, Layout, StackAxes
from napari_intrinsic.stacks.driver import Driver, Function
from napari_intrinsic.stacks.neighbourhood import Neighbourhood
from napari_intrinsic.stacks.stack import Piece

_SIDE_REACH = 2  # Along any axis but the longest.
_SAMPLED_RUNS = 8
_COPIES = 0.9  # Planes whose noise is more alike than this have nothing to add.


@dataclass(frozen=True)
class Along:
    """The stack axes along which planes are neighbours, if any, with their lengths."""

    axes: Index = ()
    lengths: Index = ()

    @classmethod
    def of(cls, layout: Layout, along: StackAxes, *, needed: bool = True) -> Self:
        """Check the option. If nothing is denoised, no neighbours are `needed`."""
        axes = layout.neighbour_axes(along) * needed
        return cls(axes, tuple(layout.stack_shape[axis] for axis in axes))

    def bytes_per_pixel(self, colours: int) -> int:
        """Return the memory that the neighbours take, raw and prepared."""
        sides = zip(self._reach(RUNS[-1]).values(), self.lengths, strict=True)
        return 6 * colours * sum(min(2 * far, length) for far, length in sides)

    def _reach(self, far: int) -> dict[int, int]:
        longest = self.axes and self.axes[np.argmax(self.lengths)]
        return {axis: far if axis == longest else min(far, _SIDE_REACH) for axis in self.axes}

    def map(
        self,
        driver: Driver,
        function: Function,
        options: NoiseOptions,
        far: int = RUNS[-1],
        **findings: Any,
    ) -> dict[str, Any]:
        """Do `Driver.map` for a function that needs the planes so `far` to either side."""
        if not self.axes:
            return driver.map(function, **findings)
        runs, surveyed = self._runs(), 0.0
        if not driver.tiling:  # Larger planes have been measured one by one.
            places = {place for run in runs for place in run}
            look = partial(_sample, options, self.axes, len(runs))
            with span(0, surveyed := 0.05 * len(places) / math.prod(self.lengths)):
                conclude = partial(StackNoise.of, runs)
                findings["stack_noise"] = driver.survey(
                    look, conclude, over=self.axes, among=places
                )
        with span(surveyed, 1):
            near = Neighbourhood(self._reach(far), partial(_prepared, options))
            return driver.map(function, neighbours=near, **findings)

    def _runs(self) -> list[list[Index]]:
        """Spread runs of three planes over the stack. Of two planes, one serves on both sides."""
        main, runs = int(np.argmax(self.lengths)), []
        length = self.lengths[main]
        count = min(_SAMPLED_RUNS, -(-length // 2))
        for number, middle in enumerate(np.linspace(1, max(length - 2, 1), count, dtype=int)):
            place = [size * (2 * (3 * number % count) + 1) // (2 * count) for size in self.lengths]
            steps = [(int(middle) + step) % length for step in (-1, 0, 1)]
            if (run := [(*place[:main], at, *place[main + 1 :]) for at in steps]) not in runs:
                runs.append(run)
        return runs


def neighbours_of(piece: Piece) -> Neighbours | None:
    """Return those planes around a piece that may improve it, if there are any."""
    planes = {offset: plane for offset, plane in piece.neighbours.items() if plane is not None}
    found = piece.blocks.get("stack_noise")
    correlation = found.across.correlation if found else 0.0
    return Neighbours(planes, correlation) if planes and correlation < _COPIES else None


def _sample(options: NoiseOptions, axes: Index, runs: int, piece: Piece) -> Sampled:
    return Sampled.of(tuple(piece.index[axis] for axis in axes), *options.pixels(piece), runs)


def _prepared(options: NoiseOptions, piece: Piece) -> np.ndarray | None:
    plane, valid = options.pixels(piece)
    if is_blank(plane, valid):
        return None
    plane, found = mirror_into_gaps(plane, valid), piece.blocks.get("stack_noise")
    law = found.across.profile if found else piece.blocks.get("profile")
    return padded(cooled(plane, law) if law and law.sigma else plane)
