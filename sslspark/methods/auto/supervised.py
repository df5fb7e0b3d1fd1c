"""Members that learn from the labelled rows alone."""

import warnings

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.methods.auto.members import Forest, Kernel, Linear, bumps
from sslspark.solvers.losses import cross_entropy, per_class
from sslspark.solvers.objective import Objective, Term

LOGISTIC_C = 30.0
LOGISTIC_STEPS, LOGISTIC_TOL = 40, 1e-4
# The sharpness turns margins into logits.
SVM_C, SVM_TOL, SVM_SHARPNESS = 0.5, 0.1, 3.0
KERNEL_RIDGE = 0.05
TREES = 32
# The logit of a class that a fit has no label of.
ABSENT = -30.0


def fit_logistic(features: Matrix, y: np.ndarray, n_classes: int) -> Linear:
    weights, bias = np.zeros((features.shape[1], n_classes), np.float32), np.full(n_classes, ABSENT, np.float32)
    present, codes = np.unique(y, return_inverse=True)
    used = np.union1d(features.indices, [0]) if sp.issparse(features) else np.arange(features.shape[1])
    labels = Term(features[:, used], codes, cross_entropy, LOGISTIC_C)
    objective = Objective((labels,), np.zeros(len(used)), np.ones((len(used) + 1, 1)))
    fitted = objective.descend(np.zeros((len(used) + 1, len(present))), LOGISTIC_TOL, LOGISTIC_STEPS).weights
    weights[np.ix_(used, present)], bias[present] = fitted[:-1], fitted[-1]
    return Linear(False, weights, bias)


def fit_svm(features: Matrix, y: np.ndarray, n_classes: int, seed: int) -> Linear:
    """One linear SVM for each class. On many labelled texts it is both faster and more accurate than `fit_logistic`."""
    from sklearn.svm import LinearSVC  # slow to import

    if np.ptp(y) == 0:
        return fit_logistic(features, y, n_classes)
    with warnings.catch_warnings(action="ignore"):  # the last digits of its convergence change no label
        svm = LinearSVC(C=SVM_C, dual=True, tol=SVM_TOL, random_state=seed).fit(features, y)
    weights, bias = np.zeros((features.shape[1], n_classes), np.float32), np.full(n_classes, ABSENT, np.float32)
    weights[:, svm.classes_] = SVM_SHARPNESS * per_class(svm.coef_.T)
    bias[svm.classes_] = SVM_SHARPNESS * per_class(svm.intercept_[None])
    return Linear(False, weights, bias)


def fit_kernel(
    X: Matrix, y: np.ndarray, n_classes: int, *, on_points: bool, rate: float, metric: np.ndarray | None = None
) -> Kernel:
    """Kernel ridge regression on the classes' indicators."""
    anchors = X if metric is None else X @ metric
    targets = (y[:, None] == np.arange(n_classes)).astype(np.float32)
    shares = targets.mean(axis=0)
    gram = bumps(anchors, anchors, rate)
    gram[np.diag_indices_from(gram)] = 1 + KERNEL_RIDGE
    weights = scipy.linalg.lu_solve(scipy.linalg.lu_factor(gram.T, overwrite_a=True), targets - shares)
    return Kernel(on_points, metric, rate, anchors, weights, shares)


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
