"""Decompose a stack on a dask.distributed cluster, straight into Zarr.

Run ``python examples/cluster_run.py OUTPUT_FOLDER [SCHEDULER_ADDRESS]``. Without an address,
two worker processes start on this computer. The workers must be able to write to the folder.
"""

import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from distributed import Client

import napari_intrinsic as ni
from napari_intrinsic.samples import noisy_photograph


def stack() -> da.Array:
    """Return four frames. Your own might come from ``da.from_zarr``, in any chunks."""
    return da.from_array(np.stack(np.split(noisy_photograph()[:, 192:320], 4)), chunks=(2, 64, 64))


def main(output: Path, address: str | None = None) -> None:
    """Compute the three layers together, so that each plane is decomposed once."""
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(address) if address else Client(**local):
        layers = ni.decompose(stack())
        dask.compute(
            [
                da.to_zarr(getattr(layers, name), output / f"{name}.zarr", compute=False)
                for name in ("shading", "albedo", "noise")
            ]
        )
    print(f"The layers are in {output}")


# Worker processes import this file again, so the guard is needed.
if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
