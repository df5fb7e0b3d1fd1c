"""Fitting all the evidence: the teacher's model and the blend of the trusted labels, weighed on held-out labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sslspark.corpus import Corpus, Rows
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_weights, stated_prior
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.methods.auto.sample import FEWER_FOLDS, FOLDS, MOST_ANCHORS
from sslspark.methods.weak.account import source_accounts
from sslspark.methods.weak.members import class_members
from sslspark.methods.weak.model import PARTS, Weighed
from sslspark.methods.weak.other import fit_rejector
from sslspark.methods.weak.screening import Screened
from sslspark.methods.weak.weighing import Weighing
from sslspark.scores import Scores
from sslspark.supervision.targets import NAMES, WeakEvidence
from sslspark.validation.folds import Split
from sslspark.validation.held_out import FEWEST_HELD_OUT, HeldOut

# What each of the model's `PARTS` counts for before any label is held out.
PRIOR = np.array([0.5, 0.7, 1.0, 0.5], np.float32)
# Evidence that the features predict very well agrees with its own systematic mistakes too. Unless labels show
# otherwise, all logits are damped until the student's factor is at most this.
UNVALIDATED = 0.42
# Each fold repeats the teacher's rounds, so above this many scores in the sample there are fewer.
LARGE = 1 << 19


def fit_weak(corpus: Corpus, weak: WeakEvidence, blend_of: Callable[..., Fit], class_shares: Any) -> Fit:
    """`blend_of` fits a corpus that has trusted labels alone, and any further examples."""
    if corpus.n_features == 0:
        raise InputError("votes, class names and `other` need the rows' features, and a graph alone has none")
    known = np.flatnonzero(corpus.supervision.counts)
    with corpus.log.stage("weigh"):
        screened = Screened.of(corpus, weak)
    examples = _examples(corpus, weak, known) if screened.names else None
    blend = Fit(None, None) if corpus.supervision.is_only_weak else blend_of(corpus.with_classes(known), examples)
    with corpus.log.stage("weigh"):
        # The blend makes more of the names than a teacher does, which is only needed if there is more to teach.
        if examples and len(known) == corpus.n_classes and weak.kinds.of_source(NAMES).all():
            screened = replace(screened, teacher=None)
        model, held_out = _weighed(corpus, weak, screened, blend, known)
    if stated_prior(class_shares, corpus) is not None:
        sample = screened.sample
        own = model.scores(sample.rows.inputs[sample.drawn], sample.votes[sample.drawn])
        factors = class_weights(class_shares, corpus, np.ones(corpus.n_classes), own)
        model = replace(model, class_weights=factors)
        held_out = held_out and replace(held_out, scores=held_out.scores.weighted(factors).normalised())
    aligned = [blend.scores or corpus.blocks.map(blend.model.fitted_scores)] if blend.model else []
    scores = corpus.blocks.map(lambda rows, *more: model.scores(rows.inputs, *more), weak.votes, *aligned).keep()
    sources = source_accounts(corpus, weak, scores, screened.noisy)
    return Fit(scores, model, _account(model, blend.diagnostics, held_out) | Diagnostics(sources=sources or None))


def _examples(corpus: Corpus, weak: WeakEvidence, known: np.ndarray) -> Rows | None:
    """A class's name is the most typical text that it could have, and so as good as one more label."""
    if weak.examples is None or weak.names is None:
        return None
    named = np.flatnonzero(weak.names[known].getnnz(axis=1))
    return Rows.of(corpus.n_rows + named, weak.examples[known[named]], named)


def _weighed(
    corpus: Corpus, weak: WeakEvidence, screened: Screened, blend: Fit, known: np.ndarray
) -> tuple[Weighed, HeldOut | None]:
    sample, has_blend = screened.sample, blend.model is not None
    alone, silent = np.array([has_blend, 0, 0, 0], np.float32), np.zeros(screened.barred.shape, np.float32)
    model = Weighed(sample.reader, alone, blend.model, known, None, silent, None, screened.barred, screened.bias)
    damping = 1.0
    if lesson := screened.lesson(sample.rows.labelled):
        prior = PRIOR * np.array([has_blend, True, lesson.reliabilities.any(), bool(screened.names)])
        model = replace(
            model, weights=prior, student=lesson.student, reliabilities=lesson.reliabilities, names=screened.names
        )
        damping = min(UNVALIDATED / float(prior[1] * lesson.factor), 1)
    n_folds = FEWER_FOLDS if lesson and len(sample) * corpus.n_classes > LARGE else FOLDS
    split = Split.of(corpus, sample.rows, n_folds, MOST_ANCHORS, sample.drawn) if sample.rows.labelled.any() else None
    chances = np.zeros(len(sample))
    if weak.other is not None:
        n_folds = split.n_folds if split and split.n_folds > 1 else FOLDS
        folds = np.arange(len(sample)) % n_folds
        folds = np.where(sample.rows.labelled, split.folds, folds) if split and split.n_folds > 1 else folds
        members = class_members(screened, weak, lesson, model, corpus.seed)
        rejector, measures = fit_rejector(sample, members, folds, n_folds, weak.other)
        model, chances = replace(model, rejector=rejector), rejector.chances(measures) * sample.placed
    blended = blend.diagnostics.held_out
    if split and len(split.tested) >= FEWEST_HELD_OUT and (lesson or blended):
        return Weighing(screened, model, split, damping).validated(blended, chances)
    return replace(model, weights=model.weights * damping), None


def _account(model: Weighed, blend: Diagnostics, held_out: HeldOut | None) -> Diagnostics:
    baseline = None
    if held_out and (alone := blend.baseline_held_out) and np.array_equal(alone.numbers, held_out.numbers):
        baseline = replace(held_out, scores=Scores(alone.scores.values, model.known[alone.scores.classes]))
    account = replace(blend, held_out=held_out, baseline_held_out=baseline)
    if not model.student:
        return account if model.blend else replace(account, members={"likeness to the class": 1.0})
    shares = model.weights / model.weights.sum()
    members = {PARTS[index]: float(shares[index]) for index in np.argsort(-shares) if shares[index] > 0}
    reason = "These weights are the usual ones, because too few trusted labels could be held out to choose them."
    if held_out:
        reason = f"These weights best predicted {len(held_out.y):,} held-out trusted labels."
    return replace(account, members=members, reason=reason)
