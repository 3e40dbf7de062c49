import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy import ndimage

from napari_intrinsic.kernels.alignment import (
    MARGIN,
    NOISE,
    OFFSET,
    SIDE,
    STRIDE,
    TAPER,
    add_aligned,
)

ROWS, COLUMNS = 6, 17
SHAPE = (STRIDE * (ROWS - 1) + 2 * MARGIN, STRIDE * (COLUMNS - 1) + 2 * MARGIN)


def scene(rng, colours, contrast):
    smooth = ndimage.gaussian_filter(
        rng.standard_normal((colours, *SHAPE)), 2.5, axes=(1, 2), mode="wrap"
    )
    return np.float32(contrast * smooth / smooth.std())


def aligned(guide, plane, variances, tolerance=3.0):
    tracks = np.full((ROWS, COLUMNS, 5), [0, 0, 0, 0, 1], np.float32)
    sums = np.zeros((len(guide) + 1, STRIDE * (ROWS + 1), STRIDE * (COLUMNS + 1)), np.float32)
    add_aligned(guide, np.float32(plane), 0, np.float32(variances), tolerance, tracks, sums)
    return sums, (tracks[..., :2] + tracks[..., 2:4]).astype(int)


def reference(guide, plane, variances, moves, tolerance=3.0):
    sums = np.zeros((len(guide) + 1, STRIDE * (ROWS + 1), STRIDE * (COLUMNS + 1)))
    taper = TAPER.reshape(SIDE, SIDE)
    ours, theirs = (sliding_window_view(x, (SIDE + 1,) * 2, axis=(1, 2)) for x in (guide, plane))
    for (row, column), variance in np.ndenumerate(variances):
        corner = MARGIN + STRIDE * (np.array([row, column]) - 1)
        moved = (corner + moves[row, column]).clip(0, np.array(theirs.shape[1:3]) - 1)
        residual = theirs[:, *moved] - ours[:, *corner]
        mean = (residual[:, :-1, :-1] * taper).sum(axis=(1, 2), keepdims=True) / taper.sum()
        residual -= mean**3 / (mean**2 + OFFSET * variance)
        fours = (
            sliding_window_view(residual, (2, 2), axis=(1, 2))
            .sum(axis=(3, 4))[:, ::2]
            .repeat(2, axis=1)
        )
        mismatch = np.mean(fours**2 * taper) / taper.mean() / (4 * variance)
        weights = taper / (1 + (max(mismatch - NOISE, 0) / tolerance) ** 2)
        out = sums[:, STRIDE * row :, STRIDE * column :][:, :SIDE, :SIDE]
        out += weights * np.concatenate([residual[:, :-1, :-1], np.ones((1, SIDE, SIDE))])
    return sums


@pytest.mark.parametrize("colours", [1, 3])
def test_the_sums_are_those_of_numpy(colours):
    rng = np.random.default_rng(colours)
    guide, variances = scene(rng, colours, 4), rng.uniform(0.5, 2, (ROWS, COLUMNS))
    plane = np.roll(guide, 2, axis=2) + scene(rng, colours, 1) + rng.standard_normal(guide.shape)
    sums, moves = aligned(guide, plane, variances)
    assert_allclose(sums, reference(guide, plane, variances, moves), atol=2e-4)
    assert 0.2 < sums[-1].mean() < 0.8


@pytest.mark.parametrize("move", [(0, 0), (1, 0), (-2, 3), (6, -5)])
def test_a_shift_is_found_and_weighs_fully(move):
    rng = np.random.default_rng(0)
    guide = scene(rng, 1, 3)
    plane = np.roll(guide, move, axis=(1, 2)) + rng.standard_normal(guide.shape)
    sums, moves = aligned(guide, plane, np.ones((ROWS, COLUMNS)))
    assert np.mean((moves == move).all(axis=2)) > 0.95
    assert sums[-1, STRIDE:-STRIDE, STRIDE:-STRIDE].mean() > 0.98


def test_blocks_do_not_chase_noise():
    plane = np.random.default_rng(0).standard_normal((1, *SHAPE))
    _, moves = aligned(np.zeros(plane.shape, np.float32), plane, np.ones((ROWS, COLUMNS)))
    assert np.mean(moves.any(axis=2)) < 0.1


def test_a_no_data_value_adds_nothing():
    plane = np.full((1, *SHAPE), -3.4e38)
    sums, _ = aligned(np.zeros(plane.shape, np.float32), plane, np.ones((ROWS, COLUMNS)))
    assert not sums.any()
