"""Scripts and the command on a cluster of separate processes, and the headless examples."""

import csv
import runpy
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster
from stereo_scenes import hills

import napari_intrinsic as ni
from napari_intrinsic.cli import cluster, main
from napari_intrinsic.files.tiff import TiffWriter
from napari_intrinsic.samples import firing_cells
from napari_intrinsic.stereo import spool
from napari_intrinsic.synthetic.stereo import dome

EXAMPLES = Path(__file__).parents[1] / "examples"
LAYERS = ("shading", "albedo", "noise")


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as local:
        yield local.scheduler_address


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(EXAMPLES / "cluster_run.py")


def test_the_cluster_example_gives_the_arrays_of_a_plain_call(address, example, tmp_path):
    example["main"](tmp_path, address)
    expected = ni.decompose(example["stack"]().compute())
    for name in LAYERS:
        saved = da.from_zarr(tmp_path / f"{name}.zarr").compute()
        np.testing.assert_allclose(saved, getattr(expected, name), atol=1e-4)


def test_the_command_on_a_cluster_does_the_same_and_survives_a_bad_file(
    address, example, tmp_path, capsys
):
    stack = example["stack"]().compute()
    tifffile.imwrite(tmp_path / "a.tif", stack * 1j, photometric="minisblack")
    tifffile.imwrite(tmp_path / "b.tif", stack, photometric="minisblack")
    with pytest.raises(SystemExit, match="1"):
        main(["decompose", str(tmp_path), "-o", str(tmp_path / "out"), "--scheduler", address])
    assert "a.tif: The image must hold real numbers" in capsys.readouterr().err
    assert len(list(tmp_path.glob("out/*"))) == 3
    expected = ni.decompose(stack)
    for name in LAYERS:
        saved = tifffile.imread(tmp_path / f"out/b_{name}.tif")
        np.testing.assert_allclose(saved, getattr(expected, name), atol=1e-4)


@pytest.mark.parametrize(
    ("victim", "message"),
    [("workers", "Every worker of the cluster"), ("scheduler", "scheduler at")],
)
def test_a_cluster_that_dies_ends_the_command_with_a_message(
    victim, message, command, tmp_path, monkeypatch
):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((40, 32, 32)))
    monkeypatch.setattr(cluster, "GRACE_SECONDS", 1)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    dask, file = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", file]
    local += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as running:
        processes = {}
        for name, arguments in (("scheduler", ["--port", "0"]), ("worker", ["--no-nanny"])):
            child = subprocess.Popen([*dask, name, *local, *arguments], stderr=subprocess.DEVNULL)
            processes[name] = running.enter_context(child)
            running.callback(child.kill)
        with Client(scheduler_file=str(file), set_as_default=False) as client:
            address = client.scheduler.address
        monkeypatch.setattr(
            TiffWriter, "__setitem__", lambda *_: processes[victim.rstrip("s")].kill()
        )
        status, _, errors = command(
            "denoise", tmp_path / "a.tif", "-o", tmp_path / "out", "--scheduler", address
        )
    assert (status, message in errors.splitlines()[-1], "Traceback" in errors) == (1, True, False)
    assert not list(tmp_path.glob("out/*"))


def test_the_measurement_example_finds_equal_discs_more_alike_in_the_albedo(tmp_path):
    runpy.run_path(EXAMPLES / "measure_headless.py")["main"](tmp_path)
    with (tmp_path / "discs.csv").open() as file:
        rows = list(csv.DictReader(file))
    image, albedo = (np.array([float(row[name]) for row in rows]) for name in ("image", "albedo"))
    assert len(rows) == 8
    assert albedo.std() / albedo.mean() < 0.5 * image.std() / image.mean()


@pytest.mark.parametrize("in_memory", [2**29, 0])
def test_photometric_stereo_runs_on_a_cluster(address, in_memory, monkeypatch):
    monkeypatch.setattr(spool, "MOST_BYTES_IN_MEMORY", in_memory)
    images = hills().photograph(lights := dome(8, 45))
    with Client(address):
        surface = ni.photometric_stereo(da.from_array(images, (1, -1, -1)), lights).compute()
    expected = ni.photometric_stereo(images, lights)
    np.testing.assert_allclose(surface.height, expected.height, atol=1e-4)


def test_a_movie_is_denoised_alike_on_a_cluster(address, tmp_path, command):
    movie = firing_cells()[:28, :48, :64]
    expected = ni.denoise(movie)
    with Client(address):
        np.testing.assert_array_equal(ni.denoise(da.from_array(movie, 20)).compute(), expected)
    tifffile.imwrite(tmp_path / "a.tif", movie)
    assert (
        command("denoise", tmp_path / "a.tif", "-o", tmp_path / "o", "--scheduler", address)[0] == 0
    )
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "o" / "a_denoised.tif"), expected)
