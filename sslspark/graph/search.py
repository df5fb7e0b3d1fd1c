"""Nearest neighbours among points that are in memory. Distances are squared and Euclidean."""

import faiss
import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from sslspark.arrays import Matrix, spans, squared_norms, to_dense

# Where exact search stops being the cheaper one: by rows, and for a k-d tree by dimensions.
EXACT_ROWS = 8_000
TREE_DIMENSIONS, TREE_FILLED_DIMENSIONS = 10, 5
TREE_MOST_COPIES = 200
DISTANCES_AT_ONCE, CACHED_DISTANCES = 1 << 21, 1 << 18
# Up to this many, and this many values in all, passes of argmin select faster than a heap.
MOST_PASSES, MOST_PASSED = 16, 1 << 14
# Single-precision distances are off by about this share of a point's squared norm.
ROUNDING = 2e-6
LARGEST = np.finfo(np.float32).max / 2


def squared_distances(queries: Matrix, points: Matrix) -> np.ndarray:
    """All pairs, in double precision."""
    queries, points = queries.astype(np.float64, copy=False), points.astype(np.float64, copy=False)
    distances = squared_norms(queries)[:, None] + squared_norms(points) - 2 * to_dense(queries @ points.T)
    return np.maximum(distances, 0, out=distances)


def smallest(values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k smallest values, in order, and their columns. It may overwrite the values."""
    n_rows, width = values.shape
    if k > MOST_PASSES or (k > 1 and k * width > MOST_PASSED):
        return faiss.kmin(values, k)
    values = np.ascontiguousarray(values, np.float32)
    found, columns = np.empty((k, n_rows), np.float32), np.empty((k, n_rows), np.int64)
    flat, starts = values.ravel(), np.arange(n_rows) * width
    for rank in range(k):
        places = starts + values.argmin(axis=1, out=columns[rank])
        found[rank], flat[places] = flat[places], np.inf
    return found.T, columns.T


def nearest(queries: Matrix, points: Matrix, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Exact search: the distances and positions of each query's k nearest points, nearest first.

    NumPy multiplies, because the BLAS inside FAISS's wheel is several times slower.
    """
    n_queries, k = queries.shape[0], min(k, points.shape[0])
    distances, positions = np.empty((n_queries, k), np.float32), np.empty((n_queries, k), np.int64)
    if k == 0:
        return distances, positions
    query_norms, point_norms = squared_norms(queries), squared_norms(points)
    # The extra column makes the product add each point's norm.
    if sp.issparse(points):
        left = sp.hstack([queries * -2, np.ones((n_queries, 1), np.float32)], format="csr")
        right = sp.hstack([points, point_norms[:, None]]).T.tocsr()
    else:
        left = np.column_stack([queries * -2, np.ones(n_queries, np.float32)])
        right = np.column_stack([points, point_norms]).T
    few = k * points.shape[0] <= MOST_PASSED and not sp.issparse(points)
    step = max(32, (CACHED_DISTANCES if few else DISTANCES_AT_ONCE) // points.shape[0])
    for span in spans(n_queries, step):
        distances[span], positions[span] = smallest(to_dense(left[span] @ right), k)
    distances += query_norms[:, None]
    # Close neighbours far from the origin drown in rounding, and are searched again.
    drowned = np.flatnonzero(~(distances[:, -1] >= 100 * ROUNDING * query_norms) | (distances[:, -1] >= LARGEST))
    for span in spans(len(drowned) if k > 1 else 0, step):
        again = drowned[span]
        exact = np.minimum(squared_distances(queries[again], points), LARGEST)
        distances[again], positions[again] = faiss.kmin(exact, k)
    return np.maximum(distances, 0, out=distances), positions


def suits_exact_search(sample: Matrix, n_points: float) -> bool:
    """Whether `neighbours_among` is quick for this many points like the sample's."""
    return sp.issparse(sample) or n_points <= EXACT_ROWS or _suits_tree(sample, n_points / len(sample))


def neighbours_among(points: Matrix, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's k nearest others, exactly. A missing neighbour has position -1 and an infinite distance."""
    if points.shape[0] > max(k, 500) and _suits_tree(points):
        lengths, positions = KDTree(points, 32, balanced_tree=False).query(
            points, k + 1, workers=faiss.omp_get_max_threads()
        )
        distances, positions = _without_self((lengths**2).astype(np.float32), positions)
    else:
        distances, positions = _without_self(*nearest(points, points, k + 1))
    missing = ((0, 0), (0, k - positions.shape[1]))
    distances, positions = np.pad(distances, missing), np.pad(positions, missing, constant_values=-1)
    return np.where(positions < 0, np.inf, np.maximum(distances, 0)), positions


def _suits_tree(points: Matrix, scale: float = 1) -> bool:
    """They may be a sample of `scale` times as many."""
    if sp.issparse(points) or points.shape[1] > TREE_DIMENSIONS:
        return False
    # A tree cannot split copies of one point, and would compare each with all the others.
    shadows = points @ np.sqrt(np.arange(2.0, points.shape[1] + 2))
    if np.unique(shadows, return_counts=True)[1].max() - 1 > TREE_MOST_COPIES / scale:
        return False
    return points.shape[1] <= TREE_FILLED_DIMENSIONS or _filled_dimensions(points) <= TREE_FILLED_DIMENSIONS


def _filled_dimensions(points: np.ndarray) -> float:
    """In d dimensions, four times the neighbours lie within 4^(1/d) times the distance."""
    distances = nearest(points[:: len(points) // 64 + 1], points, 41)[0] + 1e-30
    return 2 * np.log(4) / max(float(np.median(np.log(distances[:, -1] / distances[:, distances.shape[1] // 4]))), 1e-9)


def _without_self(distances: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_points, width = positions.shape
    if n_points == 0:
        return distances, positions
    dropped = positions == np.arange(n_points)[:, None]
    dropped[~dropped.any(axis=1), -1] = True  # among copies, a point may not have found itself
    return distances[~dropped].reshape(n_points, width - 1), positions[~dropped].reshape(n_points, width - 1)
