import numpy as np

from napari_intrinsic.solver.elimination import Elimination
from napari_intrinsic.solver.grid import framed_zeros, graph_matrix, inside
from napari_intrinsic.solver.multigrid import Multigrid


def random_graph(shape):
    graph = framed_zeros((3, *shape), np.float32)
    links = inside(graph)
    links[1:] = 10 ** np.random.default_rng(0).uniform(-2, 0, (2, *shape))
    links[1, :, -1] = links[2, -1] = 0
    links[0, 0, 0] = 1
    return graph


def dense(operator, graph):
    pixels = inside(np.arange(graph[0].size).reshape(graph.shape[1:])).ravel()
    units = np.eye(graph[0].size, dtype=np.float32)[pixels]
    return np.array([operator(unit)[pixels] for unit in units])


def test_the_cycle_is_a_symmetric_near_inverse_of_the_sparse_matrix():
    graph = random_graph((13, 18))
    multigrid, matrix = Multigrid(graph), dense(graph_matrix(graph).dot, graph)
    np.testing.assert_allclose(dense(multigrid.multiply, graph), matrix, atol=1e-6)
    cycle = dense(multigrid.cycle, graph)
    np.testing.assert_allclose(cycle, cycle.T, atol=1e-3)
    spectrum = np.linalg.eigvals(cycle @ matrix).real
    assert 0.3 < spectrum.min() < spectrum.max() < 1.01


def test_elimination_is_exact_on_a_chain():
    graph = random_graph((1, 40))
    product = dense(Elimination(graph, None).solve, graph) @ dense(graph_matrix(graph).dot, graph)
    np.testing.assert_allclose(product, np.eye(40), atol=1e-8)
