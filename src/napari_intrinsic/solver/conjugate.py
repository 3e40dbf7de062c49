"""SciPy's conjugate gradients, stopped on the error rather than the residual.

A residual says little here: across weak links, 1e-4 of it can hide 2% of error. The
preconditioned residual is close to the error itself, so that is what is watched.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from napari_intrinsic.progress import report
from napari_intrinsic.solver.components import Components

Operator = Callable[[np.ndarray], np.ndarray]

# No single pixel may be off by more than this many tolerances, so thin parts count too.
_WORST_PIXEL = 15
# A solve that takes more iterations than this has slow modes that its rate does not show.
_BRISK = 30


class _Finished(Exception):  # noqa: N818 - not an error
    """Leaves SciPy's loop, which has no other way to stop on our own rule."""


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    components: Components,
    right: np.ndarray,
    start: np.ndarray | None,
    *,
    tolerance: float,
    limit: int,
) -> tuple[np.ndarray, int, bool]:
    """Solve to a relative RMS error, and return the solution, the iterations and success.

    The free constants of the components count neither as error nor towards the solution's size.
    """
    sizes: list[float] = []
    solution = start
    converged, scale, done, extent = False, 0.0, 0.0, 0.0

    def watched(residual: np.ndarray) -> np.ndarray:
        nonlocal converged, extent
        correction = precondition(residual)
        sizes.append(components.spread(correction))
        if not 0 < sizes[-1] < np.inf:
            converged = sizes[-1] == 0
            raise _Finished
        # Only near the end can it matter. By then `multiply` may have reused the buffer.
        extent = np.ptp(correction) if sizes[-1] <= tolerance * scale or not scale else np.inf
        return correction

    def check(current: np.ndarray) -> None:
        nonlocal solution, converged, scale, done
        solution = current
        # An early iterate may be far larger than the solution, so measure again near the end.
        if len(sizes) % 8 == 1 or sizes[-1] <= tolerance * scale:
            scale = components.size(current)
        # Slow convergence means that the preconditioner underrates some of the error.
        back = min(len(sizes) - 1, 4)
        rate = min((sizes[-1] / sizes[-1 - back]) ** (1 / back), 0.9) if back else 0.9
        allowed = tolerance * scale / max(1.5, 1.5 * rate / (1 - rate) ** 2)
        allowed /= min(max(len(sizes) / _BRISK, 1) ** 5, 30)
        done = min(1, max(done, np.log(sizes[-1] / (scale or 1)) / np.log(tolerance / 100)))
        report(done)
        if sizes[-1] <= allowed:
            worst = extent / 2 * np.sqrt(right.size)
            if worst <= _WORST_PIXEL * tolerance * scale:
                converged = True
                raise _Finished

    shape = (right.size, right.size)
    matrix, inverse = (LinearOperator(shape, f, dtype=right.dtype) for f in (multiply, watched))
    with suppress(_Finished), np.errstate(all="ignore"):
        cg(matrix, right, start, rtol=0, maxiter=limit, M=inverse, callback=check)
    return np.zeros_like(right) if solution is None else solution, len(sizes), converged
