"""Shading, albedo and noise from an image.

The public names, listed in ``__init__.pyi``, load on first use. None of them
imports napari or Qt.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
