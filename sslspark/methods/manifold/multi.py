"""A graph that follows each of several crossing manifolds (Goldberg, Zhu, Singh, Xu and Nowak, 2009)."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, hash_uniform
from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.decision.transduction import transduced
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.graph.blocks import Edges, Graph
from sslspark.graph.build import LARGEST_EXPONENT
from sslspark.graph.conversions import weight_matrix
from sslspark.graph.leaves import leaf_neighbours
from sslspark.graph.search import nearest, neighbours_among, suits_exact_search
from sslspark.graph.spectrum import Pieces, SpectrumSettings
from sslspark.methods.base import Method
from sslspark.methods.declarations import ProjectionSettings, require_pair
from sslspark.methods.manifold.shapes import Shapes
from sslspark.methods.propagation.spreading import LabelSpreading
from sslspark.params import declared, integer, number, one_of, param

MOST_GRAPH_ROWS = 20_000
# Mahalanobis neighbours are chosen among this many times as many Euclidean ones.
POOL = 3
PROBES = 200
# A sample is thinned only while it keeps this many neighbourhoods.
FEWEST_NEIGHBOURHOODS = 30
# A denser sample is preferred unless its neighbourhoods fill this many times more dimensions than the flattest.
FLATNESS_SLACK = 1.1
# A neighbourhood that grows this many times more than its dimension explains has reached across a gap.
GROWTH_SLACK = 1.5
# A covariance at a crossing blends the manifolds. Taken again from its own Mahalanobis neighbours, it settles on one.
REFINEMENTS = 2
GAP_PENALTY = 2.0
# A label loses this share of its strength in the time that a walk takes to mix within a manifold.
DECAY_A_MIXING = 0.03
MOST_EIGENVALUES = 64


@declared
class MultiManifold(ProjectionSettings, Method):
    """Label spreading on a graph that tells manifolds apart by their local dimension, direction and density.

    Each row has the covariance of the rows around it. It is joined to its nearest by that covariance's Mahalanobis
    distance, with weight exp(-H^2 / (2 sigma^2)), where H is the Hellinger distance between the two covariances.

    >>> import numpy as np
    >>> t = np.linspace(-1, 1, 200)
    >>> cross = np.r_[np.c_[t, 0 * t], np.c_[0 * t, t]]
    >>> y = np.full(400, -1)
    >>> y[[0, 200]] = 0, 1
    >>> MultiManifold().fit(cross, y).transduction_[[199, 399]].tolist()
    [0, 1]
    """

    helps = "the classes lie on curves or surfaces of few dimensions that cross"
    reports = f"{LabelSpreading.reports} n_vertices"
    distributed = False

    n_neighbors: int = param(48, "Mahalanobis neighbours of each row: enough to reach across a crossing", integer(1))
    n_local: int = param(12, "rows in each local covariance", integer(2))
    rank: int = param(4, "axes kept of each covariance: at least the manifolds' dimension", integer(1))
    smoothing: float = param(0.03, "added to a covariance in every direction, as a share of its largest", number(0))
    sigma: float = param(
        0.2, "the Hellinger weights' width; half the edges' median distance if that is more", number(0)
    )
    sample_size: int | str = param(
        "auto",
        "unlabeled rows in the graph, whose votes label the others; auto thins up to 20,000 until noise "
        "no longer hides the manifolds' shape",
        integer(1),
        one_of("auto"),
    )
    alpha: float | str = param(
        "auto", "how far labels travel; auto is set by the graph's spectrum", number(0, 1), one_of("auto")
    )
    class_shares: Any = class_shares_param()

    def _learn(self, corpus: Corpus) -> Fit:
        with corpus.log.stage("graph"):
            rows = self._vertices(corpus.projected[1])
            edges = corpus.engine.scatter([self._edges(rows, corpus.n_classes, corpus.seed)])
            graph = Graph.link(corpus.engine.scatter([rows.numbers]), edges, average=True)
        alpha = self.alpha
        if isinstance(alpha, str):
            alpha = _alpha(
                weight_matrix(graph, corpus.n_rows)[rows.numbers][:, rows.numbers], corpus.n_classes, corpus.seed
            )
        scores, diagnostics = LabelSpreading(alpha=alpha)._propagate(replace(corpus, graph=graph))
        diagnostics |= Diagnostics(n_edges=graph.n_edges, n_vertices=len(rows))
        return Fit(*transduced(corpus, scores, self.class_shares, adopt=True), diagnostics)

    def _vertices(self, points: Corpus) -> Rows:
        rows = points.sample(MOST_GRAPH_ROWS if isinstance(self.sample_size, str) else self.sample_size)
        require_pair(len(rows))
        if sp.issparse(rows.X):
            raise InputError("local covariances need dense points; for sparse features, set n_components")
        if not isinstance(self.sample_size, str):
            return rows
        # The draws that chose the sample, so that the model's landmarks include every thinner one.
        order = np.argsort(hash_uniform(rows.numbers, points.seed))
        kept = rows.labelled
        kept[order[: self._clearest_size(rows.X[order])]] = True
        return rows[kept]

    def _clearest_size(self, points: np.ndarray) -> int:
        """Halve the sample, so that neighbourhoods outgrow the noise, but stop before they reach across gaps."""
        size, dimensions, limit = len(points), {}, np.inf
        while size == len(points) or size >= FEWEST_NEIGHBOURHOODS * self.n_local:
            lengths, neighbours = nearest(points[:PROBES], points[:size], self.n_local)
            if (length := np.median(lengths[:, -1])) > limit:
                break
            dimensions[size] = np.median(Shapes.of(points, neighbours, self.n_local, self.smoothing).dimensions)
            size, limit = size // 2, GROWTH_SLACK * length * 2 ** (2 / dimensions[size])
        return max(size for size, found in dimensions.items() if found <= FLATNESS_SLACK * min(dimensions.values()))

    def _edges(self, rows: Rows, n_classes: int, seed: int) -> Edges:
        size = len(rows)
        # A locality larger than a class would span several.
        others = max(min(self.n_local, size // n_classes) - 1, 1)
        lengths, pool = _pool(rows.X, min(max(POOL * self.n_neighbors, others), size - 1), seed)
        own = np.arange(size)[:, None]
        pool = np.where(pool < 0, own, pool)
        shapes = Shapes.of(rows.X, np.hstack([own, pool[:, :others]]), self.rank, self.smoothing)
        emptiness = _emptiness(lengths, others, shapes.dimensions)
        order = np.argsort(shapes.mahalanobis(rows.X, pool), axis=1)
        for _ in range(REFINEMENTS):
            local = np.take_along_axis(pool, order[:, :others], axis=1)
            shapes = Shapes.of(rows.X, np.hstack([own, local]), self.rank, self.smoothing)
            order = np.argsort(shapes.mahalanobis(rows.X, pool), axis=1)
        order = order[:, : min(self.n_neighbors, max(1, size // 3))]  # a complete graph would tell nothing
        sources, targets = np.repeat(own, order.shape[1]), np.take_along_axis(pool, order, axis=1).ravel()
        distances = shapes.squared_hellinger(sources, targets)
        # Where no two shapes are alike they say little, and a narrow sigma would shatter the graph.
        exponents = distances / (2 * max(self.sigma**2, float(np.median(distances)) / 4))
        exponents += GAP_PENALTY * np.take_along_axis(emptiness, order, axis=1).ravel()
        weights = np.exp(-np.minimum(exponents, LARGEST_EXPONENT)).astype(np.float32)
        return Edges(rows.numbers[sources], rows.numbers[targets], weights)


def _pool(points: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if suits_exact_search(points, len(points)):
        return neighbours_among(points, count)
    if len(points) > 2 * MOST_GRAPH_ROWS:
        return leaf_neighbours(points, [np.arange(len(points))], count, count, seed)
    # With this many neighbours, comparing all pairs of a sample is quicker than the approximate search.
    lengths, positions = nearest(points, points, count + 1)
    return lengths[:, 1:], positions[:, 1:]


def _emptiness(lengths: np.ndarray, n_local: int, dimensions: np.ndarray) -> np.ndarray:
    """By what share the ball out to each neighbour has more room for each of its rows than the row's own locality.

    Edges are long so as to pass crossings, and this keeps them from bridging gaps as well.
    """
    local = np.maximum(lengths[:, :n_local][:, -1:].astype(np.float64), 1e-20)
    volumes = (lengths / local) ** (dimensions[:, None] / 2)
    return np.maximum(volumes / np.maximum(np.arange(1, lengths.shape[1] + 1) / n_local, 1) - 1, 0)


def _alpha(weights: Matrix, n_classes: int, seed: int) -> float:
    """Labels must travel the length of a manifold, but no further: scores that cross the whole graph are all alike.

    The first eigenvalue beyond those that tell the classes apart is the rate at which a walk mixes within one.
    """
    pieces = Pieces(weights, min(n_classes + 1, MOST_EIGENVALUES), SpectrumSettings(), seed)
    mixing = pieces.spectrum().eigenvalues[-1] * (n_classes + 1) / pieces.count
    return 1 - float(np.clip(DECAY_A_MIXING * mixing, 1e-6, 0.1))
