"""Fitting tags or a number with any method: its values out of fold, their calibration, and the model."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sslspark.arrays import groups, stack_rows
from sslspark.corpus import Corpus
from sslspark.decision.conformal import Conformal, fewest_labels
from sslspark.decision.estimates import Estimates
from sslspark.decision.model import Fit
from sslspark.decision.regression import Calibrated, Raw, Regressor
from sslspark.decision.tagging import Tagger
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.methods.targets.sample import TargetSample
from sslspark.scores import Scores
from sslspark.supervision.tasks import TAGS
from sslspark.validation.held_out import FEWEST_HELD_OUT, HeldOutTargets
from sslspark.validation.representativeness import Comparison

# On a large corpus, a member that is slow to apply is dropped while the loss grows by less than this share.
ALLOWANCE = 0.015


class Regression(NamedTuple):
    regressor: Any  # a Regressor; one of several members also has their `names`, and `only` to keep some
    aligned: Blocks[Any] | None = None  # what it takes beside the fitted rows' features
    diagnostics: Diagnostics = Diagnostics()
    costly: tuple[int, ...] = ()  # members to do without if possible, the slowest first


def fit_targets(
    corpus: Corpus,
    regressions: Callable[[Corpus, TargetSample], Iterator[Regression]],
    coverage: float,
    refits_graph: bool = True,
) -> Fit:
    sample = TargetSample.draw(corpus, refits_graph)
    fits, split = regressions(corpus, sample), sample.split
    if split and split.n_folds > 1:
        tested, asked = split.tested, np.append(split.tested, sample.surveyed)
        parts = [(own, _raw(corpus, sample, next(fits), asked[own])) for _, own in groups(split.folds[asked])]
        order = np.argsort(np.concatenate([own for own, _ in parts]))
        raw = Raw(np.hstack([part.values for _, part in parts]), np.hstack([part.informed for _, part in parts]))
        raw, whole = raw.at(order), next(fits)
    else:
        tested, whole = sample.surveyed[:0], next(fits)
        raw = _raw(corpus, sample, whole, sample.surveyed if len(sample.surveyed) else sample.teaching)
    with corpus.log.stage("blend"):
        truth, regressor = sample.truth(tested), whole.regressor
        kind: Any = Tagger if sample.targets.task == TAGS else Conformal
        if len(raw.values) > 1:
            used = _members_used(kind, _without_outliers(sample, raw), truth, whole.costly)
            raw, regressor = raw._replace(values=raw.values[used]), regressor.only(used)
        decider, held_out = _calibrated(corpus, sample, kind, raw, truth, coverage)
    model, account = Calibrated(regressor, decider), _account(regressor, decider, held_out)
    scores = whole.aligned and corpus.blocks.map(model.fitted_scores, whole.aligned)
    return Fit(scores, model if corpus.n_features else None, whole.diagnostics | account)


def _raw(corpus: Corpus, sample: TargetSample, fit: Regression, positions: np.ndarray) -> Raw:
    rows = sample.rows[positions]
    if fit.aligned is None:
        return fit.regressor.raw(rows.inputs)
    parts = corpus.bare.map(
        lambda block, own, numbers: own[np.isin(block.numbers, numbers)], fit.aligned, numbers=rows.numbers
    )
    found = parts.collect()
    own = Scores.stack([part for part in found if len(part)]) if isinstance(found[0], Scores) else stack_rows(found)
    return fit.regressor.raw(rows.inputs, own[np.argsort(np.argsort(rows.numbers))])


def _without_outliers(sample: TargetSample, raw: Raw) -> Raw:
    """They have no say in the blend, but count for the intervals, since the corpus has them too."""
    informed = raw.informed.copy()
    if sample.split and sample.split.n_folds > 1:
        informed[: len(sample.split.tested)] &= np.isin(sample.split.tested, sample.teaching)
    return raw._replace(informed=informed)


def _members_used(kind: Any, raw: Raw, truth: np.ndarray, costly: tuple[int, ...]) -> np.ndarray:
    if len(truth) == 0:
        return np.zeros(1, int)

    def fitted(members: np.ndarray) -> tuple[Any, float]:
        held_out = (own := raw._replace(values=raw.values[members])).at(slice(len(truth)))
        decider = kind.fit(held_out, truth, own)
        return decider, decider.loss(held_out, truth)

    decider, best = fitted(np.arange(len(raw.values)))
    used = decider.needed
    for member in costly:
        if member in used and len(used) > 1 and fitted(used[used != member])[1] <= (1 + ALLOWANCE) * best:
            used = used[used != member]
    return used


def _calibrated(
    corpus: Corpus, sample: TargetSample, kind: Any, raw: Raw, truth: np.ndarray, coverage: float
) -> tuple[Any, HeldOutTargets | None]:
    """`raw` is of the tested rows, and then of the surveyed. A fold's estimates are calibrated on the other folds."""
    held_out, split = raw.at(slice(len(truth))), sample.split
    usual = _without_outliers(sample, raw).at(slice(len(truth)))
    decider = kind.fit(usual, truth, raw)
    if not (split and len(truth)):
        return decider, None
    if not (informed := held_out.informed).any():
        raise InputError("no labelled row could be predicted from the others; label more rows that have features")
    folds, rows = split.folds[split.tested], sample.rows[split.tested]
    asked = np.append(folds, split.folds[sample.surveyed])
    others = {fold: kind.fit(usual.at(folds != fold), truth[folds != fold], raw) for fold, _ in groups(asked)}
    parts = [(own, others[fold].estimates(raw.at(own), None)) for fold, own in groups(asked)]
    everyone = Estimates.stack([part for _, part in parts])[np.argsort(stack_rows([own for own, _ in parts]))]
    estimates, (fair, reason) = everyone[: len(truth)], _representative(corpus, sample, everyone)
    if isinstance(decider, Conformal):
        trusted = fair if fair.sum() >= fewest_labels(coverage) else np.ones(len(truth), bool)
        known = (part[informed] for part in (estimates.prediction, truth[:, 0], rows.X, folds, trusted))
        decider, bounded = decider.with_intervals(held_out.at(informed), *known, sample.projection, coverage)  # type: ignore[call-arg]
        estimates = Estimates.stack([bounded, estimates[~informed]])[np.argsort(np.argsort(~informed, kind="stable"))]
        _warn_of_intervals(corpus, decider, reason if not fair.any() else None)
    return decider, HeldOutTargets(rows.numbers, sample.targets.values[rows.y], estimates, fair, reason)


def _representative(corpus: Corpus, sample: TargetSample, estimates: Any) -> tuple[np.ndarray, str | None]:
    """Which tested rows stand for the corpus, by the tests that classes get."""
    split, counts = sample.split, corpus.supervision.counts
    assert split
    if (count := len(split.tested)) < FEWEST_HELD_OUT:
        return np.zeros(count, bool), "too few labels could be held out"
    profiles = sample.targets.profile(estimates.expected, counts) * estimates.has_evidence[:, None]
    scores, rows = Scores.of(profiles.astype(np.float32)), sample.rows[split.tested]
    comparison = Comparison(
        split, sample.targets.strata(counts)[rows.y], scores[:count], scores[count:], profiles.shape[1]
    )
    judged = comparison.judged(rows.numbers, scores[:count])
    return judged.representative, judged.reason


def _warn_of_intervals(corpus: Corpus, decider: Conformal, unlike: str | None) -> None:
    if np.isinf(decider.reach[0]):
        corpus.log.warn(
            f"there are no intervals, as a coverage of {decider.coverage:.0%} takes "
            f"{fewest_labels(decider.coverage):,} labels or more"
        )
    elif unlike:
        corpus.log.warn(f"the intervals may cover fewer rows than they should, because {unlike}")


def _account(regressor: Regressor, decider: Any, held_out: HeldOutTargets | None) -> Diagnostics:
    shares = sorted(
        zip(getattr(regressor, "names", ()), decider.shares.tolist(), strict=False), key=lambda one: -one[1]
    )
    return Diagnostics(
        members=dict(shares) or None, thresholds=getattr(decider, "thresholds", None), held_out_targets=held_out
    )
