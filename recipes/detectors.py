"""Simulated detectors. Each returns three planes (C, n, n): two exposures, and their mean."""

import io

import numpy as np
from clean_images import CleanImages, blobs, drawing, pebbles, resized, spots
from PIL import Image
from scipy import fft, ndimage
from scipy.special import ndtr

from napari_intrinsic.noise.clipping import overshoot
from napari_intrinsic.synthetic.camera import encode_srgb
from napari_intrinsic.synthetic.grain import correlated_noise
from napari_intrinsic.synthetic.patterns import Rng, fractal, log_uniform


def _normal(rng: Rng, scene: np.ndarray) -> np.ndarray:
    return rng.standard_normal((2, *scene.shape), np.float32)


def _with_mean(exposures: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return np.concatenate([exposures, mean[np.newaxis]], dtype=np.float32)


def _clipped(shots: np.ndarray, sigma: np.ndarray | float, low: float, high: float) -> np.ndarray:
    """Clip Gaussian noise, and move the mean to match."""
    mean = shots[2].astype(float)
    mean = low + sigma * (overshoot((mean - low) / sigma) - overshoot((mean - high) / sigma))
    return _with_mean(shots[:2].clip(low, high), mean)


def _jpeg(planes: np.ndarray, quality: int, subsampling: int = 2) -> np.ndarray:
    picture = Image.fromarray(
        np.moveaxis(planes, 0, -1).round().clip(0, 255).astype("u1").squeeze()
    )
    picture.save(file := io.BytesIO(), "JPEG", quality=int(quality), subsampling=int(subsampling))
    return np.moveaxis(np.atleast_3d(Image.open(file)), -1, 0)


def noiseless(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Add nothing, but perhaps round to eight bits."""
    return np.stack([np.rint(200 * scene) if rng.random() < 0.4 else scene] * 3)


def gaussian(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Add white or correlated noise, from a ten-thousandth of the contrast to all of it."""
    kind, white = rng.random(), rng.random() < 0.6
    sigma = (
        log_uniform(rng, 1e-4, 0.008)
        if kind < 0.15
        else log_uniform(rng, 0.008, 0.9 if white else 0.3)
    )
    noise = _normal(rng, scene) if white else correlated_noise(rng, (2, *scene.shape), 1.4)[0]
    shots = _with_mean(scene + sigma * noise, scene)
    if kind > 0.8:
        shots = 255 * _clipped(shots, sigma, 0, 1)
        shots[:2] = shots[:2].round()
    return shots


def counter(rng: Rng, scene: np.ndarray, peak: float | None = None) -> np.ndarray:
    """Count photons, with a counter, a photomultiplier, an EMCCD, a CCD or an sCMOS camera."""
    peak = peak or (
        log_uniform(rng, 0.05, 1e4) if rng.random() < 0.35 else log_uniform(rng, 0.25, 300)
    )
    rate, kind = peak * scene.clip(0), rng.random()
    counts = rng.poisson(rate, (2, *scene.shape)).astype(np.float32)
    if kind < 0.3:
        return _with_mean(counts, rate)
    if kind < 0.55:  # Each photon's pulse has its own height.
        shape = log_uniform(rng, 1, 8)
        pulses = rng.gamma(shape * counts + 1e-9, 1 / shape) + log_uniform(
            rng, 0.01, 0.4
        ) * _normal(rng, scene)
        return _with_mean(pulses, rate)
    read = log_uniform(rng, 0.3, 6) * np.exp(
        rng.normal(0, rng.uniform(0, 0.6) * rng.integers(2), scene.shape)
    )
    if kind < 0.88:
        gain = log_uniform(rng, 0.7, 10)
        return _with_mean(np.rint(gain * (counts + read * _normal(rng, scene))), gain * rate)
    gain = log_uniform(rng, 0.08, 1)  # Fewer levels than photons.
    return _with_mean(np.floor(gain * counts + rng.random(counts.shape)), gain * rate)


def displayed(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Count photons into eight bits, with a detector that lags or blurs, and perhaps compress."""
    peak = log_uniform(rng, 5, 500)
    shots = counter(rng, scene, peak)
    shots *= rng.uniform(80, 300) / np.quantile(shots[2] + 1e-6, 0.997)
    noise, kind = shots[:2] - shots[2], rng.random()
    if kind < 0.5:
        widths = (
            rng.uniform(0.3, 1.1)
            * np.array([[1, 1], [1, 1], [0, 1], [1, 0], [0, 0]])[rng.integers(5)]
        )
        noise = ndimage.gaussian_filter(noise, widths, axes=(2, 3))
        noise += noise.std() * rng.uniform(0, 0.6) * rng.integers(2) * _normal(rng, scene)
    else:  # One colour of a Bayer camera, from its own pixels and the others' detail.
        own = np.zeros_like(noise)
        own[..., ::2, ::2] = 4 * noise[..., ::2, ::2]
        wide = ndimage.gaussian_filter(own, rng.uniform(0.8, 1.7), axes=(2, 3))
        fine = ndimage.gaussian_filter(noise, rng.uniform(0.4, 0.9), axes=(2, 3))
        noise = wide + rng.uniform(0, 1.2) * fine
    sigma = np.sqrt(
        ndimage.uniform_filter(np.square(noise).mean(axis=0), 9, axes=(1, 2)).clip(1e-6)
    )
    shots = _clipped(_with_mean(shots[2] + noise, shots[2]), sigma, -1e4, 255)
    shots[:2] = shots[:2].round()
    if rng.random() < 0.25:
        quality, shots = rng.integers(75, 99), shots.clip(0, None)
        shots[:2] = [_jpeg(shot, quality) for shot in shots[:2]]
    return shots


def enlarged(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Record fewer pixels, and interpolate them."""
    side, order = scene.shape[-1], rng.choice([0, 1, 1, 3, 3, 3])
    small = resized(scene[0], 1 / rng.choice([2, 3, log_uniform(rng, 1.05, 4.5)]))[np.newaxis]
    shots = (
        counter(rng, small, log_uniform(rng, 3, 400))
        if rng.random() < 0.75
        else gaussian(rng, small)
    )
    zoom = ndimage.zoom(
        np.eye(small.shape[-1], dtype="f4"), (side / small.shape[-1], 1), order=order
    )
    return zoom @ shots @ zoom.T


def deconvolved(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Blur, count photons, and undo the blur with a Wiener filter."""
    width, side = rng.uniform(0.7, 2), scene.shape[-1]
    blurred = ndimage.gaussian_filter(scene, width, axes=(1, 2))
    shots = counter(rng, blurred, log_uniform(rng, 10, 2000))
    transfer = np.exp(-0.5 * np.square(np.indices((side, side)) * np.pi * width / side).sum(axis=0))
    wiener = transfer / (transfer**2 + log_uniform(rng, 1e-3, 0.05))
    return fft.idctn(fft.dctn(shots, axes=(2, 3)) * wiener.astype("f4"), axes=(2, 3))


def speckle(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Multiply by the speckle of ultrasound, radar or OCT."""
    looks = log_uniform(rng, 1, 40)
    factor = rng.gamma(looks, 1 / looks, (2, *scene.shape))
    if rng.random() < 0.3:
        factor = ndimage.gaussian_filter(factor, rng.uniform(0.3, 1.2, 2), axes=(2, 3))
    return _with_mean(scene * factor, scene)


def tomograph(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Add the noise of filtered back-projection, with streaks, and perhaps keep only its circle."""
    side = scene.shape[-1]
    down, across = np.meshgrid(fft.fftfreq(side), fft.rfftfreq(side), indexing="ij")
    radius, angle = 2 * np.hypot(down, across), np.arctan2(down, across)
    window = np.cos(np.pi / 2 * np.minimum(radius / rng.uniform(0.7, 1.6), 1)) ** rng.choice(
        [0, 1, 2]
    )
    power = radius * (window * np.sinc(radius / 2) ** 2 * (radius < rng.uniform(1, 1.5))) ** 2
    power *= np.exp(rng.uniform(0, 1.5) * rng.integers(2) * np.cos(2 * angle + rng.uniform(0, 7)))
    power += power.mean() * log_uniform(rng, 0.003, 0.3)
    noise = fft.irfft2(fft.rfft2(_normal(rng, scene)) * np.sqrt(power / power.mean()))
    noise *= log_uniform(rng, 0.01, 0.3) * np.exp(
        rng.uniform(0, 0.25) * fractal(rng, (side, side), side, 0.2)
    )
    inside = np.hypot(*np.indices((side, side)) - side / 2) < side * rng.choice([0.5, 2])
    return _with_mean(scene + noise, scene) * inside


def camera(rng: Rng, picture: np.ndarray, blotchy: bool = False) -> np.ndarray:
    """Photograph an sRGB picture through a Bayer sensor and a phone's or camera's processing."""
    side = picture.shape[-1]
    linear = ndimage.gaussian_filter(
        picture.clip(0, 1) ** 2.2, log_uniform(rng, 0.5, 2.5), axes=(1, 2)
    )
    mixing = np.eye(3) + rng.uniform(0.15, 0.45, (3, 3)) * [
        [0, -2, -0.4],
        [-0.8, 0, -1],
        [-0.1, -2, 0],
    ]
    mixing += np.diag(1 - mixing.sum(axis=1))
    balance = np.array([rng.uniform(1.4, 2.4), 1, rng.uniform(1.3, 2.3)])[:, None, None]
    raw = np.tensordot(np.linalg.inv(mixing), linear, 1) / balance * log_uniform(rng, 0.15, 1.2)
    sites = np.tile([[0, 1], [1, 2]], (side // 2, side // 2)) == np.arange(3)[:, None, None]
    mosaic, finished = (raw * sites).sum(axis=0), rng.random() < 0.6 or blotchy
    shot = log_uniform(rng, 2e-4, 5e-3) if finished else log_uniform(rng, 1.5e-4, 1.2e-2)
    sigma = np.sqrt(shot * mosaic.clip(0) + (shot * log_uniform(rng, 0.3, 3)) ** 2)
    sensed = np.concatenate([mosaic + sigma * _normal(rng, mosaic), mosaic[np.newaxis]])
    sensed = (sensed[:, np.newaxis] * sites * balance).astype(np.float32)

    def spread(planes: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return ndimage.convolve(planes, kernel[np.newaxis], mode="mirror")

    square, cross = (
        np.outer([1, 2, 1], [1, 2, 1]) / 4,
        np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4,
    )
    green, total = spread(sensed[:, 1], cross), sensed.sum(axis=1)
    wide = np.zeros((5, 5))
    wide[::2, ::2] = -cross
    wide[2, 2] = 1
    green += rng.uniform(0.2, 0.6) * spread(total, wide) * ~sites[1]
    red, blue = (green + spread((total - green) * sites[at], square) for at in (0, 2))
    linear = np.einsum("ij,jn...->ni...", mixing, [red, green, blue])
    shots = 255 * encode_srgb(linear.clip(0, 1)).astype(np.float32)
    if finished:
        # The camera smooths the noise, most of all in colour, then sharpens and compresses.
        grey = shots.mean(axis=1, keepdims=True)
        colour = ndimage.gaussian_filter(shots - grey, log_uniform(rng, 0.7, 4), axes=(2, 3))
        noise = grey - grey[2]
        smooth = ndimage.gaussian_filter(noise, rng.uniform(0.5, 1.5), axes=(2, 3))
        if blotchy:  # Stronger smoothing, which spares edges and leaves the coarse noise.
            smooth = (smooth + ndimage.gaussian_filter(noise, rng.uniform(1, 3), axes=(2, 3))) / 2
            smooth += rng.uniform(0, 1) * ndimage.gaussian_filter(noise, 4, axes=(2, 3))
            slope = ndimage.gaussian_gradient_magnitude(grey[2], 1.5, axes=(1, 2))
            smooth += rng.uniform(0, 0.8) * slope / (slope + 4) * (noise - smooth)
            noise = (noise + smooth) / 2
        grey = grey[2] + smooth + rng.uniform(0, 0.8) * (noise - smooth)
        grey += rng.uniform(0, 1.2) * (grey - ndimage.gaussian_filter(grey, 1, axes=(2, 3)))
        shots = (grey + colour).clip(0, 255)
        if rng.random() < 0.85:
            quality, subsampling = rng.choice([75, 75, rng.integers(65, 99)]), rng.choice([1, 2, 2])
            shots = np.array([_jpeg(one, quality, subsampling) for one in shots], np.float32)
    shots[:2] = shots[:2].round()
    return shots


DETECTORS = {noiseless: 0.07, gaussian: 0.2, counter: 0.38, displayed: 0.11, enlarged: 0.09}
DETECTORS |= {deconvolved: 0.04, speckle: 0.06, tomograph: 0.05}


def _snapshot(images: CleanImages, rng: Rng, size: int, blotchy: bool = False) -> np.ndarray:
    zoom = rng.choice([1, 2, 4])  # At a camera's full resolution, a crop holds few edges.
    picture = resized(images.photograph(rng, size // zoom, colour=True), zoom)
    shots = camera(rng, np.moveaxis(picture, -1, 0) / 255, blotchy)
    return shots.mean(axis=1, keepdims=True) if rng.random() < 0.06 else shots


def exposures(images: CleanImages, rng: Rng, zoom: int = 1) -> tuple[np.ndarray, str]:
    """Record any scene with any detector. Return (3, C, n, n), and the detector's name."""
    size, kind = int(rng.choice([48, 96, 128, 128, 176, 176, 176, 192, 256])), rng.random()
    size *= zoom
    if kind < 0.67:
        detector = list(DETECTORS)[rng.choice(len(DETECTORS), p=list(DETECTORS.values()))]
        return detector(rng, images.scene(rng, size)[np.newaxis]).astype("f4"), detector.__name__
    if kind > 0.88:
        return _snapshot(images, rng, size), "camera"
    colour = kind > 0.81
    picture = images.photograph(rng, size if colour else min(size, 176), colour)
    if not colour and rng.random() < 0.25:
        picture = images.texture(rng, size)
    picture = np.moveaxis(np.atleast_3d(picture), -1, 0) / 255
    if kind < 0.76 or 0.81 < kind < 0.85:
        # A finished photograph's faint grain is part of the picture.
        grain = (
            correlated_noise(rng, picture.shape[1:], 0.9)[0] * rng.uniform(0, 2.5) * rng.integers(2)
        )
        return np.stack([np.rint(255 * picture + grain).clip(0, 255)] * 3), "photograph"
    detector = gaussian if rng.random() < 0.75 else counter
    return detector(rng, picture), detector.__name__


def demosaiced(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Record through a microscope's colour camera, and keep a grey mix of its colours."""
    side, peak = scene.shape[-1], log_uniform(rng, 2, 200)
    rate = peak * ndimage.gaussian_filter(
        scene + rng.uniform(0, 0.4), rng.uniform(0.7, 2.5), axes=(1, 2)
    )
    noise = (
        rng.poisson(rate, (2, *rate.shape)) - rate + log_uniform(rng, 0.3, 5) * _normal(rng, rate)
    )
    sites = np.tile([[0, 1], [1, 2]], (side // 2, side // 2)) == np.arange(3)[:, None, None]
    square, cross = (
        np.outer([1, 2, 1], [1, 2, 1]) / 4,
        np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4,
    )
    shares = rng.dirichlet([1, 3, 1] if rng.random() < 0.7 else [0.3] * 3)
    noise = sum(
        share * ndimage.convolve(noise * own, kernel[None, None], mode="mirror")
        for share, own, kernel in zip(shares, sites, (square, cross, square), strict=True)
    )
    noise += (
        rng.uniform(0, 1.5)
        * rng.integers(2)
        * ndimage.gaussian_filter(noise, rng.uniform(1.5, 4), axes=(2, 3))
    )
    shots = _with_mean(rate + noise, rate) * rng.uniform(60, 250) / np.quantile(rate + 1e-6, 0.997)
    shots[:2] = shots[:2].round()
    return shots


def scanned(images: CleanImages, rng: Rng, size: int) -> np.ndarray:
    """Return a finished 8-bit photograph with the grain of film, which is part of the picture."""
    busy, colour = rng.random() < 0.35, rng.random() < 0.2
    picture = images.photograph(rng, size, colour)
    if busy and not colour:
        picture = images.texture(rng, size) if rng.random() < 0.6 else pebbles(rng, size)
        picture = (picture - picture.mean()) * rng.uniform(25, 50) / (picture.std() or 1) + 120
    picture = np.moveaxis(np.atleast_3d(picture), -1, 0)
    grain = correlated_noise(rng, (size, size), 1.0)[0] * rng.uniform(1, 4.5)
    if busy and rng.random() < 0.5:  # Beside such detail, even white grain is not worth removing.
        grain = (
            rng.standard_normal((size, size))
            * rng.uniform(0, 0.45)
            * np.median(np.abs(np.diff(picture)))
        )
    picture = np.rint(picture + grain).clip(0, 255)
    return np.stack([_jpeg(picture, rng.integers(80, 99)) if rng.random() < 0.3 else picture] * 3)


def hard_exposures(images: CleanImages, rng: Rng) -> tuple[np.ndarray, str]:
    """Record a larger picture, most often one in which grain, texture and noise look alike."""
    size, kind = int(rng.choice([176, 192, 256, 320])), rng.random()
    if kind < 0.3:
        return scanned(images, rng, size).astype("f4"), "photograph"
    if kind < 0.42:
        return _snapshot(images, rng, size), "camera"
    if kind < 0.6:
        return demosaiced(rng, images.scene(rng, size)[np.newaxis]), "demosaiced"
    if kind < 0.8:
        scene = (spots, spots, pebbles, images.texture)[rng.integers(4)](rng, size)
        scene = (scene - scene.min()) / (np.ptp(scene) or 1) + log_uniform(rng, 0.005, 0.1)
        detector = (enlarged, enlarged, gaussian, counter)[rng.integers(4)]
        return detector(rng, scene[np.newaxis]).astype("f4"), detector.__name__
    return exposures(images, rng, zoom=2)


def band_limited(rng: Rng, scene: np.ndarray) -> np.ndarray:
    """Record noise whose spectrum ends abruptly, as after sharp demosaicing or a Fourier filter."""
    side, order = scene.shape[-1], rng.choice([1, rng.uniform(1, 2), 2, 6])
    down, across = np.abs(np.meshgrid(fft.fftfreq(side), fft.rfftfreq(side), indexing="ij"))
    radius = (down**order + across**order) ** (1 / order)
    edge = rng.uniform(0.38, 0.56) if order < 1.6 else rng.uniform(0.22, 0.45)
    gain = ndtr((edge - radius) / log_uniform(rng, 0.02, 0.12)) - log_uniform(rng, 0.02, 0.3)
    gain *= 1 + rng.uniform(0, 1.5) * np.exp(-np.hypot(down, across) / rng.uniform(0.05, 0.25))
    noise = fft.irfft2(fft.rfft2(_normal(rng, scene)) * gain)
    noise /= noise.std()
    noise += rng.uniform(0, 0.1) * (np.square(noise) - 1)
    mean = ndimage.gaussian_filter(scene, rng.uniform(0.7, 3), axes=(1, 2))
    sigma = np.sqrt(1 + log_uniform(rng, 0.05, 10) * mean)
    sigma *= log_uniform(rng, 0.015, 0.3) / sigma.mean()
    shots = _with_mean(mean + sigma * noise, mean) + rng.uniform(0.3, 4) * sigma.min()
    shots = _clipped(shots, sigma, 0, 9) * rng.uniform(80, 250)
    shots[:2] = shots[:2].round()
    return shots


def processed_exposures(images: CleanImages, rng: Rng) -> tuple[np.ndarray, str]:
    """Record a picture whose noise was filtered, or divided by a flat field; or a hard one."""
    size, kind = int(rng.choice([128, 176, 192, 256, 320])), rng.random()
    if kind < 0.45:
        return band_limited(rng, images.scene(rng, size)[np.newaxis]), "demosaiced"
    if kind < 0.75:
        scene = (blobs, blobs, images.scene)[rng.integers(3)](rng, size)[np.newaxis]
        scene = (np.ceil(scene - 0.2) if rng.random() < 0.3 else scene) + rng.uniform(0.03, 0.5)
        shots = _with_mean(scene + log_uniform(rng, 0.002, 0.05) * _normal(rng, scene), scene)
        field = ndimage.zoom(rng.normal(0, rng.uniform(0.1, 0.6), (3, 3)), size / 3)
        shots *= np.exp(field) * log_uniform(rng, 500, 5000)
        shots[:2] = shots[:2].round() if rng.random() < 0.5 else shots[:2]
        return shots, "gaussian"
    return hard_exposures(images, rng)


def binned_texture(images: CleanImages, rng: Rng, size: int) -> np.ndarray:
    """Return a texture with detail up to the last pixel, as binning leaves it, from 0 to 1."""
    factor = int(rng.choice([2, 2, 3, 4] if size < 100 else [2, 2, 3]))
    scene = (pebbles, pebbles, images.texture)[rng.integers(3)](rng, size * factor)
    scene = ndimage.gaussian_filter(scene, rng.uniform(0, 0.5) * factor)
    scene = scene.reshape(size, factor, size, factor).mean(axis=(1, 3))
    return (scene - scene.min()) / (np.ptp(scene) or 1)


def ambiguous_exposures(images: CleanImages, rng: Rng) -> tuple[np.ndarray, str]:
    """Record a texture that looks like noise, or noise that looks like a texture."""
    size, kind = int(rng.choice([176, 192, 256])), rng.random()
    if kind < 0.4:
        scene = binned_texture(images, rng, int(rng.choice([64, 96, 128])))[np.newaxis] + 0.1
        sigma = log_uniform(rng, 0.002, 0.1)
        if rng.random() < 0.3:
            return counter(rng, scene, 0.5 / sigma**2), "counter"
        return _with_mean(scene + sigma * _normal(rng, scene), scene), "gaussian"
    if kind < 0.65:
        return _snapshot(images, rng, size, blotchy=True), "camera"
    scene = (images.micrograph, images.scene)[rng.integers(2)](rng, size)[np.newaxis]
    scene = (scene - scene.min()) / (np.ptp(scene) or 1)
    shots = (band_limited, demosaiced)[rng.integers(2)](rng, scene)
    noise = shots[:2] - shots[2]
    noise += rng.uniform(0, 1.2) * ndimage.gaussian_filter(noise, rng.uniform(1.2, 3), axes=(2, 3))
    return _with_mean(np.rint(shots[2] + noise), shots[2]), "demosaiced"


def compressed(images: CleanImages, rng: Rng, size: int) -> np.ndarray:
    """Return a camera's JPEG at a high ISO: crisp grain in the brightness, blotches in colour."""
    zoom = rng.choice([1, 2, 2, 4])
    picture = np.moveaxis(resized(images.photograph(rng, size // zoom, colour=True), zoom), -1, 0)
    if rng.random() < 0.3:  # Print or plastic, whose edges are sharp and whose areas are plain.
        mark = (drawing, blobs)[rng.integers(2)](rng, size)
        mark = ndimage.gaussian_filter(
            (mark - mark.min()) / (np.ptp(mark) or 1), rng.uniform(0.7, 2)
        )
        picture = ndimage.gaussian_filter(picture, 12, axes=(1, 2))
        picture = picture + mark * (rng.uniform(0, 255) + rng.normal(0, 25, (3, 1, 1)) - picture)
    picture = ndimage.gaussian_filter(picture, rng.uniform(0, 1.5), axes=(1, 2))
    picture = picture.clip(0, 255) * rng.choice([1, 1, rng.uniform(0.25, 1)])
    white = _normal(rng, picture[:1])
    grain = sum(
        weight * width * ndimage.gaussian_filter(white, width, axes=(2, 3))
        for weight, width in zip(
            rng.dirichlet([3, 1.5, 0.4]), rng.uniform(0.8, 1.25, 3) * [0.55, 1.1, 2.5], strict=True
        )
    )
    blotches = ndimage.gaussian_filter(_normal(rng, picture), log_uniform(rng, 1.2, 4), axes=(2, 3))
    blotches -= blotches.mean(axis=1, keepdims=True)
    noise = grain / grain.std() + rng.uniform(0.25, 0.9) * blotches / blotches.std()
    level = picture.mean(axis=0) / 255
    sigma = log_uniform(rng, 2, 8) * np.exp(
        -np.square(level - rng.uniform(0, 0.5)) * rng.uniform(0, 3)
    )
    shots = _with_mean(picture + sigma * noise, picture)
    quality = rng.choice([75, 75, rng.integers(65, 97)])
    return np.array([_jpeg(one, quality) for one in shots], np.float32)


def grainy_exposures(images: CleanImages, rng: Rng) -> tuple[np.ndarray, str]:
    """Record the grain of a camera, or that of a busy texture, which is part of the picture."""
    if rng.random() < 0.55:
        return compressed(images, rng, int(rng.choice([192, 256, 256]))), "camera"
    size = int(rng.choice([96, 128, 176]))
    scene = binned_texture(images, rng, size) if rng.random() < 0.6 else pebbles(rng, size)
    grain = ndimage.gaussian_filter(rng.standard_normal(scene.shape), rng.uniform(0.45, 0.9))
    grain *= rng.uniform(0, 0.9) * np.median(np.abs(np.diff(scene))) / grain.std()
    scene = ((scene + grain) / (scene.std() or 1))[np.newaxis]
    return _with_mean(scene + log_uniform(rng, 0.02, 0.6) * _normal(rng, scene), scene), "gaussian"
