import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from napari.layers import Image, Labels
from numpy.testing import assert_allclose, assert_array_equal

import napari_intrinsic as ni
from napari_intrinsic.gui import process_layer, save_layers
from napari_intrinsic.models import resolve


@pytest.mark.parametrize(
    ("shape", "colours"), [((40, 48), 0), ((2, 40, 3), 0), ((3, 40, 48), 0), ((2, 40, 48), 3)]
)
def test_layers_hold_the_functions_arrays_and_trust_rgb(picture, shape, colours):
    image = picture(*shape, colours=colours)
    layers = process_layer(Image(image, rgb=bool(colours)))
    expected = ni.decompose(image, channel_axis=-1 if colours else None)
    for layer, array in zip(
        layers, (expected.shading, expected.albedo, expected.noise), strict=True
    ):
        assert_allclose(layer.data, array, atol=1e-4 * image.max())
    assert [layer.rgb for layer in layers] == [False, bool(colours), bool(colours)]


def test_transparent_pixels_are_masked(picture):
    image = picture(40, 48, colours=4)
    image[:10, :, 3] = 0
    shading, albedo, _ = process_layer(Image(image, rgb=True))
    expected = ni.decompose(image[..., :3], channel_axis=-1, mask=image[..., 3] > 0)
    assert_allclose(shading.data, expected.shading, atol=1e-4)
    assert albedo.data.shape == (40, 48, 3)


def test_a_constant_image_gives_layers():
    shading, _, noise = process_layer(Image(np.full((20, 20), 7, np.uint8)))
    assert_allclose(shading.data, 1)
    assert noise.contrast_limits[0] < 0 < noise.contrast_limits[1]


def test_each_layer_records_how_it_was_made(picture):
    stack = picture(2, 64, 64)
    [clean] = process_layer(Image(stack, name="cells"), "denoise", strength=0.5)
    record = json.loads(json.dumps(clean.metadata["napari_intrinsic"]))
    assert record["version"] == ni.__version__
    assert record["model_hash"] == resolve("noise").digest
    assert record["settings"] == {
        "model": "noise",
        "sigma": None,
        "strength": 0.5,
        "along": "auto",
        "stripes": None,
        "mask": None,
    }
    sigmas = [plane["sigma"] for plane in record["noise_profile"]]
    assert sigmas == pytest.approx([profile.sigma for profile in ni.estimate_noise(stack)])


def test_the_recorded_call_repeats_the_run_whatever_the_names(model, picture):
    source = model.add_image(picture(3, 40, 48), name="it's \"µ\"\\\n'); raise SystemExit #")
    mask = model.add_labels(np.tri(40, 48, 20, int), name="<b>mask</b>")
    layers = process_layer(source, region=np.s_[1, 4:], mask=mask, noise=2.5, dark=10)
    namespace = {"viewer": model}
    exec(layers[0].metadata["napari_intrinsic"]["call"], namespace)
    for layer, again in zip(layers, model.layers[2:], strict=True):
        assert_array_equal(layer.data, again.data)
        assert_array_equal(layer.translate, again.translate)


def test_progress_rises_through_a_stack_and_cancels(picture):
    fractions = []

    def progress(fraction):
        fractions.append(fraction)
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        process_layer(Image(picture(4, 32, 32)), progress=progress)
    assert fractions[-1] <= 0.75


def test_saved_files_keep_record_and_pixel_size_and_overwrite_nothing(picture, tmp_path):
    source = Image(
        picture(2, 32, 32),
        name="../a: b",
        scale=(5, 0.2, 0.2),
        units=("s", "um", "um"),
        axis_labels=("time", "y", "x"),
    )
    layers = process_layer(source)
    first, second = save_layers(layers, tmp_path), save_layers(layers, tmp_path)
    assert (first[0].name, second[0].name) == ("a_b_shading.tif", "a_b_shading_2.tif")
    saved = ni.read_image(first[0])
    assert_array_equal(saved.data, layers[0].data)
    assert saved.provenance == layers[0].metadata["napari_intrinsic"]
    assert saved.axes == "TYX"
    assert saved.geometry.spacing["X"] == (pytest.approx(0.2), "µm")


def test_a_wrong_task_or_layer_is_named():
    with pytest.raises(ValueError, match="decompose, denoise"):
        process_layer(Image(np.ones((8, 8))), "sharpen")
    with pytest.raises(TypeError, match="Image layer, not Labels"):
        process_layer(Labels(np.ones((8, 8), int)))


def test_scripting_needs_no_qt_widgets():
    script = "import sys, napari_intrinsic.gui.scripting; sys.exit('qtpy.QtWidgets' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_example_session_runs(model, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "viewer_session.py"))
    example["session"](model, tmp_path)
    assert [layer.name for layer in model.layers[2:]] == [
        f"coffee {role}" for role in ("shading", "albedo", "noise")
    ]
    assert len(list(tmp_path.glob("*.tif"))) == 3
