"""Minimum cuts on SciPy's maximum flow: between two sides, and between many by expansion moves."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from sslspark.arrays import Matrix

# SciPy's capacities are 32-bit integers, and an edge's residual can reach twice its capacity.
LARGEST_CAPACITY = 2**30 - 1
# Settling vertices one by one goes on while a round settles at least this share of those left.
WORTHWHILE = 0.02
# Every sweep costs the same, and the last several would move only a handful of vertices.
FEW_MOVED = 1e-3


def minimum_cut(weights: Matrix, costs: np.ndarray) -> np.ndarray:
    """The booleans x that minimise costs @ x + the weight of the edges whose ends differ in x."""
    chosen, unsettled = np.zeros(len(costs), bool), np.ones(len(costs), bool)
    costs, pulls = costs.astype(np.float64), weights @ np.ones(len(costs))
    # A vertex whose cost outweighs all its edges needs no flow, and settling it may settle its neighbours.
    while left := np.count_nonzero(unsettled):
        settled = np.flatnonzero(unsettled & (np.abs(costs) >= pulls))
        if len(settled) < WORTHWHILE * left:
            chosen[unsettled] = _source_side(weights[unsettled][:, unsettled], costs[unsettled])
            break
        chosen[settled], unsettled[settled], edges = costs[settled] < 0, False, weights[settled].T
        costs += edges @ np.where(chosen[settled], -1.0, 1.0)
        pulls -= edges @ np.ones(len(settled))
    return chosen


def expand_classes(
    weights: Matrix, rewards: Matrix, start: np.ndarray, free: np.ndarray, progress: Callable[[str], None]
) -> tuple[np.ndarray, list[float]]:
    """Labels that lower the cut's weight less the sum of rewards[i, label of i], and that energy after each sweep.

    A move lets any set of `free` vertices join one class, and finds the best such set exactly. The result is a
    global minimum for two classes. For more, sweeps end when one moves under a thousandth of the vertices.
    """
    labels, degrees = start.copy(), weights @ np.ones(len(start))
    earned = np.asarray(rewards[np.arange(len(labels)), np.maximum(labels, 0)], float).ravel()
    rewards = rewards.tocsc()
    energies, n_classes, idle, moves = [], rewards.shape[1], 0, 0
    before = labels.copy()
    while idle < n_classes:
        label = moves % n_classes
        if label == 0:
            if moves and np.mean(labels != before) < FEW_MOVED:
                break
            before = labels.copy()
            energies.append(cut_weight(weights, labels) - earned.sum())
            progress(f"sweep {len(energies)} of expansion moves")
        offered = rewards[:, [label]].toarray().ravel()
        movable = np.flatnonzero(free & (labels != label) & (earned - offered < degrees))
        joining = _best_move(weights, labels, label, movable, (earned - offered)[movable])
        labels[joining], earned[joining] = label, offered[joining]
        idle, moves = 1 if len(joining) else idle + 1, moves + 1
    return labels, [*energies, cut_weight(weights, labels) - earned.sum()]


def cut_weight(weights: Matrix, labels: np.ndarray) -> float:
    crossing = np.repeat(labels, np.diff(weights.indptr)) != labels[weights.indices]
    return float(weights.data[crossing].sum(dtype=np.float64)) / 2


def _best_move(weights: Matrix, labels: np.ndarray, label: int, movable: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Those of the `movable` vertices that are best moved to `label`, at these `costs` beside the cut's."""
    size, edges = len(movable), weights[movable]
    places = np.full(len(labels), -1, edges.indices.dtype)
    places[movable] = np.arange(size)
    own, theirs = np.repeat(labels[movable], np.diff(edges.indptr)), labels[edges.indices]
    alike, inside = own == theirs, places[edges.indices] >= 0
    # An edge to a vertex that stays put is mended or cut by the move. One between two classes that may both
    # move is mended if both do: -w x y = w (|x - y| - x - y) / 2.
    change = np.where(inside, np.where(alike, 0, -0.5), alike.astype(np.float32) - (theirs == label))
    costs = costs + sp.csr_matrix((edges.data * change, edges.indices, edges.indptr), edges.shape) @ np.ones(
        len(labels)
    )
    starts = np.append(0, np.cumsum(inside))[edges.indptr]
    coupling = (edges.data * (1 + change))[inside]
    between = sp.csr_matrix((coupling, places[edges.indices[inside]], starts), (size, size))
    chosen = minimum_cut(between, costs)
    # Capacities are rounded, so only a true gain is taken: otherwise moves could go round in circles.
    gain = -costs[chosen].sum() - cut_weight(between, chosen)
    return movable[chosen & (gain > 1e-12 * np.abs(costs[chosen]).sum())]


def _source_side(weights: Matrix, costs: np.ndarray) -> np.ndarray:
    size = len(costs)
    source, sink = size, size + 1
    edges, vertices, drawn = weights.tocoo(), np.arange(size), costs < 0
    capacities = np.concatenate([edges.data, np.abs(costs)])
    tails = np.concatenate([edges.row, np.where(drawn, source, vertices)]).astype(np.int32)
    heads = np.concatenate([edges.col, np.where(drawn, vertices, sink)]).astype(np.int32)
    capacities = np.ceil(capacities / (capacities.max() or 1) * LARGEST_CAPACITY).astype(np.int32)
    network = sp.csr_matrix((capacities, (tails, heads)), (size + 2, size + 2))
    residual = network - maximum_flow(network, source, sink).flow
    return np.isin(vertices, breadth_first_order(residual > 0, source, return_predecessors=False))
