"""Features for denoising, after a pixel unshuffle (space to depth) by two.

Each block of 2×2 pixels becomes four channels, so filters have a stride of two and the experts
are evaluated a quarter as often.
"""

import numpy as np

from napari_intrinsic.parallel import in_bands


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


def _state(planes: np.ndarray, estimated: int, *maps: np.ndarray) -> np.ndarray:
    """Give the first few planes as estimates to improve, all as observed, and then any maps."""
    _, height, width = planes.shape
    if height % 2 or width % 2:
        planes = np.pad(planes, [(0, 0), (0, height % 2), (0, width % 2)], mode="reflect")
    sources = [*planes[:estimated], *planes]
    sources = [plane[corner // 2 :: 2, corner % 2 :: 2] for plane in sources for corner in range(4)]
    sources += [one for some in maps for one in some]
    state = np.empty((len(sources), *sources[0].shape), np.float32)

    def fill(rows: slice) -> None:
        for channel, source in zip(state, sources, strict=True):
            channel[rows] = source[rows]

    in_bands(fill, (state.shape[1], 4 * state.shape[2]))
    return state


def grey(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give a plane twice: as the estimate that stages improve, and as it was observed."""
    return _state(observed, len(observed))


def chroma(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give two chroma planes twice, like `grey`, and then any planes of brightness."""
    return _state(observed, 2)


def grey_and_noise(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give `grey` of the first plane. The last two map the noise's σ and its skewness."""
    return _state(observed[:-2], 1, observed[-2:, ::2, ::2])


def chroma_and_noise(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give `chroma` of all planes but the same two maps, and then those."""
    return _state(observed[:-2], 2, observed[-2:, ::2, ::2])


def stack_and_noise(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give an estimate, five means of planes and a difference of two; and then seven maps."""
    return _state(observed[:7], 0, observed[7:, ::2, ::2])
