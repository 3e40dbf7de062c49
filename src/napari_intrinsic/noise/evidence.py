"""What the estimator sees of a plane: how strong its detail is, by brightness and by frequency.

Nothing here depends on the plane's gain or offset. Patches are ranked by some of their cosine
coefficients and measured by others, so that pure noise is measured without bias.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from napari_intrinsic.noise.patches import LARGE, SMALL, blockiness, cosine_power
from napari_intrinsic.parallel import in_threads

BINS = 8
"""Of brightness. The estimator gives the noise in each."""

TINY = 4
"""The side of the blocks that are binned: small enough to lie within a spot."""

_MEMBERS = 512  # Blocks that stand for a bin, and a quarter as many small patches.
_FEWEST = 12  # Blocks in a bin, if the plane has enough.
_MOST_LARGE = 1024
_QUARTERS = np.kron(np.eye(4).reshape(4, 2, 2), np.full((TINY, TINY), TINY**-2)).reshape(4, -1)
_RANGE = 14.0  # Of the logarithms, to either side of the reference.


class Evidence(NamedTuple):
    """A plane's features (F, `BINS`), and for each bin its brightness, size and blocks.

    `references` are rough variances, to which the features and the estimates are relative.
    """

    features: np.ndarray
    levels: np.ndarray
    references: np.ndarray
    counts: np.ndarray
    members: np.ndarray


class _Bins(NamedTuple):
    """The blocks and small patches that stand for each level of brightness."""

    levels: np.ndarray
    counts: np.ndarray
    blocks: np.ndarray
    patches: np.ndarray
    equal: np.ndarray  # The share of the blocks' pixels that are the same as the next.
    ends: np.ndarray
    large_levels: np.ndarray

    @classmethod
    def of(cls, small: np.ndarray, large: np.ndarray) -> Self:
        """Sort patches (n, C, size, size) by their first plane."""
        guide = small[:, 0]
        quarters = np.einsum("ij,nj->ni", _QUARTERS, guide.reshape(len(guide), -1), dtype=float)
        step = 1e-3 * np.median(np.ptp(guide[:: 1 + len(guide) // 256, :TINY, :TINY], axis=(1, 2)))
        means, patch_means = _untied(quarters.ravel(), step), _untied(quarters.mean(axis=1), step)
        blocks, counts = _binned(means)
        levels = means[blocks].mean(axis=1)
        order, sizes = np.argsort(patch_means), np.clip(counts // 4, 1, len(guide))
        starts = np.searchsorted(patch_means[order], levels) - sizes // 2
        patches = order[_spread(starts.clip(0, len(guide) - sizes), sizes, _MEMBERS // 4)]
        # One opponent plane alone is equal or not by rounding, so whole colours are compared.
        chosen = np.array([blocks_of(plane, blocks) for plane in small.swapaxes(0, 1)])
        equal = (chosen[..., 1:] == chosen[..., :-1]).all(axis=0).mean(axis=(1, 2, 3))
        ends = np.array([guide.min(), guide.max()])
        return cls(levels, counts, blocks, patches, equal, ends, large[:, 0].mean(axis=(1, 2)))


def blocks_of(small: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return some of the 4 × 4 blocks of patches (n, 8, 8), which are numbered row by row."""
    return small.reshape(-1, 2, TINY, 2, TINY)[members // 4, members // 2 % 2, :, members % 2]


def evidence_of(small: np.ndarray, large: np.ndarray, *, joint: bool) -> list[Evidence]:
    """Describe each plane of patches (n, C, size, size), of which there must be some.

    With `joint` the planes are brightness and chroma. The first then gives the levels of all, and
    each is evidence of the others' noise.
    """
    large = large[:: -(-len(large) // _MOST_LARGE)]
    shared = _Bins.of(small, large) if joint else None

    def describe(at: int) -> Evidence:
        bins = shared or _Bins.of(small[:, at : at + 1], large[:, at : at + 1])
        return _describe(small[:, at], large[:, at], bins)

    found = in_threads(describe, small.shape[1])
    usual = np.array([_usual(one.references, one.counts) for one in found])
    described = []
    for at, one in enumerate(found):
        others = np.zeros((8, BINS))
        if joint:
            other = found[0 if at else 1]
            others[0], others[1] = 1, at > 0
            others[2] = _log(usual[0 if at else 1] / usual[at])
            others[3] = _log(other.references / one.references)
            others[4:] = other.features[[0, 1, 2, 9]]
        features = np.concatenate([one.features, others], dtype=np.float32)
        described.append(one._replace(features=features))
    return described


def _usual(references: np.ndarray, counts: np.ndarray) -> float:
    return float(np.exp(np.average(np.log(references), weights=counts)))


def _log(ratio: np.ndarray | float) -> np.ndarray:
    """Compress a ratio to a few units."""
    return np.log(np.clip(ratio, np.exp(-_RANGE), np.exp(_RANGE))) / 2.5


def _describe(small: np.ndarray, large: np.ndarray, bins: _Bins) -> Evidence:
    # Centred and scaled, the fourth powers fit float32 whatever the units.
    centre = float(np.median(small[::7, 0, 0]))
    spreads = np.abs(small[:, 0, 0] - small[:, -1, -1]) + np.abs(small[:, 3, 4] - small[:, 4, 3])
    unit = float(np.quantile(spreads, 0.9)) or float(np.abs(small - centre).max()) or 1.0
    levels, counts = bins.levels, bins.counts

    def scaled(values: np.ndarray) -> np.ndarray:
        values = (values - centre) / np.float32(unit)
        return values.clip(-1e6, 1e6, out=values)

    ends = scaled(np.array([small.min(), small.max()]))
    references, fine = _fine_features(scaled(blocks_of(small, bins.blocks)), bins.equal, *ends)
    span = np.abs(levels[:, None] - bins.ends).T / unit
    spectrum = _spectrum_features(
        scaled(large), np.exp(np.interp(bins.large_levels, levels, np.log(references)))
    )
    quantum = _quantum(scaled(small[:: 1 + len(small) // 256]))
    features = [
        *fine,
        *_coarse_features(scaled(small[bins.patches]), references),
        *_log(span**2 / references) / 2,
        _log(references / _usual(references, counts)),
        _log(np.maximum(quantum**2 / references, 1e-3)),
        _log(counts / 100),
        _log(counts / counts.mean()),
        np.linspace(-1, 1, BINS),
        *np.repeat(spectrum[:, None], BINS, axis=1),
    ]
    return Evidence(np.array(features), levels, references * unit**2, counts, bins.blocks)


def _untied(means: np.ndarray, step: float) -> np.ndarray:
    """Move means a little apart, so that rounding does not decide their order."""
    return means + step * (np.arange(len(means)) * 0.618034 % 1)


def _quantum(patches: np.ndarray) -> float:
    """Return the spacing of the values that pixels take, or 0 if they take any."""
    gaps = np.diff(np.sort(patches, axis=None))
    apart = gaps[gaps > 1e-3]
    return float(np.median(apart)) if len(apart) and np.mean(gaps < 1e-5) > 0.5 else 0.0


def _binned(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group blocks by brightness, more finely in the dark, and take as many from each group."""
    order, fewest = np.argsort(means), min(_FEWEST, len(means) // BINS)
    ranked, places = means[order], np.arange(BINS + 1)
    low, high = ranked[fewest // 2], ranked[-1 - fewest // 2]
    edges = np.searchsorted(ranked, low + (high - low) * (places / BINS) ** 1.7)
    spare = np.maximum.accumulate((edges - fewest * places).clip(0, len(means) - fewest * BINS))
    edges = np.r_[0, (spare + fewest * places)[1:-1], len(means)]
    counts = np.diff(edges)
    return order[_spread(edges[:-1], counts, _MEMBERS)], counts


def _spread(starts: np.ndarray, counts: np.ndarray, most: int) -> np.ndarray:
    taken = int(np.clip(counts.max(), 8, most))
    return starts[:, None] + (np.arange(taken) * counts[:, None] + counts[:, None] // 2) // taken


@cache
def _rings(size: int, *edges: int) -> np.ndarray:
    """Return the matrix that averages cosine coefficients whose orders add up to between edges."""
    ring = np.digitize(np.add.outer(np.arange(size), np.arange(size)).ravel(), edges)
    member = ring[:, None] == np.arange(1, len(edges) + 1)
    return (member / member.sum(axis=0)).astype(np.float32)


def _flattest(values: np.ndarray, by: np.ndarray, share: float) -> np.ndarray:
    """Average (BINS, n, k) values over those members of each bin that rank lowest."""
    chosen = np.argsort(by, axis=1)[:, : max(round(share * by.shape[1]), 2), None]
    return np.take_along_axis(values, chosen, axis=1).mean(axis=1).T


def _fine_features(
    blocks: np.ndarray, equal: np.ndarray, lowest: float, highest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a reference variance for each bin of blocks (BINS, n, 4, 4), and their features."""
    count = blocks.shape[1]
    power = cosine_power(blocks.reshape(-1, TINY, TINY)).reshape(BINS, count, -1)
    rings, totals = power @ _rings(TINY, 1, 2, 4), power.sum(axis=2) / (TINY**2 - 1)
    varied = totals[totals > 1e-12]
    usual = np.quantile(varied, 0.3) if varied.size else 1e-12
    references = _flattest(totals[..., None], totals, 0.5)[0] + 0.05 * usual
    ranked = np.sort(rings, axis=1)
    medians = np.sort(power[:, :: 1 + count // 200], axis=1)
    medians = medians[:, medians.shape[1] // 2, 1:]
    variances = [
        *ranked[:, count // 2].T,
        *ranked[:, count // 10].T,
        *ranked[:, : count * 9 // 10].mean(axis=1).T,
        *_flattest(rings, rings[..., 0], 0.3)[1:],
        *_flattest(rings, rings[..., 2], 0.3)[:2],
        _flattest(rings, rings[..., 0] + rings[..., 1], 0.3)[2],
        *rings.mean(axis=1).T,
        medians.min(axis=1),
        medians[:, -1],
    ]
    # Photons make noise lopsided, hot pixels spiky, and few levels make neighbours equal.
    blocks = np.ascontiguousarray(np.moveaxis(blocks, (2, 3), (0, 1)))  # Long rows are quicker.
    rough = _roughness(blocks) / np.sqrt(20 * references, dtype=np.float32)[:, None]
    offsets = blocks - blocks.mean(axis=(0, 1))
    offsets /= np.sqrt(totals + 1e-3 * references[:, None], dtype=np.float32)
    offsets.clip(-TINY, TINY, out=offsets)  # Only rounding, in a constant block, goes further.
    squares, within = rough * rough, (0, 1, 3)
    energy = squares.mean(axis=within) + 1e-9
    shapes = [
        np.arcsinh((squares * rough).mean(axis=within) / energy**1.5),
        _log((squares * squares).mean(axis=within, dtype=float) / energy**2 + 1),
        2 * (rough > 1e-3).mean(axis=within) - 2 * (rough < -1e-3).mean(axis=within),
        (offsets * offsets * offsets).mean(axis=within),
        np.square(offsets * offsets).mean(axis=within) / 3,
        2 * equal,
        2 * np.sqrt((blocks == lowest).mean(axis=within)),
        2 * np.sqrt((blocks == highest).mean(axis=within)),
    ]
    return references.astype(float), np.concatenate([_log(variances / references), shapes])


def _roughness(patches: np.ndarray) -> np.ndarray:
    """Return the Laplacian over the first two axes."""
    return np.diff(patches[:, 1:-1], 2, axis=0) + np.diff(patches[1:-1], 2, axis=1)


def _coarse_features(small: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Describe each bin's small patches (BINS, n, 8, 8), in which correlated noise shows."""
    power = cosine_power(small.reshape(-1, SMALL, SMALL)).reshape(*small.shape[:2], -1)
    rings = power @ _rings(SMALL, 1, 2, 4, 6, 8, 11)
    quartiles = np.sort(rings, axis=1)[:, small.shape[1] // 4].T
    flattest = _flattest(rings, rings[..., 0] + rings[..., 1], 0.3)[2:]
    return _log(np.concatenate([quartiles, flattest]) / references)


@cache
def _cells() -> list[np.ndarray]:
    """List the coefficients of a large patch in each of 18 cells of the spectrum."""
    down, across = np.indices((LARGE, LARGE)).reshape(2, -1)
    order = np.maximum(down, across)
    cell = np.where(order < 4, order - 1, 2 + down // 4 * 4 + across // 4)
    return [np.flatnonzero(cell == number) for number in range(18)]


def _spectrum_features(large: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Describe the spectrum of the flattest large patches and of all, each over its reference.

    The patches are used up.
    """
    large -= large.mean(axis=(1, 2), keepdims=True)
    large /= np.sqrt(references, dtype=np.float32)[:, None, None]
    power, count = cosine_power(large.clip(-1e4, 1e4, out=large)), len(large)
    power += np.float32(1e-7)
    half = np.add.outer(np.arange(LARGE), np.arange(LARGE)).ravel() % 2 == 1
    typical = np.sort(power[:: 1 + count // 64], axis=0)
    typical = typical[len(typical) // 2] / 0.455  # The median of χ².
    # As a stack of small products this leaves BLAS's threads alone, which would go on spinning.
    weights = np.stack([half, ~half], axis=1) / (typical + 0.05 * np.median(typical))[:, None]
    halves = (power[:, np.newaxis] @ weights.astype(np.float32))[:, 0] / (LARGE**2 / 2)
    ranks = np.argsort(halves, axis=0).T
    chosen = [ranks[:, : max(round(share * count), 4)] for share in (0.04, 0.3)]
    spectra = [np.where(half, *(power[r].mean(axis=0) for r in pair[::-1])) for pair in chosen]
    # Medians pass over the few coefficients that stripes and grids fill.
    cells = [np.sort(np.array([*spectra, typical])[:, cell]) for cell in _cells()]
    floors = np.array([cell[:, cell.shape[1] // 2] for cell in cells]).T
    peaks = [cell[1, -1] / cell[1, cell.shape[1] // 2] for cell in cells[3:]]
    flat = large[chosen[1][0]]
    shapes = []
    for patches in (flat, large[:: 1 + count // 128]):
        patches = np.ascontiguousarray(np.moveaxis(patches, 0, -1))
        pooled = patches[::2] + patches[1::2]
        for rough in map(_roughness, (patches, pooled[:, ::2] + pooled[:, 1::2])):
            rough = rough / (rough.std() + np.float32(1e-6))
            squares = rough * rough
            shapes += [
                np.arcsinh((squares * rough).mean()),
                2 * _log((squares * squares).mean() + 1),
            ]
            shapes.append(5 * np.abs(rough).mean() - 4)
    return np.r_[
        _log(floors).ravel(),
        _log(max(peaks)),
        2 * _log(np.quantile(halves.mean(axis=1), [0.02, 0.15, 0.85, 0.98])),
        shapes,
        3 * np.log(blockiness(large[::2])),
        _log(count / 200),
    ]
