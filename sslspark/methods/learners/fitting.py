"""Fitting the learners. The linear ones take classes 0 to K - 1, and give weights with the intercept last."""

import warnings
from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.features.projection import NARROW
from sslspark.methods.learners.classifiers import MARGIN_SHARPNESS, Linear
from sslspark.solvers.linear import conjugate_steps
from sslspark.solvers.losses import cross_entropy, per_class
from sslspark.solvers.objective import Objective, Term

# For features of a total variance near 1.
RIDGE = 0.05
# The log-odds that a lead of 1 in the regression on the classes' indicators stands for.
RIDGE_SHARPNESS = 10.0
LOGISTIC_STEPS, LOGISTIC_TOL = 40, 1e-4
# The logit of a class that a fit has no label of.
ABSENT = -30.0
# It has one random generator for the whole process.
_LIBLINEAR = Lock()


def fit_linear(learner: Callable[..., np.ndarray], X: Matrix, y: np.ndarray, n_classes: int, **options: Any) -> Linear:
    """The labels may lack some classes."""
    present, codes = np.unique(y, return_inverse=True)
    weights = np.zeros((X.shape[1] + 1, n_classes), np.float32)
    weights[-1] = ABSENT
    weights[:, present] = learner(X, codes, **options) if len(present) > 1 else 0
    return Linear(weights)


def logistic(X: Matrix, y: np.ndarray, C: float, weights: np.ndarray | None = None) -> np.ndarray:
    used = np.union1d(X.indices, [0]) if sp.issparse(X) else np.arange(X.shape[1])
    labels = Term(X[:, used], y, partial(cross_entropy, weights=weights), C)
    objective = Objective((labels,), np.zeros(len(used)), np.ones((len(used) + 1, 1)))
    start, fitted = np.zeros((len(used) + 1, y.max() + 1)), np.zeros((X.shape[1] + 1, y.max() + 1), np.float32)
    fitted[np.append(used, -1)] = objective.descend(start, LOGISTIC_TOL, LOGISTIC_STEPS).weights
    return fitted


def svm(X: Matrix, y: np.ndarray, weights: np.ndarray | None = None, **settings: Any) -> np.ndarray:
    """Each class against the rest. On many labelled texts it is both faster and more accurate than `logistic`."""
    from sklearn.svm import LinearSVC  # slow to import

    with _LIBLINEAR, warnings.catch_warnings(action="ignore"):  # the last digits of its convergence change no label
        machine = LinearSVC(**settings).fit(X, y, weights)
    return MARGIN_SHARPNESS * per_class(np.vstack([machine.coef_.T, machine.intercept_]))


def ridge(X: Matrix, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted ridge regression on the classes' indicators, with a free intercept."""
    targets = np.zeros((len(y), y.max() + 1), np.float32)
    targets[np.arange(len(y)), y] = RIDGE_SHARPNESS
    return ridge_weights(X, targets, weights, RIDGE)


def ridge_weights(X: Matrix, targets: np.ndarray, weights: np.ndarray, penalty: float) -> np.ndarray:
    centre, mean = (weights / weights.sum() @ values for values in (X, targets))
    right = X.T @ ((targets - mean) * weights[:, None])
    if sp.issparse(X) or X.shape[1] > NARROW:
        # The rows are never centred or made dense.
        slopes = conjugate_steps(lambda v: X.T @ ((X @ v - centre @ v) * weights[:, None]) + penalty * v, right)
    else:
        rows = X - centre
        rows *= np.sqrt(weights)[:, None]
        slopes = scipy.linalg.lu_solve(scipy.linalg.lu_factor(rows.T @ rows + penalty * np.eye(len(centre))), right)
    return np.vstack([slopes, mean - centre @ slopes])
