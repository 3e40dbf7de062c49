"""The public calls of photometric stereo."""

from collections.abc import Sequence

import numpy as np

from napari_intrinsic.progress import Progress, job
from napari_intrinsic.stacks.arrays import ArrayLike, is_lazy
from napari_intrinsic.stacks.axes import UNSET, ChannelAxis
from napari_intrinsic.stereo.arguments import checked_origin, checked_plan, gathered
from napari_intrinsic.stereo.folders import FilePath
from napari_intrinsic.stereo.photographs import Gamma
from napari_intrinsic.stereo.plan import Plan
from napari_intrinsic.stereo.result import StereoResult
from napari_intrinsic.stereo.sphere import Circle, reflected_lights
from napari_intrinsic.stereo.spool import Folder


def photometric_stereo(
    images: ArrayLike | FilePath | Sequence[FilePath],
    lights: ArrayLike | FilePath | None = None,
    *,
    channel_axis: ChannelAxis = UNSET,
    mask: ArrayLike | FilePath | None = None,
    dark: ArrayLike = 0,
    gamma: Gamma | None = None,
    strengths: ArrayLike | None = None,
    sphere: ArrayLike | FilePath | None = None,
    method: str = "robust",
    equal_lamps: bool = False,
    equal_albedo: ArrayLike | None = None,
    flip: bool = False,
    height: bool = True,
    depth_edges: ArrayLike | None = None,
    spacing: float | tuple[float, float] = 1,
    scratch: Folder = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> StereoResult:
    """Recover normals, albedo and height from photographs of one view under several lamps.

    x follows increasing column, y decreasing row, and z points at the camera.

    Parameters
    ----------
    images : array_like or path-like
        ``(lights, H, W)``, perhaps with a colour axis; or a folder, a list of files or a file
        with a stack. Files need not fit in memory. A dask array gives a lazy result.
    lights : (lights, 3) array_like or path-like, optional
        From the surface to each lamp, with its strength as the length; or a light file. By
        default they are found from `sphere` or, failing that, from the surface itself.
    channel_axis : int or None, optional
        The axis of RGB(A) colour. Files say so themselves.
    mask : array_like or path-like, optional
        Non-zero on the pixels to use: one plane, or one for each light.
    dark : float or array_like, optional
        What the camera records with all lamps off.
    gamma : float or "srgb", optional
        The tone curve to undo: values to this power are linear. By default it is ``"srgb"``
        for JPEG files, and 1 for other files and for arrays.
    strengths : (lights,) or (lights, 3) array_like, optional
        Factors on known lights, for all colours or for each.
    sphere : (row, column, radius), (H, W) array_like or path-like, optional
        A mirror sphere in the picture, or its mask. It is left out of the surface.
    method : {"robust", "least-squares"}, optional
        The robust fit allows for shadows, gloss and clipped pixels.
    equal_lamps : bool, optional
        Assume that six or more unknown lamps are equally strong.
    equal_albedo : array_like, optional
        Assume, under unknown lights, that six or more points have one albedo: an ``(H, W)``
        mask, or rows of ``(row, column)``.
    flip : bool, optional
        Unknown lights cannot tell a surface from its mould. The convex one is taken, unless
        this is True.
    height : bool, optional
        Whether to integrate the height.
    depth_edges : (H, W) array_like, optional
        Non-zero along lines where the height may jump, beside those that are found.
    spacing : float or pair of float, optional
        The size of a pixel, or its height and width. It gives the height its unit.
    scratch : path-like, optional
        The folder for a temporary copy of files or dask arrays of over 512 MB.
    workers : int, optional
        The number of threads. By default, one for each core.
    progress : callable, optional
        Receives the finished share, from 0 to 1. Raising cancels the run.

    Returns
    -------
    StereoResult
        With ``normals``, ``albedo``, ``height``, ``residual`` and ``lights``.

    Raises
    ------
    ValueError
        If the lights are fewer than three, nearly coplanar, or not as many as the images, or
        if an assumption cannot settle the shape.

    Examples
    --------
    >>> from napari_intrinsic.samples import lit_medal
    >>> images, lights = lit_medal()
    >>> surface = photometric_stereo(images, lights, channel_axis=-1)
    >>> surface.normals.shape, surface.relight([-0.8, 0.5, 0.3]).shape
    ((384, 384, 3), (384, 384, 3))
    """
    with job(workers=workers, progress=progress):
        photographs, lights = gathered(images, lights, channel_axis, mask, dark, gamma, sphere)
        origin = checked_origin(photographs, lights, sphere, equal_lamps, equal_albedo, flip)
        options = strengths, method, equal_albedo, flip, height, depth_edges, spacing, scratch
        plan = checked_plan(Plan(photographs, origin, *options))
        if not is_lazy(images):
            return plan.result()
        from napari_intrinsic.stereo.lazy import lazy_result

        return lazy_result(plan)


def lights_from_sphere(
    images: ArrayLike | FilePath | Sequence[FilePath],
    sphere: ArrayLike | FilePath,
    *,
    channel_axis: ChannelAxis = UNSET,
    workers: int | None = None,
    progress: Progress | None = None,
) -> np.ndarray:
    """Measure the direction of each lamp from its highlight on a mirror sphere.

    Parameters
    ----------
    images, channel_axis, workers, progress
        As for `photometric_stereo`.
    sphere : (row, column, radius), (H, W) array_like or path-like
        The sphere's outline, or its mask.

    Returns
    -------
    (lights, 3) ndarray
        Unit vectors from the surface to each lamp.

    Examples
    --------
    >>> lights = ni.lights_from_sphere("chrome", "ball.png")  # doctest: +SKIP
    """
    with job(workers=workers, progress=progress):
        # Any tone curve leaves a highlight where it is.
        photographs, _ = gathered(images, None, channel_axis, gamma=1, sphere=sphere)
        return reflected_lights(photographs, Circle.of(sphere, photographs.plane_shape))
