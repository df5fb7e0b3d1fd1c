"""The weights of the model's parts under which held-out trusted labels are likeliest, and how well they then do."""

from dataclasses import dataclass, replace

import numpy as np

from sslspark.arrays import Matrix
from sslspark.methods.auto.training import centred_scores
from sslspark.methods.calibration import MODERATE, likeliest_blend
from sslspark.methods.weak.model import PARTS, Weighed
from sslspark.methods.weak.screening import Screened
from sslspark.scores import Scores
from sslspark.validation.folds import Split
from sslspark.validation.held_out import FEWEST_HELD_OUT, HeldOut
from sslspark.validation.representativeness import Comparison

PULL_TO_PRIOR = 4.0
TRUSTS = (1.0, 0.75, 0.5, 0.25, 0.0)
# An estimate must allow for rows of no class if they are more than this share.
FEW_OTHERS = 0.02


@dataclass(frozen=True)
class Unseen:
    """What the model's parts say about some rows, each from a fit without its fold."""

    parts: np.ndarray  # logits, (parts, rows, classes)
    votes: Matrix
    chances: np.ndarray  # the rejector's

    def __getitem__(self, chosen: np.ndarray | slice) -> "Unseen":
        return Unseen(self.parts[:, chosen], self.votes[chosen], self.chances[chosen])

    def under(self, model: Weighed) -> np.ndarray:
        return model.probabilities(
            self.parts, self.votes, self.chances * (model.rejector.trust if model.rejector else 0)
        )


@dataclass(frozen=True)
class Weighing:
    screened: Screened
    model: Weighed  # with the prior weights
    split: Split
    damping: float  # of those, where labels cannot vouch for them

    def validated(self, blended: HeldOut | None, chances: np.ndarray) -> tuple[Weighed, HeldOut]:
        """From the blend's held-out scores and the rejector's chances. A fold is scored under the others' weights."""
        sample, model, split, n_classes = self.screened.sample, self.model, self.split, len(self.model.bias)
        y, folds, numbers = sample.rows.y[split.tested], split.folds[split.tested], sample.rows.numbers[split.tested]
        unseen = self._unseen(np.concatenate([split.tested, split.surveyed]), chances)
        # The blend has no such scores for unlabeled rows, so the labels are compared with those rows without it.
        alike, tested = Scores.of(unseen.under(model)).normalised(), unseen[: len(y)]
        comparison = Comparison(split, y, alike[: len(y)], alike[len(y) :], n_classes)
        if blended:
            _, own, places = np.intersect1d(numbers, blended.numbers, return_indices=True)
            tested.parts[0, own] = model.blend_logits(blended.scores[places])
        cautious, probabilities = comparison.are_easier(), np.empty(tested.parts.shape[1:], np.float32)
        for fold in np.unique(folds):
            chosen = self._likeliest(tested[folds != fold], y[folds != fold], cautious)
            probabilities[folds == fold] = tested[folds == fold].under(chosen)
        held_out = comparison.judged(
            numbers, Scores.of(probabilities * sample.informed[split.tested, None]).normalised()
        )
        if blended and not model.student:  # only the blend can tell whether its labels are like the corpus
            fair = np.isin(numbers, blended.numbers[blended.representative])
            held_out = replace(held_out, representative=fair, reason=blended.reason, n_skipped=blended.n_skipped)
        if (
            model.rejector
            and model.rejector.other not in y
            and (unseen.chances[len(y) :] > 0.5).sum() > FEW_OTHERS * len(split.surveyed)
        ):
            reason = "no labelled row is of the class `other`, which some of the corpus's rows seem to be"
            held_out = replace(held_out, representative=np.zeros(len(y), bool), reason=reason)
        return self._likeliest(tested, y, cautious), held_out

    def _unseen(self, asked: np.ndarray, chances: np.ndarray) -> Unseen:
        """The blend's part stays 0."""
        screened, sample, folds = self.screened, self.screened.sample, self.split.folds
        parts = np.zeros((len(PARTS), len(asked), len(self.model.bias)), np.float32)
        for fold in range(self.split.n_folds):
            if lesson := screened.lesson(sample.rows.labelled & (folds != fold)):
                rows = asked[own := folds[asked] == fold]
                voted = sample.votes[rows] @ lesson.reliabilities
                parts[1:, own] = lesson.left_out[rows], voted, screened.named[rows]
        return Unseen(parts, sample.votes[asked], chances[asked])

    def _likeliest(self, tested: Unseen, y: np.ndarray, cautious: bool) -> Weighed:
        model, prior = self.model, self.model.weights
        tested, y = tested[model.bias[y] == 0], y[model.bias[y] == 0]
        if model.student:
            used, weights = prior > 0, np.zeros(len(prior), np.float32)
            units = prior[used] * np.float32(used.sum() / MODERATE)
            scaled = np.stack(list(map(centred_scores, tested.parts[used]))) * units[:, None, None]
            weights[used] = likeliest_blend(scaled, y, np.ones(used.sum()), pull=PULL_TO_PRIOR).weights * units
            # Labels that are easier than the corpus cannot show the mistakes that it holds.
            most = self.damping * prior.sum() if cautious else np.inf
            model = replace(model, weights=weights * np.float32(min(most / weights.sum(), 1)))
        if (rejector := model.rejector) and (is_other := y == rejector.other).sum() >= FEWEST_HELD_OUT:
            options = [replace(model, rejector=replace(rejector, trust=trust)) for trust in TRUSTS]
            return min(options, key=lambda one: np.square(tested.under(one)[:, rejector.other] - is_other).sum())
        return model
