"""Limited-memory BFGS for many unknowns, where SciPy's spends most of its time on bounds that are not there."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg.blas import saxpy

MEMORY, MOST_BACKTRACKS = 10, 20
SUFFICIENT_DECREASE = 1e-4

# A step, the change in the gradient along it, and their product.
Pair = tuple[np.ndarray, np.ndarray, float]


def lbfgs(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], size: int, tol: float, max_iter: int
) -> tuple[np.ndarray, list[float], bool]:
    """From zero, until a step gains less than `tol` of the value: the point, the values, and whether it ended so."""
    x = np.zeros(size)
    value, gradient = function(x)
    values, pairs = [value], deque[Pair](maxlen=MEMORY)
    while len(values) <= max_iter:
        step = _direction(gradient, pairs)
        slope = float(gradient @ step)
        for _ in range(MOST_BACKTRACKS):
            value, new_gradient = function(trial := x + step)
            if value <= values[-1] + SUFFICIENT_DECREASE * min(slope, 0):
                break
            # To the lowest point of the parabola through what is known.
            shrink = min(0.5, max(0.1, -slope / (2 * (value - values[-1] - slope))))
            step, slope = step * shrink, slope * shrink
        else:
            return x, values, is_stationary(values[-1], gradient, tol)
        change = (new_gradient - gradient).astype(np.float32)
        if (curvature := float(change @ step)) > 0:
            pairs.append((step, change, curvature))
        x, gradient = trial, new_gradient
        values.append(value)
        if values[-2] - value <= tol * max(abs(value), 1):
            return x, values, True
    return x, values, False


def is_stationary(value: float, gradient: np.ndarray, tol: float) -> bool:
    """Whether a Newton step at unit curvature would gain under `tol`, so that only rounding failed a line search."""
    return bool(gradient @ gradient / 2 <= tol * max(abs(value), 1))


def _direction(gradient: np.ndarray, pairs: Sequence[Pair]) -> np.ndarray:
    """The two-loop recursion, in single precision because it is bound by memory."""
    direction = -gradient.astype(np.float32)
    if not pairs:
        return direction / max(float(np.linalg.norm(gradient)), 1e-30)
    alphas = []
    for step, change, curvature in reversed(pairs):
        alphas.append(float(step @ direction) / curvature)
        direction = saxpy(change, direction, a=-alphas[-1])
    _, change, curvature = pairs[-1]
    direction *= curvature / float(change @ change)
    for (step, change, curvature), alpha in zip(pairs, reversed(alphas), strict=True):
        direction = saxpy(step, direction, a=alpha - float(change @ direction) / curvature)
    return direction
