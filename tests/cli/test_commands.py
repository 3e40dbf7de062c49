import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_intrinsic as ni
from napari_intrinsic.models import resolve
from napari_intrinsic.samples import noisy_photograph, photograph
from napari_intrinsic.solver import normal_equations

LAYERS = ("shading", "albedo", "noise")


def layers(folder, stem):
    return [tifffile.imread(folder / f"{stem}_{layer}.tif") for layer in LAYERS]


@pytest.fixture
def grey(tmp_path):
    Image.fromarray(noisy_photograph()[100:164, 200:280]).save(tmp_path / "grey.png")
    return tmp_path / "grey.png"


def test_help_loads_nothing_heavy():
    script = (
        "import sys, atexit; from napari_intrinsic.cli import main;"
        "atexit.register(lambda: print({'numpy', 'numba', 'napari', 'rich'} & set(sys.modules)));"
        "main(['decompose', '--help'])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "--skip-existing" in output
    assert output.endswith("set()\n")


def test_the_layers_of_a_sixteen_bit_colour_png_give_it_back(command, tmp_path):
    low_bits = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint16)
    image = photograph()[100:148, 200:264] * np.uint16(256) + low_bits
    (tmp_path / "cup.png").write_bytes(imagecodecs.png_encode(image))
    assert command("decompose", tmp_path / "cup.png", "-o", tmp_path, "--png")[0] == 0
    shading, albedo, noise = layers(tmp_path, "cup")
    assert (shading.shape, albedo.shape, noise.dtype) == ((48, 64), (48, 64, 3), np.float32)
    np.testing.assert_allclose(shading[..., None] * albedo + noise, image, atol=1e-5 * image.max())
    record = ni.read_image(tmp_path / "cup_noise.tif").provenance
    assert (record["model_hash"], record["version"]) == (resolve("surface").digest, ni.__version__)
    with Image.open(tmp_path / "cup_overview.png") as sheet:
        assert sheet.width > 4 * 64


def test_every_option_reaches_decompose(command, tmp_path, grey):
    image = ni.read_image(grey).data
    mask, dark = np.indices(image.shape)[1] > 9, np.indices(image.shape)[0] / 32 - 3
    Image.fromarray(mask).save(tmp_path / "mask.png")
    tifffile.imwrite(tmp_path / "dark.tif", dark)
    files = ["--mask", tmp_path / "mask.png", "--dark", tmp_path / "dark.tif"]
    choices = ["--model", "retinex", "--noise", "4", "--norm", "l1", "--whole-edges"]
    assert command("decompose", grey, "-o", tmp_path, *files, *choices)[0] == 0
    expected = ni.decompose(
        image, model="retinex", noise=4, norm="l1", whole_edges=True, mask=mask, dark=dark
    )
    for name, layer in zip(LAYERS, layers(tmp_path, "grey"), strict=True):
        np.testing.assert_array_equal(layer, getattr(expected, name))


def test_denoise_says_the_noise_level_and_matches_the_api(command, tmp_path, grey):
    image = ni.read_image(grey).data
    _, output, _ = command("denoise", grey, "-o", tmp_path / "a", "--png")
    saved = ni.read_image(tmp_path / "a/grey_denoised.tif")
    np.testing.assert_array_equal(saved.data, ni.denoise(image))
    assert f"noise sigma {ni.estimate_noise(image).sigma:.4g}." in output
    command(
        "denoise", grey, "-o", tmp_path / "b", "--sigma", 9, "--strength", 0.5, "--format", "zarr"
    )
    saved = ni.read_image(tmp_path / "b/grey_denoised.zarr")
    np.testing.assert_array_equal(saved.data, ni.denoise(image, sigma=9, strength=0.5))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("decompose text.png", 1, "text.png: it is not PNG"),
        ("decompose complex.tif", 1, "complex.tif: The image must hold real numbers"),
        ("decompose empty", 1, "There is no PNG"),
        ("decompose grey.png --model absent", 1, "neither a file nor one of surface"),
        ("decompose grey.png --model text.png", 1, "text.png"),
        ("decompose grey.png --mask small.png", 1, "(2, 2), but the image needs (64, 80)"),
        ("decompose grey.png --dark 1,5", 1, "neither a number"),
        ("decompose grey.png --noise loud", 2, "--noise"),
        ("decompose grey.png --overwrite --skip-existing", 2, "either"),
        ("denoise grey.png --model surface", 1, "needs a noise model"),
        ("denoise grey.png --sigma nan", 2, "not a number"),
        ("train", 2, "IMAGES TRUTH"),
        ("train empty empty", 1, "empty"),
        ("train . --marker 0 1", 1, "complex.tif"),
    ],
)
def test_bad_input_gets_one_message(command, grey, monkeypatch, arguments, status, message):
    monkeypatch.chdir(grey.parent)
    (grey.parent / "empty").mkdir()
    (grey.parent / "text.png").write_text("not a picture")
    tifffile.imwrite("complex.tif", np.ones((8, 8), complex))
    Image.new("L", (2, 2), 255).save("small.png")
    code, _, errors = command(*arguments.split(), "-o", "out.npz")
    assert code == status
    assert errors.count("Error") == 1
    assert message in errors
    assert not (grey.parent / "out.npz").exists()


def test_a_solve_that_does_not_converge_is_named_and_writes_nothing(command, tmp_path, monkeypatch):
    monkeypatch.setattr(normal_equations, "_ITERATIONS", {"multigrid": 1, "elimination": 1})
    monkeypatch.setattr(normal_equations, "_DIRECT_AT_MOST", 0)
    tifffile.imwrite(tmp_path / "a.tif", np.random.default_rng(0).uniform(1, 9, (60, 70)))
    status, _, errors = command("decompose", tmp_path / "a.tif", "-o", tmp_path / "out")
    assert (status, "a.tif: The reconstruction did not converge" in errors) == (1, True)
    assert not list(tmp_path.glob("out/*"))


def test_without_a_display_the_demo_writes_files_and_replaces_none(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    (tmp_path / "napari-intrinsic-demo").mkdir()
    status, output, errors = command("demo")
    folder = tmp_path / "napari-intrinsic-demo-2"
    assert status == 0
    assert "cannot open" in errors
    assert "photograph_overview.png" in output
    assert layers(folder, "photograph")[1].shape == photograph().shape
    assert (folder / "photograph_overview.png").exists()
    assert command("demo", "-o", folder)[0] == 1


@pytest.fixture
def training_folders(tmp_path):
    for number, pair in enumerate(ni.rendered_pairs(count=3, size=48)):
        ni.write_image(tmp_path / f"images/{number}.tif", pair.image)
        ni.write_image(tmp_path / f"truth/{number}.tif", pair.truth)
    return tmp_path / "images", tmp_path / "truth"


def test_a_trained_model_can_be_used_and_is_not_replaced(command, tmp_path, training_folders, grey):
    model = tmp_path / "models/mine.npz"
    arguments = ["train", *training_folders, "-o", model, "--start", "surface", "--steps", 2]
    status, output, _ = command(*arguments)
    assert status == 0
    assert "Step 2 of 2" in output
    assert command("decompose", grey, "-o", tmp_path, "--model", model)[0] == 0
    record = ni.read_image(tmp_path / "grey_albedo.tif").provenance
    assert record["model_hash"] == ni.load_model(model).digest
    assert "--overwrite" in command(*arguments)[2]


def test_ctrl_c_keeps_the_best_model_so_far(command, tmp_path, training_folders, monkeypatch):
    def say(line):
        if line.startswith("Step 2"):
            raise KeyboardInterrupt

    monkeypatch.setattr("napari_intrinsic.cli.console.say", say)
    options = ["--add-noise", 0.05, "--start", "noise", "--steps", 4, "-o", tmp_path / "m.npz"]
    assert "best model so far" in command("train", training_folders[0], *options)[2]
    assert ni.load_model(tmp_path / "m.npz").task == "noise"
