"""This family's model: one learner for each view, and their consensus."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sslspark.arrays import Matrix, normalised, row_sums
from sslspark.decision.model import Evidence, Model
from sslspark.methods.learners.classifiers import Learned

# No learner can veto a class outright.
LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Consensus(Model):
    members: tuple[Learned, ...]
    columns: tuple[np.ndarray | None, ...]  # each member's view; None is the whole row
    class_weights: np.ndarray | None

    def chunks(self, X: Matrix) -> list[slice]:
        return max((member.chunks(X) for member in self.members), key=len)

    def evidence(self, X: Matrix, *_: Any, precision: type = np.float64) -> Evidence:
        views = zip(self.members, self.columns, strict=True)
        values, novelty = zip(*(one.evidence(view_of(X, own), precision=precision) for one, own in views), strict=True)
        return Evidence(consensus(values), np.min(novelty, axis=0))


def view_of(X: Matrix, columns: np.ndarray | None) -> Matrix:
    if columns is None:
        return X
    return X.take(columns, axis=1) if isinstance(X, np.ndarray) else X[:, columns]


def consensus(predictions: Sequence[np.ndarray]) -> np.ndarray:
    """The geometric mean of probabilities. A learner that has none for a row, all zeros, has no say on it."""
    if len(predictions) == 1:
        return predictions[0]
    logs, voices = np.zeros_like(predictions[0]), np.zeros_like(predictions[0][:, :1])
    for prediction in predictions:
        heard = (row_sums(prediction) > 0)[:, None]
        logs += np.log(np.maximum(prediction, LEAST_PROBABILITY)) * heard
        voices += heard
    return normalised(np.exp(logs / np.maximum(voices, 1)) * (voices > 0))


def reweighted(probabilities: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return normalised(probabilities * factors.astype(probabilities.dtype))
