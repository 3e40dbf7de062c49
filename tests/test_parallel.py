import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest

from napari_intrinsic import progress
from napari_intrinsic.parallel import in_bands, in_order, in_threads
from napari_intrinsic.progress import allow_cancel, job, worker_count


def test_blocks_run_side_by_side_and_come_back_in_order():
    both = threading.Barrier(2, timeout=60)
    with job(workers=2):
        assert in_threads(lambda block: (both.wait(), block)[1], 6) == list(range(6))


def test_an_error_on_a_helper_reaches_the_caller():
    both, caller = threading.Barrier(2, timeout=60), threading.current_thread()

    def fail_elsewhere(block):
        both.wait()
        if threading.current_thread() is not caller:
            raise KeyError(block)

    with job(workers=2), pytest.raises(KeyError):
        in_threads(fail_elsewhere, 2)


@pytest.mark.parametrize("shape", [(1, 1), (5000, 300), (33, 10**6)])
def test_bands_cover_each_row_once_whatever_the_threads(shape):
    with job(workers=1):
        alone = in_bands(lambda rows: rows, shape)
    with job(workers=3):
        assert in_bands(lambda rows: rows, shape) == alone
    assert np.r_[tuple(alone)].tolist() == list(range(shape[0]))
    assert all(rows.start % 16 == 0 for rows in alone)


@pytest.mark.parametrize(("pixels", "threads", "ahead"), [(100, 2, 4), (10**7, 8, 1)])
def test_small_planes_share_the_threads_and_are_read_only_a_little_ahead(pixels, threads, ahead):
    read, reporters = [], set()

    def work(index):
        allow_cancel()
        return index, worker_count()

    items = (read.append(index) or index for index in range(9))
    with job(workers=8, progress=lambda _: reporters.add(threading.current_thread())):
        for done, result in enumerate(in_order(work, items, 9, pixels)):
            assert result == (done, threads)
            assert len(read) == min(done + ahead, 9)
    assert reporters == {threading.current_thread()}


def test_cancelling_stops_the_planes_that_are_under_way():
    started, stopped = threading.Event(), []

    def endless(_):
        try:
            started.set()
            while True:
                time.sleep(0.001)
                allow_cancel()
        except CancelledError:
            stopped.append(True)

    def cancel(fraction):
        if started.is_set():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), job(workers=2, progress=cancel):
        list(in_order(endless, range(5), 5, 100))
    assert 1 <= len(stopped) <= 2


@pytest.mark.parametrize(("setting", "quota"), [("1", "max 100000"), ("", "50000 100000")])
def test_numbas_setting_and_a_containers_quota_limit_the_threads(
    monkeypatch, tmp_path, setting, quota
):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setenv("NUMBA_NUM_THREADS", setting)
    monkeypatch.setattr(progress, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(progress, "_thread_limits", progress._thread_limits.__wrapped__)
    assert worker_count() == 1
