"""Manifold regularisation (Belkin, Niyogi and Sindhwani, 2006)."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sslspark.arrays import Matrix, squared_norms
from sslspark.corpus import Corpus, Rows
from sslspark.data.dataset import Dataset
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_shares_param
from sslspark.diagnostics import Diagnostics
from sslspark.engine import LocalEngine
from sslspark.errors import InputError
from sslspark.features.maps import FeatureMap, draw_landmarks
from sslspark.features.projection import Projection
from sslspark.graph.build import GraphSettings, build_graph
from sslspark.graph.search import nearest
from sslspark.methods.declarations import ProjectionSettings, as_for_graphs, require_labelled
from sslspark.methods.manifold.energy import Energy
from sslspark.methods.manifold.model import ManifoldModel, ManifoldValues
from sslspark.methods.manifold.training import squared, squared_errors, train
from sslspark.methods.margin.machine import (
    automatic_components,
    check_weights,
    is_linear,
    kernel_param,
    n_landmarks_param,
    report,
)
from sslspark.methods.margin.problem import survey
from sslspark.methods.targets.base import Multitask
from sslspark.methods.targets.fitting import Regression
from sslspark.methods.targets.outliers import Warp
from sslspark.methods.targets.sample import TargetSample
from sslspark.params import declared, integer, number, one_of, param
from sslspark.solvers.losses import hinge
from sslspark.solvers.objective import Term
from sslspark.supervision.tasks import NUMBER

# The hinge's corner is rounded over this much of the margin.
SMOOTHING = 0.1
# The default kernel falls to 1 / e at the distance from a typical landmark to this nearest other.
KERNEL_NEIGHBOURS = 20
# C and smoothness. A linear function of few features cannot follow the graph, and if pressed leans on noise.
STIFF, SUPPLE = (10.0, 1.0), (1000.0, 10.0)


@declared
class ManifoldRegularization(ProjectionSettings, Multitask):
    """A kernel machine whose values vary little along a neighbour graph: the Laplacian SVM, or Laplacian least squares.

    With L labels it minimises |f|^2 / 2 + C (the labelled rows' losses + smoothness L E / 2), where E is the mean of
    (f_i - f_j)^2 over the graph's edges, by weight. Each class is set against the rest.

    >>> from sklearn.datasets import make_moons
    >>> X, truth = make_moons(200, noise=0.05, random_state=0)
    >>> y = [*truth[:2], *[-1] * 198]
    >>> ManifoldRegularization().fit(X, y).score(X, truth)
    1.0
    """

    helps = "similar rows share a label, and a smooth function for new rows is wanted"
    reports = "n_edges recall converged n_iter objectives"
    takes_graph = True

    n_neighbors: int | str = as_for_graphs("n_neighbors")
    loss: str = param("hinge", "hinge (LapSVM), or squared (LapRLS)", one_of("hinge", "squared"))
    kernel: str = kernel_param("auto")
    C: float | str = param(
        "auto",
        "the weight of each labelled row's loss against the function's norm; auto is 1,000, or 10 if linear and dense",
        number(0),
        one_of("auto"),
    )
    smoothness: float | str = param(
        "auto",
        "the weight of the graph against the labelled rows; 0 is supervised; auto is 10, or 1 if linear and dense",
        number(0, closed=True),
        one_of("auto"),
    )
    class_shares: Any = class_shares_param()
    gamma: float | None = param(
        None,
        "the kernel is exp(-gamma d^2); None is 1 / d^2 from a typical landmark to its 20th nearest",
        number(0),
        one_of(None),
    )
    n_landmarks: int = n_landmarks_param()
    sample_size: int | None = param(
        50_000,
        "the graph joins a sample of about this many unlabeled rows, on the driver; None joins all, on the engine",
        integer(1),
        one_of(None),
    )
    tol: float = param(1e-7, "the solver stops when a step lowers the objective by less than this share", number(0, 1))
    max_iter: int = param(2000, "the most steps of the solver", integer(1))

    def _graph_settings(self) -> GraphSettings:
        return GraphSettings(n_neighbors=self.n_neighbors, metric=self.metric, n_components=self.n_components)

    def _geometry(self, corpus: Corpus) -> GraphSettings | None:
        """A sample's graph is its own affair."""
        joins_all = self.sample_size is None and self.smoothness != 0 and corpus.graph is None
        return self._graph_settings() if joins_all else None

    def _learn(self, corpus: Corpus) -> Fit:
        log, (sample, projection, features, points, C, smoothness) = corpus.log, self._prepared(corpus)
        labelled = points[points.labelled]
        loss = partial(hinge, smoothing=SMOOTHING) if self.loss == "hinge" else squared
        weight = C * corpus.n_labelled / sample.labelled.sum()
        term = Term(features.of(labelled.X), labelled.y, loss, weight)
        with ExitStack() as stack:
            with log.stage("graph"):
                energy = self._energy(corpus, projection, features, stack) if smoothness else None
            strength = smoothness * weight * len(labelled)
            descent = train(term, energy, strength, _n_columns(corpus), self.tol, self.max_iter)
        diagnostics = report(log, descent)
        if energy:
            diagnostics |= Diagnostics(n_edges=energy.graph.n_edges, recall=energy.graph.recall)
        model = ManifoldModel.of(features, descent.weights, points).scaled(self.class_shares, corpus, sample)
        return Fit(corpus.blocks.map(replace(model, abstains=True).fitted_scores), model, diagnostics)

    def _regressions(self, corpus: Corpus, sample: TargetSample) -> Iterator[Regression]:
        """Laplacian least squares, whatever the `loss`."""
        _, projection, features, _, C, smoothness = self._prepared(corpus)
        warp = Warp.plain(sample.truth(sample.teaching)) if sample.targets.task == NUMBER else None
        with ExitStack() as stack:
            with corpus.log.stage("graph"):
                energy = self._energy(corpus, projection, features, stack) if smoothness else None
            fits = []
            for training in sample.trainings:
                points, placed = features.projection.transform(sample.rows.X[training])
                require_labelled(placed.sum())
                truth = sample.truth(training[placed])
                term = Term(features.of(points[placed]), warp.of(truth) if warp else truth, squared_errors, C)
                descent = train(term, energy, smoothness * C * len(truth), truth.shape[1], self.tol, self.max_iter)
                fits.append(ManifoldValues(features, features.fold(descent.weights), warp))
        account = report(corpus.log, descent)
        return iter([Regression(fit, None, account) for fit in fits])

    def _prepared(self, corpus: Corpus) -> tuple[Rows, Projection, FeatureMap, Rows, float, float]:
        """A sample, the graph's projection, the function's features, the sample's points, C and the smoothness."""
        with corpus.log.stage("features"):
            size, columns = survey(corpus)
            sample = corpus.sample(max(size, self.n_landmarks), size)
            linear = is_linear(self.kernel, self.gamma, columns)
            count = automatic_components(columns, corpus.n_classes) if linear and self.n_components == "auto" else None
            projection = Projection.fit(corpus.dataset, self.metric, count or self.n_components)
            reduced = integer(1).holds(count or self.n_components)
            features, points = self._features(corpus, sample, projection, columns, reduced)
        defaults = STIFF if linear and columns is None else SUPPLE
        C = defaults[0] if isinstance(self.C, str) else self.C
        smoothness = defaults[1] if isinstance(self.smoothness, str) else self.smoothness
        return sample, projection, features, points, C, smoothness

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if tags.regressor_tags:  # scikit-learn's test has one telling column among nine of noise, and no manifold
            tags.regressor_tags.poor_score = True
        return tags

    def _check(self, corpus: Corpus) -> None:
        super()._check(corpus)
        if corpus.n_features == 0:
            raise InputError("manifold regularisation needs features as well as a graph; label spreading does not")

    def _features(
        self, corpus: Corpus, sample: Rows, projection: Projection, columns: np.ndarray | None, reduced: bool
    ) -> tuple[FeatureMap, Rows]:
        """The function's features, and the sample's points in their space."""
        linear = is_linear(self.kernel, self.gamma, columns)
        if linear and not reduced:
            # Only the graph needs the automatic reduction.
            check_weights(corpus.n_features if columns is None else len(columns), _n_columns(corpus))
            projection = Projection.from_rows(sample.X, self.metric, None, corpus.seed)
        points = projection.place(sample)
        require_labelled(points.labelled.sum())
        if linear:
            return FeatureMap.linear(projection, columns if projection.basis is None else None, points.X), points
        landmarks = draw_landmarks(points, points.labelled, self.n_landmarks, corpus.seed)
        gamma = self.gamma or _local_gamma(landmarks) / projection.unit**2
        return FeatureMap.rbf(projection, points.X, landmarks, gamma), points

    def _energy(self, corpus: Corpus, projection: Projection, features: FeatureMap, stack: ExitStack) -> Energy:
        if corpus.graph is not None:
            return Energy.of(corpus, corpus.graph, features)
        rows, settings = corpus.sample(self.sample_size or 0, self.sample_size or 0), self._graph_settings()
        rows = replace(rows, numbers=np.arange(len(rows)))
        sample = Dataset.scatter(stack.enter_context(LocalEngine()), rows, seed=corpus.seed)
        points = projection.place_all(sample)
        return Energy.of(
            sample, build_graph(points, settings, settings._k(points), projection.unit, corpus.log), features
        )


def _n_columns(corpus: Corpus) -> int:
    return corpus.n_classes if corpus.n_classes > 2 else 1


def _local_gamma(landmarks: Matrix) -> float:
    """0 if all the landmarks are the same."""
    reaches = nearest(landmarks, landmarks, KERNEL_NEIGHBOURS + 1)[0][:, -1]
    reaches = reaches[reaches > 1e-5 * squared_norms(landmarks).mean()]
    return 1 / float(np.median(reaches)) if len(reaches) else 0.0
