"""Fitting all the evidence: the teacher's model and the blend of the trusted labels, weighed on held-out labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sslspark.arrays import groups, hash_uniform
from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_weights, stated_prior
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.graph.aggregates import membership
from sslspark.methods.auto.members import centred_scores
from sslspark.methods.auto.sample import FEWER_FOLDS, FOLDS, MOST_ANCHORS
from sslspark.methods.calibration import MODERATE, likeliest_blend
from sslspark.methods.weak.account import source_accounts
from sslspark.methods.weak.model import PARTS, Weighed, blend_logits
from sslspark.methods.weak.other import Members, fit_rejector
from sslspark.methods.weak.screening import Screened
from sslspark.methods.weak.teacher import Lesson
from sslspark.scores import Scores
from sslspark.supervision.targets import WeakEvidence
from sslspark.validation.folds import Split
from sslspark.validation.held_out import FEWEST_HELD_OUT, HeldOut
from sslspark.validation.representativeness import Comparison

# What each of the model's `PARTS` counts for before any label is held out, and how firmly.
PRIOR, PULL = np.array([0.5, 0.7, 1.0, 0.5], np.float32), 4.0
# Evidence that the features predict very well agrees with its own systematic mistakes too. Unless labels show
# otherwise, all logits are damped until the student's factor is at most this.
UNVALIDATED = 0.42
# The teacher's rounds. With trusted labels it starts nearer its end, and each fold repeats them.
ROUNDS, FEWER_ROUNDS = 8, 5
# Above this many scores in the sample there are fewer folds.
LARGE = 1 << 19
MEMBERS_A_CLASS, FEWEST_MEMBERS, SPREADING_STEPS = 10, 100, 5
# An estimate must allow for rows of no class if they are more than this share.
FEW_OTHERS = 0.02


def fit_weak(corpus: Corpus, weak: WeakEvidence, blend_of: Callable[[Corpus], Fit], class_shares: Any) -> Fit:
    """`blend_of` fits a corpus that has trusted labels alone."""
    if corpus.n_features == 0:
        raise InputError("votes, class names and `other` need the rows' features, and a graph alone has none")
    known = np.flatnonzero(corpus.supervision.counts)
    with corpus.log.stage("weigh"):
        screened = Screened.of(corpus, weak, has_blend=len(known) > 1)
    blend = blend_of(corpus.with_classes(known)) if len(known) > 1 else None
    if blend and len(known) == corpus.n_classes and weak.other is None and screened.teacher is None:
        # Sources of pure noise leave the fit as it would be without them.
        weighing = Weighing(corpus, weak, screened, blend, known, None)
        model, account = weighing.model(np.eye(len(PARTS), dtype=np.float32)[0]), blend.diagnostics
    else:
        with corpus.log.stage("weigh"):
            model, account = Weighing(corpus, weak, screened, blend, known, class_shares).fit()
    aligned = [blend.scores or corpus.blocks.map(blend.model.fitted_scores)] if blend and blend.model else []
    scores = corpus.blocks.map(lambda rows, *more: model.scores(rows.X, *more), weak.votes, *aligned).keep()
    accounts = source_accounts(corpus, weak, scores, screened.noisy)
    return Fit(scores, model, account | Diagnostics(sources=accounts or None))


@dataclass(frozen=True)
class Weighing:
    corpus: Corpus
    weak: WeakEvidence
    screened: Screened
    blend: Fit | None
    known: np.ndarray
    class_shares: Any

    def fit(self) -> tuple[Weighed, Diagnostics]:
        sample, lesson, split = self.screened.sample, self.lesson, self.split
        model, chances = self.model(self._prior), None
        if self.weak.other is not None:
            rejector, measures = fit_rejector(sample, self._members(), *self._folds(), self.weak.other)
            model, chances = replace(model, rejector=rejector), rejector.chances(measures) * sample.placed
        held_out, weights = None, self._damped(model.weights)
        if split and (lesson or self._blend_held_out) and len(split.tested) >= FEWEST_HELD_OUT:
            model, held_out = self._validated(model, split, chances)
            weights = model.weights
        model = replace(model, weights=weights.astype(np.float32))
        if stated_prior(self.class_shares, self.corpus) is not None:
            own = model.scores(sample.rows.X[sample.drawn], sample.votes[sample.drawn])
            factors = class_weights(self.class_shares, self.corpus, np.ones(self.corpus.n_classes), own)
            model = replace(model, class_weights=factors)
            held_out = held_out and replace(held_out, scores=held_out.scores.weighted(factors).normalised())
        return model, self._account(model, held_out)

    def model(self, weights: np.ndarray) -> Weighed:
        screened, lesson = self.screened, self.lesson
        reliabilities = lesson.reliabilities if lesson else np.zeros(screened.barred.shape, np.float32)
        learned = lesson and lesson.student, reliabilities, screened.names if lesson else None
        blend = self.blend and self.blend.model
        return Weighed(screened.sample.reader, weights, blend, self.known, *learned, screened.barred, screened.bias)

    @cached_property
    def lesson(self) -> Lesson | None:
        return self._taught(self.screened.sample.rows.labelled)

    @cached_property
    def split(self) -> Split | None:
        sample = self.screened.sample
        if not sample.rows.labelled.any():
            return None
        n_folds = FOLDS if len(sample) * self.corpus.n_classes <= LARGE or not self.screened.teacher else FEWER_FOLDS
        return Split.of(self.corpus, sample.rows, n_folds, MOST_ANCHORS, sample.drawn)

    @property
    def _blend_held_out(self) -> HeldOut | None:
        return self.blend.diagnostics.held_out if self.blend else None

    @property
    def _prior(self) -> np.ndarray:
        if not self.lesson:
            return np.array([bool(self.blend), 0, 0, 0], np.float32)
        return PRIOR * [bool(self.blend), True, self.lesson.reliabilities.any(), bool(self.screened.names)]

    def _taught(self, used: np.ndarray) -> Lesson | None:
        teacher, rows = self.screened.teacher, np.flatnonzero(used)
        n_rounds = FEWER_ROUNDS if self.blend else ROUNDS
        return teacher.teach(rows, teacher.sample.rows.y[rows], n_rounds) if teacher else None

    def _validated(self, model: Weighed, split: Split, chances: np.ndarray | None) -> tuple[Weighed, HeldOut]:
        """With weights that the held-out labels favour; and those labels' scores, under weights from other folds."""
        sample, n_tested = self.screened.sample, len(split.tested)
        asked = np.concatenate([split.tested, split.surveyed])
        parts, votes, chances = (
            self._out_of_fold(split, asked),
            sample.votes[asked],
            None if chances is None else chances[asked],
        )
        y, folds, numbers = sample.rows.y[split.tested], split.folds[split.tested], sample.rows.numbers[split.tested]
        # The blend has no such scores for unlabeled rows, so the labels are compared with them without it.
        alike = Scores.of(model.probabilities(parts, votes, chances)).normalised()
        comparison = Comparison(split, y, alike[:n_tested], alike[n_tested:], self.corpus.n_classes)
        parts, votes, chances = parts[:, :n_tested], votes[:n_tested], None if chances is None else chances[:n_tested]
        if blended := self._blend_held_out:
            _, own, places = np.intersect1d(numbers, blended.numbers, return_indices=True)
            parts[0, own] = blend_logits(blended.scores[places], self.known, self.corpus.n_classes)
        cautious, probabilities = comparison.are_easier(), np.empty(parts.shape[1:], np.float32)

        def chosen(used: np.ndarray) -> Weighed:
            used = used & (model.bias[y] == 0)
            weighed = replace(model, weights=self._weights(model.weights, parts[:, used], y[used], cautious))
            return (
                weighed if chances is None else _trusting(weighed, parts[:, used], votes[used], chances[used], y[used])
            )

        def predicted(fitted: Weighed, rows: np.ndarray) -> np.ndarray:
            own = None if chances is None or not fitted.rejector else fitted.rejector.trust * chances[rows]
            return fitted.probabilities(parts[:, rows], votes[rows], own)

        for fold in np.unique(folds):
            probabilities[folds == fold] = predicted(chosen(folds != fold), folds == fold)
        scores = Scores.of(probabilities * sample.informed[split.tested, None]).normalised()
        held_out = comparison.judged(numbers, scores)
        if blended and not self.lesson:  # only the blend can tell whether its labels are like the corpus
            fair = np.isin(numbers, blended.numbers[blended.representative])
            held_out = replace(held_out, representative=fair, reason=blended.reason, n_skipped=blended.n_skipped)
        other = self.weak.other
        if other is not None and other not in y and (alike[n_tested:].winners()[0] == other).mean() > FEW_OTHERS:
            reason = "no labelled row is of the class `other`, which some of the corpus's rows seem to be"
            held_out = replace(held_out, representative=np.zeros(n_tested, bool), reason=reason)
        return chosen(np.ones(n_tested, bool)), held_out

    def _out_of_fold(self, split: Split, asked: np.ndarray) -> np.ndarray:
        """The parts' logits for these rows, each from the lesson without its fold's labels. The blend's stay 0."""
        sample = self.screened.sample
        parts = np.zeros((len(PARTS), len(asked), self.corpus.n_classes), np.float32)
        for fold in range(split.n_folds):
            if lesson := self._taught(sample.rows.labelled & (split.folds != fold)):
                own = split.folds[asked] == fold
                rows = asked[own]
                parts[1:, own] = (
                    lesson.left_out[rows],
                    sample.votes[rows] @ lesson.reliabilities,
                    self.screened.named[rows],
                )
        return parts

    def _weights(self, prior: np.ndarray, parts: np.ndarray, y: np.ndarray, cautious: bool) -> np.ndarray:
        if not self.lesson:
            return prior
        used = prior > 0
        units = prior[used] * used.sum() / MODERATE
        scaled = np.stack(list(map(centred_scores, parts[used]))) * units[:, None, None].astype(np.float32)
        weights = np.zeros(len(prior), np.float32)
        weights[used] = likeliest_blend(scaled, y, np.ones(used.sum()), pull=PULL).weights * units
        # Labels that are easier than the corpus cannot show the mistakes that it holds.
        return weights * (min(self._damped(prior).sum() / weights.sum(), 1) if cautious else 1)

    def _damped(self, weights: np.ndarray) -> np.ndarray:
        return weights * min(UNVALIDATED / (weights[1] * self.lesson.factor), 1) if self.lesson else weights

    def _folds(self) -> tuple[np.ndarray, int]:
        sample, split = self.screened.sample, self.split
        if split and split.n_folds > 1:
            return np.where(sample.rows.labelled, split.folds, np.arange(len(sample)) % split.n_folds), split.n_folds
        return np.arange(len(sample)) % FOLDS, FOLDS

    def _members(self) -> Members:
        """The trusted labels; and for a class with under two, rows around those whose own evidence was upheld."""
        sample, other, n_classes = self.screened.sample, self.weak.other, self.corpus.n_classes
        y = np.where(sample.placed, sample.rows.y, -1)
        own = self.screened.named + sample.votes @ (self.weak.kinds.classes & ~self.screened.noisy[:, None])
        winners = (self.lesson.posterior if self.lesson else own).argmax(axis=1)
        upheld = (own[np.arange(len(own)), winners] >= own.max(axis=1)) & (np.ptp(own, axis=1) > 0)
        if not self.lesson:  # the rows most like a lone name are too alike to stand for its class
            upheld &= sample.votes.getnnz(axis=1) > 0
        # Rows that hold a rule's keyword are more alike than their class is, so their neighbours stand in for them.
        reach = membership(np.where(upheld, winners, -1), n_classes).toarray()
        for _ in range(SPREADING_STEPS):
            reach = sample.walk @ reach
        winners, counts = (
            (winners if self.lesson else reach.argmax(axis=1)),
            np.bincount(y[y >= 0], minlength=n_classes),
        )
        reach = reach[np.arange(len(reach)), winners]
        candidates = np.flatnonzero((reach > 0) & (y < 0) & (counts[winners] < 2))
        draws = hash_uniform(sample.rows.numbers[candidates], self.corpus.seed + 1)
        candidates = candidates[np.argsort(draws / reach[candidates])]
        for code, places in groups(winners[candidates]):
            y[candidates[places[: max(MEMBERS_A_CLASS, FEWEST_MEMBERS // (n_classes - 1))]]] = code
        rows = np.flatnonzero((y >= 0) & (y != other))
        if not self.lesson:
            blend = self.blend and self.blend.model
            winners = (
                self.known[blend.scores(sample.rows.X).winners()[0]]
                if blend
                else np.full(len(y), y[rows].max(initial=0))
            )
        return Members(rows, y[rows], winners)

    def _account(self, model: Weighed, held_out: HeldOut | None) -> Diagnostics:
        blend = self.blend.diagnostics if self.blend else Diagnostics()
        baseline = blend.baseline_held_out
        if baseline and held_out and np.array_equal(baseline.numbers, held_out.numbers):
            scores = Scores(baseline.scores.values, self.known[baseline.scores.classes])
            baseline = replace(held_out, scores=scores)
        else:
            baseline = None
        account = replace(blend, held_out=held_out, baseline_held_out=baseline)
        if not self.lesson:
            return account if self.blend else replace(account, members={"likeness to the class": 1.0})
        shares = model.weights / model.weights.sum()
        members = {PARTS[index]: float(shares[index]) for index in np.argsort(-shares) if shares[index] > 0}
        reason = "These weights are the usual ones, because too few trusted labels could be held out to choose them."
        if held_out:
            reason = f"These weights best predicted {len(held_out.y):,} held-out trusted labels."
        return replace(account, members=members, reason=reason)


def _trusting(model: Weighed, parts: np.ndarray, votes: Any, chances: np.ndarray, y: np.ndarray) -> Weighed:
    """With as much trust in the rejector as best predicts which labels are `other`, if there are enough of those."""
    if not (rejector := model.rejector) or (is_other := y == rejector.other).sum() < FEWEST_HELD_OUT:
        return model

    def loss(trust: float) -> float:
        return float(np.square(model.probabilities(parts, votes, trust * chances)[:, rejector.other] - is_other).sum())

    return replace(model, rejector=replace(rejector, trust=min((1.0, 0.75, 0.5, 0.25, 0.0), key=loss)))
