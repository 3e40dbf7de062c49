from collections import namedtuple

import dask.array as da
import numpy as np
import pytest
from napari.layers import Image
from numpy.testing import assert_array_equal

import napari_intrinsic as ni
from napari_intrinsic.gui import process_layer, save_layers
from napari_intrinsic.gui.layers import outputs, storage

STACK = np.random.default_rng(0).normal(50, 4, (2, 3, 40, 48)).astype(np.float32)


def test_results_that_would_crowd_the_memory_go_to_disk(monkeypatch):
    monkeypatch.setattr(storage, "memory_limit", lambda: STACK.nbytes)
    [layer] = process_layer(Image(STACK), "denoise")
    assert isinstance(layer.data, np.memmap)
    assert_array_equal(layer.data, ni.denoise(STACK))


def test_results_that_fit_nowhere_are_refused(monkeypatch):
    monkeypatch.setattr(storage, "memory_limit", lambda: STACK.nbytes)
    monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(0))
    with pytest.raises(OSError, match="fewer planes"):
        process_layer(Image(STACK), "denoise")


def test_a_surface_too_big_for_memory_is_refused_unread():
    levels = [da.zeros((side, side), dtype=np.uint8, chunks=side) for side in (2**21, 64)]
    with pytest.raises(ValueError, match="coarser resolution"):
        process_layer(Image(levels, multiscale=True))


def test_a_plane_too_large_for_a_texture_is_multiscale_and_saved_whole(monkeypatch, tmp_path):
    monkeypatch.setattr(outputs, "_LONGEST_SIDE", 40)
    monkeypatch.setattr(outputs, "_COARSEST_SIDE", 12)
    [layer] = process_layer(Image(STACK), "denoise")
    assert layer.level_shapes.tolist() == [[2, 3, 40, 48], [2, 3, 20, 24], [2, 3, 10, 12]]
    assert_array_equal(ni.read_image(*save_layers([layer], tmp_path)).data, ni.denoise(STACK))
