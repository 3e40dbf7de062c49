import imagecodecs
import numpy as np
import pytest

from napari_intrinsic.training.mit import read_objects


def test_all_sixteen_bits_are_read(tmp_path):
    colour = np.arange(60, dtype=np.uint16).reshape(4, 5, 3)
    files = dict.fromkeys(["diffuse", "reflectance", "light01"], colour)
    files |= dict.fromkeys(["shading", "mask"], colour[..., 0].copy())
    (tmp_path / "cup").mkdir()
    for name, pixels in files.items():
        (tmp_path / "cup" / f"{name}.png").write_bytes(imagecodecs.png_encode(pixels))
    (cup,) = read_objects(tmp_path)
    np.testing.assert_allclose(cup.image * 65535, colour, atol=1e-3)
    assert (cup.name, len(cup.lights), cup.mask.sum()) == ("cup", 1, 19)


def test_a_folder_without_objects_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="diffuse"):
        read_objects(tmp_path)
