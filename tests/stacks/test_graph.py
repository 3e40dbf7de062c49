import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
from driving import drive

from napari_intrinsic.progress import job, worker_count
from napari_intrinsic.stacks.axes import COLOUR, GREY, RECORD, Output

OUTPUTS = (COLOUR, GREY, RECORD, Output("maps", 2))


def describe(plane, valid):
    return plane / plane.mean(), valid, (float(plane.max()),), np.stack([plane[0], -plane[0]])


@pytest.mark.parametrize("chunks", [-1, 2, 5])
@pytest.mark.parametrize(
    ("shape", "axis"), [((6, 7), None), ((6, 7, 4), 2), ((2, 3, 6, 7), None), ((3, 2, 6, 7), 0)]
)
def test_any_chunking_gives_the_eager_result(shape, axis, chunks):
    rng = np.random.default_rng(0)
    image, mask, dark = rng.random(shape) + 1, rng.random((6, 7)) > 0.3, rng.random((6, 7))
    eager = drive(describe, image, OUTPUTS, channel_axis=axis, mask=mask, dark=dark)
    image, mask = da.from_array(image, chunks), da.from_array(mask, 4)
    lazy = drive(describe, image, OUTPUTS, channel_axis=axis, mask=mask, dark=dark)
    for array, computed, expected in zip(lazy, dask.compute(*lazy), eager, strict=True):
        if isinstance(expected, tuple):
            assert computed[()] == expected
        else:
            assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_array_equal(computed, expected, strict=True)


def test_nothing_is_read_until_asked_and_outputs_share_each_planes_work():
    reads, calls = [], []

    def read(block_id=None):
        reads.append(block_id[0])
        return np.ones((1, 6, 7))

    def counted(plane, valid):
        calls.append(1)
        return describe(plane, valid)

    image = da.map_blocks(read, chunks=((1,) * 5, 6, 7), meta=np.empty((0, 0, 0)))
    lazy = drive(counted, image, OUTPUTS)
    assert reads == calls == []
    lazy[0][3].compute()
    assert (reads, len(calls)) == ([3], 1)
    dask.compute(*lazy)
    assert (len(reads), len(calls)) == (6, 6)


def test_planes_together_never_use_more_threads_than_allowed():
    lock, running, totals = threading.Lock(), [], []

    def occupy(plane, valid):
        with lock:
            running.append(worker_count())
            totals.append(sum(running))
        time.sleep(0.01)
        with lock:
            running.remove(worker_count())
        return [worker_count()]

    with job(workers=4):
        (threads,) = drive(occupy, da.ones((16, 2, 2), chunks=1), [RECORD])
    assert threads[:1].compute()[0] == 4
    assert threads.compute(num_workers=8).min() == 1
    assert max(totals) == 4
