"""The concave-convex procedure (Yuille and Rangarajan, 2003; for the TSVM, Collobert et al., 2006)."""

import numpy as np

from sslspark.solvers.objective import Descent, Objective, Term, has_settled

# Any descent of the convex bound lowers the objective, so a bound that is about to change is not solved to the end.
ITERATIONS_ON_A_BOUND = 10


def cccp(convex: Objective, concave: Term, start: np.ndarray, tol: float, max_iter: int) -> Descent:
    """Minimise convex + concave: replace the concave term by its tangent, which lies above it, descend, and repeat."""
    weights = start
    objectives: list[float] = []
    value, tangent = convex.data_part((concave,), weights)
    for _ in range(max_iter):
        offset = value - float((tangent * weights).sum())
        bound = convex.plus_linear(tangent)
        weights, bounds, _ = descent = bound.descend(weights, tol / 10, ITERATIONS_ON_A_BOUND, offset)
        on_tangent = offset + float((tangent * weights).sum())
        value, tangent = convex.data_part((concave,), weights)
        objectives = [*(objectives or bounds[:1]), bounds[-1] - on_tangent + value]
        if has_settled(objectives, tol):
            return Descent(weights, objectives, not descent.is_stuck)
    return Descent(weights, objectives, False)
