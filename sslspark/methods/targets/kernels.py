"""Ridge regressions whose penalty, and whose kernel's scales, are chosen on the labels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from sslspark.arrays import Matrix, chunks, squared_norms, to_dense
from sslspark.methods.learners.fitting import ridge_weights
from sslspark.methods.learners.kernel_ridge import MOST_KERNEL_VALUES, nystroem_weights
from sslspark.solvers.objective import affine

PENALTIES = np.geomspace(1e-4, 1e2, 19)
# Rows that a penalty or a kernel is chosen on; and up to which a system is solved exactly.
TUNING_ROWS, EXACT_ROWS = 600, 2_500
FEWEST_TUNING_ROWS, ROWS_A_SCALE = 350, 15
MOST_WEIGHTS = 1 << 23
# Single precision bears no less. The prior spread of a log scale is about that of all the scales.
LEAST_NOISE, SCALE_SPREAD, TUNING_STEPS = 3e-4, 1.5, 30
# Many tags are not as many independent witnesses.
MOST_WITNESSES = 4


@dataclass(frozen=True)
class LinearMap:
    weights: np.ndarray  # the last row is the intercept

    def predicted(self, X: Matrix) -> np.ndarray:
        return affine(X, self.weights)


@dataclass(frozen=True)
class KernelMap:
    """A sum of Cauchy kernels 1 / (1 + d^2), whose long tails serve several scales at once, on a linear trend."""

    scales: np.ndarray
    landmarks: np.ndarray
    weights: np.ndarray
    trend: np.ndarray  # the last row is the intercept

    def predicted(self, X: np.ndarray) -> np.ndarray:
        parts = (
            cauchy(X[span] * self.scales, self.landmarks) @ self.weights for span in chunks(len(X), len(self.weights))
        )
        return np.concatenate(list(parts)) + affine(X, self.trend)


class Tuning(NamedTuple):
    scales: np.ndarray  # of each column
    noise: float
    penalty: float | None  # of the trend, if there is one


def cauchy(X: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    left = np.column_stack([X, 1 + squared_norms(X), np.ones(len(X), X.dtype)])
    values = left @ np.column_stack([-2 * landmarks, np.ones(len(landmarks), X.dtype), squared_norms(landmarks)]).T
    return np.reciprocal(np.maximum(values, 1, out=values), out=values)


def best_penalty(X: Matrix, targets: np.ndarray) -> float:
    """By the leave-one-out error of a ridge regression, which one eigendecomposition gives for every penalty."""
    X, targets = _thinned(X), _thinned(targets)
    gram = _centred_gram(X)[0]
    unit = float(np.trace(gram)) / len(gram) or 1.0
    values, vectors = scipy.linalg.eigh(gram + 1e4 * unit / len(gram), driver="evd")  # the constant is the intercept
    rotated, squares = vectors.T @ (targets - targets.mean(axis=0)), vectors**2

    def error(penalty: float) -> float:
        inverse = 1 / (np.maximum(values, 0) + penalty)
        return float(np.square((vectors * inverse) @ rotated / (squares @ inverse)[:, None]).sum())

    return float(min(unit * PENALTIES, key=error))


def fit_ridge(X: Matrix, targets: np.ndarray, penalty: float) -> LinearMap:
    if X.shape[0] > min(X.shape[1], EXACT_ROWS):
        X = X if sp.issparse(X) else X.astype(np.float64)
        return LinearMap(ridge_weights(X, targets, np.ones(X.shape[0], np.float32), penalty).astype(np.float32))
    (gram, centre), mean = _centred_gram(X), targets.mean(axis=0)
    duals = _solved(gram, penalty, targets - mean)
    slopes = X.T @ (duals - duals.mean(axis=0)).astype(np.float32)
    return LinearMap(np.vstack([slopes, mean - centre @ slopes], dtype=np.float32))


def tuned(X: np.ndarray, targets: np.ndarray, groups: np.ndarray, with_trend: bool) -> Tuning:
    """By a Gaussian process's marginal likelihood. The columns of one group share a scale."""
    from scipy.optimize import minimize  # slow to import

    penalty = best_penalty(X, targets) if with_trend else None
    count = groups.max() + 1
    size = min(FEWEST_TUNING_ROWS + ROWS_A_SCALE * count, TUNING_ROWS)
    residuals = _thinned(targets - affine(X, _trend(X, targets, penalty)), size)
    X = _thinned(X, size).astype(np.float64)
    X -= X.mean(axis=0)
    units = (count * np.maximum(np.bincount(groups, X.var(axis=0)), 1e-12 + 0.05 * (count > 2))) ** -0.5
    witnesses = min(residuals.shape[1], MOST_WITNESSES)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = X * (units * np.exp(logs[:-1]))[groups]
        kernel, noise = cauchy(scaled, scaled), np.exp(logs[-1])
        factor = scipy.linalg.cholesky(kernel + noise * np.eye(len(X)), check_finite=False)
        inverse = scipy.linalg.lapack.dpotri(factor)[0]
        inverse += np.triu(inverse, 1).T
        duals = inverse @ residuals
        fit = float(np.vdot(duals, residuals)) + 1e-300
        slopes = (inverse - len(X) / fit * duals @ duals.T) * (witnesses / 2)  # on each entry of the kernel
        pulls = slopes * kernel * kernel
        by_column = -4 * (pulls.sum(axis=1) @ scaled**2 - np.einsum("ij,ij->j", scaled, pulls @ scaled))
        strays = logs[:-1] - 0.8 * logs[:-1].mean()
        value = (
            witnesses * (len(X) / 2 * np.log(fit) + np.log(np.diag(factor)).sum())
            + strays @ strays / 2 / SCALE_SPREAD**2
        )
        gradient = np.bincount(groups, by_column) + (strays - 0.8 * strays.mean()) / SCALE_SPREAD**2
        return value / len(X), np.append(gradient, [noise * np.trace(slopes)]) / len(X)

    bounds = [*[(-5.0, 4.0)] * count, (np.log(LEAST_NOISE), 4.0)]
    start, options = np.append(np.full(count, -0.5), [-1.0]), {"maxfun": TUNING_STEPS, "ftol": 1e-5}
    logs = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Tuning((units * np.exp(logs[:-1]))[groups].astype(np.float32), float(np.exp(logs[-1])), penalty)


def fit_kernel(X: np.ndarray, targets: np.ndarray, tuning: Tuning) -> KernelMap:
    trend, scaled = _trend(X, targets, tuning.penalty), X * tuning.scales
    residuals = targets - affine(X, trend)
    count = min(len(X), EXACT_ROWS, MOST_WEIGHTS // targets.shape[1], MOST_KERNEL_VALUES // len(X))
    landmarks = scaled[np.arange(count) * len(X) // count]
    if count == len(X):
        weights = _solved(cauchy(*[scaled.astype(np.float64)] * 2), tuning.noise, residuals)
    else:
        gram, residuals = cauchy(landmarks, landmarks), residuals.astype(np.float32)
        weights = nystroem_weights(cauchy(scaled, landmarks), gram, residuals, tuning.noise)
    return KernelMap(tuning.scales, landmarks, weights.astype(np.float32), trend)


def _trend(X: np.ndarray, targets: np.ndarray, penalty: float | None) -> np.ndarray:
    if penalty is not None:
        return fit_ridge(X, targets, penalty).weights
    return np.vstack([np.zeros((X.shape[1], targets.shape[1])), targets.mean(axis=0)], dtype=np.float32)


def _centred_gram(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    gram = to_dense(X @ X.T).astype(np.float64)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    return gram, np.asarray(X.mean(axis=0)).ravel()


def _solved(gram: np.ndarray, ridge: float, right: np.ndarray) -> np.ndarray:
    gram[np.diag_indices_from(gram)] += ridge
    return scipy.linalg.lu_solve(scipy.linalg.lu_factor(gram.T, overwrite_a=True, check_finite=False), right)


def _thinned(rows: Matrix, most: int = TUNING_ROWS) -> Matrix:
    return rows[np.arange(count := min(rows.shape[0], most)) * rows.shape[0] // count]
