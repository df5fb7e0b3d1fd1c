"""Whether the labelled rows are like the corpus, without which their held-out accuracy says nothing about it.

Each fold's fit scores its held-out rows and some unlabeled ones. If the labels were drawn at random the two are
exchangeable, so they are compared by two-sample tests. Together these reject about one random draw in fifty.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from sslspark.scores import Scores
from sslspark.validation.folds import Split
from sslspark.validation.held_out import FEWEST_HELD_OUT, HeldOut, misses_by_wrong_labels
from sslspark.validation.spacing import FEW_COPIES, FEWEST_UNLABELED

SHARES_LEVEL = 0.01
CLASSES_COMPARED = 256
# In standard errors.
RANK_LIMIT = 3.3
# The gaps all follow from one set of labelled rows, so their ranks vary up to this much more than independent ones.
GAP_SPREAD = 1.5
# With this share of the labels drawn by `suggest` at random, the others are taken to be its own choices.
SUGGESTED_SHARE = 1 / 8
# For each measure: what it says if the labelled rows rank as easier than the unlabeled, and as harder.
FINDINGS = {
    "confidence": ("are easier to classify than the others", "are harder to classify than the others"),
    "gap": ("are bunched together", "are spread more evenly than chance would spread them"),
    "radius": ("are more typical than the others",),
}


@dataclass(frozen=True)
class Comparison:
    split: Split
    y: np.ndarray  # of the split's tested rows
    held_out: Scores  # their probabilities
    surveyed: Scores  # those of its unlabeled rows, from the same fits
    n_classes: int

    def shares_differ(self) -> bool:
        """Hotelling's test on the mean probabilities."""
        parts = [scores[scores.has_evidence] for scores in (self.held_out[self.split.distinct], self.surveyed)]
        if not self._has_enough(*parts):
            return False
        classes = np.argsort(-sum(part.class_totals(self.n_classes) / len(part) for part in parts))[:CLASSES_COMPARED]
        own, other = (part.matrix(self.n_classes)[:, classes].toarray().astype(np.float64) for part in parts)
        variances, axes = np.linalg.eigh(np.cov(np.vstack([own, other]).T) * (1 / len(own) + 1 / len(other)))
        varying = variances > max(1e-6 * variances[-1], 1e-15)
        statistic = (((own.mean(axis=0) - other.mean(axis=0)) @ axes[:, varying]) ** 2 / variances[varying]).sum()
        return bool(varying.any() and special.chdtrc(varying.sum(), statistic) < SHARES_LEVEL)

    def ease(self, class_weights: np.ndarray | None = None) -> dict[str, float]:
        """For each measure, by how many standard errors the labelled rows rank as easier than the unlabeled."""
        distinct, spacing = self.split.distinct, self.split.spacing
        weights = np.ones(len(self.y)) if class_weights is None else class_weights[self.y]
        # A row without evidence has no confidence to rank.
        own, other = (np.where(s.has_evidence, s.winners()[1], np.nan) for s in (self.held_out, self.surveyed))
        measures = {"confidence": (own, other)}
        if spacing:
            measures |= {"gap": (-spacing.gaps[0], -spacing.gaps[1]), "radius": (-spacing.radii[0], -spacing.radii[1])}
        leads = {name: self._rank_test(a[distinct], b, weights[distinct]) for name, (a, b) in measures.items()}
        return {name: lead / GAP_SPREAD if name == "gap" else lead for name, lead in leads.items()}

    def are_easier(self, class_weights: np.ndarray | None = None) -> bool:
        return max(self.ease(class_weights).values()) > RANK_LIMIT

    def judged(self, numbers: np.ndarray, scores: Scores) -> HeldOut:
        """The tested rows, with their `numbers` and final `scores`, and which of them stand for the corpus."""
        split = self.split
        random, none = np.isin(numbers, split.random.numbers), np.zeros(len(numbers), bool)
        held_out = HeldOut(
            numbers, self.y, scores, none, None, split.trained_share, 0, misses_by_wrong_labels(scores, self.y)
        )
        unlike = self._difference()
        if random.sum() >= FEWEST_HELD_OUT and (unlike or random.mean() >= SUGGESTED_SHARE):
            reason = "some of them were chosen, not drawn at random"
            n_skipped = round(split.random.n_skipped * random.sum() / len(split.random.numbers))
            return replace(held_out, representative=random, reason=reason, n_skipped=n_skipped)
        n_copies = (~split.distinct).sum()
        if not unlike and n_copies <= FEW_COPIES * len(numbers):
            return replace(held_out, representative=~none)
        if not unlike and len(numbers) - n_copies >= FEWEST_HELD_OUT:
            return replace(held_out, representative=split.distinct, reason="they are near-copies of the others")
        reason = f"the labelled rows {unlike or 'are near-copies of a few'}, so they are no sample of the corpus"
        return replace(held_out, reason=reason)

    def _difference(self) -> str | None:
        # A copy brings its row's rare words into the vocabulary, which makes that row look less typical than it is.
        leads = {name: max(lead, 0) if name == "radius" else lead for name, lead in self.ease().items()}
        name, lead = max(leads.items(), key=lambda measure: abs(measure[1]))
        # Other shares move the ranks too, but less than a choice within the classes does.
        if abs(lead) <= 2 * RANK_LIMIT and self.shares_differ():
            return "hold the classes in other shares than the unlabeled rows"
        return FINDINGS[name][lead < 0] if abs(lead) > RANK_LIMIT else None

    def _rank_test(self, own: np.ndarray, other: np.ndarray, weights: np.ndarray) -> float:
        """Mann and Whitney's, with ties, and with weights on the first sample."""
        known, other = ~np.isnan(own), np.sort(other[~np.isnan(other)])
        own, weights = own[known], weights[known]
        if not self._has_enough(own, other):
            return 0.0
        pooled = np.sort(np.concatenate([own, other]))
        own, other = ((np.searchsorted(pooled, x) + np.searchsorted(pooled, x, "right")) / 2 for x in (own, other))
        weights = weights / weights.sum()
        error = np.concatenate([own, other]).std() * np.sqrt(weights @ weights + 1 / len(other))
        return float((weights @ own - other.mean()) / error) if error else 0.0

    @staticmethod
    def _has_enough(labelled: Scores | np.ndarray, unlabeled: Scores | np.ndarray) -> bool:
        return len(labelled) >= FEWEST_HELD_OUT and len(unlabeled) >= FEWEST_UNLABELED
