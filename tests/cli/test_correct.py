import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from uneven_light import SHAPE, frames, light

import napari_intrinsic as ni
from napari_intrinsic.samples import uneven_cells


@pytest.fixture
def stack(tmp_path):
    stack = np.stack([frames(3), frames(3, light(centre=(-0.4, 0.4)))], axis=1).astype(np.uint16)
    metadata = {"axes": "TCYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.tif", stack, ome=True, metadata=metadata)
    return stack


def test_each_channel_gets_its_own_field_as_in_a_script(command, stack, tmp_path):
    status, said, _ = command("correct", tmp_path / "a.tif", "-o", tmp_path, "--dark", 9, "--png")
    assert status == 0
    assert "One field for each C, pooled over T." in said
    corrected, field = (ni.read_image(tmp_path / f"a_{end}.tif") for end in ("corrected", "field"))
    assert (corrected.axes, field.axes, field.geometry.spacing["X"].size) == ("TCYX", "CYX", 0.5)
    assert_allclose(corrected.data, ni.correct_illumination(stack, axes="TCYX", dark=9), rtol=1e-5)
    assert_allclose(field.data, ni.estimate_illumination(stack, axes="TCYX", dark=9), rtol=1e-5)
    assert field.provenance["model_hash"] == corrected.provenance["model_hash"] is not None
    with Image.open(tmp_path / "a_overview.png") as sheet:
        assert sheet.width > 4 * 480


@pytest.mark.parametrize(("pool", "axes"), [("none", ()), ("tc", (0, 1)), ("C", 1)])
def test_the_user_can_choose_the_axes(command, stack, tmp_path, pool, axes):
    assert command("correct", tmp_path / "a.tif", "-o", tmp_path, "--pool", pool)[0] == 0
    expected = ni.estimate_illumination(stack, pool_axes=axes)
    assert_allclose(tifffile.imread(tmp_path / "a_field.tif"), expected, rtol=1e-5)


def test_an_axis_that_the_file_lacks_is_named(command, stack, tmp_path):
    status, _, errors = command("correct", tmp_path / "a.tif", "-o", tmp_path, "--pool", "Z")
    assert status == 1
    assert "some of TC" in errors


def test_a_saved_field_is_matched_to_other_files_by_its_axes(command, stack, tmp_path):
    command("correct", tmp_path / "a.tif", "-o", tmp_path)
    other = stack[:2].swapaxes(0, 1)
    tifffile.imwrite(tmp_path / "b.tif", other, ome=True, metadata={"axes": "CZYX"})
    tifffile.imwrite(tmp_path / "c.tif", stack[0, 0, :100])
    files = tmp_path / "b.tif", tmp_path / "c.tif"
    status, _, errors = command(
        "correct", *files, "-o", tmp_path, "--field", tmp_path / "a_field.tif"
    )
    expected = other / tifffile.imread(tmp_path / "a_field.tif")[:, None]
    assert_allclose(ni.read_image(tmp_path / "b_corrected.tif").data, expected, rtol=1e-5)
    assert status == 1
    assert "(2, 150, 190)" in errors
    assert "(100, 190)" in errors


def test_a_field_from_a_script_fits_the_channels(command, stack, tmp_path):
    ni.write_image(field := tmp_path / "field.tif", ni.estimate_illumination(stack, axes="TCYX"))
    assert command("correct", tmp_path / "a.tif", "-o", tmp_path, "--field", field)[0] == 0
    corrected = tifffile.imread(tmp_path / "a_corrected.tif")
    assert_allclose(corrected, ni.correct_illumination(stack, axes="TCYX"), rtol=1e-5)


def test_a_folder_of_tiles_can_share_a_field_despite_a_bad_file(command, tmp_path):
    (tiles := tmp_path / "tiles").mkdir()
    for number, tile in enumerate(stack := frames(3).astype(np.uint16)):
        tifffile.imwrite(tiles / f"{number}.tif", tile)
    (tiles / "bad.tif").write_bytes(b"II*\0broken")
    status, _, errors = command("correct", tiles, "-o", tmp_path / "out", "--together")
    assert status == 1
    assert "bad.tif" in errors
    assert tifffile.imread(tmp_path / "out/field.tif").shape == SHAPE
    corrected = tifffile.imread(tmp_path / "out/1_corrected.tif")
    assert_allclose(corrected, ni.correct_illumination(stack, pool_axes=0)[1], rtol=1e-5)


def test_files_of_different_sizes_cannot(command, tmp_path):
    for name, rows in (("a.tif", 100), ("b.tif", 120)):
        tifffile.imwrite(tmp_path / name, frames(1)[0, :rows])
    status, _, errors = command("correct", tmp_path, "-o", tmp_path / "out", "--together")
    assert status == 1
    assert "(100, 190)" in errors
    assert "(120, 190)" in errors


def test_the_camera_offset_is_offered(command, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", uneven_cells())
    said = command("correct", tmp_path / "a.tif", "-o", tmp_path, "--axes", "TYX")[1]
    offered = said.partition("dark level of ")[2].split()[0].rstrip(".")
    assert float(offered) == pytest.approx(100, abs=2)
