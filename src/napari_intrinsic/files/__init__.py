"""Read images as a viewer shows them, and write results that keep their axes and pixel size.

The names, listed in ``__init__.pyi``, load on first use, since the codecs are slow to import.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
