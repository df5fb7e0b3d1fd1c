"""Approximate nearest neighbours of new rows, from an inverted file over dense points."""

import math
from typing import Any

import faiss
import numpy as np

from sslspark.arrays import groups
from sslspark.graph.search import nearest
from sslspark.solvers.kmeans import kmeans

LISTS_PROBED = 10
SAMPLE_ROWS_PER_LIST, LLOYD_ROUNDS = 30, 4
# A list this many times the usual length is a heap of copies, and a sample of it answers as well as the whole.
LONGEST_LIST = 16


class PointIndex:
    """A query's answer does not depend on which other queries come with it."""

    def __init__(self, points: np.ndarray) -> None:
        count = 2 * math.isqrt(len(points))
        sample = points[:: max(1, len(points) // (SAMPLE_ROWS_PER_LIST * count))]
        self._centres = kmeans(sample, count, 0, LLOYD_ROUNDS, spread=False)
        self._lists: Any = faiss.IndexIVFFlat(faiss.IndexFlatL2(points.shape[1]), points.shape[1], len(self._centres))
        self._lists.is_trained, self._lists.nprobe = True, min(LISTS_PROBED, len(self._centres))
        homes = nearest(points, self._centres, 1)[1].ravel()
        longest = LONGEST_LIST * len(points) // count
        kept = np.concatenate([members[:: len(members) // longest + 1] for _, members in groups(homes)])
        parts: tuple[np.ndarray, ...] = (
            np.ascontiguousarray(points[kept], np.float32),
            kept.astype(np.int64),
            homes[kept],
        )
        self._lists.add_core(len(kept), *map(faiss.swig_ptr, parts))

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """As `search.nearest`. Where the lists hold too few points, the closest is repeated."""
        gaps, lists = nearest(queries, self._centres, self._lists.nprobe)
        # Queries that read the same lists come one after another, and find them in the cache.
        order = np.argsort(lists[:, 0], kind="stable")
        distances, positions = np.empty((len(order), k), np.float32), np.empty((len(order), k), np.int64)
        distances[order], positions[order] = self._lists.search_preassigned(
            queries[order], k, lists[order], gaps[order]
        )
        missing = positions < 0
        positions = np.where(missing, np.maximum(positions[:, :1], 0), positions)
        return np.where(missing, distances[:, :1], distances), positions
