"""The blend as a model of bounded size. It labels the fitted rows too, given their scores on the graph."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import Matrix, spans
from sslspark.corpus import Rows
from sslspark.methods.auto.members import Member, graph_opinion
from sslspark.methods.auto.views import Viewer
from sslspark.methods.calibration import Familiarity, with_reserve
from sslspark.methods.fit import Model
from sslspark.scores import Scores
from sslspark.solvers.losses import softmax

# Rows are scored in chunks of about this many values for each class or anchor.
VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Blended:
    """Probabilities are softmax(bias + the sum of weight * opinion), tempered for unfamiliar rows."""

    graph_weight: float
    members: tuple[Member, ...]
    weights: np.ndarray
    bias: np.ndarray
    # All three are None for a graph without features.
    viewer: Viewer | None
    familiarity: Familiarity | None
    landmarks: Model | None = None  # they stand in for the graph on unseen rows
    reserve: np.ndarray | None = None

    def scores(self, X: Matrix) -> Scores:
        assert self.landmarks is not None
        return self._combine(X, self.landmarks.scores(X))

    def fitted_scores(self, rows: Rows, graph: Scores) -> Scores:
        return self._combine(rows.X, graph)

    def _combine(self, X: Matrix, graph: Scores) -> Scores:
        width = max(len(self.bias), self.familiarity.anchors.shape[0] if self.familiarity else 0, 128)
        parts = [self._chunk(X[span], graph[span]) for span in spans(len(graph), VALUES_AT_ONCE // width)]
        return Scores.stack(parts or [Scores.of(np.zeros((0, len(self.bias)), np.float32))])

    def _chunk(self, X: Matrix, graph: Scores) -> Scores:
        logits = self.graph_weight * graph_opinion(graph, len(self.bias)) + self.bias
        if self.viewer is None or self.familiarity is None:
            return Scores.of(with_reserve(softmax(logits), self.reserve) * graph.has_evidence[:, None])
        view, placed = self.viewer.view(X)
        for member, weight in zip(self.members, self.weights, strict=True):
            logits += (weight * placed)[:, None] * member.opinion(view)
        probabilities = self.familiarity.temper(with_reserve(softmax(logits), self.reserve), view.points)
        informed = graph.has_evidence | (placed & bool(self.members))
        return Scores.of(probabilities * informed[:, None])
