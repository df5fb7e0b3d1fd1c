"""Exact searches for each point's nearest neighbours outside its own component. Distances are squared."""

from collections.abc import Iterator

import faiss
import numpy as np
from scipy.spatial import KDTree

from sslspark.arrays import Matrix, chunks
from sslspark.graph.search import squared_distances

LISTED = 8

# For each point asked about, some distances in ascending order and whose they are. No point of another component that
# is left out is nearer than the last. A spare entry is infinitely far, and is the point itself.
Lists = tuple[np.ndarray, np.ndarray]


def nearest_outside(points: Matrix, rows: np.ndarray, group: np.ndarray) -> Lists:
    """By comparing the `rows` with every point."""
    distances, others = np.full((len(rows), LISTED), np.inf), np.repeat(rows[:, None], LISTED, axis=1)
    k = min(LISTED, points.shape[0])
    for span in chunks(len(rows), points.shape[0]):
        exact = squared_distances(points[rows[span]], points)
        np.copyto(exact, np.inf, where=group[rows[span], None] == group)
        found = faiss.kmin(exact, k)[1]
        distances[span, :k] = np.where(found < 0, np.inf, np.take_along_axis(exact, found, axis=1))
        others[span, :k] = np.where(found < 0, rows[span, None], found)
    order = np.argsort(distances, axis=1, kind="stable")  # FAISS selects in single precision
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(others, order, axis=1)


def nearest_outside_by_trees(points: np.ndarray, rows: np.ndarray, group: np.ndarray) -> Lists:
    """The nearest alone. A k-d tree takes about log n a query in few dimensions."""
    distances, others = np.full(len(rows), np.inf), rows.copy()
    for asking, targets in _bipartitions(rows, group):
        if len(asking) and len(targets):
            lengths, found = _query(points[targets], points[rows[asking]], 1)
            nearer = lengths**2 < distances[asking]
            distances[asking[nearer]], others[asking[nearer]] = lengths[nearer] ** 2, targets[found[nearer]]
    return distances[:, None], others[:, None]


def nearest_by_tree(points: np.ndarray) -> Lists:
    lengths, found = _query(points, points, np.arange(2, LISTED + 2))
    return lengths**2, np.where(found < len(points), found, np.arange(len(points))[:, None])


def first_outside(lists: Lists, own: np.ndarray, group: np.ndarray) -> Lists:
    """Each list's first entry outside its `own` group; infinitely far if it has none."""
    distances, others = lists
    outside = group[others] != own[:, None]
    first = np.arange(len(own)), outside.argmax(axis=1)
    return np.where(outside[first], distances[first], np.inf), others[first]


def _query(points: np.ndarray, queries: np.ndarray, k: int | np.ndarray) -> Lists:
    # More dimensions prune less, and then larger leaves are cheaper.
    tree = KDTree(points, leafsize=8 + 5 * points.shape[1], balanced_tree=False)
    return tree.query(queries, k, workers=faiss.omp_get_max_threads() if len(queries) > 1_000 else 1)


def _bipartitions(rows: np.ndarray, group: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Places in `rows`, with points outside their groups, until each row has met them all.

    Two different groups differ in some bit of their number, so it takes only a few trees.
    """
    if len(rows) == 0:
        return
    asking = np.unique(group[rows])
    number = np.full(group.max() + 1, -1)
    number[asking] = np.arange(len(asking))
    number = number[group]
    yield np.arange(len(rows)), np.flatnonzero(number < 0)
    members = np.flatnonzero(number >= 0)
    for bit in range((len(asking) - 1).bit_length()):
        for side in (0, 1):
            yield np.flatnonzero(number[rows] >> bit & 1 == side), members[number[members] >> bit & 1 != side]
