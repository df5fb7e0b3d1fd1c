"""Held-out predictions for the given labels, and what they say about the accuracy on the corpus."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import reciprocal, row_sums, scale_rows
from sslspark.intervals import exact_interval
from sslspark.scores import Scores

FEWEST_HELD_OUT = 10
# The error falls about as this power of the number of labels.
LEARNING_RATE = 0.35
# The fitted count of wrong labels is itself rough, and mostly low.
WRONG_LABELS_MARGIN = 1.7
POWERS, WRONG_SHARES = np.geomspace(0.25, 8, 16), np.linspace(0, 0.3, 31)


@dataclass(frozen=True)
class HeldOut:
    """Each labelled row's probabilities, from a fit that saw neither its label nor a near-copy's."""

    numbers: np.ndarray
    y: np.ndarray
    scores: Scores
    representative: np.ndarray  # which rows are a fair sample of the corpus; only they estimate anything about it
    reason: str | None = None  # a clause that says why some or all of the rows are not
    trained_share: float = 1.0  # of the labels, in a fold's fit
    n_skipped: int = 0  # rows that were drawn with the representative ones, but left without a label
    mislabelled: np.ndarray | float = 0.0  # `misses_by_wrong_labels`

    @property
    def right(self) -> np.ndarray:
        return self.scores.winners()[0] == self.y

    @property
    def accuracy(self) -> float:
        """The estimate for the corpus, which is NaN if no row is representative."""
        return float(self.right[self.representative].mean()) if self.representative.any() else np.nan

    def interval(self, probability: float = 0.95) -> tuple[float, float]:
        """For the accuracy on the corpus: Clopper and Pearson's limits, widened for what the count cannot show.

        The lower takes skipped rows for misses, as people skip the hard ones. The upper forgives the misses that are
        due to wrong labels, and those that the fit with all the labels would not make.
        """
        hits, trials = self.right[self.representative].sum(), self.representative.sum()
        forgiven = WRONG_LABELS_MARGIN * (self.mislabelled * self.representative).sum()
        misses = max(trials - hits - forgiven, 0) * self.trained_share**LEARNING_RATE
        low = exact_interval(hits, trials + self.n_skipped, probability)[0]
        return float(low), float(exact_interval(trials - misses, trials, probability)[1])


def misses_by_wrong_labels(scores: Scores, y: np.ndarray) -> np.ndarray:
    """For each row, the chance that its prediction is true though its label differs.

    The true class is taken to follow a power of the probabilities, and the label to be another class at random in a
    share of the rows. The likeliest power and share are used; confident misses are what raises the share.
    """
    winners, confidence = scores.winners()
    given, missed = scores.row_classes == y[:, None], (winners != y) & scores.has_evidence
    relative = scale_rows(scores.values.astype(np.float64), reciprocal(confidence.astype(np.float64)))
    n_others = max(len(np.unique(y)) - 1, 1)
    best, chances = -np.inf, np.zeros(len(y))
    for power in POWERS:
        powers = relative**power
        top = reciprocal(row_sums(powers))
        own = row_sums(powers * given) * top
        likelihoods = own + np.outer(WRONG_SHARES, (1 - own) / n_others - own) + 1e-12
        totals = np.log(likelihoods[:, scores.has_evidence]).sum(axis=1) - np.log(power) ** 2 / 2
        if totals.max() > best:
            best, place = totals.max(), totals.argmax()
            chances = missed * WRONG_SHARES[place] / n_others * top / likelihoods[place]
    return chances
