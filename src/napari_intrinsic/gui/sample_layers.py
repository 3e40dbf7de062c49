"""The entries of File ▸ Open Sample."""

from napari.types import LayerData

from napari_intrinsic import samples


def photograph() -> list[LayerData]:
    """Return a colour photograph with relief, shadows and grain."""
    return [(samples.photograph(), {"name": "coffee", "rgb": True}, "image")]


def noisy_photograph() -> list[LayerData]:
    """Return a grey photograph with photon and read noise."""
    return [(samples.noisy_photograph(), {"name": "noisy camera"}, "image")]


def firing_cells() -> list[LayerData]:
    """Return a dim calcium movie."""
    look = {"name": "firing cells", "axis_labels": ("time", "y", "x"), "contrast_limits": (0, 8)}
    return [(samples.firing_cells(), look, "image")]


def uneven_cells() -> list[LayerData]:
    """Return a time lapse of nuclei under a strong vignette."""
    look = {"name": "uneven cells", "axis_labels": ("time", "y", "x")}
    return [(samples.uneven_cells(), look, "image")]


def lit_medal() -> list[LayerData]:
    """Return a stack for photometric stereo. Its values are linear, and shown with a gamma."""
    look = {"name": "medal", "rgb": True, "axis_labels": ("light", "y", "x"), "gamma": 0.7}
    return [(samples.lit_medal()[0], look, "image")]
