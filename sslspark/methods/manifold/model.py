"""The model that manifold regularisation leaves: a kernel machine that knows where it has no support."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import entr

from sslspark.arrays import Matrix, reciprocal
from sslspark.corpus import Corpus, Rows
from sslspark.data.layout import features_of
from sslspark.decision.model import Evidence, Model
from sslspark.decision.novelty import MOST_NOVELTY, squared_radius_of
from sslspark.decision.priors import class_weights
from sslspark.decision.regression import Raw
from sslspark.features.maps import FeatureMap
from sslspark.methods.learners.classifiers import placed_points
from sslspark.methods.targets.outliers import Warp
from sslspark.scores import Scores
from sslspark.solvers.losses import per_class, softmax
from sslspark.solvers.objective import affine

# Below this share of a labelled row's support, a row's value is the intercept and rounding error.
LEAST_SUPPORT = 1e-5
# A decision value one standard deviation higher counts as this much in log-odds.
LOG_ODDS = 2.0
SCALE_ROWS, FEWEST_SCALE_ROWS = 5_000, 10
THRESHOLD_ROUNDS = 30
# Classes are about equally common if their effective number is at least this share of their number.
EVEN = 0.8


@dataclass(frozen=True)
class ManifoldModel(Model):
    """The weights' last column gives a row's support, the sum of |weight| k(row, landmark), in units of the least."""

    features: FeatureMap
    weights: np.ndarray
    sharpness: float  # probabilities are softmax(sharpness * decisions)
    squared_radius: float
    abstains: bool = False  # a row without support gets no label, in place of a faded one

    @classmethod
    def of(cls, features: FeatureMap, weights: np.ndarray, points: Rows) -> "ManifoldModel":
        weights = features.fold(weights)
        support = np.append(np.zeros(len(weights) - 1), [1])
        if features.landmarks is not None:
            sizes = np.abs(weights[:-1]).max(axis=1)
            if (typical := np.median(features.expand(points.X[points.labelled][:SCALE_ROWS]) @ sizes)) > 0:
                support = np.append(sizes / (LEAST_SUPPORT * typical), [0])
        return cls(features, np.column_stack([weights, support]), LOG_ODDS, squared_radius_of(points.X) or 1.0)

    def decisions(self, X: Matrix, precision: type = np.float64) -> tuple[np.ndarray, np.ndarray]:
        """The rows' decision values, and their novelty."""
        points, novelty = placed_points(self.features, self.squared_radius, X)
        values = affine(self.features.expand(points.astype(precision, copy=False)), self.weights).astype(np.float64)
        supported = (values[:, -1] >= 1) | (self.features.landmarks is None)
        return values[:, :-1], np.where(supported, novelty, np.maximum(novelty, 1 if self.abstains else MOST_NOVELTY))

    def evidence(self, X: Matrix, *_: Any, precision: type = np.float64) -> Evidence:
        values, novelty = self.decisions(X, precision)
        return Evidence(softmax(self.sharpness * per_class(values)), novelty)

    def chunks(self, X: Matrix) -> list[slice]:
        return self.features.chunks(X, self.weights.shape[1])

    def scaled(self, shares: Any, corpus: Corpus, sample: Rows) -> "ManifoldModel":
        """Smoothing shrinks the values on unlabeled rows toward a constant, so their own split and spread set the
        intercepts and the scale of the probabilities.
        """
        X = sample.X[~sample.labelled]
        values, novelty = replace(self, abstains=True).decisions(X[:: X.shape[0] // SCALE_ROWS + 1], np.float32)
        values = values[novelty < 1]
        if len(values) < FEWEST_SCALE_ROWS:
            return self
        sharpness = LOG_ODDS / max(float(np.sqrt(values.var(axis=0).mean())), 1e-6)
        weights = self.weights.copy()
        if shares is not None:
            offsets = _thresholds(values)
            scores = Scores.of(softmax(sharpness * per_class(values - offsets)))
            mass = scores.class_totals(corpus.n_classes) + 0.5  # so that no class vanishes
            shifts = np.log(class_weights(shares, corpus, mass, scores)) / sharpness
            weights[-1, :-1] += (shifts if corpus.n_classes > 2 else np.diff(shifts) / 2) - offsets
        return replace(self, weights=weights, sharpness=sharpness)


@dataclass(frozen=True)
class ManifoldValues:
    """The same machine, for tags or a number."""

    features: FeatureMap
    weights: np.ndarray
    warp: Warp | None

    def raw(self, inputs: Any, *aligned: Any) -> Raw:
        points, placed = self.features.projection.transform(features_of(inputs))
        values = affine(self.features.expand(points.astype(np.float64)), self.weights)
        return Raw((self.warp.back(values) if self.warp else values)[None], placed)


def _thresholds(values: np.ndarray) -> np.ndarray:
    """Each column's mean; but that lies inside a class which holds most of the rows, so then its two-means split."""
    thresholds = means = values.mean(axis=0)
    for _ in range(THRESHOLD_ROUNDS):
        above = values > thresholds
        shares, excess = above.mean(axis=0), ((values - means) * above).mean(axis=0)
        rise, fall = excess * reciprocal(shares), excess * reciprocal(1 - shares)
        thresholds = means + (rise - fall) / 2
    # A split that explains less than it would of a Gaussian has cut off a tail, not a class.
    clear = (rise * fall).sum() > 2 / np.pi * values.var(axis=0).sum()
    leads = per_class(values - thresholds)
    effective_classes = np.exp(entr(np.bincount(leads.argmax(axis=1)) / len(values)).sum())
    return thresholds if clear and effective_classes < EVEN * leads.shape[1] else means
