"""The napari plugin: its widgets, and the calls that do the same from a script.

``layers`` turns layers into arrays and back, and ``actions`` holds what each widget
computes; neither needs Qt. ``widgets`` are put together from ``parts``.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
