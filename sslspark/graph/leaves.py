"""Approximate neighbours from small, overlapping leaves, whose rows are all compared in one matrix product.

The idea is PiPNN's (Rubel et al., 2026). Each point joins the leaves of its few nearest leaders, and keeps the best
neighbours that it meets in any of them.
"""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import faiss
import numpy as np

from sslspark.arrays import groups, spans, squared_norms
from sslspark.graph.leaders import Leaders
from sslspark.graph.search import CACHED_DISTANCES, smallest
from sslspark.solvers.kmeans import kmeans

# A leaf's distances stay in the processor's cache.
LEAF_ROWS, LEAF_ROWS_A_NEIGHBOUR = 384, 24
LEAVES_A_ROW = 2
SAMPLE_ROWS_PER_LEADER, LLOYD_ROUNDS = 20, 2
# A leaf this many times the usual size is a heap of copies, and any part of it answers as well as the whole.
LONGEST_LEAF = 4


def leaf_neighbours(
    points: np.ndarray, parts: Iterable[np.ndarray], k: int, offers: int, seed: int, wanted: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """As `neighbours_among`, between points that share one of the `parts`. Only the `wanted` ones get a list.

    Each leaf `offers` a point this many neighbours.
    """
    points, rng = np.ascontiguousarray(points, np.float32), np.random.default_rng(seed)
    distances, positions = np.full((len(points), k), np.inf, np.float32), np.full((len(points), k), -1, np.int32)
    for members in parts:
        asking = np.ones(len(members), bool) if wanted is None else wanted[members]
        if asking.any():
            gaps, others = _search_part(points[members], asking, offers, rng)
            rows, others = members[asking], np.append(members, [-1]).astype(np.int32)[others]
            pooled = np.hstack([distances[rows], gaps]), np.hstack([positions[rows], others])
            distances[rows], positions[rows] = _best_distinct(*pooled, k)
    return _measured(points, positions.astype(np.int64))


def _search_part(X: np.ndarray, asking: np.ndarray, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each row that is asking, the k nearest in each of its leaves."""
    X -= np.median(X[:: len(X) // 15 + 1], axis=0)
    norms, leaves = squared_norms(X), _leaves(X, max(LEAF_ROWS, LEAF_ROWS_A_NEIGHBOUR * k), rng)
    # The extra column makes the product add each point's norm.
    left, right = np.column_stack([X * -2, np.ones(len(X), np.float32)]), np.column_stack([X, norms])
    gaps, others = np.full((leaves.size, k), np.inf, np.float32), np.full((leaves.size, k), -1, np.int32)
    for entries in _bounded(leaves.ravel(), LONGEST_LEAF * max(LEAF_ROWS, LEAF_ROWS_A_NEIGHBOUR * k)):
        rows = entries // leaves.shape[1]
        askers, candidates, count = np.flatnonzero(asking[rows]), right[rows].T, min(k, len(rows) - 1)
        for span in spans(len(askers), CACHED_DISTANCES // len(rows)):
            own = askers[span]
            products = left[rows[own]] @ candidates
            products[np.arange(len(own)), own] = np.inf
            gaps[entries[own], :count], found = smallest(products, count)
            others[entries[own], :count] = rows[found]
    return gaps.reshape(len(X), -1)[asking] + norms[asking, None], others.reshape(len(X), -1)[asking]


def _leaves(X: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's leaves, which have about this size."""
    if len(X) <= (LEAVES_A_ROW + 1) * size:
        return np.zeros((len(X), 1), np.int32)
    count = LEAVES_A_ROW * len(X) // size
    sample = X[rng.choice(len(X), SAMPLE_ROWS_PER_LEADER * count, replace=False)]
    centres = kmeans(sample, count, int(rng.integers(2**31)), LLOYD_ROUNDS, spread=False)
    return Leaders.balanced(centres, sample, LEAVES_A_ROW).cheapest(X, LEAVES_A_ROW)[1]


def _bounded(leaves: np.ndarray, most: int) -> Iterator[np.ndarray]:
    for leaf, entries in groups(leaves):
        # Each leaf cuts a heap elsewhere, so that its parts are joined.
        turned = np.roll(entries, leaf * most // 7) if len(entries) > most else entries
        yield from np.array_split(turned, -(-len(entries) // most))


def _best_distinct(distances: np.ndarray, positions: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """As one integer, a position and its distance sort together, and repeats come side by side."""
    pairs = np.sort(positions.astype(np.int64) << 32 | distances.view(np.uint32), axis=1)
    positions, distances = (pairs >> 32).astype(np.int32), pairs.astype(np.uint32).view(np.float32)
    distances[:, 1:][positions[:, 1:] == positions[:, :-1]] = np.inf
    distances, chosen = smallest(distances, k)
    return distances, np.where(np.isfinite(distances), np.take_along_axis(positions, chosen, 1), -1)


def _measured(points: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In the order of their exact distances, since those from products drown in rounding among near copies."""
    distances, (n_points, k) = np.empty(positions.shape, np.float32), positions.shape
    cast(Any, faiss).fvec_L2sqr_by_idx(
        *map(faiss.swig_ptr, (distances, points, points, positions)), points.shape[1], n_points, k
    )
    distances[positions < 0] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(distances, order, 1), np.take_along_axis(positions, order, 1)
