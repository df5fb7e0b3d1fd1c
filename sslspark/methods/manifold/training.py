"""Minimising |w|^2 / 2 + strength w' M w / 2 + the labelled rows' losses, for a graph energy M."""

from dataclasses import dataclass, field

import numpy as np
import scipy.linalg

from sslspark.arrays import to_dense
from sslspark.features.maps import column_means, column_variances
from sslspark.methods.manifold.energy import Energy
from sslspark.solvers.losses import signs
from sslspark.solvers.objective import Descent, Objective, Term, uncentred

# M is formed for any kernel, and for up to this many linear features.
WIDEST_MATRIX = 2048
# Without a graph, wider labelled rows are made dense if they come to no more values than this.
MOST_DENSE_VALUES = 1 << 22


def squared(scores: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    return squared_errors(scores, signs(y, scores))


def squared_errors(scores: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    errors = scores - targets
    return float((errors**2).sum()) / 2, errors


def train(labelled: Term, energy: Energy | None, strength: float, n_columns: int, tol: float, max_iter: int) -> Descent:
    """The weights are about the origin, with the intercept last."""
    size, width = labelled.X.shape
    linear = energy is None or energy.features.landmarks is None
    if width > WIDEST_MATRIX and linear and (energy is not None or size * width > MOST_DENSE_VALUES):
        return _by_products(labelled, energy, strength, n_columns, tol, max_iter)
    # In features multiplied by (I + strength M)^-1/2, the problem is the supervised one.
    warp = np.array(1.0)
    if energy is not None:
        values, vectors = scipy.linalg.eigh(energy.matrix(width), driver="evd")
        warp = vectors / np.sqrt(1 + strength * np.maximum(values, 0))
    centre = column_means(labelled.X)
    X = np.dot(to_dense(labelled.X) - centre, warp)
    # The solution lies along the rows' principal axes, where the curvature is diagonal.
    axes = scipy.linalg.svd(X if len(X) <= width else X.T @ X, full_matrices=False)[2].T
    X = X @ axes
    curvatures = np.append(1 + labelled.weight * (X**2).sum(axis=0), labelled.weight * len(X))
    objective = Objective((labelled._replace(X=X),), np.zeros(X.shape[1]), curvatures[:, None] ** -0.5)
    descent = objective.descend(np.zeros((len(curvatures), n_columns)), tol, max_iter)
    weights = np.vstack([np.dot(warp, axes @ descent.weights[:-1]), descent.weights[-1]])
    return descent._replace(weights=uncentred(weights, centre))


@dataclass(frozen=True)
class _SmoothObjective(Objective):
    energy: Energy | None = field(kw_only=True)
    strength: float = field(kw_only=True)

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = super().__call__(weights)
        if self.energy is not None:
            pull = self.strength * self.energy.times(weights[:-1])
            value += float((pull * weights[:-1]).sum()) / 2
            gradient[:-1] += pull
        return value, gradient


def _by_products(
    labelled: Term, energy: Energy | None, strength: float, n_columns: int, tol: float, max_iter: int
) -> Descent:
    total, centre = labelled.weight * len(labelled.y), column_means(labelled.X)
    curvatures = 1 + total * column_variances(labelled.X)
    if energy is not None:
        curvatures = curvatures + strength * energy.diagonal_bound()
    steps = np.append(curvatures, total)[:, None] ** -0.5
    objective = _SmoothObjective((labelled,), centre, steps, energy=energy, strength=strength)
    descent = objective.descend(np.zeros((len(steps), n_columns)), tol, max_iter)
    return descent._replace(weights=uncentred(descent.weights, centre))
