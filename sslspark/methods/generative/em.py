"""The loop of expectation and maximisation, and what it asks of a model.

Throughout this package, an array over components and rows has the components first: reducing
along a short first axis is several times faster than along a short last one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from sslspark.arrays import Matrix
from sslspark.scores import UNLABELED

# A probability relative to the best one is at least exp of this, which keeps the arithmetic off denormal numbers.
LEAST_LOG_RATIO = -60.0

# A weighted log-likelihood, then sufficient statistics. Those of separate rows add up, element by element.
Expectations = tuple[Any, ...]


class Densities(Protocol):
    """One distribution over rows for each component."""

    @property
    def log_prior(self) -> float: ...

    def logs(self, X: Matrix) -> np.ndarray:
        """(components, rows)."""


class Family(Protocol):
    """A kind of distribution, with a prior on its parameters."""

    def statistics(self, X: Matrix, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of rows that count for each component with these weights, (components, rows)."""

    def estimate(self, statistics: tuple[np.ndarray, ...]) -> Densities:
        """The maximum of the weighted likelihood times the prior."""


class Weights(NamedTuple):
    """What one row counts for in the likelihood."""

    labelled: float
    unlabeled: float

    def of(self, y: np.ndarray) -> np.ndarray:
        return np.where(y == UNLABELED, self.unlabeled, self.labelled)


class Weighing(NamedTuple):
    """How the likelihood's weight is divided. A labelled row of the corpus has a weight of 1."""

    n_labelled: int
    n_unlabeled: int
    unlabeled: float  # of all the unlabeled rows

    @property
    def total(self) -> float:
        return self.n_labelled + self.unlabeled

    @property
    def in_corpus(self) -> Weights:
        return Weights(1.0, self.unlabeled / max(self.n_unlabeled, 1))

    def in_sample(self, y: np.ndarray) -> Weights:
        """Under which the sampled rows, whose labels are y, weigh as much as the corpus."""
        n_labelled = int(np.count_nonzero(y != UNLABELED))
        return Weights(self.n_labelled / max(n_labelled, 1), self.unlabeled / max(len(y) - n_labelled, 1))

    def is_missed_by(self, y: np.ndarray) -> bool:
        """Whether a sample lacks any row that has weight."""
        if self.unlabeled:
            return len(y) < self.n_labelled + self.n_unlabeled
        return bool(np.count_nonzero(y != UNLABELED) < self.n_labelled)


class EMRun(NamedTuple):
    parameters: Any
    objectives: list[float]  # before each maximisation
    converged: bool


def run_em(
    expect: Callable[[Any], Expectations],
    maximise: Callable[..., Any],
    parameters: Any,
    total_weight: float,
    tol: float,
    max_iter: int,
) -> EMRun:
    """Raise (log-likelihood + the parameters' `log_prior`) / total_weight, until a round gains less than `tol`."""
    objectives: list[float] = []
    for _ in range(max_iter):
        log_likelihood, *statistics = expect(parameters)
        objectives.append(float(log_likelihood + parameters.log_prior) / total_weight)
        parameters = maximise(*statistics)
        if len(objectives) > 1 and objectives[-1] - objectives[-2] < tol:
            return EMRun(parameters, objectives, True)
    return EMRun(parameters, objectives, False)


def likelihoods(logs: np.ndarray, y: np.ndarray | None, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """exp(logs) relative to each row's peak, and the peaks. A label rules out other classes' components.

    Each class has the same number of consecutive components. `logs` is overwritten.
    """
    labelled = np.flatnonzero(y != UNLABELED) if y is not None else np.zeros(0, int)
    owners = np.arange(len(logs)) // (len(logs) // n_classes)
    allowed = owners[:, None] == (labelled if y is None else y[labelled])
    logs[:, labelled] = np.where(allowed, logs[:, labelled], -np.inf)
    peaks = logs.max(axis=0)
    logs -= peaks
    values = np.exp(np.maximum(logs, LEAST_LOG_RATIO, out=logs), out=logs)
    values[:, labelled] *= allowed
    return values, peaks
