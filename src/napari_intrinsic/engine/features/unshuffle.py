"""Features for denoising, after a pixel unshuffle (space to depth) by two.

Each block of 2×2 pixels becomes four channels, so filters have a stride of two and the experts
are evaluated a quarter as often.
"""

import numpy as np


def unshuffle(planes: np.ndarray) -> np.ndarray:
    """Rearrange (C, H, W) as (4C, ⌈H/2⌉, ⌈W/2⌉), with zeros past an odd edge."""
    count, height, width = planes.shape
    channels = np.zeros((count, 4, -(-height // 2), -(-width // 2)), np.float32)
    for corner in range(4):
        part = planes[:, corner // 2 :: 2, corner % 2 :: 2]
        channels[:, corner, : part.shape[1], : part.shape[2]] = part
    return channels.reshape(-1, *channels.shape[2:])


def shuffle(channels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undo `unshuffle`, for planes of the given (H, W)."""
    planes = np.empty((len(channels) // 4, *shape), np.float32)
    for corner in range(4):
        part = planes[:, corner // 2 :: 2, corner % 2 :: 2]
        part[:] = channels[corner::4, : part.shape[1], : part.shape[2]]
    return planes


def _padded_and_unshuffled(observed: np.ndarray) -> np.ndarray:
    _, height, width = observed.shape
    if height % 2 or width % 2:
        observed = np.pad(observed, [(0, 0), (0, height % 2), (0, width % 2)], mode="reflect")
    return unshuffle(observed)


def grey(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give a plane twice: as the estimate that stages improve, and as it was observed."""
    return np.tile(_padded_and_unshuffled(observed), (2, 1, 1))


def chroma(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give two chroma planes twice, like `grey`, and then any planes of brightness."""
    channels = _padded_and_unshuffled(observed)
    return np.concatenate([channels[:8], channels])


def grey_and_noise(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give `grey` of the first plane. The last two map the noise's σ and its skewness."""
    channels = _padded_and_unshuffled(observed[:-2])
    return np.concatenate([channels, channels, observed[-2:, ::2, ::2]])


def chroma_and_noise(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give `chroma` of all planes but the same two maps, and then those."""
    channels = _padded_and_unshuffled(observed[:-2])
    return np.concatenate([channels[:8], channels, observed[-2:, ::2, ::2]])
