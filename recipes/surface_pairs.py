"""The examples from which the surface model learns: rendered scenes and real objects.

A *view* is an array (6, H, W) of linear planes: red, green, blue, the true shading, the
true grey albedo, and a mask. Each example is a fresh crop, colouring and photograph of one.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import trange

from napari_intrinsic.decomposition.observation import observe
from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.files.atomic import atomic_path
from napari_intrinsic.solver.reconstruct import reconstruct
from napari_intrinsic.synthetic.camera import decode_srgb, photograph
from napari_intrinsic.synthetic.paint import paint, tint
from napari_intrinsic.synthetic.patterns import Rng, blurred, log_uniform
from napari_intrinsic.synthetic.scenes import Material, render_scene
from napari_intrinsic.training.losses import SurfaceExample
from napari_intrinsic.training.mit import MitObject, read_objects

SHADING, ALBEDO, MASK = 3, 4, 5
SCENE = 256
LUMA = np.array([0.2125, 0.7154, 0.0721], np.float32)


def read_materials(folder: Path) -> list[Material]:
    """Read scanned materials. Their relief comes from the normal map, which has a scale."""
    materials = []
    for place in sorted(folder.iterdir()):
        albedo, normals = (
            np.moveaxis(np.asarray(Image.open(place / name).convert("RGB"), np.float32), 2, 0) / 255
            for name in ("albedo.jpg", "normal.jpg")
        )
        x, y, z = 2 * normals - 1
        z = np.maximum(z, 0.2)
        slopes = np.stack([x.mean() - x, y - y.mean()]) / z
        # Normal maps differ in whether y points up. Only the right sign is free of curl.
        if np.vdot(np.gradient(slopes[0], axis=0), np.gradient(slopes[1], axis=1)) < 0:
            slopes[1] *= -1
        height = reconstruct(GRADIENT, slopes, np.ones_like(slopes))
        materials.append(Material(decode_srgb(albedo), height))
    return materials


def rendered_views(data: Path, cache: Path, count: int, seed: int) -> np.ndarray:
    """Render `count` views, or map those that an earlier run left in `cache`."""
    path = cache / f"scenes-{seed}-{count}.npy"
    if not path.exists():
        materials = read_materials(data / "surface" / "materials")
        views = np.empty((count, 6, SCENE, SCENE), np.float16)
        for index in trange(count, desc="Rendering", mininterval=10):
            rng = np.random.default_rng([seed, index])
            scene = render_scene(rng, (SCENE, SCENE), materials=materials)
            views[index] = [*scene.image, scene.shading, scene.albedo.mean(axis=0), scene.mask]
        with atomic_path(path) as unfinished, unfinished.open("wb") as file:
            np.save(file, views)
    return np.load(path, mmap_mode="r")


def real_views(thing: MitObject) -> np.ndarray:
    """Give the views of an object: first the diffuse one, then one under each lamp."""
    albedo = thing.albedo.mean(axis=2)
    floor = 0.01 * albedo.max()
    pairs = [(thing.image, thing.shading)]
    pairs += [(image, image.mean(axis=2) / np.maximum(albedo, floor)) for image in thing.lights]
    views = [[*np.moveaxis(image, 2, 0), shading, albedo, thing.mask] for image, shading in pairs]
    return np.array(views, np.float32)


@dataclass(frozen=True)
class Examples:
    """The sources of examples, and the share that comes from real objects."""

    rendered: np.ndarray
    objects: list[np.ndarray]
    paints: list[np.ndarray]
    real_share: float

    @classmethod
    def load(cls, data: Path, cache: Path, *, scenes: int, real_share: float, seed: int):
        """Gather the sources. Real objects are read only if `real_share` is above 0."""
        rng = np.random.default_rng(seed)
        things = read_objects(data / "surface" / "mit" / "train") if real_share else []
        paints = [paint(rng, (SCENE, SCENE)) for _ in range(scenes // 10 if things else 0)]
        rendered = rendered_views(data, cache, scenes, seed)
        return cls(rendered, list(map(real_views, things)), paints, real_share)

    def draw(self, rng: Rng, sides: tuple[int, ...]) -> SurfaceExample:
        """Draw one square example, with one of `sides`."""
        side = int(rng.choice(sides))
        real = rng.random() < self.real_share
        view = self._real(rng, side) if real else self._rendered(rng, side)
        inside = view[MASK] > 0
        if rng.random() < 0.5:
            _vary_shadows(rng, view, rng.uniform(0.85, 1.2) if real else rng.uniform(0.3, 1.7))
        masked = rng.random() < (0.7 if real else 0.25)
        scored = inside if masked or real else np.ones_like(inside)
        light = _recoloured(rng, view[:3])
        light /= np.quantile(light.max(axis=0)[scored][::5], 0.99)
        if real and not masked:
            backdrop = self._rendered(rng, side)[:3]
            light = np.where(
                inside, light, backdrop * log_uniform(rng, 0.04, 0.6) / backdrop.mean()
            )
        # Often the brightest part of a picture lies outside the crop.
        image, gamma = photograph(rng, light * min(1, log_uniform(rng, 0.3, 3)), encoded=0.45)
        if rng.random() < 0.3:
            image = np.tensordot(LUMA if rng.random() < 0.4 else np.full(3, 1 / 3), image, 1)[None]
        observed, valid = observe(image.astype(np.float32), inside | (not masked))
        shading, albedo = np.log(np.maximum(view[[SHADING, ALBEDO]], 1e-4))
        return SurfaceExample(observed, shading, valid, albedo=albedo, scored=scored, gamma=gamma)

    def _rendered(self, rng: Rng, side: int) -> np.ndarray:
        view = self.rendered[rng.integers(len(self.rendered))]
        zoom = log_uniform(rng, 1, 2.2) if rng.random() < 0.35 else 1
        crop = _crop(rng, view, side, zoom)
        if rng.random() < 0.15:
            # Black cloth and lacquer are darker than any of the renderer's pigments.
            crop[[0, 1, 2, ALBEDO]] *= (crop[ALBEDO] + 1e-3) ** rng.random()
        if rng.random() < 0.35:
            crop[:MASK] = blurred(crop[:MASK], log_uniform(rng, 0.4, 1.0))
        return crop

    def _real(self, rng: Rng, side: int) -> np.ndarray:
        views = self.objects[rng.integers(len(self.objects))]
        view = views[0 if rng.random() < 0.4 else rng.integers(len(views))]
        crop = _crop(rng, view, side, log_uniform(rng, 0.6, 1.8) if rng.random() < 0.7 else 1)
        if rng.random() < 0.4:
            # More paint on a real surface is still a real pair, and ten objects are few.
            layer = self.paints[rng.integers(len(self.paints))]
            top, left = rng.integers(SCENE - side, size=2)
            layer = blurred(layer[:, top : top + side, left : left + side], 0.6)
            before = crop[:3].mean(axis=0)
            crop[:3] *= layer / layer.max()
            crop[ALBEDO] *= (crop[:3].mean(axis=0) + 1e-9) / (before + 1e-9)
        return crop


def _crop(rng: Rng, view: np.ndarray, side: int, zoom: float) -> np.ndarray:
    """Cut a square around a pixel of the mask, enlarged by `zoom`, turned and mirrored."""
    extent = min(round(side / zoom), *view.shape[1:])
    centres = np.argwhere(view[MASK, ::4, ::4] > 0) * 4
    top, left = np.clip(rng.choice(centres) - extent // 2, 0, np.subtract(view.shape[1:], extent))
    crop = view[:, top : top + extent, left : left + extent].astype(np.float32)
    if extent != side:
        method = Image.Resampling.BICUBIC if rng.random() < 0.7 else Image.Resampling.BILINEAR
        crop = np.stack([Image.fromarray(plane).resize((side, side), method) for plane in crop])
        crop[MASK] = crop[MASK] > (0.9 if crop[MASK].mean() > 0.1 else 0)
    crop = np.rot90(crop, rng.integers(4), axes=(1, 2))
    return np.maximum(crop[:, :: rng.choice([1, -1])], 0, order="C")


def _vary_shadows(rng: Rng, view: np.ndarray, power: float) -> None:
    """Raise the shading to `power`, and light the shadows by the surface's own colour."""
    shading = view[SHADING] / np.quantile(view[SHADING][view[MASK] > 0][::5], 0.95) + 1e-4
    contrast = np.minimum(shading, 1) ** (power - 1)
    view[: SHADING + 1] *= contrast
    image = view[:3] + 1e-6
    grey, nearby = image.mean(axis=0), blurred(image, 8).clip(0) + 1e-4
    bounce = (image / grey) ** rng.uniform(0, 0.4) * (nearby / nearby.mean(axis=0)) ** rng.random()
    shadowed = 1 / (1 + (shading * contrast / log_uniform(rng, 0.08, 0.4)) ** 2)
    image *= 1 + shadowed * (bounce * tint(rng, 0.15) - 1)
    view[:3] = image * (grey / image.mean(axis=0))


def _recoloured(rng: Rng, image: np.ndarray) -> np.ndarray:
    """Change hues and saturation, and keep each pixel's mean, so that the truth holds."""
    if rng.random() < 0.4:
        image = image[rng.permutation(3)]
    grey = image.mean(axis=0)
    image = (image * tint(rng, 0.15) + 1e-6) ** log_uniform(rng, 0.6, 1.25)
    return image * (grey / image.mean(axis=0))
