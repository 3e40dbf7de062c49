"""Features for a model whose input is already a set of measurements."""

import numpy as np


def unchanged(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Take each observed channel as a feature."""
    return observed
