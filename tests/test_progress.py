import pytest

from napari_intrinsic.progress import allow_cancel, job, report, span, tracked, worker_count


def test_spans_map_inner_fractions_into_the_whole():
    seen = []
    with job(progress=seen.append), span(0.5, 1.0):
        for _ in tracked("ab"):
            pass
        with span(0.5, 1.0), job():
            report(0.5)
    assert seen == [0, 0.5, 0.75, 0.75, 0.875, 1, 1]


def test_progress_never_falls():
    seen = []
    with job(progress=seen.append):
        report(0.6)
        allow_cancel()
    assert seen == [0, 0.6, 0.6, 1]


def test_a_cancelled_job_leaves_nothing_behind():
    def cancel(fraction):
        if fraction:
            raise KeyboardInterrupt

    before = worker_count()
    with pytest.raises(KeyboardInterrupt), job(workers=before + 1, progress=cancel):
        report(0.5)
    report(0.5)
    assert worker_count() == before


@pytest.mark.parametrize("workers", [0, -1, 1.5, "2"])
def test_a_wrong_number_of_workers_is_refused(workers):
    with pytest.raises(ValueError, match="workers must be"), job(workers=workers):
        pass
