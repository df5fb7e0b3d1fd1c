"""Expectation maximisation over a sample: the evidence teaches a model of the features, which corrects the evidence.

In each round a row is judged by what the other rows taught, never by its own label or votes, so a wrong vote cannot
confirm itself.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, normalised, row_sums, squared_norms
from sslspark.decision.novelty import faded
from sslspark.methods.auto.mixtures import TiedGaussians
from sslspark.methods.auto.training import centred_scores
from sslspark.methods.weak.model import BARRED, KernelModel, NameModel
from sslspark.methods.weak.reliability import Reliability
from sslspark.methods.weak.sample import TRUSTED, WeakSample
from sslspark.solvers.losses import softmax
from sslspark.solvers.objective import affine

# Each witness's typical lead, in units of about log(classes); and the power of the neighbours' mean probabilities.
KERNEL_LEAD, DISCRIMINANT_LEAD, CENTROID_LEAD, NAME_LEAD, NEIGHBOUR_POWER = 1.5, 1.2, 0.5, 0.8, 1.2
# A class's rows count less by this power of their number. At 0 a class that the rules favour swallows the others, and
# at 1 a rare class takes rows from a common one.
BALANCE = 0.45
# Some names are like every text and some like none; this much of the bias that would even them out is applied.
NAME_BALANCE, BALANCING_ROUNDS = 0.7, 5
# The factors that are tried on the features' logits; and the middle and the spread of a prior on their logarithms.
FACTORS, USUAL_FACTOR, FACTOR_SPREAD = np.geomspace(0.03, 1.4, 12, dtype=np.float32), 0.4, 1.0
# The mistakes of rules and names come in clusters, which only features that count for this much more can overrule.
GENEROSITY = 2.5
FIRST_POWER = 0.7  # of the fine labels' reach, in the first probabilities
# Fewer rows than this cannot show that the features should overrule a vote.
FEWEST_JUDGED, MOST_JUDGED_SCORES = 25, 1 << 16


class Lesson(NamedTuple):
    student: KernelModel
    reliabilities: np.ndarray
    left_out: np.ndarray  # the student's logits for each row of the sample, had it not learned from that row
    posterior: np.ndarray
    factor: float  # that the student's logits were given


class Teacher:
    """`fixed` are the logits that no round changes: the names', and those of what is ruled out."""

    def __init__(self, sample: WeakSample, reliability: Reliability, fixed: np.ndarray) -> None:
        self.sample, self.reliability, self.fixed = sample, reliability, fixed
        features = sample.inputs.features
        # A row with no evidence has nothing to overrule, and teaches best when it is decided.
        has_evidence, is_guessed = (
            _is_telling(fixed) | (sample.votes.getnnz(axis=1) > 0),
            sample.votes @ ~reliability.is_rule,
        )
        generosity = np.select([is_guessed > 0, has_evidence], [1, GENEROSITY], 1 / FACTORS[0])
        self.generosity = generosity.astype(np.float32)[:, None]
        # The chance that two steps from a row lead back to it.
        self.returns = np.asarray(sample.walk.multiply(sample.walk.T).sum(axis=1))
        self.gaussians = None if sp.issparse(features) else TiedGaussians(features)

    def teach(self, rows: np.ndarray, y: np.ndarray, n_rounds: int) -> Lesson:
        """With the trusted labels y of these rows of the sample."""
        sample, reliabilities = self.sample, self.reliability.first()
        logits, emphasis = self.fixed + sample.votes @ reliabilities, np.ones_like(sample.weights)
        if len(rows) and self.reliability.kinds.trusted[self.reliability.counts > 0].any():
            # Only the fine labels tell siblings apart, and a round carries them just two steps.
            reached = sample.spread(rows, y, logits.shape[1]) / np.maximum(np.bincount(y, minlength=logits.shape[1]), 1)
            logits = logits + FIRST_POWER * np.log(faded(normalised(reached), np.array([0.1])), dtype=np.float32)
        posterior = softmax(logits)
        emphasis[rows] = TRUSTED
        for _ in range(n_rounds):
            posterior[rows] = y[:, None] == np.arange(posterior.shape[1])
            student, left_out, neighbours = self._witnesses(posterior)
            own = self.fixed + sample.votes @ reliabilities
            own[rows] = BARRED * (posterior[rows] == 0)
            worth = np.minimum(_worth(neighbours + left_out, own) * self.generosity, 1)
            logits = self.fixed + worth * (neighbours + left_out)
            judged = softmax(logits + sample.votes @ reliabilities)
            judged[rows] = posterior[rows]
            reliabilities = self.reliability.learned(judged, emphasis)
            posterior = softmax(logits + sample.votes @ reliabilities)
        factor, reliabilities = _worth(left_out, own), self.reliability.beside_student(reliabilities)
        return Lesson(student.scaled(factor), reliabilities, factor * left_out, posterior, float(factor))

    def _witnesses(self, posterior: np.ndarray) -> tuple[KernelModel, np.ndarray, np.ndarray]:
        sample, regression, placed = self.sample, self.sample.regression, self.sample.placed[:, None]
        targets = posterior * _sureness(posterior)
        targets /= ((targets * sample.weights).sum(axis=0) + np.float32(1)) ** BALANCE
        targets /= max(float((targets * sample.weights).mean()), 1e-30) * targets.shape[1]
        weighted = targets * sample.weights
        nearby = normalised(np.maximum(sample.walk @ (sample.walk @ weighted) - self.returns * weighted, 0))
        neighbours = NEIGHBOUR_POWER * np.log(faded(nearby, np.array([0.1])))
        fitted, student = regression.fit(targets)
        on_kernel = regression.left_out(fitted, targets)
        slopes, linear = self._linear(posterior, weighted)
        first = lead_scale(on_kernel[sample.placed], KERNEL_LEAD)
        second = lead_scale(linear[sample.placed], DISCRIMINANT_LEAD if self.gaussians else CENTROID_LEAD)
        student = student.scaled(first)
        student = replace(student, on_features=student.on_features + second * slopes)
        return student, (first * on_kernel + second * linear) * placed, neighbours

    def _linear(self, posterior: np.ndarray, weighted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A linear discriminant, or for terms each class's centroid; and each row's values without its own part."""
        features, shares = self.sample.inputs.features, posterior if self.gaussians else weighted
        shares = shares / (shares.sum(axis=0) + np.float32(1))
        if not self.gaussians:
            slopes = np.vstack([features.T @ shares, np.zeros_like(shares[:1])])
            return slopes, affine(features, slopes) - squared_norms(features)[:, None] * shares
        metric = self.gaussians.whitener(posterior)[0]
        means = shares.T @ features @ metric
        slopes = np.vstack([metric @ means.T, squared_norms(means) / -2])
        values = affine(features, slopes)
        return slopes, values - shares * (squared_norms(features @ metric)[:, None] - 2 * values)


def fit_names(names: Matrix, X: Matrix) -> NameModel | None:
    """Scaled on the rows X. None if no row is more like one name than another."""
    likeness = NameModel(names, np.zeros(names.shape[0])).logits(X)
    if not (telling := np.ptp(likeness, axis=1) > 0).any():
        return None
    if telling.mean() < 0.99:  # terms, which most rows share with no name
        return NameModel(names * lead_scale(likeness[telling], NAME_LEAD), np.zeros(names.shape[0], np.float32))
    means, named = likeness.mean(axis=0), names.getnnz(axis=1) > 0
    scale = lead_scale(likeness - means, NAME_LEAD)
    logits, bias = scale * (likeness - means), np.zeros(len(means), np.float32)
    for _ in range(BALANCING_ROUNDS):
        bias -= np.log(softmax(logits + bias).mean(axis=0) * len(bias))
    return NameModel(names * scale, (NAME_BALANCE * bias - scale * means) * named)


def lead_scale(scores: np.ndarray, lead: float) -> np.float32:
    """The factor at which a row's favourite class typically leads the mean by `lead` times log(2 x classes)."""
    typical = float(centred_scores(scores).max(axis=1).mean()) if len(scores) else 0.0
    return np.float32(lead * np.log(2 * scores.shape[1]) / typical if typical > 1e-6 else 0)


def _worth(logits: np.ndarray, own: np.ndarray) -> np.float32:
    """How far to believe the features: by the factor on their logits that best predicts each row's `own` evidence."""
    rows = np.flatnonzero(_is_telling(own))
    rows = rows[:: len(rows) // max(MOST_JUDGED_SCORES // logits.shape[1], 20 * FEWEST_JUDGED) + 1]
    if len(rows) == 0:
        return np.float32(USUAL_FACTOR)
    # The classes' shares are no merit of the features.
    centred, likelihoods = logits[rows] - logits[rows].mean(axis=0), softmax(own[rows])
    shares = np.log(likelihoods.mean(axis=0) + 1e-9)
    fits = [np.log(row_sums(softmax(factor * centred + shares) * likelihoods)).sum() for factor in FACTORS]
    best = FACTORS[np.argmax(fits - (np.log(FACTORS / USUAL_FACTOR) / FACTOR_SPREAD) ** 2 / 2)]
    return min(best, np.float32(len(rows) / FEWEST_JUDGED) ** 2)


def _is_telling(logits: np.ndarray) -> np.ndarray:
    """Which rows favour some of the classes that any row can have."""
    return np.ptp(logits[:, logits.max(axis=0) > BARRED / 2], axis=1) > 0


def _sureness(posterior: np.ndarray) -> np.ndarray:
    even = 1 / posterior.shape[1]
    return np.maximum(posterior.max(axis=1, keepdims=True) - even, 0) / (1 - even)
