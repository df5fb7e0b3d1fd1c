"""The model that weighs a row's features and its votes. It is of bounded size, and labels the fitted rows too."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import special

from sslspark.arrays import Matrix, chunks, normalised, squared_norms, to_dense
from sslspark.data.layout import features_of
from sslspark.decision.model import Evidence, Model
from sslspark.decision.novelty import faded, novelty_beyond
from sslspark.features.maps import FeatureMap, rbf_kernel
from sslspark.features.projection import Projection
from sslspark.graph.search import nearest
from sslspark.methods.auto.inputs import MemberInputs
from sslspark.scores import Scores
from sslspark.solvers.losses import softmax
from sslspark.solvers.objective import affine

PARTS = ("trusted labels", "taught model", "votes", "class names")
# The logit of a class that cannot be a row's.
BARRED = np.float32(-1e4)
# Beside other evidence, this share of the blend's probability is spread evenly, so that it can be overruled.
SMOOTHING = 0.05


@dataclass(frozen=True)
class WeakReader:
    projection: Projection
    detail: FeatureMap
    squared_radius: float  # a point beyond this is unlike the corpus


@dataclass(frozen=True)
class KernelModel:
    """An RBF kernel's expansion on the points, plus a linear function of the features."""

    landmarks: np.ndarray
    gamma: float
    on_kernel: np.ndarray
    on_features: np.ndarray  # the last row is the intercept

    def scaled(self, factor: np.float32) -> "KernelModel":
        return replace(self, on_kernel=factor * self.on_kernel, on_features=factor * self.on_features)

    def values(self, inputs: MemberInputs) -> np.ndarray:
        kernel = rbf_kernel(inputs.points, self.landmarks, self.gamma)
        return kernel @ self.on_kernel + affine(inputs.features, self.on_features)


@dataclass(frozen=True)
class NameModel:
    """Logits from the likeness of a row to each class's name and description."""

    names: Matrix  # CSR, (classes, features)
    bias: np.ndarray

    def logits(self, X: Matrix) -> np.ndarray:
        names = self.names.toarray() if isinstance(X, np.ndarray) else self.names
        return (to_dense(X @ names.T) + self.bias).astype(np.float32)


@dataclass(frozen=True)
class Rejector:
    """A row is of no class if it is far from every class's centre, or in a region that their labels do not reach."""

    other: int
    centres: np.ndarray
    remoteness: KernelModel
    slopes: np.ndarray  # of the two measures' logistic functions
    limits: np.ndarray  # where each gives even odds
    trust: float = 1.0  # less, where labels of `other` itself predict better without it

    @staticmethod
    def vectors(inputs: MemberInputs) -> np.ndarray:
        return inputs.features if isinstance(inputs.features, np.ndarray) else inputs.points

    @staticmethod
    def distances(inputs: MemberInputs, centres: np.ndarray) -> np.ndarray:
        return np.log(nearest(Rejector.vectors(inputs), centres, 1)[0][:, 0] + np.float32(1e-3))

    def measures(self, inputs: MemberInputs) -> np.ndarray:
        return np.column_stack([self.distances(inputs, self.centres), self.remoteness.values(inputs)])

    def chances(self, measures: np.ndarray) -> np.ndarray:
        return -self.trust * np.expm1(special.log_expit(self.slopes * (self.limits - measures)).sum(axis=1))

    def applied(self, probabilities: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """With the probability of `other` raised to these chances."""
        own = probabilities[:, self.other].copy()
        result = probabilities * ((1 - np.maximum(own, chances)) / np.maximum(1 - own, 1e-6))[:, None]
        result[:, self.other] = np.maximum(own, chances)
        return normalised(result)


@dataclass(frozen=True)
class Weighed(Model):
    """The logits are a weighted sum of the `PARTS`. Any that is None adds nothing."""

    reader: WeakReader
    weights: np.ndarray
    blend: Model | None  # of the trusted labels alone
    known: np.ndarray  # its classes
    student: KernelModel | None
    reliabilities: np.ndarray  # (kinds, classes): the log-likelihood of each kind of vote
    names: NameModel | None
    barred: Matrix  # CSR, (kinds, classes): what a coarse label rules out
    bias: np.ndarray  # rules out the classes that nothing speaks for
    rejector: Rejector | None = None
    class_weights: np.ndarray | None = None

    def chunks(self, X: Matrix) -> list[slice]:
        return chunks(X.shape[0], max(len(PARTS) * len(self.bias), 256))

    def scores(self, X: Matrix, *aligned: Any, **options: Any) -> Scores:
        """Rows may come with their votes, and the fitted rows with the blend's scores too."""
        votes = aligned[0] if aligned else sp.csr_matrix((X.shape[0], len(self.reliabilities)), dtype=np.float32)
        blended = aligned[1:] or [self.blend.scores(X) if self.blend else Scores.blank(X.shape[0], 1)]
        return super().scores(X, votes, *blended)

    def evidence(self, X: Matrix, *aligned: Any, precision: type = np.float64) -> Evidence:
        (votes, blended), reader, none = aligned, self.reader, np.zeros((X.shape[0], len(self.bias)), np.float32)
        X = features_of(X)
        inputs = MemberInputs.of(reader.projection, reader.detail, X)
        placed = inputs.placed
        novelty = novelty_beyond(reader.squared_radius, squared_norms(inputs.points), placed)
        familiar = np.where(novelty > 0, (1 - novelty) ** 2, 1).astype(np.float32)[:, None]
        parts = [
            self.blend_logits(blended) if self.blend else none,
            self.student.values(inputs) * familiar if self.student else none,
            votes @ self.reliabilities,
            self.names.logits(X) * familiar if self.names else none,
        ]
        chances = self.rejector.chances(self.rejector.measures(inputs)) * placed if self.rejector else None
        is_voted = np.asarray(abs(parts[2]).sum(axis=1) + votes @ self.barred.getnnz(axis=1)) > 0
        probabilities = self.probabilities(np.stack(parts), votes, chances)
        return Evidence(probabilities, np.where(is_voted | (placed & bool(self.rejector)), 0, novelty))

    def blend_logits(self, scores: Scores) -> np.ndarray:
        """A class without a trusted label gets what a class gets on average."""
        smoothing = np.array([SMOOTHING if self.student else 1e-6])
        own = np.log(faded(scores.distributions(len(self.known)), smoothing), dtype=np.float32)
        logits = np.zeros((len(scores), len(self.bias)), np.float32)
        logits[:, self.known] = own - own.mean(axis=1, keepdims=True)
        return logits

    def probabilities(self, parts: np.ndarray, votes: Matrix, chances: np.ndarray | None) -> np.ndarray:
        """From the parts' logits, and the rejector's chances."""
        barred = (votes @ self.barred).toarray()
        ruled_out = self.bias + BARRED * barred
        probabilities = softmax(np.tensordot(self.weights, parts, 1) + ruled_out)
        probabilities *= ruled_out >= ruled_out.max(axis=1, keepdims=True)
        if self.rejector is None or chances is None:
            return probabilities
        return self.rejector.applied(probabilities, chances * (barred[:, self.rejector.other] == 0))
