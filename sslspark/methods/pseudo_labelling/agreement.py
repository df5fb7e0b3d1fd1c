"""Ridge regressions on the classes' indicators, one for each view, that are penalised for disagreeing."""

from collections.abc import Iterator
from itertools import combinations, pairwise

import numpy as np
import scipy.linalg

from sslspark.arrays import spans
from sslspark.errors import InputError
from sslspark.methods.pseudo_labelling.pool import ViewLearner

MOST_UNKNOWNS = 8_000
ROWS_AT_ONCE = 4096


class Regression:
    """One view's normal equations. Weights have the intercept last."""

    def __init__(self, view: ViewLearner, n_classes: int, alpha: float) -> None:
        self.view, width = view, view.given.shape[1]
        _require_solvable(width)
        self.gram, self.right = _gram(view.given), _products(view.given, view.y[:, None] == np.arange(n_classes))
        # The intercept is free, but for a view that no labelled row has, it must still be determined.
        self.gram += np.diag([*[alpha] * width, 1e-9])

    def alone(self) -> np.ndarray:
        return scipy.linalg.lu_solve(scipy.linalg.lu_factor(self.gram), self.right)


class Follower:
    """A view's regression with weight * mean_unlabeled |f(x) - target|^2 added, factorised once for any targets."""

    def __init__(self, regression: Regression, weight: float) -> None:
        view = regression.view
        self.rows = slice(None) if view.placed.all() else view.placed
        self.inputs, self.right = view.others[self.rows], regression.right
        self.weight = weight / max(len(self.inputs), 1)
        self.factors = scipy.linalg.lu_factor(regression.gram + self.weight * _gram(self.inputs))

    def follow(self, targets: np.ndarray) -> np.ndarray:
        right = self.right + self.weight * _products(self.inputs, targets[self.rows])
        return scipy.linalg.lu_solve(self.factors, right)


def co_regularise(regressions: list[Regression], weight: float) -> list[np.ndarray]:
    """With weight * mean_unlabeled |f_u(x) - f_v(x)|^2 added for each pair of views, on the rows that both have."""
    starts = np.cumsum([0, *(len(regression.gram) for regression in regressions)])
    _require_solvable(starts[-1])
    parts = [slice(*bounds) for bounds in pairwise(starts)]
    system = scipy.linalg.block_diag(*(regression.gram for regression in regressions))
    for one, other in combinations(range(len(regressions)), 2):
        first, second = regressions[one].view, regressions[other].view
        shared = np.flatnonzero(first.placed & second.placed)
        both = np.ix_(*[np.r_[parts[one], parts[other]]] * 2)
        for left, right in zip(_designs(first.others[shared]), _designs(second.others[shared]), strict=True):
            gaps = np.hstack([left, -right])
            system[both] += weight / len(shared) * (gaps.T @ gaps)
    factors = scipy.linalg.lu_factor(system, overwrite_a=True)
    solution = scipy.linalg.lu_solve(factors, np.vstack([regression.right for regression in regressions]))
    return [solution[part] for part in parts]


def _designs(inputs: np.ndarray) -> Iterator[np.ndarray]:
    """A few rows at a time, in double precision and with a column of ones."""
    return (np.column_stack([inputs[span], np.ones(len(inputs[span]))]) for span in spans(len(inputs), ROWS_AT_ONCE))


def _gram(inputs: np.ndarray) -> np.ndarray:
    return sum((design.T @ design for design in _designs(inputs)), np.zeros((inputs.shape[1] + 1,) * 2))


def _products(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.vstack([inputs.T @ targets.astype(inputs.dtype, copy=False), targets.sum(axis=0, dtype=np.float64)])


def _require_solvable(n_features: int) -> None:
    if n_features > MOST_UNKNOWNS:
        raise InputError(
            f"the views need a system of {n_features:,} unknowns, at a cubic cost, and the most is {MOST_UNKNOWNS:,}; "
            "kernel='rbf' with agreement='labels' scales"
        )
