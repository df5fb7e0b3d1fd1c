"""Fitting the learners. The linear ones take classes 0 to K - 1, and give weights with the intercept last."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sslspark.arrays import Matrix, squared_norms
from sslspark.features.maps import rbf_kernel
from sslspark.features.projection import NARROW
from sslspark.methods.learners.classifiers import MARGIN_SHARPNESS, Forest, Linear
from sslspark.solvers.losses import cross_entropy, per_class
from sslspark.solvers.objective import Objective, Term

# For features of a total variance near 1.
RIDGE = 0.05
RIDGE_STEPS = 12
# The log-odds that a lead of 1 in the regression on the classes' indicators stands for.
RIDGE_SHARPNESS = 10.0
LOGISTIC_STEPS, LOGISTIC_TOL = 40, 1e-4
TREES = 32
# The logit of a class that a fit has no label of.
ABSENT = -30.0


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

    with warnings.catch_warnings(action="ignore"):  # the last digits of its convergence change no label
        machine = LinearSVC(**settings).fit(X, y, weights)
    return MARGIN_SHARPNESS * per_class(np.vstack([machine.coef_.T, machine.intercept_]))


def ridge(X: Matrix, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted ridge regression on the classes' indicators, with a free intercept."""
    targets = np.zeros((len(y), y.max() + 1), np.float32)
    targets[np.arange(len(y)), y] = RIDGE_SHARPNESS
    centre, mean = (weights / weights.sum() @ values for values in (X, targets))
    right = X.T @ ((targets - mean) * weights[:, None])
    if sp.issparse(X) or X.shape[1] > NARROW:
        slopes = _ridge_by_steps(X, weights, centre, right)
    else:
        rows = X - centre
        rows *= np.sqrt(weights)[:, None]
        slopes = scipy.linalg.lu_solve(scipy.linalg.lu_factor(rows.T @ rows + RIDGE * np.eye(len(centre))), right)
    return np.vstack([slopes, mean - centre @ slopes])


def _ridge_by_steps(X: Matrix, weights: np.ndarray, centre: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A few steps of conjugate gradient, for all classes at once; the rows are never centred or made dense."""
    slopes, residual, direction = np.zeros_like(right), right.copy(), right.copy()
    sizes = squared_norms(residual.T) + 1e-30
    for _ in range(RIDGE_STEPS):
        pulls = (X @ direction - centre @ direction) * weights[:, None]
        product = X.T @ pulls + RIDGE * direction
        step = sizes / (np.einsum("ij,ij->j", direction, product) + 1e-30)
        slopes += step * direction
        residual -= step * product
        sizes, before = squared_norms(residual.T) + 1e-30, sizes
        if (sizes <= 1e-6 * squared_norms(right.T) + 1e-30).all():
            break
        direction = residual + sizes / before * direction
    return slopes


def kernel_ridge(X: Matrix, y: np.ndarray, n_classes: int, gamma: float) -> Linear:
    """Exact, on the classes' indicators. The weights are on the RBF kernel between a row and each of X."""
    targets = (y[:, None] == np.arange(n_classes)).astype(np.float32)
    shares, gram = targets.mean(axis=0), rbf_kernel(X, X, gamma)
    gram[np.diag_indices_from(gram)] = 1 + RIDGE
    weights = scipy.linalg.lu_solve(scipy.linalg.lu_factor(gram.T, overwrite_a=True), targets - shares)
    return Linear(np.vstack([weights, shares]))


def fit_forest(features: np.ndarray, y: np.ndarray, n_classes: int, seed: int) -> Forest:
    """Randomised trees, grown one by one because scikit-learn's forests spend longer on set-up than on so few rows."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeClassifier  # slow to import, and only narrow tables get here

    random = np.random.RandomState(seed)
    present = np.unique(y)
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # many classes are no mistake
        trees = [
            DecisionTreeClassifier(max_features="sqrt", random_state=random)
            .fit(features, y, random.exponential(size=len(y)), check_input=False)
            .tree_
            for _ in range(TREES)
        ]
    sizes = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(sizes) - sizes
    children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    return Forest(
        roots,
        np.concatenate([tree.feature for tree in trees]),
        np.concatenate([tree.threshold for tree in trees]),
        children + np.repeat(roots, sizes)[:, None],
        np.concatenate([present[tree.value[:, 0].argmax(axis=1)] for tree in trees]),
        n_classes,
    )
