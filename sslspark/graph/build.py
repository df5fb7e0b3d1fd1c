"""From points to a weighted graph: which rows are joined, and how strongly."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sslspark.arrays import spans, stack_rows
from sslspark.data.dataset import Dataset, Vectors, sampled
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.graph.blocks import Edges, Graph
from sslspark.graph.keys import make_keys
from sslspark.graph.neighbours import Neighbours, find_neighbours
from sslspark.graph.search import DISTANCES_AT_ONCE, TREE_DIMENSIONS, nearest, squared_distances
from sslspark.log import RunLog
from sslspark.params import declared, integer, number, one_of, param

MOST_ROWS = {"radius": 50_000, "full": 5_000}
MOST_EDGES = MOST_ROWS["full"] ** 2
# A weight falls to exp(-DECAY) at the distance of the k-th neighbour.
DECAY = 4.0
# No edge underflows to nothing, which would cut an outlier off.
LARGEST_EXPONENT = 60.0


class Links(NamedTuple):
    """Directed edges from the vertices `keys`, before weighting. Distances are squared."""

    keys: np.ndarray
    kth_distance: np.ndarray  # each vertex's distance to its k-th neighbour
    counts: np.ndarray  # each vertex's edges
    targets: np.ndarray
    distances: np.ndarray


@declared
class GraphSettings:
    """The parameters of every method that builds a graph.

    Neither the projection nor the graph depends on the labels, so a saved graph serves a later run with more.
    """

    kernel: str = param(
        "knn",
        "which rows are joined: nearest neighbours, those within a radius, or all",
        one_of("knn", *MOST_ROWS),
    )
    n_neighbors: int | str = param(
        "auto",
        "neighbours of each row, which also set the default bandwidth and radius; auto is 15, "
        "or 10 for over 50,000 rows in over 10 dimensions, where the search takes most of the time",
        integer(1),
        one_of("auto"),
    )
    metric: str = param(
        "auto",
        "auto is cosine for sparse features with over 1,024 columns, and Euclidean otherwise",
        one_of("auto", "euclidean", "cosine"),
    )
    weights: str = param(
        "self-tuning",
        "exp(-4 d^2 / d_k^2) with each row's own k-th neighbour distance, exp(-gamma d^2), or 1",
        one_of("self-tuning", "gaussian", "unweighted"),
    )
    gamma: float | None = param(
        None, "for Gaussian weights; None takes 4 / d_k^2 of a typical row", number(0), one_of(None)
    )
    radius: float | None = param(
        None, "for the radius graph; None gives nine rows in ten their n_neighbors", number(0), one_of(None)
    )
    n_components: int | str | None = param(
        "auto",
        "principal components to search in: auto keeps 80% of the variance, in 32 to 128; None keeps the features",
        integer(1),
        one_of("auto", None),
    )
    min_recall: float = param(0.9, "search harder while the estimated recall is below this", number(0, 1, closed=True))

    def _check_graph(self, n_rows: int) -> None:
        if self.gamma is not None and self.weights != "gaussian":
            raise InputError("gamma has no effect unless weights='gaussian'")
        if self.radius is not None and self.kernel != "radius":
            raise InputError("radius has no effect unless kernel='radius'")
        if n_rows > MOST_ROWS.get(self.kernel, np.inf):
            raise InputError(
                f"kernel={self.kernel!r} compares all pairs and takes at most {MOST_ROWS[self.kernel]:,} rows, "
                f"not {n_rows:,}; kernel='knn' scales"
            )

    def _k(self, points: Dataset, n_classes: int = 1) -> int:
        if not isinstance(self.n_neighbors, str):
            return self.n_neighbors
        return 10 if points.n_rows > 50_000 and points.n_features > TREE_DIMENSIONS else 15


def build_graph(points: Dataset, settings: GraphSettings, k: int, unit: float, log: RunLog) -> Graph:
    """`unit` is the projection's, in which the points are measured."""
    recall = gamma = None
    with points.engine.scope() as results:
        if settings.kernel == "knn":
            neighbours, recall = find_neighbours(points, k, settings.min_recall, log)
            links = neighbours.map(neighbour_links)
        else:
            links = _pair_links(points, settings, k, unit)
        if settings.weights == "gaussian":
            gamma = settings.gamma * unit**2 if settings.gamma else DECAY / _typical_kth_distance(links)
        edges = links.map(weigh, weights=settings.weights, gamma=gamma)
        graph = Graph.link(links.map(lambda part: part.keys), edges, average=settings.weights == "self-tuning")
        results.append(graph.blocks)
    return replace(graph, recall=recall)


def _pair_links(points: Dataset, settings: GraphSettings, k: int, unit: float) -> Blocks[Links]:
    everyone, limit = Vectors.stack(points.blocks.collect()), np.inf
    if settings.kernel == "radius":
        sample = sampled(everyone, 500 / max(len(everyone), 1), points.seed)
        kth_distance = nearest(sample.X, everyone.X, k + 1)[0][:, -1]
        limit = (settings.radius / unit) ** 2 if settings.radius else float(np.quantile(kth_distance, 0.9))
        if (squared_distances(sample.X, everyone.X) <= limit).mean() * len(everyone) ** 2 > MOST_EDGES:
            raise InputError(f"this radius gives over {MOST_EDGES:,} edges; lower it, or use kernel='knn'")
    keys = make_keys(np.searchsorted(points.starts, everyone.numbers, side="right") - 1, everyone.numbers)
    return points.blocks.map(_links_within, everyone=everyone, keys=keys, k=k, limit=limit).keep()


def neighbour_links(neighbours: Neighbours) -> Links:
    found = neighbours.others >= 0
    counts = found.sum(axis=1)
    kth_distance = neighbours.distances[np.arange(len(counts)), counts - 1]
    return Links(neighbours.keys, kth_distance, counts, neighbours.others[found], neighbours.distances[found])


def _links_within(rows: Vectors, everyone: Vectors, keys: np.ndarray, k: int, limit: float) -> Links:
    parts = [(keys[:0], keys[:0], np.empty(0, np.float32))]
    for span in spans(len(rows), DISTANCES_AT_ONCE // len(everyone)):
        distances = squared_distances(rows.X[span], everyone.X)
        joined = distances <= limit
        parts.append((joined.sum(axis=1), keys[np.nonzero(joined)[1]], distances[joined].astype(np.float32)))
    kth_distance = nearest(rows.X, everyone.X, k + 1)[0][:, -1]
    own_keys = keys[np.searchsorted(everyone.numbers, rows.numbers)]
    return Links(own_keys, kth_distance, *map(stack_rows, zip(*parts, strict=True)))


def _typical_kth_distance(links: Blocks[Links]) -> float:
    """The geometric mean, which outliers hardly move, over the rows that are not among copies."""
    distances = links.map(lambda part: part.kth_distance[(part.kth_distance > 0) & np.isfinite(part.kth_distance)])
    total, count = distances.map(lambda kth_distance: (np.log(kth_distance).sum(dtype=float), len(kth_distance))).sum()
    return float(np.exp(total / max(count, 1)))


def weigh(links: Links, weights: str, gamma: float | None) -> Edges:
    sources = np.repeat(links.keys, links.counts)
    if weights == "unweighted":
        return Edges(sources, links.targets, np.ones(len(sources), np.float32))
    # Among copies both the distance and the kth_distance are zero, and the weight is 1.
    rates = gamma or np.repeat(DECAY / np.maximum(links.kth_distance, np.float32(1e-20)), links.counts)
    return Edges(sources, links.targets, np.exp(-np.minimum(links.distances * rates, LARGEST_EXPONENT)))
