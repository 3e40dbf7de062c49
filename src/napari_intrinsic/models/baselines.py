"""Classic methods, written as models so that they run wherever a trained one does.

References
----------
M. F. Tappen, "Learning Continuous Models for Estimating Intrinsic Component Images",
PhD thesis, MIT, 2006, Eq. 3.3.
"""

from collections.abc import Callable, Sequence

import numpy as np

from napari_intrinsic.engine.experts import Mixture, window
from napari_intrinsic.models.model import Model

# Eq. 3.3 fitted to the MIT training objects, for differences of the natural logarithm.
_SLOPE, _OFFSET = 1.02, -0.595
# A gate this steep is a threshold, for differences as fine as a 12-bit image has.
_STEEP = 1e4
_COLOURLESS, _VALUES = 6, (7, 8)


def retinex(slope: float = _SLOPE, offset: float = _OFFSET) -> Model:
    """Give the shading ``1 / (1 + exp(slope · |d| + offset))`` of each difference d of the log."""
    return _edge_classifier("retinex", [[slope, 0, 0, offset]])


def colour_retinex(chroma: float = 0.075, grey: float = 1.0) -> Model:
    """Give the albedo each difference of the log whose chromatic or grey part exceeds a threshold.

    The chromatic part is a length in log RGB. A plane with no colour gets `retinex`.
    """
    only_without_colour = [_SLOPE, 0, _STEEP / 100, _OFFSET - _STEEP / 100]
    thresholds = _STEEP * np.array([[0, 1, 0, -chroma], [1, 0, 0, -grey]])
    return _edge_classifier("colour-retinex", [*thresholds, only_without_colour])


def homomorphic() -> Model:
    """Take the log image's low frequencies as shading."""
    stage = Mixture(
        taps=np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]),
        targets=window([1, 2]),
        filters=np.array([[-1, 1, 0], [-1, 0, 1]]),
        gate=np.zeros((1, 3)),
        experts=np.ones((2, 1)),
        readout=np.eye(2),
        gains=2,
    )
    return _gradient_model("homomorphic", "classic.low_pass", [stage], (1, 2))


def _edge_classifier(name: str, signs_of_albedo: Sequence[Sequence[float]]) -> Model:
    """Build a mixture whose first expert keeps a difference, and whose others drop it.

    Each of the others has a row: its logit's factors of the difference's size, its chromatic
    size and the flag for no colour, and then a constant.
    """
    gate = np.pad(signs_of_albedo, [(1, 0), (1, 0)])
    stages = [
        Mixture(
            taps=window([difference]),
            context=window([difference + 1, difference + 2, _COLOURLESS]),
            targets=window([value]),
            gate=gate,
            experts=np.eye(1, len(gate)),
            readout=np.ones((1, 1)),
            gains=1,
        )
        for difference, value in zip((0, 3), _VALUES, strict=True)
    ]
    return _gradient_model(name, "classic.edges", stages, _VALUES)


def _gradient_model(
    name: str, features: str, stages: Sequence[Mixture], values: tuple[int, int]
) -> Model:
    return Model(
        task="surface",
        features=features,
        stages=tuple(stages),
        constraints=("dx", "dy"),
        values=values,
        info={"name": name},
    )


BASELINES: dict[str, Callable[[], Model]] = {
    "retinex": retinex,
    "colour-retinex": colour_retinex,
    "homomorphic": homomorphic,
}
"""The classic methods that users pick by name."""
