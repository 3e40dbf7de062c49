"""The dask graph of a run: one task, which all outputs share."""

import operator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from napari_intrinsic.progress import job, worker_count
from napari_intrinsic.stacks.threads import shared_threads
from napari_intrinsic.stereo import spool
from napari_intrinsic.stereo.plan import Plan
from napari_intrinsic.stereo.result import StereoResult


def lazy_result(plan: Plan) -> StereoResult:
    """Return a result whose arrays are computed on demand."""
    photographs = plan.photographs
    data, shape = photographs.data, photographs.plane_shape
    # dask would hold all of a task's inputs in memory, so a big stack is read by the task itself.
    inputs = [data] if data.nbytes <= spool.MOST_BYTES_IN_MEMORY else []
    run = dask.delayed(partial(_run, plan, worker_count()), name=None, pure=False)(*inputs)

    def array(name: str, shape: tuple[int, ...], dtype: type = np.float32) -> Any:
        return da.from_delayed(dask.delayed(operator.getitem)(run, name), shape, dtype)

    arrays = {
        "normals": array("normals", (*shape, 3)),
        "albedo": array("albedo", shape + (photographs.colours,) * photographs.has_colour_axis),
        "height": array("height", shape) if plan.height else None,
        "residual": array("residual", shape),
        "valid": array("valid", shape, bool),
        "lights": array("lights", (len(photographs), 3), float),
    }
    return plan.result(arrays)


def _run(plan: Plan, workers: int, data: Any = None) -> dict[str, Any]:
    with shared_threads(workers) as threads, job(workers=threads):
        return plan.arrays(data)
