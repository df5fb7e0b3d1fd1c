"""Fitted supervised learners. Only a learner that is a scikit-learn estimator needs scikit-learn to run."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sslspark.arrays import Matrix, chunks, squared_norms
from sslspark.decision.model import Evidence, Model
from sslspark.decision.novelty import novelty_beyond
from sslspark.features.maps import FeatureMap
from sslspark.solvers.losses import per_class, softmax
from sslspark.solvers.objective import affine

# The log-odds that a lead of 1 in a margin classifier's decision values stands for.
MARGIN_SHARPNESS = 3.0
# Bounds a linear learner of sparse features, which has a weight for each column and class.
MOST_WEIGHTS = 1 << 23


class Classifier(Protocol):
    @property
    def width(self) -> int:
        """The values that it holds for each row while it works."""

    def probabilities(self, inputs: Matrix) -> np.ndarray:
        """One column for each class."""


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray  # the last row is the intercept; two classes may share one column

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def probabilities(self, inputs: Matrix) -> np.ndarray:
        return softmax(per_class(affine(inputs, self.weights)))


@dataclass(frozen=True)
class Constant:
    """What is learned from rows of one class, or from none."""

    shares: np.ndarray

    @property
    def width(self) -> int:
        return len(self.shares)

    def probabilities(self, inputs: Matrix) -> np.ndarray:
        return np.tile(self.shares, (inputs.shape[0], 1))


@dataclass(frozen=True)
class Estimated:
    """A scikit-learn classifier, read through the most telling method that it has."""

    estimator: Any
    present: np.ndarray  # the classes that it was shown
    width: int  # all the classes

    def probabilities(self, inputs: Matrix) -> np.ndarray:
        result = np.zeros((inputs.shape[0], self.width))
        if len(result) == 0:
            return result
        X = unpacked(inputs)
        if hasattr(self.estimator, "predict_proba"):
            result[:, self.present] = self.estimator.predict_proba(X)
        elif hasattr(self.estimator, "decision_function"):
            values = self.estimator.decision_function(X).reshape(len(result), -1)
            result[:, self.present] = softmax(MARGIN_SHARPNESS * per_class(values))
        else:
            result[np.arange(len(result)), self.estimator.predict(X)] = 1
        return result


@dataclass(frozen=True)
class Learned(Model):
    """A classifier on some features. A linear one has their basis folded into its weights."""

    features: FeatureMap | None  # None if the rows are not numbers
    classifier: Classifier
    squared_radius: float  # a point beyond this is unlike the corpus
    class_weights: np.ndarray | None = None

    def evidence(self, X: Matrix, *_: Any, precision: type = np.float64) -> Evidence:
        points, novelty = placed_points(self.features, self.squared_radius, X)
        if self.features and not isinstance(self.classifier, Estimated):
            X = self.features.expand(points.astype(precision, copy=False))
        return Evidence(self.classifier.probabilities(X) * (novelty < 1)[:, None], novelty)

    def chunks(self, X: Matrix) -> list[slice]:
        width = self.classifier.width
        return self.features.chunks(X, width) if self.features else chunks(X.shape[0], max(width, 128))


def placed_points(features: FeatureMap | None, squared_radius: float, X: Matrix) -> tuple[Matrix, np.ndarray]:
    """The rows' points and their novelty."""
    if features is None:
        return X, np.array([isinstance(value, str) and not value.strip() for value in X[:, 0]], float)
    points, placed = features.projection.transform(X)
    return points, novelty_beyond(squared_radius, squared_norms(points), placed)


def unpacked(X: Matrix) -> Any:
    """Texts, and a data frame's records, travel through a corpus as one column; this is what the user gave."""
    if X.dtype.names:
        import pandas as pd

        return pd.DataFrame(X[:, 0])
    return X[:, 0] if X.dtype == object else X
