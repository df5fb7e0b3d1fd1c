"""Cross-validation on the given labels."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import scramble
from sslspark.intervals import exact_interval
from sslspark.scores import Scores


def assign_folds(y: np.ndarray, groups: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """A fold for each labelled row: classes are spread evenly, and rows of one group (duplicates) stay together."""
    _, firsts, members = np.unique(groups, return_index=True, return_inverse=True)
    # Classes take turns in the order that they first appear, so that their names do not matter.
    _, appearances, classes = np.unique(y, return_index=True, return_inverse=True)
    order = np.lexsort([scramble(firsts + (seed << 32)), appearances[classes][firsts]])
    folds = np.empty(len(firsts), np.int64)
    folds[order] = np.arange(len(firsts)) % n_folds
    return folds[members]


def fair_rows(y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The rows whose class has a label in another fold. No fit can get the others right."""
    classes = np.unique(np.column_stack([y, folds]), axis=0)[:, 0]
    return np.bincount(classes)[y] > 1


@dataclass(frozen=True)
class HeldOut:
    """Each labelled row's probabilities, from a fit that saw neither its label nor a near-copy's."""

    numbers: np.ndarray
    y: np.ndarray
    scores: Scores
    representative: np.ndarray  # which rows are a fair sample of the corpus; only they estimate anything about it
    reason: str | None = None  # a clause that says why some or all of the rows are not

    @property
    def right(self) -> np.ndarray:
        return self.scores.winners()[0] == self.y

    @property
    def accuracy(self) -> float:
        """The estimate for the corpus, which is NaN if no row is representative."""
        return float(self.right[self.representative].mean()) if self.representative.any() else np.nan

    def interval(self, probability: float = 0.95) -> tuple[float, float]:
        """For the accuracy on the corpus."""
        low, high = exact_interval(self.right[self.representative].sum(), self.representative.sum(), probability)
        return float(low), float(high)
