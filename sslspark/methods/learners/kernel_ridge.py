"""Ridge regression of the classes' indicators on an RBF kernel, for any number of labels."""

import numpy as np
import scipy.linalg

from sslspark.arrays import Matrix
from sslspark.features.maps import rbf_kernel
from sslspark.methods.learners.classifiers import Linear
from sslspark.solvers.linear import conjugate_steps

# Bounds the memory: landmarks times labels.
MOST_KERNEL_VALUES = 1 << 27
# Lets the landmarks' kernel matrix be factored in single precision.
JITTER = 0.02


def kernel_ridge(
    X: Matrix, y: np.ndarray, n_classes: int, gamma: float, ridge: float, most_landmarks: int
) -> tuple[Linear, Matrix]:
    """Weights on the kernel between a row and each landmark; and the landmarks, which are all of X if it is small."""
    targets = (y[:, None] == np.arange(n_classes)).astype(np.float32)
    shares, landmarks = targets.mean(axis=0), X[_landmarks(y, most_landmarks)]
    gram = rbf_kernel(landmarks, landmarks, gamma)
    if len(gram) == len(y):
        gram[np.diag_indices_from(gram)] = 1 + ridge
        weights = scipy.linalg.lu_solve(scipy.linalg.lu_factor(gram.T, overwrite_a=True), targets - shares)
    else:
        weights = nystroem_weights(rbf_kernel(X, landmarks, gamma), gram, targets - shares, ridge)
    return Linear(np.vstack([weights, shares])), landmarks


def _landmarks(y: np.ndarray, most: int) -> np.ndarray:
    """Evenly from each class."""
    count = min(len(y), most, MOST_KERNEL_VALUES // len(y))
    return np.sort(np.argsort(y, kind="stable")[np.arange(count) * len(y) // count])


def nystroem_weights(kernel: np.ndarray, gram: np.ndarray, targets: np.ndarray, ridge: float) -> np.ndarray:
    """Solves (K'K + ridge G) w = K'Y by conjugate gradient, preconditioned as in FALKON (Rudi, Carratino and Rosasco).

    With G = T'T, and the landmarks standing for all the rows, the matrix is about T'A'AT for one more factor A.
    """
    gram[np.diag_indices_from(gram)] = 1 + JITTER
    first = scipy.linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)
    second = scipy.linalg.lapack.slauum(first)[0] * np.float32(len(kernel) / len(gram))
    second[np.diag_indices_from(second)] += ridge
    second = scipy.linalg.cholesky(second, overwrite_a=True, check_finite=False)

    def solved(factor: np.ndarray, right: np.ndarray, trans: str = "N") -> np.ndarray:
        return scipy.linalg.solve_triangular(factor, right, trans, check_finite=False)

    def product(direction: np.ndarray) -> np.ndarray:
        inner = solved(second, direction)
        return solved(second, solved(first, kernel.T @ (kernel @ solved(first, inner)), "T") + ridge * inner, "T")

    right = solved(second, solved(first, kernel.T @ targets, "T"), "T")
    return solved(first, solved(second, conjugate_steps(product, right)))
