"""k-means under must-link and cannot-link pairs, with the labels as seeds and as constraints."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from sslspark.arrays import Matrix, as_matrix, spans, squared_norms, to_dense
from sslspark.corpus import UNLABELED, Corpus, Rows
from sslspark.engine import LocalEngine
from sslspark.errors import InputError
from sslspark.graph.search import squared_distances
from sslspark.graph.space import WILD, Space
from sslspark.methods.base import FEATURES, Method, encode_labels
from sslspark.methods.cluster.constraints import Constraints, pairs_param
from sslspark.methods.cluster.lloyd import Lloyd
from sslspark.methods.cluster.settings import SpaceSettings
from sslspark.methods.fading import fading_scores, reach_of
from sslspark.methods.fit import Fit
from sslspark.params import check_parameters, integer, number, one_of, param
from sslspark.scores import Scores
from sslspark.solvers.losses import softmax

VALUES_AT_ONCE = 1 << 20
SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class NearestCentre:
    """The first centres are the classes'. A row nearest to any other has no label."""

    space: Space
    centres: Matrix
    n_classes: int
    variance: float  # of a cluster's rows along the line to another centre
    reach: float

    def scores(self, X: Matrix, clusters: np.ndarray | None = None) -> Scores:
        """With `clusters`, each row's own one wins even if it is not the nearest."""
        parts = [Scores.of(np.zeros((0, self.n_classes), np.float32))]
        for span in spans(X.shape[0], VALUES_AT_ONCE // max(self.centres.shape[0], 32)):
            points, placed = self.space.transform(X[span])
            closeness = 2 * to_dense(points.astype(np.float64) @ self.centres.T) - squared_norms(self.centres)
            values = softmax(closeness / (2 * self.variance))
            own = np.where(placed, values.argmax(axis=1), UNLABELED) if clusters is None else clusters[span]
            values[~placed] = 0
            moved = np.flatnonzero(((values.argmax(axis=1) != own) | ~placed) & (own != UNLABELED))
            values[moved, own[moved]] += 1.01
            parts.append(
                fading_scores(values[:, : self.n_classes], points, (own >= 0) & (own < self.n_classes), self.reach)
            )
        return Scores.stack(parts)


@dataclass(kw_only=True, eq=False, repr=False)
class ConstrainedKMeans(SpaceSettings, Method):
    """Lowers the squared distances to the centres, over assignments in which every constraint holds.

    >>> X = [[0.0], [1.0], [2.0], [10.0], [11.0], [12.0]]
    >>> ConstrainedKMeans(cannot_link=[(0, 2)]).fit(X, [0, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 1, 1, 1, 1]
    >>> labels = ConstrainedKMeans(n_clusters=2, must_link=[(2, 3)]).fit(X).labels_
    >>> bool(labels[2] == labels[3])
    True
    """

    helps = "each class is one round cluster, and you know of rows that do or do not belong together"
    distributed: ClassVar[bool] = False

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
        self._forget()
        X = as_matrix(validate_data(self, X, **FEATURES))
        with LocalEngine(1) as engine:
            corpus = self.seeded(Corpus.from_arrays(engine, X, np.full(X.shape[0], UNLABELED), np.zeros(0, int)))
            scores, self.model_ = self._learn(corpus)
            self.scores_ = Scores.stack(scores.collect())
        self.classes_, self.sparse_input_ = np.arange(self.n_clusters), sp.issparse(X)
        self.transduction_, self.confidence_ = self.scores_.winners()
        self.__dict__.update({f"{fact}_": value for fact, value in corpus.journal.facts.items()})
        corpus.journal.raise_warnings()
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Each row's cluster. The first clusters are the classes, in order."""
        return self.fit(X, y).labels_

    def _learn(self, corpus: Corpus) -> Fit:
        k = corpus.n_classes if isinstance(self.n_clusters, str) else max(self.n_clusters, corpus.n_classes)
        y = np.concatenate(corpus.labels.collect())
        constraints = Constraints.of(y, corpus.classes, self.must_link, self.cannot_link)
        with corpus.journal.stage("features"):
            space, placed = self.place(corpus)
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
        inertias = np.array(best.inertias) * space.unit**2
        corpus.journal.facts.update(
            labels=clusters, inertia=inertias[-1], inertias=inertias, n_iter=len(inertias), converged=best.converged
        )
        if not best.converged:
            corpus.journal.warn("the inertia was still falling at max_iter; raise it, or tol", ConvergenceWarning)
        centres = best.centres.astype(np.float64)
        usual = np.flatnonzero(weights >= 1)[:: len(points) // SAMPLE_ROWS + 1]
        variance = _variance(points.X[usual], best.clusters[usual], centres)
        model = NearestCentre(space, centres, corpus.n_classes or k, variance, reach_of(points.X))
        return Fit(corpus.blocks.map(lambda rows: model.scores(rows.X, clusters[rows.numbers])), model)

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
