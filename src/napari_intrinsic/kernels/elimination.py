"""Approximate Gaussian elimination on a graph (Kyng and Sachdeva, 2016).

Removing a node joins all its neighbours to each other. A random tree with the same
expectation stands in for that clique, so the graph never grows.
"""

import numpy as np

from napari_intrinsic.kernels.driver import serial


@serial
def eliminate(
    first: int,
    stop: int,
    heads: np.ndarray,
    following: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    factor: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Eliminate nodes in order. Return the one reached: short of `stop` if `factor` is full.

    Each edge is in the linked list (`heads`, `following`) of its earlier node. The last
    node is the ground. `places` starts at -1.
    """
    columns, neighbours, shares, pivots = factor
    for node in range(first, stop):
        begin = end = columns[node]
        if begin + len(heads) > len(shares):
            return node
        edge, total = heads[node], 0.0
        while edge >= 0:
            other = ends[edge]
            if places[other] < begin:
                places[other], neighbours[end], shares[end] = end, other, 0.0
                end += 1
            shares[places[other]] += weights[edge]
            total += weights[edge]
            edge = following[edge]
        for index in range(begin + 1, end):
            other, share = neighbours[index], shares[index]
            while index > begin and shares[index - 1] > share:
                neighbours[index], shares[index] = neighbours[index - 1], shares[index - 1]
                index -= 1
            neighbours[index], shares[index] = other, share
        edge, remaining = heads[node], total
        for index in range(begin, end - 1):
            remaining -= shares[index]
            # A hash of the position: the same graph always gives the same factor.
            mixed = (index * 2654435761) & 0x7FFFFFFF
            draw = remaining * (((mixed ^ (mixed >> 15)) * 1103515245) & 0x7FFFFFFF) / 2.0**31
            partner = end - 1
            while partner > index + 1 and draw > shares[partner]:
                draw -= shares[partner]
                partner -= 1
            earlier = min(neighbours[index], neighbours[partner])
            ends[edge] = max(neighbours[index], neighbours[partner])
            weights[edge] = shares[index] * remaining / total
            spare = following[edge]
            following[edge], heads[earlier] = heads[earlier], edge
            edge = spare
        for index in range(begin, end):
            shares[index] /= total
        columns[node + 1], pivots[node] = end, 1 / total if total > 0 else 0.0
    return stop


@serial
def substitute(
    factor: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray], values: np.ndarray
) -> None:
    """Solve with the factor, in place."""
    columns, neighbours, shares, pivots = factor
    for node in range(len(pivots)):
        for index in range(columns[node], columns[node + 1]):
            values[neighbours[index]] += shares[index] * values[node]
    values[-1] = 0
    for node in range(len(pivots) - 1, -1, -1):
        total = values[node] * pivots[node]
        for index in range(columns[node], columns[node + 1]):
            total += shares[index] * values[neighbours[index]]
        values[node] = total
