"""A few rows searched exactly, to size the cells' overlap and to measure a search's recall."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sslspark.arrays import squared_norms
from sslspark.data.dataset import Vectors
from sslspark.engine import Blocks
from sslspark.graph.cells import Cells
from sslspark.graph.search import ROUNDING, nearest

PROBE_COUNT = 300
WIDEST_OVERLAP = 24

Found = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Probes:
    numbers: np.ndarray
    kth_distance: np.ndarray  # a true neighbour is no further than this
    # For each probe and true neighbour, and for each width of overlap, the margin at which they first meet.
    margins: np.ndarray

    @classmethod
    def search(cls, points: Blocks[Vectors], probes: Vectors, k: int, cells: Cells) -> "Probes":
        found = points.map(_search_block, probes=probes, k=k, cells=cells).reduce(partial(_nearest_of, k))
        kth_distance = found[0][:, -1] * 1.001 + ROUNDING * squared_norms(probes.X)
        own = cells.candidates(probes, WIDEST_OVERLAP)
        return cls(probes.numbers, kth_distance, _meeting_margins(own, found[1:]))

    def overlap(self, coverage: float) -> tuple[int, float]:
        """The clusters to consider, and the margin, that put this share of true neighbours in a common part."""
        # Some width to spare lets the margin pick out the rows that are near a boundary.
        width = self.width((1 + coverage) / 2)
        margins = np.sort(self.margins[:, width - 1])
        return width, float(margins[int(min(coverage, np.isfinite(margins).mean()) * (len(margins) - 1))])

    def width(self, coverage: float) -> int:
        """The fewest clusters for each row that do so without any margin."""
        met = np.isfinite(self.margins).mean(axis=0)
        return min(int(np.searchsorted(met, coverage)) + 1, len(met))

    def hits(self, numbers: np.ndarray, distances: np.ndarray) -> int:
        """How many of the probes' neighbours among these rows' are true ones. Ties count."""
        _, probes, rows = np.intersect1d(self.numbers, numbers, assume_unique=True, return_indices=True)
        return int((distances[rows] <= self.kth_distance[probes, None]).sum())


def _search_block(rows: Vectors, probes: Vectors, k: int, cells: Cells) -> Found:
    distances, positions = nearest(probes.X, rows.X, k + 1)
    distances[rows.numbers[positions] == probes.numbers[:, None]] = np.inf
    candidates = cells.candidates(rows[positions.ravel()], WIDEST_OVERLAP)
    return _nearest_of(k, (distances, *(part.reshape(*positions.shape, part.shape[1]) for part in candidates)))


def _nearest_of(k: int, *results: Found) -> Found:
    joined = [np.concatenate(parts, axis=1) for parts in zip(*results, strict=True)]
    order = np.argsort(joined[0], axis=1, kind="stable")[:, :k]
    return tuple(part[np.arange(len(order))[:, None], order] for part in joined)


def _meeting_margins(probes: Found, neighbours: Found) -> np.ndarray:
    (own_cells, own_ratios), (cells, ratios) = probes, neighbours
    together = own_cells[:, None, :, None] == cells[:, :, None, :]
    needed = np.where(together, np.maximum(own_ratios[:, None, :, None], ratios[:, :, None, :]), np.inf)
    needed = np.minimum.accumulate(np.minimum.accumulate(needed, axis=2), axis=3)
    return np.diagonal(needed, axis1=2, axis2=3).reshape(-1, cells.shape[2])
