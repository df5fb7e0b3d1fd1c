"""Stacking: from the members' out-of-fold scores to one blend by steps that each fold repeats on its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sslspark.corpus import Corpus
from sslspark.decision.priors import class_weights, plausible_prior, stated_prior
from sslspark.methods.auto.members import GRAPH
from sslspark.methods.auto.out_of_fold import OutOfFold
from sslspark.methods.calibration import PULL_TO_PRIOR, Blend, likeliest_blend
from sslspark.scores import Scores
from sslspark.validation.folds import Split, testable_rows
from sslspark.validation.representativeness import Comparison

# Labels that are easier than the corpus would calibrate the blend to be sure of everything.
CAUTIOUS_WEIGHT = 1.6
# Such labels cannot show their own mistakes, so some probability is spread evenly over the classes: this share of the
# lead that any member has over the graph, which a rule's cut across the corpus's own clusters gives it, and this share
# of the members' dissent from the blend on unlabeled rows, which the labels did nothing to settle.
LEAD_RESERVE, DISSENT_RESERVE, MOST_EVEN_RESERVE = 0.5, 0.3, 0.3
# With fitted shares, this many times the squared held-out error is the probability that follows the shares alone.
RESERVE, MOST_RESERVE = 4, 0.15
# Weighted to the fitted shares, fewer labels than this cannot show that the shares are all that differs.
FEWEST_EFFECTIVE = 30
CAPPING_ROUNDS = 3


@dataclass(frozen=True)
class Stacking:
    corpus: Corpus
    members: OutOfFold
    split: Split
    y: np.ndarray  # of the split's tested rows
    class_shares: Any
    fits_shares: bool = False
    cautious: bool = False
    pull: float = PULL_TO_PRIOR

    @property
    def folds(self) -> np.ndarray:
        return self.split.folds[self.split.tested]

    @property
    def fair(self) -> np.ndarray:
        return testable_rows(self.y, self.folds)

    @property
    def labels_tell_shares(self) -> bool:
        return self.class_shares == "estimated" and not self.fits_shares and not self.cautious

    def suited_to(self, comparison: Comparison) -> "Stacking":
        """For labels that are no random sample: in other shares than the corpus's, or easier than it."""
        cautious = comparison.are_easier()
        if self.class_shares != "estimated" or not comparison.shares_differ():
            return replace(self, cautious=True) if cautious else self
        shifted = replace(self, fits_shares=True)
        shares = shifted._likeliest(self.fair).probabilities(self.members.cross_fitted).mean(axis=0)
        ratios = shares / np.maximum(self.corpus.supervision.counts, 1)
        n_effective = ratios[self.y].sum() ** 2 / np.square(ratios[self.y]).sum()
        # If they differ within the classes too, the corpus's confusions would pass for its shares.
        if comparison.are_easier(ratios) or (cautious and n_effective < FEWEST_EFFECTIVE):
            return replace(self, cautious=True)
        return shifted

    def blend(self, without: int | None = None) -> Blend:
        """For the members that were fitted with all the labels, or `without` one fold's."""
        members, used = self.members, self.fair & (self.folds != without)
        blend = self._likeliest(used)
        if len(self.split.surveyed) and self.class_shares is not None:
            blend = self._with_shares(blend, members.surveyed if without is None else members.cross_fitted)
        if self.cautious:
            scale = min(CAUTIOUS_WEIGHT / blend.weights.sum(), 1)
            blend = Blend(blend.weights * scale, blend.bias * scale)
        if self.fits_shares:
            # The more the classes overlap, the less the labels can tell a rare class from a cluster of false alarms.
            scores = np.tensordot(blend.weights, members.held_out.compress(used, axis=1), 1)
            error = np.mean(scores.argmax(axis=1) != self.y[used]) if used.any() else 0
            shares = blend.probabilities(members.cross_fitted).mean(axis=0)
            blend = blend._replace(reserve=min(RESERVE * error**2, MOST_RESERVE) * shares)
        if self.cautious and GRAPH in members.names and used.any():
            right = (members.held_out.argmax(axis=2) == self.y)[:, used].mean(axis=1)
            winners = np.tensordot(blend.weights, members.cross_fitted, 1).argmax(axis=1)
            dissent = np.mean(members.cross_fitted.argmax(axis=2) != winners)
            even = min(LEAD_RESERVE * (right.max() - right[0]) + DISSENT_RESERVE * dissent, MOST_EVEN_RESERVE)
            earlier = np.zeros(len(blend.bias)) if blend.reserve is None else blend.reserve
            blend = blend._replace(reserve=earlier + even / len(earlier))
        return blend

    def pruned(self, names: Sequence[str], allowance: float) -> "Stacking":
        """Without as many of these members as can go before the whole blend expects that loss of accuracy."""
        whole, kept = self.blend(), self
        chances = whole.probabilities(self.members.surveyed)
        weights = dict(zip(self.members.names, whole.weights, strict=True))
        for name in sorted(names, key=weights.__getitem__):
            if len(kept.members.names) > 1 and len(chances):
                fewer = replace(kept, members=kept.members.only([one for one in kept.members.names if one != name]))
                winners = fewer.blend().probabilities(fewer.members.surveyed).argmax(axis=1)
                if np.mean(chances.max(axis=1) - chances[np.arange(len(winners)), winners]) <= allowance:
                    kept = fewer
        return kept

    def cross_validate(self) -> Comparison:
        """Each fold's probabilities, under a blend that was chosen on the other folds."""
        parts = (self.members.held_out, self.folds), (self.members.cross_fitted, self.split.folds[self.split.surveyed])
        probabilities = [np.empty(scores.shape[1:], np.float32) for scores, _ in parts]
        for fold in range(self.split.n_folds):
            blend = self.blend(fold)
            for filled, (scores, folds) in zip(probabilities, parts, strict=True):
                filled[folds == fold] = blend.probabilities(scores[:, folds == fold])
        held_out, surveyed = (Scores.of(part).normalised() for part in probabilities)
        return Comparison(self.split, self.y, held_out, surveyed, self.corpus.n_classes)

    def _likeliest(self, used: np.ndarray) -> Blend:
        members = self.members
        corpus = members.cross_fitted if self.fits_shares else None
        return likeliest_blend(members.held_out.compress(used, axis=1), self.y[used], members.prior, corpus, self.pull)

    def _with_shares(self, blend: Blend, scores: np.ndarray) -> Blend:
        """Stated shares are imposed. Otherwise no class gets more than its labels make plausible."""
        corpus = self.corpus
        if stated_prior(self.class_shares, corpus) is not None:
            sample = Scores.of(blend.probabilities(scores))
            return blend._replace(
                bias=np.log(class_weights(self.class_shares, corpus, np.ones(len(blend.bias)), sample))
            )
        most = plausible_prior(corpus.supervision.counts)
        if self.fits_shares:
            most[self.y[self.fair]] = 1
        for _ in range(CAPPING_ROUNDS):
            excess = blend.probabilities(scores).mean(axis=0) / most
            if excess.max() <= 1:
                break
            blend = blend._replace(bias=blend.bias - np.log(np.maximum(excess, 1)))
        return blend
