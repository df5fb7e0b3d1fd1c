"""From the members' held-out opinions to one blend, by steps that each fold repeats without its own labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sslspark.corpus import Corpus
from sslspark.methods.auto.blend import Blend, likeliest_blend
from sslspark.methods.auto.committee import GRAPH, Hearing
from sslspark.methods.folds import Split, fair_rows
from sslspark.methods.representativeness import Comparison
from sslspark.scores import Scores
from sslspark.shares import class_weights, plausible_shares, stated_shares

# Labels that are easier than the corpus would calibrate the blend to be sure of everything.
CAUTIOUS_WEIGHT = 1.6
# Where another member predicts such labels better than the graph does, they cut across the corpus's own clusters, as
# a rule's mistakes do. This many times its lead is the probability that is spread evenly over the classes.
RULE_RESERVE, MOST_RULE_RESERVE = 0.7, 0.3
# With fitted shares, this many times the squared held-out error is the probability that follows the shares alone.
RESERVE, MOST_RESERVE = 4, 0.15
# Weighted to the fitted shares, fewer labels than this cannot show that the shares are all that differs.
FEWEST_EFFECTIVE = 30
CAPPING_ROUNDS = 3


@dataclass(frozen=True)
class Stacking:
    corpus: Corpus
    hearing: Hearing
    split: Split
    y: np.ndarray  # of the split's tested rows
    class_shares: Any
    fits_shares: bool = False
    cautious: bool = False

    @property
    def folds(self) -> np.ndarray:
        return self.split.folds[self.split.tested]

    @property
    def fair(self) -> np.ndarray:
        return fair_rows(self.y, self.folds)

    def suited_to(self, comparison: Comparison) -> "Stacking":
        """For labels that are no random sample: in other shares than the corpus's, or easier than it."""
        cautious = comparison.are_easier()
        if self.class_shares != "estimated" or not comparison.shares_differ():
            return replace(self, cautious=cautious)
        shifted = replace(self, fits_shares=True, cautious=cautious)
        shares = shifted._likeliest(self.fair).probabilities(self.hearing.cross_fitted).mean(axis=0)
        ratios = shares / np.maximum(self.corpus.label_counts, 1)
        n_effective = ratios[self.y].sum() ** 2 / np.square(ratios[self.y]).sum()
        # If they differ within the classes too, the corpus's confusions would pass for its shares.
        if comparison.are_easier(ratios) or (cautious and n_effective < FEWEST_EFFECTIVE):
            return replace(self, cautious=True)
        return shifted

    def blend(self, without: int | None = None) -> Blend:
        """For the members that were fitted with all the labels, or `without` one fold's."""
        hearing, used = self.hearing, self.fair & (self.folds != without)
        blend = self._likeliest(used)
        if len(self.split.surveyed) and self.class_shares is not None:
            blend = self._with_shares(blend, hearing.surveyed if without is None else hearing.cross_fitted)
        if self.cautious:
            scale = min(CAUTIOUS_WEIGHT / blend.weights.sum(), 1)
            blend = Blend(blend.weights * scale, blend.bias * scale)
        if self.fits_shares:
            # The more the classes overlap, the less the labels can tell a rare class from a cluster of false alarms.
            opinions = np.tensordot(blend.weights, hearing.held_out.compress(used, axis=1), 1)
            error = np.mean(opinions.argmax(axis=1) != self.y[used]) if used.any() else 0
            shares = blend.probabilities(hearing.cross_fitted).mean(axis=0)
            blend = blend._replace(reserve=min(RESERVE * error**2, MOST_RESERVE) * shares)
        if self.cautious and GRAPH in hearing.names and used.any():
            right = (hearing.held_out.argmax(axis=2) == self.y)[:, used].mean(axis=1)
            even = min(RULE_RESERVE * (right.max() - right[0]), MOST_RULE_RESERVE) / len(blend.bias)
            earlier = np.zeros(len(blend.bias)) if blend.reserve is None else blend.reserve
            blend = blend._replace(reserve=earlier + even)
        return blend

    def cross_validate(self) -> Comparison:
        """Each fold's probabilities, under a blend that was chosen on the other folds."""
        parts = (self.hearing.held_out, self.folds), (self.hearing.cross_fitted, self.split.folds[self.split.surveyed])
        probabilities = [np.empty(opinions.shape[1:], np.float32) for opinions, _ in parts]
        for fold in range(self.split.n_folds):
            blend = self.blend(fold)
            for filled, (opinions, folds) in zip(probabilities, parts, strict=True):
                filled[folds == fold] = blend.probabilities(opinions[:, folds == fold])
        held_out, surveyed = (Scores.of(part).normalised() for part in probabilities)
        return Comparison(self.split, self.y, held_out, surveyed, self.corpus.n_classes)

    def _likeliest(self, used: np.ndarray) -> Blend:
        hearing = self.hearing
        corpus = hearing.cross_fitted if self.fits_shares else None
        return likeliest_blend(hearing.held_out.compress(used, axis=1), self.y[used], hearing.prior, corpus)

    def _with_shares(self, blend: Blend, opinions: np.ndarray) -> Blend:
        """Stated shares are imposed. Otherwise no class gets more than its labels make plausible."""
        corpus = self.corpus
        if stated_shares(self.class_shares, corpus) is not None:
            sample = Scores.of(blend.probabilities(opinions))
            return blend._replace(
                bias=np.log(class_weights(self.class_shares, corpus, np.ones(len(blend.bias)), sample))
            )
        most = plausible_shares(corpus.label_counts)
        if self.fits_shares:
            most[self.y[self.fair]] = 1
        for _ in range(CAPPING_ROUNDS):
            excess = blend.probabilities(opinions).mean(axis=0) / most
            if excess.max() <= 1:
                break
            blend = blend._replace(bias=blend.bias - np.log(np.maximum(excess, 1)))
        return blend
