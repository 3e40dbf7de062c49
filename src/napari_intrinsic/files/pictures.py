"""Read PNG, JPEG and BMP."""

import logging
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image
from PIL import BmpImagePlugin, ExifTags, JpegImagePlugin, PngImagePlugin

from napari_intrinsic.errors import InputError
from napari_intrinsic.files import samples
from napari_intrinsic.files.image import Geometry, ImageFile
from napari_intrinsic.files.units import spacing_from
from napari_intrinsic.stacks.memory import require_memory

# PIL.Image.open would refuse a 200 MP photograph as a decompression bomb.
DECODERS: dict[bytes, Callable[[Path], PIL.Image.Image]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
}

# Deflate shrinks by 1032 at most, and a pixel takes at least a bit. JPEG shrinks less.
_MOST_PIXELS_A_BYTE = 1032 * 8

# libpng says this of every interlaced file, and decodes it correctly.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace" not in record.getMessage())


def read_picture(path: Path, signature: bytes) -> ImageFile:
    """Read a file that starts with one of the signatures in `DECODERS`."""
    with DECODERS[signature](path) as header:
        width, height = header.size
        size = path.stat().st_size
        if width * height > _MOST_PIXELS_A_BYTE * size:
            raise InputError(f"it declares {height} × {width} pixels, but has only {size} bytes")
        require_memory(16 * width * height, f"A picture of {height} × {width} pixels", "Crop it.")
        # Without the first test, Pillow would decode a whole PNG in search of the tag.
        orientation = (
            header.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in header.info else 1
        )
        stored = _decode(path, header)
        across, down = header.info.get("dpi", (0, 0))
        animated = getattr(header, "n_frames", 1) > 1
    spacing = spacing_from(X=(1 / across, "in"), Y=(1 / down, "in")) if across and down else {}
    data = samples.picture(samples.upright(np.atleast_3d(stored), orientation))
    geometry = samples.upright_geometry(Geometry("YXS"[: data.ndim], spacing), orientation)
    return ImageFile(data, geometry, ("Only the first frame is read.",) * animated)


def _decode(path: Path, header: PIL.Image.Image) -> np.ndarray:
    if header.format == "PNG":
        # Pillow keeps only 8 bits of 16-bit colour.
        return imagecodecs.png_decode(path.read_bytes())
    return np.array(header.convert("L" if header.mode in ("1", "L") else "RGB"))
