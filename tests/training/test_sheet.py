from dataclasses import replace

import numpy as np
import pytest

import napari_intrinsic as ni
from napari_intrinsic.models import resolve


def test_the_sheet_shows_training_patches_with_the_heaviest_first():
    pairs = ni.rendered_pairs(count=1, size=32)
    method = ni.Thesis(n_experts=4, patch=5, random_share=0)
    model = ni.train(pairs, method=method, steps=0, held_out=0, augment=False, denoise=False)

    def tiles(alphas):
        first = replace(model.stages[0], alphas=[alphas])
        sheet = ni.prototype_sheet(replace(model, stages=(first, model.stages[1])))
        return sheet[1:, 1:].reshape(2, 6, 2, 6)[:, :5, :, :5].swapaxes(1, 2).reshape(4, 25)

    falling = tiles([0.4, 0.3, 0.2, 0.1])
    np.testing.assert_array_equal(tiles([0.1, 0.2, 0.3, 0.4]), falling[::-1])
    padded = np.pad(np.log(pairs[0].image), 2, mode="edge")
    patches = np.lib.stride_tricks.sliding_window_view(padded, (5, 5)).reshape(-1, 25)
    assert np.corrcoef(falling[2], patches)[0, 1:].max() > 0.999


def test_a_cascades_experts_are_shown_by_patches_of_an_image():
    stripes = np.tile(1.5 + np.sin(np.arange(40.0)), (40, 1)) + 1e-6 * np.arange(40)[:, None]
    tile = ni.prototype_sheet("surface", stripes)[1:16, 1:16]
    assert tile.std(axis=0).max() < 1e-3 < tile.std(axis=1).min()
    side = np.ceil(np.sqrt(len(resolve("surface").stages[-1].gate)))
    assert ni.prototype_sheet("surface").shape[1] == 16 * side + 1


def test_a_model_without_weights_has_no_sheet():
    with pytest.raises(ValueError, match="nothing to rank"):
        ni.prototype_sheet("retinex")
