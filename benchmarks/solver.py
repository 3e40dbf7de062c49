"""Time ``ni.integrate`` against other solvers, on edge-stopping weights from 0.01 to 1.

Every iterative peer is given the fewest iterations that bring it within 1e-3 of the exact
solution, found beforehand. ``ni.integrate`` has to decide for itself when to stop.
"""

import argparse
import tracemalloc
from functools import partial

import numpy as np
from scipy import fft, sparse
from scipy.sparse.linalg import LinearOperator, cg, spsolve
from timing import best_time, mosaic, print_table

import napari_intrinsic as ni
from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.solver.reconstruct import LeastSquares

BAR = 1e-3


def problem(size):
    """Return noisy differences of photographs, and weights that fall at their edges."""
    differences = np.stack([derivative.respond(mosaic(size) / 255) for derivative in GRADIENT])
    weights = np.exp(-((differences / 0.05) ** 2)).clip(0.01)
    weights[0, :, -1] = weights[1, -1] = 0
    noise = np.random.default_rng(0).standard_normal(differences.shape, np.float32)
    return differences + 0.02 * noise, weights


def system(values, weights, dtype):
    """Assemble the normal equations for a peer."""
    width = values.shape[2]
    across, down = weights.reshape(2, -1).astype(dtype)
    links = [-across[:-1], -across[:-1], -down[:-width], -down[:-width]]
    diagonal = across + down + np.roll(across, 1) + np.roll(down, width)
    right = np.zeros(values.shape[1:], dtype)
    for derivative, weighted in zip(GRADIENT, weights.astype(dtype) * values, strict=True):
        derivative.spread(weighted, right)
    return sparse.diags_array([diagonal, *links], offsets=[0, 1, -1, width, -width]), right.ravel()


def pinned_system(values, weights):
    """Assemble definite equations in float64."""
    matrix, right = system(values, weights, float)
    matrix = matrix.tocsr()
    matrix[0, 0] += 1
    return matrix, right


def cosine_cg(values, weights, iterations, callback=None, dtype=np.float32):
    """Run SciPy's cg with a DCT preconditioner on all cores."""
    matrix, right = system(values, weights, dtype)
    shape = values.shape[1:]
    down, across = ((2 * np.sin(np.pi / 2 * np.arange(n) / n)).astype(dtype) ** 2 for n in shape)
    eigenvalues = down[:, None] + across
    eigenvalues[0, 0] = np.inf

    def precondition(residual):
        spectrum = fft.dctn(residual.reshape(shape), workers=-1)
        spectrum /= eigenvalues
        return fft.idctn(spectrum, workers=-1, overwrite_x=True).ravel()

    inverse = LinearOperator(matrix.shape, precondition, dtype=dtype)
    return cg(matrix, right, rtol=0, maxiter=iterations, M=inverse, callback=callback)[0]


def algebraic_multigrid(values, weights, iterations, callback=None):
    """Run pyamg's classical multigrid under cg."""
    import pyamg

    matrix, right = pinned_system(values, weights)
    inverse = pyamg.ruge_stuben_solver(matrix).aspreconditioner()
    return cg(matrix, right, rtol=0, maxiter=iterations, M=inverse, callback=callback)[0]


def direct(values, weights):
    """Run SuperLU."""
    return spsolve(*pinned_system(values, weights))


def relative_error(image, exact):
    """Return the RMS error, apart from a constant, as a share of the solution's."""
    return float(np.std(image.ravel() - exact.ravel()) / exact.std())


def iterations_needed(peer, exact):
    """Count a peer's iterations until it is within the bar."""
    errors = []

    def stop(image):
        errors.append(relative_error(image, exact))
        if errors[-1] < BAR:
            raise StopIteration

    try:
        peer(1000, stop)
    except StopIteration:
        return len(errors)
    raise RuntimeError(f"A peer got no closer than {min(errors):.1e}.")


def compare(slow_peers):
    """Print the times at 1 MP."""
    values, weights = problem(1024)
    exact = cosine_cg(values, weights, 110, dtype=float)
    dx, dy, wx, wy = values[0, :, :-1], values[1, :-1], weights[0, :, :-1], weights[1, :-1]
    calls = {"ni.integrate": (partial(ni.integrate, dx, dy, (wx, wy)), 7)}
    peers = {
        "cg, DCT, float32": (cosine_cg, 3),
        "cg, DCT, float64": (partial(cosine_cg, dtype=float), 2),
    }
    if "pyamg" in slow_peers:
        peers["pyamg"] = (algebraic_multigrid, 1)
    for name, (solver, repeats) in peers.items():
        peer = partial(solver, values, weights)
        calls[name] = (partial(peer, iterations_needed(peer, exact)), repeats)
    if "spsolve" in slow_peers:
        calls["spsolve"] = (partial(direct, values, weights), 1)
    rows, results = [], []
    for name, (call, repeats) in calls.items():
        seconds = best_time(lambda c=call: results.append(c()), repeats, warm_up=repeats > 3)
        ratio = seconds / rows[0][1] if rows else 1.0
        rows.append((name, seconds, ratio, relative_error(results[-1], exact)))
    print_table(("Solver", "Seconds", "Ratio", "Error"), rows)


def scale(sizes):
    """Print how iterations, time and memory grow."""
    rows = []
    for size in sizes:
        values, weights = problem(size)
        seconds = best_time(lambda v=values, w=weights: LeastSquares(GRADIENT, w).solve(v), 1)
        tracemalloc.start()
        solver = LeastSquares(GRADIENT, weights)
        solver.solve(values)
        peak = tracemalloc.get_traced_memory()[1] // size**2
        tracemalloc.stop()
        rows.append((size, solver.equations.method, solver.equations.iterations, seconds, peak))
    print_table(("Side", "Method", "Iterations", "Seconds", "Bytes a pixel"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=("spsolve", "pyamg"), default=())
    parser.add_argument("--sizes", nargs="*", type=int, default=(128, 512, 1024, 2048, 4096))
    options = parser.parse_args()
    compare(options.peers)
    scale(options.sizes)
