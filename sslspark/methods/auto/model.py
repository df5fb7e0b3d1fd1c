"""The blend as a model of bounded size. It labels the fitted rows too, given their scores on the graph."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from sslspark.arrays import Matrix, chunks
from sslspark.corpus import Rows
from sslspark.data.layout import features_of
from sslspark.decision.model import Evidence, Model
from sslspark.decision.novelty import LabelledRegion
from sslspark.features.maps import FeatureMap, rbf_kernel
from sslspark.methods.auto.inputs import MemberInputs, Reader
from sslspark.methods.calibration import Blend
from sslspark.methods.learners.classifiers import Classifier, Linear
from sslspark.scores import Scores
from sslspark.solvers.objective import affine


@dataclass(frozen=True)
class Member:
    """Its scores are bounded, so that no member can outvote the others on a row merely by being sure of itself."""

    reads: str  # a field of the inputs
    classifier: Classifier
    # For kernel ridge regression, whose RBF kernel is in the coordinates x @ metric.
    landmarks: Matrix | None = None
    gamma: float = 0.0
    metric: np.ndarray | None = None

    def scores(self, inputs: MemberInputs) -> np.ndarray:
        """A row without vectors, such as one with an empty text, has only the scores of its columns."""
        X = getattr(inputs, self.reads)
        if self.landmarks is None:
            scores = np.sqrt(self.classifier.probabilities(X), dtype=np.float32)
        else:
            X, weights = X if self.metric is None else X @ self.metric, cast(Linear, self.classifier).weights
            parts = chunks(X.shape[0], len(weights))
            scores = np.concatenate(
                [affine(rbf_kernel(X[span], self.landmarks, self.gamma), weights) for span in parts]
            )
        return scores if self.reads_table else scores * inputs.placed[:, None]

    @property
    def reads_table(self) -> bool:
        return self.reads in ("columns", "categories")


def graph_scores(scores: Scores, n_classes: int) -> np.ndarray:
    return np.sqrt(scores.distributions(n_classes), dtype=np.float32)


@dataclass(frozen=True)
class Blended(Model):
    members: tuple[Member, ...]
    blend: Blend  # its first weight is the graph's
    reader: Reader | None  # None for a graph without features
    region: LabelledRegion | None  # None if no labelled row has vectors
    landmarks: Model | None = None  # they stand in for the graph on unseen rows

    def chunks(self, X: Matrix) -> list[slice]:
        n_scores = len(self.blend.bias) * len(self.blend.weights)
        return chunks(X.shape[0], max(n_scores, self.region.points.shape[0] // 2 if self.region else 0, 128))

    def fitted_scores(self, rows: Rows) -> Scores:
        return self.scores(rows.inputs)

    def evidence(self, X: Any, *aligned: Any, precision: type = np.float64) -> Evidence:
        """The fitted rows come with their scores on the graph."""
        graph: Scores = aligned[0] if aligned else self._graph_stand_in(features_of(X))
        scores, informed, novelty = [graph_scores(graph, len(self.blend.bias))], graph.has_evidence, np.zeros(1)
        if self.reader:
            inputs = self.reader.inputs(X)
            scores += [member.scores(inputs) for member in self.members]
            informed = informed | (inputs.placed & bool(self.members))
            novelty = self.region.novelty(inputs.points) if self.region else novelty
            if self.reader.representation.layout.n_columns and any(member.reads_table for member in self.members):
                informed, novelty = np.ones_like(informed), novelty * inputs.placed
        return Evidence(self.blend.probabilities(np.stack(scores)), np.where(informed, novelty, 1))

    def condensed(self) -> "Blended":
        """The same model. If only linear members read the many principal components, their weights replace those."""
        readers = [member for member in self.members if member.reads == "features"]
        if not (self.reader and all(isinstance(one.classifier, Linear) and one.landmarks is None for one in readers)):
            return self
        detail, weights = self.reader.detail, [cast(Linear, member.classifier).weights for member in readers]
        axes, starts = detail.projection.basis, np.cumsum([0, *(part.shape[1] for part in weights)])
        if axes is None or starts[-1] >= axes.shape[1]:
            return self
        slopes = np.hstack([np.zeros((axes.shape[1], 0)), *(part[:-1] for part in weights)])
        projection = replace(detail.projection, basis=((axes * detail.basis) @ slopes).astype(np.float32))
        picks = iter(np.hsplit(np.eye(starts[-1], dtype=np.float32), starts[1:-1]))
        members = tuple(
            Member("features", Linear(np.vstack([next(picks), cast(Linear, member.classifier).weights[-1]])))
            if member.reads == "features"
            else member
            for member in self.members
        )
        return replace(self, members=members, reader=replace(self.reader, detail=FeatureMap(projection)))

    def _graph_stand_in(self, X: Matrix) -> Scores:
        if self.landmarks and self.blend.weights[0]:
            return self.landmarks.scores(X)
        return Scores.blank(X.shape[0], len(self.blend.bias))
