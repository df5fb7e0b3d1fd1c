"""What the margin methods share with manifold regularisation: the kernel's parameters and limits, and the report."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.log import RunLog
from sslspark.params import integer, one_of, param
from sslspark.solvers.objective import Descent

MOST_LANDMARKS = 10_000
MOST_WEIGHTS = 1 << 24
# Beyond both of these, a step costs more in handling the weights than in reading the rows.
MANY_CLASSES, MANY_WEIGHTS = 20, 1 << 20
COMPONENTS_A_CLASS, FEWEST_COMPONENTS, MOST_COMPONENTS = 1.5, 256, 512


def kernel_param(default: str) -> Any:
    return param(
        default,
        "linear, or Gaussian (rbf); auto is linear for sparse features with over 1,024 columns, and rbf otherwise",
        one_of("auto", "linear", "rbf"),
    )


def n_landmarks_param() -> Any:
    meaning = "rows that span the rbf kernel, which is exact if the corpus has no more; its cost is cubic in them"
    return param(1000, meaning, integer(1, MOST_LANDMARKS))


def is_linear(kernel: str, gamma: float | None, columns: np.ndarray | None) -> bool:
    """`columns` are those in use, if the rows are wide and sparse."""
    linear = kernel == "linear" or (kernel == "auto" and columns is not None)
    if linear and gamma is not None:
        raise InputError("gamma has no effect unless kernel='rbf'")
    return linear


def automatic_components(columns: np.ndarray | None, n_classes: int) -> int | None:
    """How many principal components a linear function of these sparse columns reads instead; None if it reads them."""
    if columns is None or n_classes <= MANY_CLASSES or len(columns) * n_classes <= MANY_WEIGHTS:
        return None
    return int(np.clip(COMPONENTS_A_CLASS * n_classes, FEWEST_COMPONENTS, MOST_COMPONENTS))


def check_weights(width: int, n_columns: int) -> None:
    if width * n_columns > MOST_WEIGHTS:
        raise InputError(
            f"{width:,} columns and {max(n_columns, 2):,} classes need over {MOST_WEIGHTS:,} weights; "
            "set n_components to a number, which scales"
        )


def report(log: RunLog, descent: Descent) -> Diagnostics:
    if not descent.converged:
        log.warn(
            "the solver stopped short of a minimum, at max_iter or a failed line search; raise it, or tol",
            ConvergenceWarning,
        )
    n_iter = max(len(descent.objectives) - 1, 1)
    return Diagnostics(converged=descent.converged, n_iter=n_iter, objectives=descent.objectives)
