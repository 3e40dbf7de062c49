"""A layer that shows a stereo result under a virtual lamp."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Image
from numpy.typing import NDArray

from napari_intrinsic.gui.layers.placement import Placement
from napari_intrinsic.stereo.result import StereoResult, shaded

_MOST_PIXELS_AT_ONCE = 1_000_000
_CLAY = 0.8


class Relighting:
    """Renders a surface into `layer`. A big one is multiscale, and only what is seen is shaded."""

    def __init__(self, surface: StereoResult, albedo: Image, name: str) -> None:
        self.surface = surface
        self.white = float(albedo.contrast_limits[1])
        self.lamp, self.gloss, self.colour = np.array([0, 0, 1], np.float32), 0.0, True
        self._levels = [_Level(self, 1)]
        while self._levels[-1].size > _MOST_PIXELS_AT_ONCE:
            self._levels.append(_Level(self, 2 * self._levels[-1].stride))
        # Where a result's axes cannot be dropped, it is repeated along them.
        place = Placement.of(albedo).keywords() if albedo.ndim == 2 else {}
        self.layer = Image(
            self._levels if len(self._levels) > 1 else self._levels[0][:, :],
            multiscale=len(self._levels) > 1,
            name=name,
            rgb=albedo.rgb,
            contrast_limits=(0, self.white),
            gamma=albedo.gamma,
            **place,
        )

    def show(self, lamp: NDArray, gloss: float, colour: bool) -> None:
        """Light the surface from a direction."""
        self.lamp, self.gloss, self.colour = lamp.astype(np.float32), gloss, colour
        if not self.layer.multiscale:
            self.layer.data[...] = self._levels[0][:, :]
        self.layer.refresh()


@dataclass(frozen=True)
class _Level:
    """Every `stride`-th pixel of the relit picture, as an array that is computed when sliced."""

    relighting: Relighting
    stride: int
    dtype = np.dtype(np.float32)

    def _subsampled(self, array: Any) -> NDArray:
        return array[:: self.stride, :: self.stride]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._subsampled(self.relighting.surface.albedo).shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return np.asarray(self[:, :], dtype)

    def __getitem__(self, index: Any) -> NDArray:
        index = np.index_exp[index]
        if any(part is ... or part is None for part in index[:2]):
            return self[:, :][index]
        state, surface = self.relighting, self.relighting.surface
        normals, albedo = (
            self._subsampled(part)[index[:2]] for part in (surface.normals, surface.albedo)
        )
        if not state.colour:
            clay = np.float32(_CLAY * state.white) * self._subsampled(surface.valid)[index[:2]]
            albedo = np.broadcast_to(clay.T, albedo.T.shape).T
        coat = state.gloss * state.white if state.gloss else None
        return shaded(normals, albedo, state.lamp, coat)[(..., *index[2:])]
