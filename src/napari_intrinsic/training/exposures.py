"""Noisy planes with no clean truth, and how a denoiser is scored on them.

A second exposure is an unbiased truth. With none, Stein's formula gives the error from the noise's
variance and the denoiser's response to a probe. That relies on the noise's law, so hidden pixels
give a second opinion, which does not.

References
----------
J. Lehtinen and others, "Noise2Noise", ICML 2018.
S. Ramani, T. Blu and M. Unser, "Monte-Carlo SURE", IEEE Trans. Image Processing 17, 2008.
J. Batson and L. Royer, "Noise2Self", ICML 2019.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from napari_intrinsic.models import Model
from napari_intrinsic.noise.observation import Observation, noise_maps
from napari_intrinsic.noise.patches import LARGE
from napari_intrinsic.noise.profile import NoiseProfile
from napari_intrinsic.noise.removal import remove_noise
from napari_intrinsic.progress import tracked
from napari_intrinsic.stacks.tiling import Window
from napari_intrinsic.training.backward import Gradients
from napari_intrinsic.training.closed_loop import Example, Loss, loss_and_gradients

# Of the noise: the probe in training, and in scoring, where its own effect must be negligible.
_PROBE, _NUDGE = 0.3, 0.03
_HIDDEN = 3  # One pixel in a square of this side is hidden.
_LOPSIDED = 0.2  # The skewness of 25 photons.
_LEVELS = 6
_CALIBRATING = 24  # Exposures.
_LEAST_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class Exposure(Example):
    """An example of one colour or of the brightness, whose `truth` is a second exposure.

    Attributes
    ----------
    plane, profile, seen
        What `remove_noise` takes, and how `observed` came of it.
    """

    plane: np.ndarray
    profile: NoiseProfile
    seen: Observation

    def within(self, window: Window) -> Self:
        """Cut out some rows and columns."""
        names = "observed", "truth", "valid", "plane"
        parts: dict = {name: getattr(self, name)[..., *window].copy() for name in names}
        return replace(self, **parts, seen=replace(self.seen, observed=parts["observed"]))

    def denoised(self, model: Model, change: np.ndarray | float = 0) -> np.ndarray:
        """Return what `denoise` makes of the plane, after a change in the units of `observed`."""
        root = np.float32(np.sqrt(len(self.plane)))
        plane = self.plane + np.float32(change) * self.seen.sigmas / root
        clean = remove_noise(plane, self.valid, self.profile, model=model)
        return self.seen.scaled(clean.sum(axis=0) / root)[0]

    def response(self, model: Model, clean: np.ndarray, probe: np.ndarray) -> np.ndarray:
        """Return the derivative of `denoised`, which is `clean`, along a probe."""
        return (self.denoised(model, _NUDGE * probe) - clean) / _NUDGE

    def errors(self, model: Model) -> np.ndarray:
        """Return maps (n, H, W) whose means differ between models as their squared errors do."""
        return np.square(self.denoised(model) - self.truth)[np.newaxis]


@dataclass(frozen=True, kw_only=True)
class LoneExposure(Exposure):
    """An exposure that has no second. Its `truth` holds the noise's σ.

    Attributes
    ----------
    spectrum : (16, 16) ndarray
        The noise's variance in the cosine transform, relative to a pixel's.
    probe : (H, W) ndarray
        Other noise of the same kind.
    """

    spectrum: np.ndarray
    probe: np.ndarray

    def probed(self, rng: np.random.Generator) -> Self:
        """Return the example with a new probe."""
        white = rng.standard_normal(self.valid.shape, np.float32)
        return replace(self, probe=self.truth * _shaped(white, self.spectrum) * self.valid)

    def errors(self, model: Model) -> np.ndarray:
        """Return Stein's estimate, and the error in predicting pixels that were hidden."""
        noisy, clean = self.observed[0], self.denoised(model)
        response = self.response(model, clean, self.probe)
        stein = np.square(noisy - clean) + self.probe * (2 * response - self.probe)
        hidden, swapped = self.hiding()
        blind = np.square(self.denoised(model, swapped) - noisy) * hidden * _HIDDEN**2
        return np.array([stein, blind])

    def hiding(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a lattice of pixels, and the change that gives them the values of those above."""
        hidden, noisy = np.zeros_like(self.valid), self.observed[0]
        hidden[1::_HIDDEN, 1::_HIDDEN] = True
        return hidden, np.where(hidden, np.roll(noisy, 1, axis=0) - noisy, 0)

    def lessons(self) -> list[Example]:
        """Return examples whose squared errors change with the model as the true one does.

        For Stein's formula a little of the probe is added to the plane, and much of it taken from
        the truth. With both signs, the probe's own part cancels. The formula needs noise that is
        nearly Gaussian, and so with few photons the hidden pixels teach.
        """
        noisy = self.observed[0]

        def lesson(
            change: np.ndarray, truth: np.ndarray, valid: np.ndarray, more: float
        ) -> Example:
            observed = self.observed.copy()
            observed[0] += change
            observed[1:] = noise_maps(observed[0], self.seen.curve, 1)
            observed[1] *= np.hypot(1, more)
            return Example(observed, truth, valid, self.conditions)

        if self.observed[-1].mean() > _LOPSIDED:
            hidden, swapped = self.hiding()
            return [lesson(swapped, noisy, hidden & self.valid, 0)]
        probes = self.probe, -self.probe
        return [lesson(_PROBE * one, noisy - one / _PROBE, self.valid, _PROBE) for one in probes]


def calibrated(exposures: Sequence[Exposure], model: Model) -> list[LoneExposure]:
    """Measure the noise again, by what a model removes of it and of a probe.

    Stein's formula then finds no fault with the model's strength at any level or frequency. So an
    error in the profile, of which a few percent would do harm, teaches it nothing.
    """
    rng, some = np.random.default_rng(0), exposures[:: 1 + len(exposures) // _CALIBRATING]
    cleans = [one.denoised(model) for one in tracked(some)]

    def removed(spectrum: np.ndarray) -> list[np.ndarray]:
        """Return for each exposure a probe, what goes of that, and what goes of the plane."""
        found = []
        for one, clean in zip(some, cleans, strict=True):
            sigma = one.observed[-2]
            probe = sigma * _shaped(rng.standard_normal(sigma.shape, np.float32), spectrum)
            passed = one.response(model, clean, probe)
            found.append(
                np.array([probe, probe - passed, one.observed[0] - clean]) * one.valid / sigma
            )
        return found

    probe, gone, residual = np.hstack([*map(_cosines, removed(np.ones((LARGE, LARGE))))])
    whole, share, power = (np.mean(x, axis=0) for x in (probe**2, probe * gone, residual**2))
    # The median passes over the few frequencies at which the model takes a pattern for noise.
    spectrum = ndimage.median_filter(power / np.maximum(share / whole, _LEAST_SHARE), 5)
    # In the finest detail, the scene's part in what was removed is least.
    fine = (np.array([*map(ndimage.laplace, three)]) for three in removed(spectrum))
    probe, gone, residual = np.hstack([x[:, e.valid] for x, e in zip(fine, some, strict=True)])
    levels = np.hstack([clean[one.valid] for clean, one in zip(cleans, some, strict=True)])
    bins = np.array_split(np.argsort(levels, kind="stable"), _LEVELS)
    whole, share, power = (
        np.array([x[at].mean() for at in bins]) for x in (probe**2, probe * gone, residual**2)
    )
    curve = [levels[at].mean() for at in bins], power / np.maximum(share, _LEAST_SHARE * whole)
    found = []
    for one in exposures:
        factor = np.interp(ndimage.gaussian_filter(one.observed[0], 2), *curve)
        sigma = one.observed[-2] * np.sqrt(factor, dtype=np.float32)
        found.append(LoneExposure(**vars(one) | {"truth": sigma}, spectrum=spectrum, probe=sigma))
    return [one.probed(rng) for one in found]


def _cosines(planes: np.ndarray) -> np.ndarray:
    """Transform the large patches of planes (n, H, W), and list them as (n, m, 16, 16)."""
    planes = np.pad(planes, [(0, 0), *((0, -size % LARGE) for size in planes.shape[1:])])
    patches = sliding_window_view(planes, (LARGE, LARGE), axis=(1, 2))[:, ::LARGE, ::LARGE]
    return fft.dctn(patches.reshape(len(planes), -1, LARGE, LARGE), axes=(2, 3), norm="ortho")


def _shaped(white: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    lines = (np.arange(size) * LARGE // size for size in white.shape)
    return fft.idctn(fft.dctn(white) * np.sqrt(spectrum, dtype=np.float32)[np.ix_(*lines)])


def differentiate(model: Model, example: Example, loss: Loss) -> tuple[float, list[Gradients]]:
    """Stand in for `loss_and_gradients`, and sum over the `lessons` of a lone exposure."""
    if not isinstance(example, LoneExposure):
        return loss_and_gradients(model, example, loss)
    scores, found = zip(
        *(loss_and_gradients(model, e, loss) for e in example.lessons()), strict=True
    )
    stages = zip(*found, strict=True)
    return sum(scores), [
        {name: np.add.reduce([one[name] for one in own]) for name in own[0]} for own in stages
    ]
