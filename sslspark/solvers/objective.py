"""The regularised objective of a linear model on rows that are in memory, and its descent.

A model is one array of weights, (features + 1, columns). Its scores are (x - centre) @ weights[:-1] + weights[-1],
so with the unlabeled rows' mean as the centre, the last row is their mean score: holding it still is the
balance constraint.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from sslspark.arrays import Matrix, reciprocal
from sslspark.solvers.lbfgs import is_stationary, lbfgs
from sslspark.solvers.losses import Loss

# Up to here SciPy's L-BFGS, with its more careful line search, costs less than the objective does.
FEW_WEIGHTS = 20_000


class Term(NamedTuple):
    """`weight` times the total of a loss over some rows."""

    X: Matrix
    y: np.ndarray
    loss: Loss
    weight: float

    def scores(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return affine(self.X, uncentred(weights, centre))

    def evaluate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient, for weights about the origin."""
        if len(self.y) == 0:
            return 0.0, np.zeros_like(weights)
        value, slopes = self.loss(affine(self.X, weights), self.y)
        gradient = np.vstack([(slopes.T @ self.X).T, slopes.sum(axis=0, dtype=np.float64)])
        gradient *= self.weight
        return self.weight * value, gradient


class Descent(NamedTuple):
    weights: np.ndarray
    objectives: list[float]  # at the start, and after each step
    converged: bool

    @property
    def is_stuck(self) -> bool:
        """Its first line search failed. An outer loop must not take the lack of progress for convergence."""
        return len(self.objectives) == 1 and not self.converged


@dataclass(frozen=True)
class Objective:
    """|weights[:-1]|^2 / 2 + the terms + <linear_term, weights> + <proximal_weight, (weights - anchor)^2> / 2."""

    terms: tuple[Term, ...]
    centre: np.ndarray
    steps: np.ndarray  # a column: about 1 / sqrt(curvature) for each row of the weights, and 0 to hold it still
    linear_term: np.ndarray | float = 0.0
    proximal_weight: np.ndarray | float = 0.0
    anchor: np.ndarray | float = 0.0

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.data_part(self.terms, weights)
        gradient[:-1] += weights[:-1]
        if np.any(self.proximal_weight):
            pull = self.proximal_weight * (weights - self.anchor)
            value, gradient = value + float((pull * (weights - self.anchor)).sum()) / 2, gradient + pull
        if np.ndim(self.linear_term):
            value += float(np.vdot(self.linear_term, weights))
            gradient += self.linear_term
        return value + float(np.vdot(weights[:-1], weights[:-1])) / 2, gradient

    def data_part(self, terms: tuple[Term, ...], weights: np.ndarray) -> tuple[float, np.ndarray]:
        plain = uncentred(weights, self.centre)
        values, gradients = zip(*(term.evaluate(plain) for term in terms), strict=True)
        return sum(values), centred_gradient(reduce(np.add, gradients), self.centre)

    def plus(self, *terms: Term) -> Self:
        return replace(self, terms=self.terms + terms)

    def plus_linear(self, linear_term: np.ndarray) -> Self:
        return replace(self, linear_term=self.linear_term + linear_term)

    def damped(self, anchor: np.ndarray, damping: float) -> Self:
        """Held near `anchor`, by `damping` times the curvature that the steps suppose."""
        return replace(self, anchor=anchor, proximal_weight=damping * reciprocal(self.steps**2))

    def descend(self, start: np.ndarray, tol: float, max_iter: int, offset: float = 0.0) -> Descent:
        """L-BFGS, until an iteration gains less than `tol` of the objective plus `offset`."""
        from scipy.optimize import minimize  # slow to import, and only drivers get here

        objectives: list[float] = []

        def scaled(move: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self(start + self.steps * move.reshape(start.shape))
            if not objectives:
                objectives.append(value + offset)
            return value + offset, (self.steps * gradient).ravel()

        if start.size > FEW_WEIGHTS:
            move, objectives, converged = lbfgs(scaled, start.size, tol, max_iter)
            return Descent(start + self.steps * move.reshape(start.shape), objectives, converged)
        result = minimize(
            scaled,
            np.zeros(start.size),
            jac=True,
            method="L-BFGS-B",
            callback=lambda intermediate_result: objectives.append(float(intermediate_result.fun)),
            options={"maxiter": max_iter, "ftol": tol, "gtol": 1e-9, "maxls": 10},
        )
        converged = result.success or (result.nit < max_iter and is_stationary(objectives[-1], result.jac, tol))
        return Descent(start + self.steps * result.x.reshape(start.shape), objectives, bool(converged))


def affine(X: Matrix, weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(X.dtype, copy=False)
    return X @ weights[:-1] + weights[-1]


def uncentred(weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The same model, as weights about the origin."""
    return np.vstack([weights[:-1], weights[-1] - centre @ weights[:-1]])


def centred_gradient(gradient: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The chain rule through `uncentred`."""
    return gradient - np.outer(np.append(centre, [0]), gradient[-1])


def has_settled(objectives: list[float], tol: float) -> bool:
    return objectives[-2] - objectives[-1] <= tol * abs(objectives[-1])
