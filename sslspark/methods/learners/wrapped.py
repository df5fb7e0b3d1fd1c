"""Supervised learners for the methods that wrap one: ours by name, or any scikit-learn classifier or pipeline."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from sslspark.arrays import Matrix, commonest_columns, squared_norms
from sslspark.corpus import Rows
from sslspark.decision.novelty import squared_radius_of
from sslspark.errors import InputError
from sslspark.features.maps import FeatureMap, draw_landmarks
from sslspark.features.projection import DENSE_SAMPLE_ROWS, WILD, Projection, is_wide
from sslspark.methods.learners.classifiers import (
    MOST_WEIGHTS,
    Classifier,
    Constant,
    Estimated,
    Learned,
    Linear,
    placed_points,
    unpacked,
)
from sslspark.methods.learners.fitting import fit_linear, logistic, ridge, svm
from sslspark.params import Rule, one_of, param

LINEAR = ("auto", "kernel", "ridge", "logistic", "svm")
ESTIMATORS = ("forest", "neighbours")

FEWEST_LANDMARKS, MOST_LANDMARKS = 300, 1000
# For features of a total variance near 1.
C = 10.0
SOLVERS = {"logistic": partial(logistic, C=C), "svm": partial(svm, C=C, tol=1e-2, random_state=0)}


def is_classifier(value: Any) -> bool:
    if isinstance(value, type) or not all(hasattr(value, name) for name in ("fit", "predict", "get_params")):
        return False
    return not hasattr(value, "__sklearn_tags__") or value.__sklearn_tags__().estimator_type in ("classifier", None)


LEARNER_RULES = (one_of(*LINEAR, *ESTIMATORS), Rule("a scikit-learn classifier", is_classifier))


def learner_param(meaning: str = "the supervised learner") -> Any:
    return param(
        "auto",
        f"{meaning}: ridge regression with an RBF kernel (kernel) or without (ridge), logistic regression, "
        "a linear SVM, a forest, nearest neighbours, or your own; auto is ridge for over 1,024 sparse columns, "
        "and kernel otherwise",
        *LEARNER_RULES,
    )


@dataclass(frozen=True)
class Learner:
    """A learner with its features, so that many fits to some of the same rows compute those once."""

    kind: Any
    features: FeatureMap | None  # None if the rows are not numbers
    squared_radius: float
    n_classes: int
    seed: int

    @classmethod
    def prepare(cls, kind: Any, rows: Rows, n_classes: int, seed: int, n_components: int | None = None) -> "Learner":
        """From a sample of the corpus. With `n_components`, wide sparse rows are first reduced to so many."""
        if rows.X.dtype.kind in "OV":
            return cls(kind, None, 0.0, n_classes, seed)
        projection = Projection.from_rows(rows.X, "auto", n_components if is_wide(rows.X) else None, seed)
        points = projection.place(rows)
        if len(points) == 0:
            points = Rows(rows.numbers, projection.transform(rows.X)[0], rows.y)
        norms = squared_norms(points.X)
        # One sentinel such as 99999999999 must not set the scale of all the others.
        tame = np.flatnonzero(norms <= (WILD * np.quantile(norms, 0.95, method="lower") or np.inf))
        typical = points.X[tame[:: len(tame) // DENSE_SAMPLE_ROWS + 1]]
        sparse = sp.issparse(points.X)
        if kind == "kernel" or (kind == "auto" and not sparse):
            count = np.clip(2 * points.labelled.sum(), FEWEST_LANDMARKS, MOST_LANDMARKS)
            features = FeatureMap.rbf(projection, typical, draw_landmarks(points, points.labelled, count, seed), None)
        else:
            columns = commonest_columns(points.X, MOST_WEIGHTS // n_classes) if sparse else None
            features = FeatureMap.linear(projection, columns, typical)
        return cls(kind, features, squared_radius_of(points.X[[tame[norms[tame].argmax()]]]) or 1.0, n_classes, seed)

    def inputs(self, X: Matrix) -> tuple[Matrix, np.ndarray]:
        """What the learner is fitted to, and which rows have any features."""
        points, novelty = placed_points(self.features, self.squared_radius, X)
        return self.features.of(points) if self.features and self.kind in LINEAR else X, novelty < 1

    def fit(self, inputs: Matrix, y: np.ndarray, weights: np.ndarray) -> Classifier:
        if len(present := np.unique(y)) < 2:
            return Constant(np.bincount(present, minlength=self.n_classes).astype(float))
        if self.kind not in LINEAR:
            return Estimated(self._fit_estimator(inputs, y, weights), present, self.n_classes)
        return fit_linear(SOLVERS.get(self.kind, ridge), inputs, y, self.n_classes, weights=weights.astype(np.float32))

    def model(self, classifier: Classifier) -> Learned:
        if isinstance(classifier, Linear) and self.features:
            classifier = Linear(self.features.fold(classifier.weights).astype(np.float32))
        return Learned(self.features, classifier, self.squared_radius)

    def _fit_estimator(self, X: Matrix, y: np.ndarray, weights: np.ndarray) -> Any:
        estimator = _named_estimator(self.kind, len(y)) if isinstance(self.kind, str) else clone(self.kind)
        settings = estimator.get_params()
        if any(key.endswith("decision_function_shape") and settings[key] == "ovo" for key in settings):
            raise InputError("the learner must score each class, not each pair; set decision_function_shape='ovr'")
        estimator.set_params(
            **{key: self.seed for key, value in settings.items() if key.endswith("random_state") and value is None}
        )
        keyword = _weight_keyword(estimator)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # labels are scarce, not continuous
            return estimator.fit(unpacked(X), y, **({keyword: weights} if keyword and (weights != 1).any() else {}))


def _named_estimator(name: str, n_rows: int) -> Any:
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.neighbors import KNeighborsClassifier

    if name == "forest":
        return ExtraTreesClassifier(50, max_leaf_nodes=2048)
    return KNeighborsClassifier(min(5, n_rows), weights="distance", algorithm="brute")


def _weight_keyword(estimator: Any) -> str | None:
    """The argument of `fit` that takes the rows' weights, if there is one."""
    from sklearn.pipeline import Pipeline  # slow to import

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (keyword := _weight_keyword(last)) and f"{name}__{keyword}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
