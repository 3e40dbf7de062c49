"""Threads, forks, kills, memory caps and first runs, each in a process of its own."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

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
    homeless = {"HOME": os.devnull, "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    script = """
        import sys
        sys.stderr = sys.stdout
        print(ni.__file__, np.isclose(run().mean(), 1))
    """
    notice, result = run_script(script, tmp_path, **homeless).splitlines()
    assert notice.startswith("Compiling")
    assert result == f"{package / '__init__.py'} True"
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.usefixtures("qt")
def test_the_first_run_compiles_in_the_worker_and_says_so(tmp_path):
    script = """
        import threading, time
        from numba.core import event
        from napari.components import ViewerModel
        from qtpy.QtWidgets import QApplication
        from napari_intrinsic.gui.widgets.decompose import DecomposeWidget

        class Watcher(event.Listener):
            def on_start(self, started):
                if started.data["dispatcher"].py_func.__module__.startswith("napari_intrinsic"):
                    on_gui_thread.add(threading.current_thread() is threading.main_thread())

            def on_end(self, ended):
                pass

        on_gui_thread, messages = set(), []
        event.register("numba:compile", Watcher())
        application, viewer = QApplication(["test", "-platform", "offscreen"]), ViewerModel()
        viewer.add_image(image)
        widget = DecomposeWidget(viewer)
        widget.run()
        while widget.runner.busy:
            messages.append(widget.status.value)
            application.processEvents()
            time.sleep(0.01)
        print(on_gui_thread, sum("Compiling" in text for text in messages) > 10, len(viewer.layers))
    """
    assert run_script(script, tmp_path, NUMBA_CACHE_DIR=str(tmp_path)) == "{False} True 4\n"


@pytest.mark.skipif(sys.platform == "win32", reason="It needs SIGKILL.")
def test_a_killed_command_leaves_only_whole_results_and_skip_existing_finishes(tmp_path):
    (source := tmp_path / "in").mkdir()
    stacks = np.random.default_rng(0).integers(50, 200, (6, 5, 120, 130), np.uint8)
    for number, stack in enumerate(stacks):
        tifffile.imwrite(source / f"{number}.tif", stack)
    output = tmp_path / "out"
    command = [sys.executable, "-m", "napari_intrinsic.cli", "decompose", source, "-o", output]

    def assert_whole(path):
        number, layer = path.stem.split("_")
        plain = napari_intrinsic.decompose(stacks[int(number)])
        np.testing.assert_array_equal(tifffile.imread(path), getattr(plain, layer))

    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        # Small files are worked on side by side, so they may finish in any order.
        while len(list(output.glob("[!.]*"))) < 6 or not any(output.glob(".*.partial")):
            assert child.poll() is None, "The command ended before it could be killed."
            time.sleep(0.002)
        child.send_signal(signal.SIGKILL)
    before = {path: path.stat().st_mtime_ns for path in output.glob("[!.]*")}
    assert 6 <= len(before) < 18
    subprocess.run([*command, "--skip-existing"], check=True, capture_output=True)
    assert all(path.stat().st_mtime_ns == written for path, written in before.items())
    assert len(list(output.iterdir())) == 18
    for path in output.iterdir():
        assert_whole(path)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_tiny_files_that_declare_huge_contents_are_refused_under_a_memory_cap(tmp_path):
    script = """
        import resource
        from huge_files import write_all

        paths = write_all(".")
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
        for path in paths:
            try:
                (ni.load_model if path.suffix == ".npz" else ni.read_image)(path)
            except (OSError, ValueError) as error:
                assert not isinstance(error.__cause__, MemoryError), error
                print(path.name in str(error))
        print(len(paths))
    """
    # Each of BLAS's threads reserves address space, which on a large machine would fill the cap.
    environment = {"PYTHONPATH": str(Path(__file__).parent), "OPENBLAS_NUM_THREADS": "1"}
    *named, count = run_script(script, tmp_path, **environment).split()
    assert named == ["True"] * int(count)
