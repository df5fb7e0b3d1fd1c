"""Positive definite systems, solved roughly."""

from collections.abc import Callable

import numpy as np

from sslspark.arrays import squared_norms

STEPS = 12


def conjugate_steps(product: Callable[[np.ndarray], np.ndarray], right: np.ndarray) -> np.ndarray:
    """A few steps of conjugate gradient, for all the columns of `right` at once."""
    solution, residual, direction = np.zeros_like(right), right.copy(), right.copy()
    sizes = squared_norms(residual.T) + 1e-30
    for _ in range(STEPS):
        image = product(direction)
        step = sizes / (np.einsum("ij,ij->j", direction, image) + 1e-30)
        solution += step * direction
        residual -= step * image
        sizes, before = squared_norms(residual.T) + 1e-30, sizes
        if (sizes <= 1e-6 * squared_norms(right.T) + 1e-30).all():
            break
        direction = residual + sizes / before * direction
    return solution
