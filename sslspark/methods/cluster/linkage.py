"""Hierarchical clustering, cut by a count or by the labels."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import AgglomerativeClustering

from sslspark.methods.cluster.constraints import adjacency
from sslspark.scores import UNLABELED

LINKAGES = ("single", "complete", "average", "ward")
MIXED = -2


def linked_clusters(points: np.ndarray, y: np.ndarray, linkage: str, count: int | None) -> np.ndarray:
    """Each point's cluster. Without a `count`, the clusters are the largest subtrees whose labels agree."""
    size = len(points)
    if size < 2:
        return np.zeros(size, int)
    merges = AgglomerativeClustering(1, linkage=linkage, compute_full_tree=True).fit(points).children_
    if count is None:
        labels = y.tolist()
        for left, right in merges.tolist():
            held = {labels[left], labels[right]} - {UNLABELED}
            labels.append(MIXED if len(held) > 1 else max(held, default=UNLABELED))
        made = np.flatnonzero(np.array(labels[size:]) != MIXED)
    else:
        made = np.arange(max(size - count, 0))
    branches = np.column_stack([merges[made].ravel(), np.repeat(size + made, 2)])
    return connected_components(adjacency(branches, 2 * size), directed=False)[1][:size]
