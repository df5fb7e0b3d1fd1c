"""Held-out predictions for the given labels, and what they say about the accuracy on the corpus."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sslspark.arrays import Matrix, reciprocal, row_sums, scale_rows
from sslspark.intervals import exact_interval
from sslspark.scores import Scores

FEWEST_HELD_OUT = 10
# The error falls about as this power of the number of labels.
LEARNING_RATE = 0.35
# The fitted count of wrong labels is itself rough, and mostly low.
WRONG_LABELS_MARGIN, USUAL_WRONG_SHARE = 1.7, 0.05
FLAGRANT_RANK, LEAST_FLAGRANT = 0.25, 0.9
POWERS, WRONG_SHARES = np.geomspace(0.25, 8, 16), np.linspace(0, 0.3, 31)


@dataclass(frozen=True)
class HeldOutTargets:
    """As `HeldOut`, for tags or a number."""

    numbers: np.ndarray
    truth: Matrix
    estimates: Any
    representative: np.ndarray
    reason: str | None = None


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

    def doubts(self, generous: bool = False) -> np.ndarray:
        """The chance that each label is wrong. `generous` allows that there are more such labels than were fitted.

        Nothing is known about the only label of a class.
        """
        judged, chances = (np.bincount(self.y)[self.y] > 1) & self.scores.has_evidence, np.zeros(len(self.y))
        noise = LabelNoise.fit(self.scores[judged], self.y[judged])
        if generous and noise.share:
            noise = noise._replace(share=max(WRONG_LABELS_MARGIN * noise.share, USUAL_WRONG_SHARE))
        chances[judged] = noise.chances(1 - noise.own)
        return chances * ~self.right

    def flagrant(self) -> np.ndarray:
        """Which rows are placed in another class as firmly as a fair share of the rows are in their own.

        This needs no calibration, which wrong labels themselves make diffident.
        """
        confidence, right = self.scores.winners()[1], self.right
        usual = np.quantile(confidence[right], FLAGRANT_RANK) if right.any() else 1
        return ~right & (confidence >= max(usual, LEAST_FLAGRANT)) & (np.bincount(self.y)[self.y] > 1)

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


class LabelNoise(NamedTuple):
    """The true class follows a power of the probabilities, and a share of the labels are another at random."""

    share: float
    own: np.ndarray  # each row's probability of its label, under that power
    top: np.ndarray  # and of its prediction
    n_others: int

    @classmethod
    def fit(cls, scores: Scores, y: np.ndarray) -> "LabelNoise":
        """The likeliest power and share; confident misses are what raises the share."""
        given, confidence = scores.row_classes == y[:, None], scores.winners()[1]
        relative = scale_rows(scores.values.astype(np.float64), reciprocal(confidence.astype(np.float64)))
        n_others, fits = max(len(np.unique(y)) - 1, 1), []
        for power in POWERS:
            powers = relative**power
            top = reciprocal(row_sums(powers))
            own = row_sums(powers * given) * top
            likelihoods = own + np.outer(WRONG_SHARES, (1 - own) / n_others - own) + 1e-12
            totals = np.log(likelihoods[:, scores.has_evidence]).sum(axis=1) - np.log(power) ** 2 / 2
            fits.append((totals.max(), cls(float(WRONG_SHARES[totals.argmax()]), own, top, n_others)))
        return max(fits, key=lambda fit: fit[0])[1]

    def chances(self, true: np.ndarray) -> np.ndarray:
        """That each row's label is wrong and its class is one of these, which have this probability together."""
        slip = self.share / self.n_others
        return slip * true / ((1 - self.share) * self.own + slip * (1 - self.own) + 1e-12)


def misses_by_wrong_labels(scores: Scores, y: np.ndarray) -> np.ndarray:
    """For each row, the chance that its prediction is true though its label differs."""
    noise = LabelNoise.fit(scores, y)
    return noise.chances(noise.top) * ((scores.winners()[0] != y) & scores.has_evidence)
