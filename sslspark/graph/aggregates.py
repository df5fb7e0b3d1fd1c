"""Connected groups of strongly joined vertices, which make a coarse copy of a graph."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sslspark.arrays import Matrix, hash_uniform, largest_columns, membership, reciprocal


def aggregate(weights: Matrix, volumes: np.ndarray, most: int) -> np.ndarray:
    """Each vertex's group, below `most`; or -1 in the smallest pieces of a graph that has more than that.

    In each round every group joins the neighbour that is most devoted to it, which keeps their sizes even.
    """
    groups = np.arange(len(volumes))
    while np.count_nonzero(np.diff(weights.indptr)) > most:
        count, merged = connected_components(_favourites(weights, volumes), directed=False)
        members = membership(merged, count).T.tocsr()
        # Renaming the columns leaves repeats in a row, which the product adds up.
        weights = members @ sp.csr_matrix((weights.data, merged[weights.indices], weights.indptr), (len(merged), count))
        weights.data[weights.indices == np.repeat(np.arange(count), np.diff(weights.indptr))] = 0
        weights.eliminate_zeros()
        groups, volumes = merged[groups], np.bincount(merged, volumes)
    largest = np.argsort(-volumes, kind="stable")[:most]
    names = np.full(len(volumes), -1)
    names[largest] = np.arange(len(largest))
    return names[groups]


def _favourites(weights: Matrix, volumes: np.ndarray) -> Matrix:
    # Among equals all would choose the same way, and one group would swallow the graph.
    volumes = volumes * (1 + 0.1 * hash_uniform(np.arange(len(volumes)), 0))
    devotion = weights.data * reciprocal(volumes.astype(np.float32))[weights.indices]
    favourites = largest_columns(sp.csr_matrix((devotion, weights.indices, weights.indptr), weights.shape))
    return membership(favourites, len(volumes))
