"""The blend as a model of bounded size. It labels the fitted rows too, given their scores on the graph."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from sslspark.arrays import Matrix, chunks
from sslspark.decision.model import Evidence, Model
from sslspark.decision.novelty import LabelledRegion
from sslspark.features.maps import FeatureMap, rbf_kernel
from sslspark.features.projection import Projection
from sslspark.methods.auto.inputs import MemberInputs
from sslspark.methods.calibration import Blend
from sslspark.methods.learners.classifiers import Classifier, Linear
from sslspark.scores import Scores
from sslspark.solvers.objective import affine


@dataclass(frozen=True)
class Member:
    """Its scores are bounded, so that no member can outvote the others on a row merely by being sure of itself."""

    on_points: bool
    classifier: Classifier
    # For kernel ridge regression, whose RBF kernel is in the coordinates x @ metric.
    landmarks: Matrix | None = None
    gamma: float = 0.0
    metric: np.ndarray | None = None

    def scores(self, inputs: MemberInputs) -> np.ndarray:
        X = inputs.points if self.on_points else inputs.features
        if self.landmarks is None:
            return np.sqrt(self.classifier.probabilities(X), dtype=np.float32)
        X, weights = X if self.metric is None else X @ self.metric, cast(Linear, self.classifier).weights
        parts = chunks(X.shape[0], len(weights))
        return np.concatenate([affine(rbf_kernel(X[span], self.landmarks, self.gamma), weights) for span in parts])


def graph_scores(scores: Scores, n_classes: int) -> np.ndarray:
    return np.sqrt(scores.distributions(n_classes), dtype=np.float32)


@dataclass(frozen=True)
class Blended(Model):
    members: tuple[Member, ...]
    blend: Blend  # its first weight is the graph's
    # These three are None for a graph without features.
    projection: Projection | None
    detail: FeatureMap | None
    region: LabelledRegion | None
    landmarks: Model | None = None  # they stand in for the graph on unseen rows

    def chunks(self, X: Matrix) -> list[slice]:
        n_scores = len(self.blend.bias) * len(self.blend.weights)
        return chunks(X.shape[0], max(n_scores, self.region.points.shape[0] // 2 if self.region else 0, 128))

    def scores(self, X: Matrix, *aligned: Any, **options: Any) -> Scores:
        """The fitted rows come with their scores on the graph."""
        if not aligned:
            aligned = (self.landmarks.scores(X) if self.landmarks else Scores.blank(X.shape[0], len(self.blend.bias)),)
        return super().scores(X, *aligned)

    def evidence(self, X: Matrix, *aligned: Any, precision: type = np.float64) -> Evidence:
        graph: Scores = aligned[0]
        scores, informed, novelty = [graph_scores(graph, len(self.blend.bias))], graph.has_evidence, np.zeros(1)
        if self.projection and self.detail and self.region:
            inputs, placed = MemberInputs.of(self.projection, self.detail, X)
            scores += [member.scores(inputs) * placed[:, None] for member in self.members]
            informed, novelty = informed | (placed & bool(self.members)), self.region.novelty(inputs.points)
        return Evidence(self.blend.probabilities(np.stack(scores)), np.where(informed, novelty, 1))
