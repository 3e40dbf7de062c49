"""No input, no file of the user's and no result is ever lost, or left in pieces."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose
from PIL import Image
from stereo_scenes import hills

import napari_intrinsic as ni
from napari_intrinsic.files.tiff import TiffWriter
from napari_intrinsic.synthetic.stereo import dome

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(command):
    return lambda line: command(*line.split())


def save(name, mean=100, shape=(40, 48), seed=0):
    Path(name).parent.mkdir(exist_ok=True)
    counts = np.random.default_rng(seed).poisson(np.broadcast_to(mean, shape)).astype("u2")
    tifffile.imwrite(name, counts, photometric="minisblack")


def snapshot(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def shoot(folder):
    Path(folder).mkdir()
    for number, image in enumerate(hills().photograph(dome(8, 45))):
        tifffile.imwrite(f"{folder}/{number}.tif", image)
    ni.write_lights("lights.txt", dome(8, 45))


@pytest.mark.parametrize("flag", ["", "--overwrite", "--skip-existing"])
@pytest.mark.parametrize(
    ("line", "theirs"),
    [
        ("decompose a.tif a_noise.tif -o .", "a_noise.tif"),
        ("decompose . -o .", "a_noise.tif"),
        ("denoise a.tif -o . --png", "a_overview.png"),
        ("correct . -o . --together", "field.tif"),
        ("correct a.tif -o . --dark a_field.tif", "a_field.tif"),
        ("denoise a.tif -o . --format zarr", "a_denoised.zarr/notes.tif"),
        ("stereo coin -o . --lights lights.txt", "coin_lights.lp"),
        ("stereo coin -o . --lights lights.txt", "coin_mesh.ply"),
    ],
)
def test_nothing_that_the_command_did_not_write_is_replaced(run, line, theirs, flag):
    save("a.tif")
    save(theirs, 7)
    if "stereo" in line:
        shoot("coin")
    before = snapshot()
    status, _, errors = run(f"{line} {flag}")
    assert (status, "not replaced" in errors, Path(theirs).parts[0] in errors) == (1, True, True)
    assert before.items() <= snapshot().items()


def test_nor_a_field_that_a_script_saved_a_photograph_or_an_archive(run):
    save("in/a.tif")
    ni.write_image("field.tif", np.ones((40, 48)))
    Image.new("L", (4, 4)).save("photograph.png")
    np.savez("data.npz", measurements=[1, 2])
    before = snapshot()
    for line in ("correct in --together -o .", "demo -o .", "train --rendered bars -o data.npz"):
        assert run(f"{line} --overwrite")[0] == 1
    assert snapshot() == before


def test_a_result_that_is_named_as_an_input_is_not_replaced(run):
    save("a.tif")
    run("denoise a.tif -o .")
    before = snapshot()
    assert run("denoise a.tif a_denoised.tif -o . --overwrite")[0] == 0
    assert "is an input" in run("denoise a.tif a_denoised.tif -o . --overwrite --strength 2")[2]
    assert snapshot() == before


@pytest.mark.parametrize("addition", ["labels/by_hand", "1", "attribute"])
def test_a_store_with_additions_is_not_replaced(run, addition):
    save("a.tif")
    for flag in ("", "--overwrite"):
        assert run(f"denoise a.tif -o o --format zarr {flag}")[0] == 0
    store = zarr.open_group("o/a_denoised.zarr")
    if addition == "attribute":
        store.attrs["attribute"] = "mine"
    else:
        store.create_array(addition, data=np.ones((40, 48), "u1"))
    before = snapshot()
    status, _, errors = run("denoise a.tif -o o --format zarr --overwrite")
    assert (status, addition.split("/")[0] in errors) == (1, True)
    assert run("denoise a.tif -o o --format zarr --skip-existing")[0] == 0
    with pytest.raises(FileExistsError, match="did not write"):
        ni.write_image("o/a_denoised.zarr", np.ones((2, 2)), overwrite=True)
    assert snapshot() == before


def test_a_second_run_cannot_spoil_the_first(run, monkeypatch):
    save("a.tif", shape=(10, 40, 48))
    write, second = TiffWriter.__setitem__, []

    def start_again(self, key, plane):
        if key[0] == 6:
            line = [sys.executable, "-m", "napari_intrinsic.cli", "denoise", "a.tif", "-o", "o"]
            second.append(subprocess.run([*line, "--overwrite"], capture_output=True, text=True))
        write(self, key, plane)

    monkeypatch.setattr(TiffWriter, "__setitem__", start_again)
    assert run("denoise a.tif -o o")[0] == 0
    assert (second[0].returncode, "Another run is writing" in second[0].stderr) == (1, True)
    assert os.listdir("o") == ["a_denoised.tif"]  # noqa: PTH208
    assert_allclose(tifffile.imread("o/a_denoised.tif"), ni.denoise(tifffile.imread("a.tif")))


def test_nor_can_a_file_that_appears_during_a_run_be_lost(run, monkeypatch):
    save("a.tif")
    monkeypatch.setattr(TiffWriter, "finish", lambda *_: Path("a_denoised.tif").write_text("mine"))
    assert run("denoise a.tif -o . --overwrite")[0] == 1
    assert Path("a_denoised.tif").read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "other"),
    [
        ("a.tif --mask mask.tif --model homomorphic", "model"),
        ("a.tif --mask mask.tif --model retinex --noise off", "noise"),
        ("a.tif --model retinex", "mask"),
        ("a.tif --mask other/mask.tif --model retinex", "mask"),
        ("other/a.tif --mask mask.tif --model retinex", "source"),
    ],
)
def test_a_result_is_skipped_only_if_its_record_matches(run, line, other):
    for seed, name in enumerate(["a.tif", "mask.tif", "other/a.tif", "other/mask.tif"]):
        save(name, 3, seed=seed)
    run("decompose a.tif -o o --mask mask.tif --model retinex")
    Path("o/a_albedo.tif").unlink()
    before = snapshot()
    status, _, errors = run(f"decompose {line} -o o --skip-existing")
    assert (status, f"another {other}," in errors, snapshot()) == (1, True, before)
    for name in ("a.tif", "mask.tif"):
        shutil.copy(name, "other")
    assert (
        run("decompose other/a.tif -o o --mask other/mask.tif --model retinex --skip-existing")[0]
        == 0
    )
    assert Path("o/a_albedo.tif").exists()


def test_another_plate_is_not_divided_by_the_first_ones_field(run):
    ramp = np.linspace(500, 1500, 48)
    for number in range(3):
        save(f"p1/a{number}.tif", ramp, seed=number)
        save(f"p2/b{number}.tif", ramp[::-1], seed=number)
    run("correct p1 -o o --together")
    assert "skipped" in run("correct p1 -o o --together --skip-existing")[1]
    status, _, errors = run("correct p2 -o o --together --skip-existing")
    assert (status, "another set of files" in errors) == (1, True)
    assert not list(Path("o").glob("b*"))


def test_results_are_passed_over_but_a_folder_of_them_is_a_step_in_a_pipeline(run):
    save("in/a.tif")
    for line in (
        "denoise in -o in/out --png",
        "denoise in -o in/out2",
        "correct in -o in --together",
    ):
        assert run(line)[0] == 0
    assert "Passing over 5 earlier results" in run("correct in -o step --png")[1]
    for _ in range(2):
        assert run("denoise step -o step --overwrite")[0] == 0
    assert {path.as_posix() for path in snapshot()} == {
        *("in/a.tif", "in/a_corrected.tif", "in/field.tif", "in/out2/a_denoised.tif"),
        *("in/out/a_denoised.tif", "in/out/a_overview.png", "step/a_overview.png"),
        *("step/a_corrected.tif", "step/a_field.tif", "step/a_corrected_denoised.tif"),
    }


def test_stereo_reruns_beside_its_results_and_keeps_edited_lights(run):
    shoot("coin")
    line = "stereo coin -o coin --lights lights.txt"
    assert run(f"{line} --png")[0] == 0
    assert "8 known lights" in run(f"{line} --overwrite")[1]
    assert "already in" in run(f"{line} --skip-existing")[1]
    assert "another method" in run(f"{line} --skip-existing --method least-squares")[2]
    ni.write_lights("coin/coin_lights.lp", 2 * dome(8, 45), overwrite=True)
    assert "coin_lights.lp already exists, and is no result" in run(f"{line} --overwrite")[2]


@pytest.mark.parametrize("line", ["decompose a.tif", "denoise b.tif --format zarr", "stereo coin"])
def test_the_first_releases_results_are_known_as_ours(run, line):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    for path in Path("out").rglob("*"):
        os.utime(path, (time.time() + 9,) * 2)
    before = snapshot()
    status, _, errors = run(f"{line} -o out --png --skip-existing")
    # That release denoised with another model.
    assert (status, "model" in errors) == ((1, True) if "denoise" in line else (0, False))
    assert snapshot() == before
    assert run(f"{line} -o out --png --overwrite")[0] == 0
    assert snapshot().keys() == before.keys()
    assert snapshot() != before


# Dies at once on its nth change to the disk, as under SIGKILL.
KILLED = """
import os, sys
from napari_intrinsic.cli import main
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    writes = event == "open" and isinstance(arguments[2], int) and arguments[2] & 3
    if (writes or event in ("os.rename", "os.remove")) and "a_" in str(arguments[0]):
        left -= 1
        left or os.kill(os.getpid(), 9)
sys.addaudithook(count)
main()
"""


def assert_whole(folder, sources):
    """Check that the visible layers of each source are from one run, and are what it gives."""
    for path in (path for kind in ("tif", "zarr") for path in folder.glob(f"[!.]*_*.{kind}")):
        if (record := (file := ni.read_image(path)).provenance) is None:
            continue
        image, settings = sources[record["source"]], record["settings"]
        if record["task"] == "denoise":
            expected = ni.denoise(image, strength=settings["strength"])
        else:
            layers = ni.decompose(image, model=settings["model"], noise=settings["noise"])
            assert_allclose(layers.shading * layers.albedo + layers.noise, image, rtol=1e-4)
            expected = getattr(layers, record["layer"])
            for layer in ("shading", "albedo", "noise"):
                other = path.with_stem(f"{Path(record['source']).stem}_{layer}")
                assert not other.exists() or ni.read_image(other).provenance["settings"] == settings
        assert_allclose(file.data, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.skipif(sys.platform == "win32", reason="It needs SIGKILL.")
@pytest.mark.parametrize("seed", range(int(os.environ.get("NAPARI_INTRINSIC_TRIALS", 20)) // 5))
def test_any_sequence_of_runs_and_kills_loses_nothing(run, seed):
    rng = np.random.default_rng(seed)
    save("in/a.tif", shape=(3, 24, 28))
    save("in/b.tif", 50, (24, 28))
    save("in/b_noise.tif", 9, (24, 28))
    save("out/b_denoised.tif", 7, (24, 28))
    Path("out/notes.txt").write_text("mine")
    theirs = snapshot()
    sources = {path.name: tifffile.imread(path) for path in Path("in").iterdir()}
    tasks = ["denoise", "denoise --strength 0.5", "decompose --model retinex"]
    tasks += ["decompose --model retinex --noise off", "decompose --model homomorphic"]
    choices = [tasks, ["in", "in/a.tif", "in/a.tif in/b.tif in/b_noise.tif"]]
    choices += [["-o out", "-o out", "-o in", "-o in/sub"], ["", "", "--png", "--format zarr"]]
    for _ in range(14):
        line = " ".join(map(rng.choice, choices))
        flag = rng.choice(["", "--overwrite", "--overwrite", "--skip-existing"])
        if rng.random() < 0.3:
            killed = [
                sys.executable,
                "-c",
                KILLED,
                str(rng.integers(1, 45)),
                *f"{line} {flag}".split(),
            ]
            status = subprocess.run(killed, capture_output=True).returncode
            assert status in (0, 1, -signal.SIGKILL)
        else:
            status, _, errors = run(f"{line} {flag}")
            assert (status in (0, 1), "Traceback" in errors) == (True, False)
        assert theirs.items() <= snapshot().items()
        for folder in ("in", "in/sub", "out"):
            assert_whole(Path(folder), sources)
    assert run("decompose in/a.tif -o out --model retinex --overwrite")[0] == 0
    assert not list(Path("out").glob(".a_[san]*.tif.*"))


def test_no_moment_of_a_replacement_shows_layers_of_two_runs(run, monkeypatch):
    save("a.tif")
    run("decompose a.tif -o o --model retinex")
    rename, seen = Path.replace, []

    def look(self, target):
        rename(self, target)
        seen.append({ni.read_image(path).provenance["model_hash"] for path in Path("o").glob("a*")})

    monkeypatch.setattr(Path, "replace", look)
    assert run("decompose a.tif -o o --model homomorphic --overwrite")[0] == 0
    assert max(map(len, seen)) == 1
    assert seen[0] != seen[-1]
