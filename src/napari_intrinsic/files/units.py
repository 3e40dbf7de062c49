"""The names that the formats give to units. Inside the package a unit is its OME symbol."""

import math
from typing import Any

from napari_intrinsic.files.image import Step

ZARR_NAMES = {
    "Å": "angstrom",
    "pm": "picometer",
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
    "km": "kilometer",
    "in": "inch",
    "ns": "nanosecond",
    "µs": "microsecond",
    "ms": "millisecond",
    "s": "second",
    "min": "minute",
    "h": "hour",
    "d": "day",
}
IMAGEJ_NAMES = {"µm": "um", "in": "inch", "s": "sec", "": "pixel"}

_SYMBOLS = {
    **{name: symbol for names in (ZARR_NAMES, IMAGEJ_NAMES) for symbol, name in names.items()},
    **dict.fromkeys(["micron", "microns", "\N{GREEK SMALL LETTER MU}m"], "µm"),
    "\N{ANGSTROM SIGN}": "Å",
    "pixels": "",
}


def spacing_from(**declared: tuple[Any, str | None]) -> dict[str, Step]:
    """Turn each axis's declared size and unit into a `Step`, dropping those that say nothing."""
    found = {
        axis: Step(float(size), _SYMBOLS.get(unit or "", unit or ""))
        for axis, (size, unit) in declared.items()
        if size is not None
    }
    return {
        axis: step for axis, step in found.items() if 0 < step.size < math.inf and step != (1, "")
    }
