"""The API, dask, the command and the widgets give the same numbers, for stacks and for slides."""

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose
from uneven_light import cells, frames, light

import napari_intrinsic as ni

WIDGETS = {"decompose": "Decompose", "denoise": "Denoise", "correct": "Correct illumination"}


def through_api(task, image, **options):
    if task == "denoise":
        return {"denoised": ni.denoise(image, **options)}
    if task == "decompose":
        layers = ni.decompose(image, **options)
        return {name: getattr(layers, name) for name in ("shading", "albedo", "noise")}
    field = ni.estimate_illumination(image, **options)
    return {"corrected": ni.correct_illumination(image, **options), "field": field}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert_allclose(found[name], array, rtol=1e-5, atol=1e-5 * np.abs(array).max(), strict=True)


def written(folder, kind="tif"):
    return {path.stem[2:]: ni.read_image(path).data for path in folder.glob(f"a_*.{kind}")}


def shown(widget):
    return {layer.metadata["napari_intrinsic"]["layer"]: layer.data for layer in widget.results}


@pytest.mark.parametrize("task", WIDGETS)
def test_a_hyperstack(task, command, model, open_widget, press, tmp_path):
    lights = [light((48, 56), centre) for centre in ((0.2, -0.3), (-0.4, 0.4))]
    scenes = np.reshape([cells(seed, (48, 56)) for seed in range(12)], (2, 3, 2, 48, 56))
    stack = np.random.default_rng(0).poisson(scenes * lights).astype(np.uint16)
    expected = through_api(task, stack, axes="TZCYX")
    lazy = through_api(task, da.from_array(stack, (1, 2, 2, 30, 30)), axes="TZCYX")
    assert_same(*da.compute(lazy), expected)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    assert command(task, tmp_path / "a.tif", "-o", tmp_path)[0] == 0
    assert_same(written(tmp_path), expected)
    model.add_image(stack, axis_labels=tuple("tzcyx"))
    press(widget := open_widget(WIDGETS[task]), "Run")
    assert_same(shown(widget), expected)


@pytest.mark.parametrize("shape", [(4,), (2, 3), (3, 5), (9, 2)])
def test_unnamed_axes_follow_one_rule_and_a_guess_is_said(
    shape, command, model, open_widget, press, tmp_path, caplog
):
    count = np.prod(shape)
    dyes = [light(centre=(0.3, -0.4 + 0.2 * (n % shape[-1]))) for n in range(count)]
    stack = (frames(count, 1) * dyes).reshape(*shape, 150, 190).astype(np.uint16)
    expected = through_api("correct", stack)
    assert expected["field"].shape == (*(size for size in shape if size < 9), 150, 190)
    assert "may be channels" in caplog.text
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack")
    assert "may be channels" in command("correct", tmp_path / "a.tif", "-o", tmp_path)[2]
    assert_same(written(tmp_path), expected)
    model.add_image(stack)
    press(widget := open_widget("Correct illumination"), "Run")
    assert_same(shown(widget), expected)
    assert "may be channels" in widget.status.value


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("task", WIDGETS)
def test_a_slide_in_tiles_equals_the_whole_plane(
    task, colour, small_tiles, command, model, open_widget, press, tmp_path
):
    shape = (330, 420)
    scene = (cells(0, shape) * light(shape))[..., None] * [1, 0.7, 0.5]
    slide = np.random.default_rng(0).poisson(scene if colour else scene[..., 0]).astype(np.uint16)
    slide[[50, 200], [60, 300]] = 0
    mask = (np.hypot(*np.indices(shape) - 20) > 90).astype(np.uint8)
    options = {"model": "illumination"} if task == "decompose" else {}
    arguments = ["--model", "illumination"] * bool(options) + ["--mask", tmp_path / "mask.tif"]
    options |= {"mask": mask, "channel_axis": -1 if colour else None}
    expected = through_api(task, slide, **options)
    small_tiles()
    assert_same(through_api(task, slide, **options), expected)
    assert_same(*da.compute(through_api(task, da.from_array(slide, 128), **options)), expected)
    stored = zarr.create_array(tmp_path / "a.zarr", data=slide, chunks=(100, 100, 3)[: slide.ndim])
    tifffile.imwrite(tmp_path / "a.tif", slide, tile=(64, 64), compression="zlib")
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    for source, kind in (("a.zarr", "tif"), ("a.tif", "zarr")):
        out = tmp_path / kind
        assert (
            command(task, tmp_path / source, "-o", out, "--format", kind, "--png", *arguments)[0]
            == 0
        )
        assert_same(written(out, kind), expected)
    model.add_image(stored, rgb=colour)
    labels, widget = model.add_labels(mask), open_widget(WIDGETS[task])
    widget.mask.value = labels
    if task == "decompose":
        widget.model.choice.value = "illumination"
    press(widget, "Run")
    assert_same(shown(widget), expected)


def test_this_plane_leaves_the_stacks_result(model, open_widget, press):
    model.add_image(frames(3), name="a")
    press(widget := open_widget("Denoise"), "Run")
    whole = model.layers["a denoised"].data.copy()
    widget.planes.value, widget.strength.value = "plane", 0.5
    for plane in (0, 2, 2):
        model.dims.set_point(0, plane)
        press(widget, "Run")
    assert_allclose(model.layers["a denoised"].data, whole)
    assert [layer.name[10:] for layer in model.layers[1:]] == ["", " (plane 0)", " (plane 2)"]


def test_a_field_that_is_chosen_as_the_flat_field_stays(model, open_widget, press):
    model.add_image(frames(3), name="a", axis_labels=tuple("tyx"))
    press(widget := open_widget("Correct illumination"), "Run")
    field, before = widget.results[0], widget.results[1].data.copy()
    widget.field.value = field
    press(widget, "Run")
    assert [layer.name for layer in model.layers] == ["a", "a field", "a corrected"]
    assert widget.field.value is field
    assert_allclose(model.layers["a corrected"].data, before, rtol=1e-5)
