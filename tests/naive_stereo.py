"""The robust stereo fit in NumPy: the kernel's reference, and its rival in the benchmark."""

import numpy as np

from napari_intrinsic.kernels import stereo as k


def robust_normals(values, lights, ceilings=np.inf, block=2048):
    """Fit grey (lights, pixels) values, and return (pixels, 3) unit normals."""
    strengths = np.linalg.norm(lights, axis=1, keepdims=True)
    towards = (lights / strengths).astype(np.float32)
    halfway = _unit(towards + np.float32([0, 0, 1]))
    usable = (values < np.reshape(ceilings, (-1, 1))).T
    values = (values / strengths).astype(np.float32).T
    parts = [slice(first, first + block) for first in range(0, len(values), block)]
    return np.concatenate([_fit(values[part], usable[part], towards, halfway) for part in parts])


def _unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _sum(array):
    return array.sum(axis=1, keepdims=True)


def _fit(values, usable, towards, halfway):
    positive = np.maximum(values, 0)
    level = positive.mean(axis=1, keepdims=True)
    for _ in range(2):
        ratio = positive / level
        weights = ratio / (1 + ratio * ratio * ratio)
        level = level * _sum(weights * ratio) / _sum(weights)
    values = values / level
    trust = usable * np.clip((values - k.SHADOW) / k.PENUMBRA, 0, 1) + k.DISTRUST

    scaled = np.zeros((len(values), 3), np.float32)
    products = (towards[:, :, None] * towards[:, None]).reshape(-1, 9)
    for scale in k.MATTE_SCALES:
        weights = trust / (1 + ((values - scaled @ towards.T) / scale) ** 2)
        right = (weights * values) @ towards
        scaled = np.linalg.solve((weights @ products).reshape(-1, 3, 3), right[..., None])[..., 0]

    normals, matte = _unit(scaled), np.linalg.norm(scaled, axis=1, keepdims=True)
    extras, variance = np.zeros((len(values), 4), np.float32), k.FIRST_SCALE**2
    for _ in range(k.GLOSSY_STEPS):
        model, slopes = glossy_model(normals, matte, extras, towards, halfway)
        misfit = values - model
        outlier = np.where(misfit > 0, np.float32(k.BRIGHTER), np.float32(k.DARKER)) * misfit**2
        weights = trust / (variance + (k.GRAIN * values) ** 2 + outlier)
        variance = k.LEAST_SCALE**2 + k.SCALE_SHARE * _sum(weights * misfit**2) / _sum(weights)

        negative = np.clip(-200 * extras, 0, 1) * np.float32([1, 1, 1, 0])
        priors = np.float32(k.PRIORS) * (1 + k.NEGATIVE_GLOSS * negative)
        weighted = slopes * weights[:, None]
        matrix, right = weighted @ slopes.transpose(0, 2, 1), weighted @ misfit[..., None]
        matrix[:, range(7), range(7)] += np.hstack([k.DAMPING * _sum(weights).repeat(3, 1), priors])
        right[:, 3:, 0] -= priors * extras
        step = np.linalg.solve(matrix, right)[..., 0]

        growth = _sum(step[:, :3] * normals)
        normals = (1 - growth) * normals + step[:, :3]
        normals[:, 2] = np.maximum(normals[:, 2], 0.02)
        normals, matte = _unit(normals), np.maximum(matte + growth, 0.05)
        extras += step[:, 3:]
    return normals


def glossy_model(normals, matte, extras, towards, halfway):
    """Return the brightness, and its (pixels, 7, lights) derivatives by the unknowns."""
    cosine, mirror = normals @ towards.T, normals @ halfway.T
    shading = np.maximum(cosine, 0)
    fading = 1 / (1 + k.SPREAD * shading)
    spread = (1 + k.SPREAD) * shading * fading
    slopes = np.ones((len(normals), 7, len(towards)), normals.dtype)
    model, gloss, by_mirror = matte * shading + extras[:, 3:], 0, 0
    for index, sharpness in enumerate(k.SHARPNESS):
        root = 1 / (1 + sharpness * np.maximum(1 - mirror, 0))
        slopes[:, 3 + index] = spread * root**2
        model += extras[:, index, None] * slopes[:, 3 + index]
        lobe = np.maximum(extras[:, index, None], 0) * root**2
        gloss, by_mirror = gloss + lobe, by_mirror + 2 * sharpness * spread * lobe * root
    by_cosine = (matte + gloss * (1 + k.SPREAD) * fading**2) * np.clip(1 + 20 * cosine, 0, 1)
    inwards = shading - by_cosine * cosine - by_mirror * mirror
    for axis in range(3):
        slopes[:, axis] = by_cosine * towards[:, axis] + by_mirror * halfway[:, axis]
        slopes[:, axis] += inwards * normals[:, axis, None]
    return model, slopes
