"""The graph energy of a function that is linear in some features."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, groups, spans, stack_rows, to_dense
from sslspark.data.dataset import Dataset, Vectors
from sslspark.engine import Blocks
from sslspark.features.maps import FeatureMap
from sslspark.graph.blocks import Graph, GraphBlock

# The values of this many functions at a block's vertices take up to half a gigabyte.
COLUMNS_AT_ONCE = 1024


@dataclass(frozen=True)
class Energy:
    """w' M w is the mean of (f_i - f_j)^2 over the edges, by weight, for f = features @ w: M = Phi' L Phi / |W|."""

    graph: Graph
    points: Blocks[Matrix]  # aligned with the graph's blocks, in the features' space
    features: FeatureMap
    total_weight: float
    formed: dict[int, np.ndarray] = field(default_factory=dict)  # M, which every fold needs

    @classmethod
    def of(cls, dataset: Dataset, graph: Graph, features: FeatureMap) -> "Energy":
        requests = graph.blocks.map(_request, graph.blocks.indices(), starts=dataset.starts)
        replies = dataset.blocks.map(_reply, requests.exchange(dataset.blocks.count), features=features)
        points = replies.exchange(graph.blocks.count).map(_in_order).keep()
        return cls(graph, points, features, graph.blocks.map(lambda block: block.degrees.sum()).sum() / 2 or 1.0)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """M @ weights, in one exchange."""
        basis = self.features.basis
        with self.graph.engine.scope():
            folded = np.dot(basis, weights).astype(np.float32)
            values = self.points.map(_values, features=self.features, weights=folded).keep(lazily=True)
            pulls = self.graph.blocks.map(_laplacian, values, self.graph.multiply(values))
            total = self.points.map(_pulled_back, pulls, features=self.features).sum()
        return np.dot(basis.T, total) / self.total_weight

    def matrix(self, width: int) -> np.ndarray:
        if width not in self.formed:
            identity = np.eye(width, dtype=np.float32)
            matrix = np.hstack([self.times(identity[:, columns]) for columns in spans(width, COLUMNS_AT_ONCE)])
            self.formed[width] = (matrix + matrix.T) / 2
        return self.formed[width]

    def diagonal_bound(self) -> np.ndarray:
        """About M's diagonal, for linear features: what it would be if neighbours had none in common."""
        squares = self.graph.blocks.map(_weighted_squares, self.points, features=self.features).sum()
        return squares * self.features.basis**2 / self.total_weight


def _request(block: GraphBlock, index: int, starts: np.ndarray) -> Iterator[tuple[int, tuple[int, np.ndarray]]]:
    numbers = block.numbers
    return ((home, (index, numbers[own])) for home, own in groups(np.searchsorted(starts, numbers, side="right") - 1))


def _reply(rows: Vectors, requests: list[tuple[int, np.ndarray]], features: FeatureMap) -> Iterator[tuple[int, Matrix]]:
    points, _ = features.projection.transform(rows.X)
    return ((asker, points[np.searchsorted(rows.numbers, numbers)]) for asker, numbers in requests)


def _in_order(replies: list[Matrix]) -> Matrix:
    """Replies come in the order of their senders, and so of their rows, which is a graph block's own."""
    return stack_rows(replies) if replies else np.empty((0, 0), np.float32)


def _values(points: Matrix, features: FeatureMap, weights: np.ndarray) -> np.ndarray:
    parts = (to_dense(features.expand(points[span]) @ weights) for span in features.chunks(points, weights.shape[1]))
    return np.concatenate([weights[:0], *parts])


def _laplacian(block: GraphBlock, values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    return values * block.degrees.astype(values.dtype)[:, None] - neighbours


def _pulled_back(points: Matrix, pulls: np.ndarray, features: FeatureMap) -> np.ndarray | int:
    chunks = features.chunks(points, pulls.shape[1])
    return sum((features.expand(points[span]).T @ pulls[span]).astype(np.float64) for span in chunks)


def _weighted_squares(block: GraphBlock, points: Matrix, features: FeatureMap) -> np.ndarray | int:
    if len(block) == 0:
        return 0
    expanded = features.expand(points)
    return block.degrees @ (expanded.power(2) if sp.issparse(expanded) else expanded**2)
