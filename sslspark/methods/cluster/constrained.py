"""k-means under must-link and cannot-link pairs, with the labels as seeds and as constraints."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from sslspark.arrays import Matrix, chunks, squared_norms, to_dense
from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Evidence, Fit, Model
from sslspark.decision.novelty import novelty_beyond, squared_radius_of
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.features.projection import WILD, Projection
from sslspark.graph.search import squared_distances
from sslspark.methods.base import Method
from sslspark.methods.cluster.constraints import Constraints, pairs_param
from sslspark.methods.cluster.lloyd import Lloyd
from sslspark.methods.declarations import ProjectionSettings
from sslspark.methods.fit import FEATURES
from sslspark.params import check_parameters, declared, integer, number, one_of, param
from sslspark.scores import UNLABELED
from sslspark.solvers.losses import softmax
from sslspark.supervision.arrays import encode_labels
from sslspark.supervision.targets import Supervision

SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class NearestCentre(Model):
    """The first centres are the classes'. A row nearest to any other has no label."""

    projection: Projection
    centres: Matrix
    n_classes: int
    variance: float  # of a cluster's rows along the line to another centre
    squared_radius: float

    def chunks(self, X: Matrix) -> list[slice]:
        return chunks(X.shape[0], max(self.centres.shape[0], 32))

    def evidence(self, X: Matrix, *clusters: Any, precision: type = np.float64) -> Evidence:
        """With the rows' `clusters`, each row's own one wins even if it is not the nearest."""
        points, placed = self.projection.transform(X)
        closeness = 2 * to_dense(points.astype(np.float64) @ self.centres.T) - squared_norms(self.centres)
        values = softmax(closeness / (2 * self.variance))
        own = clusters[0] if clusters else np.where(placed, values.argmax(axis=1), UNLABELED)
        values[~placed] = 0
        moved = np.flatnonzero(((values.argmax(axis=1) != own) | ~placed) & (own != UNLABELED))
        values[moved, own[moved]] += 1.01
        novelty = novelty_beyond(self.squared_radius, squared_norms(points), (own >= 0) & (own < self.n_classes))
        return Evidence(values[:, : self.n_classes], novelty)


@declared
class ConstrainedKMeans(ProjectionSettings, Method):
    """Lowers the squared distances to the centres, over assignments in which every constraint holds.

    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> ConstrainedKMeans(cannot_link=[(0, 2)]).fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 1, 1, 1, 1]
    >>> labels = ConstrainedKMeans(n_clusters=2, must_link=[(2, 3)]).fit(X).labels_
    >>> bool(labels[2] == labels[3])
    True
    """

    helps = "each class is one round cluster, and you know of rows that do or do not belong together"
    reports = "labels inertia inertias converged n_iter"
    distributed = False

    must_link: Any = pairs_param("that share a cluster")
    cannot_link: Any = pairs_param("that are in different clusters")
    n_clusters: int | str = param(
        "auto",
        "auto, and the least, is one for each class; the rows of any further cluster get no label",
        integer(1),
        one_of("auto"),
    )
    unlabeled_weight: float | None = param(
        1.0,
        "the most that all the unlabeled rows weigh in the centres, against all the labelled; "
        "None weighs every row alike, as plain k-means does",
        number(0),
        one_of(None),
    )
    n_init: int = param(4, "starts to try, if any cluster has no label to start from", integer(1))
    tol: float = param(1e-4, "stop when a round lowers the inertia by less than this share", number(0, 1, closed=True))
    max_iter: int = param(300, "the most rounds", integer(1))

    def fit(self, X: Any, y: Any = None, graph: Any = None, *, classes: Any = None) -> Self:
        """Label every row. With `n_clusters` set and no labels, cluster them: the classes are the clusters' numbers."""
        labelled = y is not None and len(encode_labels(np.asarray(y).ravel())[0]) > 0
        if labelled or graph is not None or isinstance(self.n_clusters, str):
            return super().fit(X, y, graph, classes=classes)
        check_parameters(self)
        unlabeled, count = np.full(check_array(X, **FEATURES).shape[0], UNLABELED), self.n_clusters

        def with_clusters(corpus: Corpus) -> Corpus:
            return replace(
                corpus, supervision=Supervision(np.arange(count), corpus.aligned(unlabeled), np.zeros(count))
            )

        return self._fit(X, unlabeled, extend=with_clusters)

    def _check(self, corpus: Corpus) -> None:
        if corpus.n_labelled or corpus.n_classes == 0:  # a plain clustering may have a single cluster
            super()._check(corpus)

    @property
    def _names_rows(self) -> bool:
        return self.must_link is not None or self.cannot_link is not None

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Each row's cluster. The first clusters are the classes, in order."""
        return self.fit(X, y).labels_

    def _learn(self, corpus: Corpus) -> Fit:
        k = corpus.n_classes if isinstance(self.n_clusters, str) else max(self.n_clusters, corpus.n_classes)
        y = np.concatenate(corpus.supervision.labels.collect())
        constraints = Constraints.of(
            y, corpus.supervision.classes[: k * bool(corpus.n_labelled)], self.must_link, self.cannot_link
        )
        projection, placed = corpus.projected
        points = Rows.stack(placed.blocks.collect())
        if len(points) < k:
            raise InputError(f"{k} clusters need as many rows with features, but n_samples={len(points)}")
        # A row without features has no point, but still passes its constraints on.
        present = np.isin(constraints.rows, points.numbers)
        bound, groups = np.searchsorted(points.numbers, constraints.rows[present]), constraints.groups[present]
        weights = self._weights(points)
        problem = Lloyd(points.X, weights, bound, groups, constraints, k, np.random.default_rng(corpus.seed))
        outcomes = (problem.run(start, self.tol, self.max_iter) for start in problem.starts(self.n_init))
        best = min(outcomes, key=lambda outcome: outcome.inertias[-1])

        clusters = np.full(corpus.n_rows, UNLABELED)
        clusters[points.numbers], clusters[constraints.rows] = best.clusters, best.colours[constraints.groups]
        inertias = np.array(best.inertias) * projection.unit**2
        diagnostics = Diagnostics(
            labels=clusters, inertia=inertias[-1], inertias=inertias, n_iter=len(inertias), converged=best.converged
        )
        if not best.converged:
            corpus.log.warn("the inertia was still falling at max_iter; raise it, or tol", ConvergenceWarning)
        centres = best.centres.astype(np.float64)
        usual = np.flatnonzero(weights >= 1)[:: len(points) // SAMPLE_ROWS + 1]
        variance = _variance(points.X[usual], best.clusters[usual], centres)
        model = NearestCentre(projection.in_double(), centres, corpus.n_classes, variance, squared_radius_of(points.X))
        return Fit(corpus.blocks.map(lambda rows: model.scores(rows.X, clusters[rows.numbers])), model, diagnostics)

    def _weights(self, points: Rows) -> np.ndarray:
        # Many unlabeled rows would otherwise drag a class's centre to some cluster that is not the class.
        n_labelled = max(int(points.labelled.sum()), 1)
        weight = max((len(points) - n_labelled) / (n_labelled * (self.unlabeled_weight or np.inf)), 1)
        # So would one sentinel such as 99999999999.
        norms = squared_norms(points.X).astype(np.float64)
        limit = WILD * (np.quantile(norms, 0.95, method="lower") or norms.max() or 1)
        return (np.where(points.labelled, weight, 1) * (limit / np.maximum(norms, limit))).astype(np.float32)


def _variance(points: Matrix, own: np.ndarray, centres: Matrix) -> float:
    """Of the rows about their centres, along the line to the nearest other one, which is where errors are made."""
    distances = squared_distances(points, centres)
    rows, apart = np.arange(len(own)), squared_distances(centres, centres)
    nearness = distances[rows, own]
    distances[rows, own] = np.finfo(np.float32).max
    rivals = distances.argmin(axis=1)
    gaps = apart[own, rivals]
    offsets = (nearness - distances[rows, rivals] + gaps)[gaps > 0] / (2 * np.sqrt(gaps[gaps > 0]))
    return max(float(np.mean(offsets**2)), 1e-6 * float(gaps.mean())) if len(offsets) else 1.0
