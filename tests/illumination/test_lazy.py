import weakref

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from uneven_light import SHAPE, cells, frames, light

import napari_intrinsic as ni
from napari_intrinsic.stacks import tiling
from napari_intrinsic.stacks.tiling import Tiling


class Reads:
    """Makes a dask array that counts its reads, and the most chunks alive at once."""

    def __init__(self, array, chunks):
        self.count = self.most = 0
        self._array, self._alive = array, []
        meta = np.empty((0,) * array.ndim, array.dtype)
        self.array = da.empty(array.shape, chunks=chunks).map_blocks(self._read, meta=meta)

    def _read(self, _, block_info):
        chunk = self._array[tuple(slice(*span) for span in block_info[0]["array-location"])].copy()
        self._alive = [ref for ref in self._alive if ref() is not None] + [weakref.ref(chunk)]
        self.count, self.most = self.count + 1, max(self.most, len(self._alive))
        return chunk


@pytest.mark.parametrize("pool_axes", [0, 1, (0, 1), ()])
def test_any_chunking_gives_the_arrays_of_a_plain_call(pool_axes):
    stack = frames(4).reshape(2, 2, *SHAPE)[..., None] * [1, 0.8, 0.5, 1] + 20
    options = {"pool_axes": pool_axes, "channel_axis": -1, "dark": 20, "mask": light() > 0.4}
    chunked = da.from_array(stack, (2, 1, 64, 100, 2))
    corrected = ni.correct_illumination(chunked, **options)
    assert corrected.dtype == np.float32
    assert_allclose(corrected.compute(), ni.correct_illumination(stack, **options), rtol=1e-5)


def test_nothing_is_read_until_asked_and_then_each_plane_once():
    reads = Reads(frames(5), (1, -1, -1))
    field = ni.estimate_illumination(reads.array, pool_axes=0)
    own = ni.correct_illumination(reads.array, pool_axes=())
    assert reads.count == 0
    assert_allclose(field.compute(), ni.estimate_illumination(frames(5), pool_axes=0), rtol=1e-5)
    assert reads.count == 5
    own[2].compute()
    ni.correct_illumination(reads.array, field=light())[3].compute()
    assert reads.count == 7


def test_a_lazy_field_can_be_given_back():
    stack = da.from_array(frames(2), (1, -1, -1))
    corrected = ni.correct_illumination(stack, field=3000 * ni.estimate_illumination(stack))
    assert_allclose(corrected.compute(), ni.correct_illumination(frames(2)), rtol=1e-4)


def test_frames_are_not_held_while_their_field_is_estimated():
    reads = Reads(np.broadcast_to(frames(1), (30, *SHAPE)), (1, -1, -1))
    ni.correct_illumination(reads.array).sum().compute(num_workers=2)
    assert reads.count == 60
    assert reads.most <= 8


def test_a_huge_plane_is_corrected_in_tiles_with_no_seams(monkeypatch):
    monkeypatch.setattr(tiling, "LARGEST_WHOLE", 10**6)
    monkeypatch.setattr(Tiling.__new__, "__defaults__", (300**2, 0, 100))
    image = (np.tile(cells(), (14, 11)) * light((2100, 2090))).astype(np.float32)
    reads = Reads(image, 300)
    corrected = ni.correct_illumination(reads.array)
    assert corrected.chunks == reads.array.chunks
    out = np.empty_like(image)
    with dask.config.set(num_workers=2):
        da.store(corrected, out)
    assert_allclose(out, ni.correct_illumination(image), rtol=1e-5)
    assert reads.most < 49 / 2


def test_the_graph_runs_on_a_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, processes=True, **options) as cluster, Client(cluster):
        corrected = ni.correct_illumination(
            da.from_array(frames(3), (1, 90, 90)), axes="TYX"
        ).compute()
    assert_allclose(corrected, ni.correct_illumination(frames(3), axes="TYX"), rtol=1e-5)
