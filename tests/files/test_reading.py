from contextlib import suppress

import imagecodecs
import numpy as np
import pytest
import tifffile
from huge_files import WRITERS
from PIL import Image, ImageOps

from napari_intrinsic.files import Step, open_images, read_image, read_images, read_mask
from napari_intrinsic.files.tiff_pages import Pages
from napari_intrinsic.stacks import tiling


def picture(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def tiff(folder, data, **options):
    tifffile.imwrite(folder / "image.tif", data, **options)
    return folder / "image.tif"


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (5, 7, 4)])
def test_png_keeps_all_sixteen_bits_whatever_its_extension(tmp_path, shape):
    data = picture(*shape, dtype=np.uint16)
    (tmp_path / "a.jpg").write_bytes(imagecodecs.png_encode(data))
    file = read_image(tmp_path / "a.jpg")
    np.testing.assert_array_equal(file.data, data, strict=True)
    assert file.channel_axis == (None if len(shape) == 2 else -1)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_grey_with_alpha_is_masked_where_transparent(tmp_path, name):
    data = np.dstack([picture(5, 7), picture(5, 7) % 3])
    Image.fromarray(data).save(tmp_path / name)
    file = read_image(tmp_path / name)
    assert file.axes == "YX"
    np.testing.assert_array_equal(file.data.data, data[..., 0])
    np.testing.assert_array_equal(file.data.mask, data[..., 1] == 0)


@pytest.mark.parametrize("mode", ["P", "CMYK", "RGB"])
@pytest.mark.parametrize("name", ["a.tif", "a.bmp", "a.jpg", "a.png"])
def test_colour_spaces_give_what_pillow_shows(tmp_path, name, mode):
    if (name, mode) in [("a.bmp", "CMYK"), ("a.png", "CMYK"), ("a.jpg", "P")]:
        mode = "L"
    Image.fromarray(picture(9, 8, 4), "CMYK").convert("RGB").convert(mode).save(tmp_path / name)
    with Image.open(tmp_path / name) as shown:
        expected = np.array(shown.convert("L" if mode == "L" else "RGB"))
    np.testing.assert_allclose(read_image(tmp_path / name).data, expected, atol=1)


def test_black_ink_darkens_every_colour(tmp_path):
    inks = np.array([[[0, 255, 51, 0], [0, 255, 51, 102]]], np.uint8)
    data = read_image(tiff(tmp_path, inks, photometric="separated")).data
    assert data.tolist() == [[[255, 0, 204], [153, 0, 122]]]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_pictures_are_turned_upright(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(picture(8, 16, 3)).save(tmp_path / name, exif=exif, dpi=(100, 200))
    with Image.open(tmp_path / name) as shown:
        expected = np.array(ImageOps.exif_transpose(shown))
    file = read_image(tmp_path / name)
    np.testing.assert_array_equal(file.data, expected)
    assert file.geometry.spacing["Y" if orientation > 4 else "X"].size == pytest.approx(0.01, 1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw", "predictor": True},
        {"compression": "zstd", "tile": (16, 16)},
        {"bigtiff": True, "byteorder": ">"},
        {"planarconfig": "separate"},
    ],
)
def test_tiff_layouts_give_one_picture(tmp_path, options):
    data = picture(2, 20, 35, 3, dtype=np.uint16)
    stored = np.moveaxis(data, -1, 1) if "planarconfig" in options else data
    file = read_image(tiff(tmp_path, stored, photometric="rgb", **options))
    np.testing.assert_array_equal(file.data, data, strict=True)
    assert file.axes == "QYXS"


def test_min_is_white_is_inverted_within_its_bit_depth(tmp_path):
    data = picture(4, 8, dtype=np.uint16) >> 4
    path = tiff(tmp_path, data, photometric="miniswhite", bitspersample=12)
    np.testing.assert_array_equal(read_image(path).data, 4095 - data)


def test_samples_beyond_rgb_and_alpha_are_left_out_with_a_note(tmp_path):
    data, extras = picture(4, 5, 6), ["unspecified", "unassalpha", "unspecified"]
    file = read_image(
        tiff(tmp_path, data, photometric="rgb", planarconfig="contig", extrasamples=extras)
    )
    np.testing.assert_array_equal(file.data, data[..., [0, 1, 2, 4]])
    assert "2 of its 6 samples" in file.notes[0]


def test_the_bands_of_a_grey_tiff_are_channels(tmp_path):
    data = picture(4, 6, 5)
    file = read_image(tiff(tmp_path, data, photometric="minisblack", planarconfig="contig"))
    np.testing.assert_array_equal(file.data, np.moveaxis(data, -1, 0))
    assert file.axes == "CYX"


def test_an_imagej_lookup_table_is_not_colour_but_indexed_colour_is(tmp_path):
    data, green = picture(4, 6), np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    file = read_image(tiff(tmp_path, data, imagej=True, colormap=green))
    np.testing.assert_array_equal(file.data, data)
    indexed = picture(3, 256, dtype=np.uint16)
    file = read_image(tiff(tmp_path, data, imagej=True, colormap=indexed))
    np.testing.assert_array_equal(file.data, indexed.T[data])


@pytest.mark.parametrize("truncate", [False, True])
def test_a_hyperstack_is_read_plane_by_plane_with_its_geometry(tmp_path, truncate):
    data = picture(3, 2, 4, 5, 6, dtype=np.uint16)
    metadata = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 2.5, "finterval": 30}
    path = tiff(
        tmp_path, data, imagej=True, truncate=truncate, resolution=(4, 2), metadata=metadata
    )
    with open_images(path) as (file,):
        np.testing.assert_array_equal(file.data[2, 0, 3], data[2, 0, 3])
    assert (file.axes, file.stack_shape, file.plane_shape) == ("TZCYX", (3, 2, 4), (5, 6))
    assert file.geometry.spacing == {
        "T": Step(30, "s"),
        "Z": Step(2.5, "µm"),
        "Y": Step(0.5, "µm"),
        "X": Step(0.25, "µm"),
    }


def test_each_series_is_read_but_not_pyramid_levels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        writer.write(picture(32, 32), subifds=1, metadata={"PhysicalSizeX": 2})
        writer.write(picture(16, 16), subfiletype=1)
        writer.write(picture(2, 8, 9), metadata={"axes": "ZYX", "PhysicalSizeX": 3})
    files = read_images(tmp_path / "a.ome.tif")
    assert [file.data.shape for file in files] == [(32, 32), (2, 8, 9)]
    assert [file.geometry.spacing["X"].size for file in files] == [2, 3]
    with pytest.raises(ValueError, match="2 series"):
        read_image(tmp_path / "a.ome.tif")


def test_a_mask_is_what_is_neither_black_nor_transparent(tmp_path):
    pixels = np.array([[[0, 0, 0, 255], [0, 9, 0, 255], [9, 9, 9, 0]]], np.uint8)
    Image.fromarray(pixels).save(tmp_path / "mask.png")
    assert read_mask(tmp_path / "mask.png").tolist() == [[False, True, False]]


@pytest.fixture(params=["png", "jpg", "plain", "shaped", "imagej", "one-page", "ome", "zlib"])
def good_file(request, tmp_path):
    if request.param in ("png", "jpg"):
        Image.fromarray(picture(40, 50, 3)).save(path := tmp_path / f"image.{request.param}")
        return path
    options = {
        "plain": {"metadata": None},
        "imagej": {"imagej": True},
        "one-page": {"imagej": True, "truncate": True},
        "ome": {"ome": True},
        "zlib": {"compression": "zlib", "metadata": None},
    }
    return tiff(tmp_path, picture(5, 40, 50), **options.get(request.param, {}))


def test_a_file_cut_anywhere_is_refused_by_name(good_file):
    content = good_file.read_bytes()
    for length in [0, 3, 7, *np.linspace(20, len(content) - 200, 25).astype(int)]:
        good_file.write_bytes(content[:length])
        with pytest.raises(OSError, match=f"Cannot read .*{good_file.name}"):
            read_images(good_file)


def test_random_damage_gives_an_image_or_an_os_error(good_file):
    content, rng = np.frombuffer(good_file.read_bytes(), np.uint8), np.random.default_rng(0)
    readable = 0
    for _ in range(20):
        damaged = content.copy()
        damaged[rng.integers(4, 400, 2)] = rng.integers(0, 256, 2)
        good_file.write_bytes(damaged.tobytes())
        with suppress(OSError):
            readable += all(file.data.ndim == len(file.axes) for file in read_images(good_file))
    assert readable < 20


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(".npz")])
def test_a_tiny_file_that_declares_a_huge_image_is_refused(tmp_path, name):
    WRITERS[name](tmp_path / name)
    with pytest.raises(
        OSError, match=r"too big|limit is" if "zarr" in name else "declares|cut short"
    ):
        read_image(tmp_path / name)


def test_missing_and_foreign_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        read_image(tmp_path / "absent.png")
    (tmp_path / "text.png").write_text("not a picture")
    with pytest.raises(OSError, match=r"text\.png: it is not PNG"):
        read_image(tmp_path / "text.png")
    with pytest.raises(OSError, match="CIELAB"):
        read_image(tiff(tmp_path, picture(4, 4, 3), photometric="cielab"))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "layout",
    [
        {"byteorder": ">"},
        {"compression": "zlib", "rowsperstrip": 7},
        {"compression": "zlib", "tile": (16, 16), "planarconfig": "separate"},
        {"truncate": True},
    ],
)
def test_a_window_of_a_large_page_is_that_of_the_whole(tmp_path, monkeypatch, layout, orientation):
    stored = np.random.default_rng(0).integers(0, 999, (2, 40, 50, 3), np.uint16)
    stored = np.moveaxis(stored, -1, 1) if "planarconfig" in layout else stored
    tags = [("Orientation", "H", 1, orientation, False)]
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extratags=tags, **layout)
    whole = read_image(tmp_path / "a.tif").data
    monkeypatch.setattr(tiling, "LARGEST_WHOLE", 100)
    monkeypatch.delattr(Pages, "_decode")
    with open_images(tmp_path / "a.tif") as [image]:
        np.testing.assert_array_equal(image.data[1, 5:22, 30:, :], whole[1, 5:22, 30:])
