"""A checked run of photometric stereo, and its steps in order."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.progress import span
from napari_intrinsic.stacks.arrays import is_lazy
from napari_intrinsic.stereo.height import bulges, integrate_normals
from napari_intrinsic.stereo.known import Maps, fit_photographs, lamp_table
from napari_intrinsic.stereo.lights import MIRROR, checked_lights
from napari_intrinsic.stereo.photographs import Photographs
from napari_intrinsic.stereo.result import StereoResult
from napari_intrinsic.stereo.sampling import draw_sample
from napari_intrinsic.stereo.sphere import Circle, reflected_lights
from napari_intrinsic.stereo.spool import Folder, spooled
from napari_intrinsic.stereo.unknown import estimate_lights


@dataclass(frozen=True, eq=False)
class Plan:
    """The arguments of `photometric_stereo`, which `checked_plan` makes ready to run.

    Attributes
    ----------
    lights
        The lights, the sphere that mirrors them, or the assumption by which to find them.
    strengths
        (lamps, colours) factors on the lights.
    """

    photographs: Photographs
    lights: np.ndarray | Circle | str
    strengths: Any
    method: str
    equal_albedo: Any
    flip: bool
    height: bool
    depth_edges: Any
    spacing: Any
    scratch: Folder = None

    @property
    def assumption(self) -> str | None:
        """What settles the bas-relief ambiguity, if there is one."""
        return self.lights if isinstance(self.lights, str) else None

    def result(self, arrays: dict[str, Any] | None = None) -> StereoResult:
        """Do the work now, unless the result's arrays are given."""
        return StereoResult(
            **(arrays or self.arrays()),
            assumption=self.assumption,
            spacing=self.spacing,
            _photographs=self.photographs,
        )

    def arrays(self, data: Any = None) -> dict[str, Any]:
        """Compute the result's arrays. `data` are the photographs' values, if they are at hand."""
        data = self.photographs.data if data is None else data
        with span(0, 0.7 if self.height else 1):
            maps, lights, region = self._streamed(data) if is_lazy(data) else self._fit(data)
        if not maps.valid.any():
            raise InputError(
                "No pixel is lit: the images are black, or missing, all over the mask."
            )
        if self.assumption is not None and bulges(maps.normals, maps.valid) == bool(self.flip):
            maps.normals[...] *= MIRROR
            lights = lights * MIRROR
        height = None
        if self.height:
            with span(0.7, 1):
                height = integrate_normals(
                    maps.normals, maps.valid, region, self.spacing, self.depth_edges
                )
        return {**maps._asdict(), "height": height, "lights": lights}

    def _streamed(self, lazy: Any) -> tuple[Maps, np.ndarray, np.ndarray]:
        with ExitStack() as files:
            with span(0, 0.3):
                data = files.enter_context(spooled(lazy, self.scratch))
            with span(0.3, 1):
                return self._fit(data)

    def _fit(self, data: Any) -> tuple[Maps, np.ndarray, np.ndarray]:
        photographs, lights = replace(self.photographs, data=data), self.lights
        strengths = self.strengths.mean(axis=1, keepdims=True)
        if isinstance(lights, Circle):
            with span(0, 0.05):
                found = checked_lights(reflected_lights(photographs, lights), len(photographs))
            mask = photographs.mask & ~lights.covers(photographs.plane_shape)
            photographs, lights = replace(photographs, mask=mask), found
            if not mask.any():
                raise InputError("The mask covers only the sphere. Let it cover the object.")
        ceilings = np.full(len(photographs), np.inf)
        if self.method == "robust" or isinstance(lights, str):
            with span(0.05, 0.1):
                ceilings = photographs.ceilings()
        if isinstance(lights, str):
            with span(0.1, 0.3):
                sample = draw_sample(photographs, self.equal_albedo)
            with span(0.3, 0.4):
                lights = estimate_lights(
                    sample, ceilings, lights, self.spacing[0] / self.spacing[1]
                )
        else:
            lights = lights * strengths
        with span(0.4 if self.assumption else 0.1, 1):
            lamps = lamp_table(lights, self.strengths / strengths, ceilings)
            return fit_photographs(photographs, lamps, self.method), lights, photographs.region
