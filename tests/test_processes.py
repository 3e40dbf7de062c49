"""Threads, forks and read-only installs, each in a process of its own."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import napari_intrinsic

PRELUDE = """
import numpy as np
import napari_intrinsic as ni

image = np.random.default_rng(0).random((96, 80)) + np.linspace(1, 9, 80)

def run(_=None):
    return ni.decompose(image).shading
"""


def run_script(script, folder, **environment):
    (folder / "script.py").write_text(PRELUDE + textwrap.dedent(script))
    child = subprocess.run(
        [sys.executable, "script.py"],
        cwd=folder,
        env={k: v for k, v in (os.environ | environment).items() if v is not None},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert child.returncode == 0, child.stderr
    return child.stdout


@pytest.mark.usefixtures("napari_layers")
def test_under_workqueue_a_run_survives_another_threads_parallel_kernel(tmp_path):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        import numba
        from napari.layers import Labels

        def redraw():
            layer._raw_to_displayed(layer.data)

        layer = Labels(np.arange(512 * 512, dtype=np.int32).reshape(512, 512))
        redraw()
        print(numba.threading_layer())  # It raises unless napari has run a parallel kernel.
        expected = run()
        with ThreadPoolExecutor(1) as pool:
            results = pool.submit(lambda: [run() for _ in range(5)])
            while not results.done():
                layer.refresh()
                redraw()
        np.testing.assert_array_equal(results.result()[-1], expected)
    """
    assert run_script(script, tmp_path, NUMBA_THREADING_LAYER="workqueue") == "workqueue\n"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks by default.")
def test_threads_dask_and_a_fork_after_a_first_call_all_finish(tmp_path):
    script = """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        import dask.array as da

        expected = run()
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(run, range(4)))
        results += list(ni.decompose(da.stack([image] * 4)).shading.compute(num_workers=4))
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            results += pool.map(run, range(1))
        print(sum(np.allclose(result, expected, atol=1e-5) for result in results))
    """
    assert run_script(script, tmp_path) == "9\n"


@pytest.mark.skipif(sys.platform == "win32", reason="The cache folder is found otherwise.")
def test_it_runs_where_no_folder_can_hold_the_compiled_code(tmp_path):
    # Permissions do not stop root, but a file in the place of each folder stops everyone.
    package = tmp_path / "napari_intrinsic"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(napari_intrinsic.__file__).parent, package, ignore=ignore)
    for folder, _, _ in os.walk(package):
        Path(folder, "__pycache__").touch()
    script = """
        import logging, sys
        logging.basicConfig(stream=sys.stdout, format="%(message)s")
        logging.getLogger("napari_intrinsic").setLevel("DEBUG")
        from napari_intrinsic.engine.pyramid import shrink

        # Caching is set up as each kernel is imported. One small kernel then shows that they run.
        ni.decompose, ni.denoise
        print(np.isclose(shrink(image[None].astype(np.float32)).mean(), image.mean()))
    """
    homeless = {"HOME": os.devnull, "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    output = run_script(script, tmp_path, **homeless)
    assert "No folder can hold" in output
    assert "Compiling" in output
    assert output.endswith("True\n")
    assert not list(tmp_path.rglob("*.nbi"))
