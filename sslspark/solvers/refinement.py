"""From a sample's solution to the whole corpus's, in few passes.

A pass measures how the corpus's objective and its gradient differ from the sample's. With that as a linear term,
the sample's objective has the corpus's gradient and nearly its curvature, so minimising it on the driver
is worth many gradient steps. A move is kept only if the next pass finds the corpus's objective lower.
"""

from collections.abc import Callable

import numpy as np

from sslspark.solvers.objective import Descent

FIRST_DAMPING = 0.05  # a share of the objective's own curvature


def refine(
    sample: Callable[[np.ndarray], tuple[float, np.ndarray]],
    excess: Callable[[np.ndarray], tuple[float, np.ndarray]],
    solve_corrected: Callable[[np.ndarray, np.ndarray, float], Descent],
    start: np.ndarray,
    tol: float,
    max_passes: int,
    cautious: bool = False,
) -> Descent:
    """Minimise sample + excess. Only `excess` reads the corpus.

    `solve_corrected` takes a linear term, a start and a damping. If `cautious`, the first move is damped too.
    """
    weights, damping = start, FIRST_DAMPING if cautious else 0.0
    value, slope = excess(weights)
    objectives = [sample(weights)[0] + value]
    for _ in range(max_passes - 1):
        candidate, promised, _ = descent = solve_corrected(slope, weights, damping)
        if promised[0] - promised[-1] <= tol * abs(objectives[-1]):
            return Descent(weights, objectives, not descent.is_stuck)
        value, gradient = excess(candidate)
        value += sample(candidate)[0]
        # As in a trust region: a move that brought much less than it promised went too far.
        trusted = objectives[-1] - value > (promised[0] - promised[-1]) / 4
        damping = damping / 2 if trusted else max(4 * damping, FIRST_DAMPING)
        if value < objectives[-1]:
            weights, slope = candidate, gradient
            objectives.append(value)
    return Descent(weights, objectives, False)
