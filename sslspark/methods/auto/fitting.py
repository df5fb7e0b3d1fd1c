"""Fitting the blend to a sample, and the account of it: what was chosen, why, and how well it does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from sslspark.arrays import Matrix
from sslspark.corpus import Corpus
from sslspark.decision.novelty import LabelledRegion, faded
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.methods.auto.members import (
    CANDIDATES,
    DISTILLED,
    FOREST,
    GRAPH,
    REFINED,
    SUPERVISED,
    Candidate,
    listed_members,
    usual_members,
)
from sslspark.methods.auto.model import Blended, Member, graph_scores
from sslspark.methods.auto.out_of_fold import Folds, OutOfFold
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.stacking import Stacking
from sslspark.methods.auto.training import Fold, Teacher, Training
from sslspark.methods.calibration import PULL_TO_PRIOR, Blend
from sslspark.methods.declarations import require_labelled
from sslspark.methods.learners.wrapped import LINEAR
from sslspark.scores import Scores
from sslspark.validation.folds import Split
from sslspark.validation.held_out import FEWEST_HELD_OUT, HeldOut
from sslspark.validation.representativeness import Comparison

# A label with this chance of being wrong stays its own row's, but teaches no other.
DOUBTED, FEWEST_UNDOUBTED = 0.8, 2
# A right label looks wrong too if it is alone in its part of a class, as among few labels, or of a much rarer class.
FEWEST_JUDGES, WELL_COVERED, RARER = 60, 20, 3
# A few confident misses are the model's own, unless this share of the labels is in doubt or it is this often right.
NOISY_SHARE, SELDOM_WRONG = 0.05, 0.9
# On what is surely a table, the forest may be this much less accurate than the kernel and still lead to more trees.
FOREST_HANDICAP = 0.3
# On a table the members are about as good as each other, and the labels noisy, so few of them choose badly.
TABLE_PULL = 20.0
# Columns have long tails, in which trees stay right, so there a row's novelty rises this much more slowly.
TABLE_MARGIN = 4


@dataclass(frozen=True)
class FittedBlend:
    model: Blended
    account: Diagnostics
    sample: Sample
    fold: Fold | None  # with all the labels
    fits: tuple[Callable[[Fold], Member], ...]  # of the model's members
    stacking: Stacking
    folds: Folds
    candidates: dict[str, Candidate]
    comparison: Comparison | None  # of the labelled rows with the corpus, unless they are too few

    def model_without(self, fold: int) -> Blended:
        """The blend that was chosen without a fold, of members that were fitted without it."""
        fits, blend = _in_use(self.stacking.members, self.stacking.blend(fold), self.candidates)
        members = tuple(map(self.folds.fits[fold].member, fits))
        return Blended(members, blend, self.folds.fits[fold].reader(members), None)

    def judged(self, stacking: Stacking) -> HeldOut | None:
        """The held-out labels under another stacking of the same folds."""
        if not self.comparison:
            return None
        scores, split = stacking.cross_validate().held_out, self.sample.split
        if self.fold and (region := self.model.region):
            inputs = self.fold.training.inputs
            anchors = inputs.placed & self.sample.anchors
            scores = _faded_out_of_fold(scores, region, inputs.points, anchors, split, len(self.model.blend.bias))
        return self.comparison.judged(self.sample.rows.numbers[split.tested], scores)

    def doubted(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers and labels of rows that are very likely mislabelled, in classes that can spare them."""
        if not (held_out := self.account.held_out) or len(y := held_out.y) < FEWEST_JUDGES:
            return np.zeros(0, int), np.zeros(0, int)
        doubts = held_out.doubts()
        found = (doubts > DOUBTED) & (doubts.mean() >= NOISY_SHARE)
        found |= held_out.flagrant() & (counts[y] >= WELL_COVERED) & (held_out.right.mean() >= SELDOM_WRONG)
        found &= RARER * counts[y] >= counts[held_out.scores.winners()[0]]
        kept = counts - np.bincount(y[found], minlength=len(counts))
        found &= kept[y] >= np.maximum(FEWEST_UNDOUBTED, counts[y] / 2)
        return held_out.numbers[found], y[found]

    def without(self, numbers: np.ndarray, graph: Scores | None) -> Blended:
        """The same blend, of members that are fitted without these rows' labels, as the `graph`'s scores were."""
        rows = np.flatnonzero(self.sample.rows.labelled & ~np.isin(self.sample.rows.numbers, numbers))
        spread = None if graph is None else graph_scores(graph, len(self.model.blend.bias))
        if self.fold is None:
            return self.model
        fold = Fold(self.fold.training, spread, rows)
        fold.teacher = self.fold.teacher
        members = tuple(map(fold.member, self.fits))
        return replace(self.model, members=members, reader=fold.reader(members))


def fit_blend(
    corpus: Corpus,
    sample: Sample,
    graphs: list[Scores],
    listed: Any,
    class_shares: Any,
    alone: bool = False,
    allowance: float = 0.0,
) -> FittedBlend:
    """`listed` are the user's members, or None. `alone` asks for a model of the labelled rows alone.

    Members that are slow to apply are dropped while the accuracy is expected to fall by less than the `allowance`.
    """
    rows, split = sample.rows, sample.split
    training, region = Training(corpus, rows) if corpus.placement else None, None
    if training and (anchors := training.inputs.placed & sample.anchors).any():
        copies = np.isin(np.arange(len(rows)), split.tested[~split.distinct])
        region = LabelledRegion.fit(training.inputs.points[anchors], ~copies[anchors])
        region = replace(region, margin=TABLE_MARGIN * region.margin) if training.is_table else region
    elif not corpus.layout.n_columns:
        require_labelled(bool(graphs) and GRAPH in (listed or [GRAPH]))
        training = None
    folds = Folds(training, sample, graphs, corpus.n_classes)
    candidates = {} if training is None else _candidates(training, listed, alone)
    first, pull = _first_members(folds, candidates, bool(graphs), listed), PULL_TO_PRIOR
    if training and training.is_table and not listed:
        pull = TABLE_PULL
    stacking = Stacking(corpus, first, split, folds.tested_labels, class_shares, pull=pull)
    # The labels are compared with the corpus before any member reads their own neighbours, which may be their copies.
    comparison = stacking.cross_validate() if stacking.fair.sum() >= FEWEST_HELD_OUT else None
    if comparison and not alone:
        stacking = stacking.suited_to(comparison)
    if REFINED in candidates and (listed or not (allowance or _graph_suffices(stacking, training))):
        stacking = _with_refined(stacking, folds, candidates)
    supervised = replace(stacking, members=stacking.members.only(SUPERVISED), class_shares=None, fits_shares=False)
    if allowance:
        quick = [*LINEAR, DISTILLED, *[GRAPH] * bool(corpus.graph)]  # without one, voters stand in for it
        if training and training.is_sparse and graphs and not corpus.graph:
            stacking = _with_distilled(stacking, folds, candidates)
        stacking = stacking.pruned([name for name in stacking.members.names if name not in quick], allowance)
    blend, whole = stacking.blend(), folds.fits.get(-1)
    fits, scaled = _in_use(stacking.members, blend, candidates)
    members = tuple(map(whole.member, fits)) if whole else ()
    model = Blended(members, scaled, whole.reader(members) if whole else None, region)
    fitted = FittedBlend(model, Diagnostics(), sample, whole, fits, stacking, folds, candidates, comparison)
    held_out, baseline = fitted.judged(stacking), None
    if held_out and training and not listed:
        baseline = replace(held_out, scores=supervised.cross_validate().held_out)
    return replace(fitted, account=account(stacking, blend.weights, held_out) | Diagnostics(baseline_held_out=baseline))


def _candidates(training: Training, listed: Any, alone: bool) -> dict[str, Candidate]:
    if not listed:
        return usual_members(training, SUPERVISED if alone else CANDIDATES)
    if all(member == REFINED for member in listed):
        raise InputError(f"the member {REFINED!r} learns from the others, so it cannot be the only one")
    return listed_members(training, listed)


def _first_members(folds: Folds, candidates: dict[str, Candidate], has_graph: bool, listed: Any) -> OutOfFold:
    """All that learn from no other. The forest tells whether it is worth reading the columns in further ways."""
    further = {name: one for name, one in candidates.items() if one.reads_columns and name != FOREST and not listed}
    first = {name: one for name, one in candidates.items() if name != REFINED and name not in further}
    parts = [folds.graph()] if has_graph and GRAPH in (listed or [GRAPH]) else []
    members = reduce(add, parts + ([folds.members(first)] if first else []))
    if further:
        likeness, y = folds.fits[-1].training.table_likeness, folds.tested_labels
        right = dict(zip(members.names, (members.held_out.argmax(axis=2) == y).mean(axis=1), strict=True))
        if right[FOREST] + FOREST_HANDICAP * likeness > right["kernel"] or likeness == 1:
            members += folds.members(further)
    return members


def _graph_suffices(stacking: Stacking, training: Training | None) -> bool:
    """A metric that is learned on a sample adds nothing to a much denser graph that already leads the blend."""
    if training is None or GRAPH not in stacking.members.names:
        return False
    weights = stacking.blend().weights
    return bool(weights[0] / weights.sum() * (1 - training.coverage) > 0.5)


def _with_refined(stacking: Stacking, folds: Folds, candidates: dict[str, Candidate]) -> Stacking:
    for fold, teacher in _teachers(stacking, folds, candidates).items():
        fold.teacher = teacher
    folds.fits[-1].member(candidates[REFINED].fit)  # first, as the others take over its candidate neighbours
    return replace(stacking, members=stacking.members + folds.members({REFINED: candidates[REFINED]}))


def _with_distilled(stacking: Stacking, folds: Folds, candidates: dict[str, Candidate]) -> Stacking:
    """It joins the `candidates`, and counts for as much as all the others, which it is to make needless."""
    teachers, members, spared = _teachers(stacking, folds, candidates), stacking.members, stacking.split.surveyed
    candidates[DISTILLED] = Candidate(members.prior.sum(), lambda fold: fold.distilled(teachers[fold], spared))
    return replace(stacking, members=members + folds.members({DISTILLED: candidates[DISTILLED]}))


def _teachers(stacking: Stacking, folds: Folds, candidates: dict[str, Candidate]) -> dict[Fold, Teacher]:
    """Each fold's is the blend that was chosen without it."""
    blends = {fold: stacking.blend(None if number < 0 else number) for number, fold in folds.fits.items()}
    return {
        fold: Teacher(*_in_use(stacking.members, blend, candidates), stacking.labels_tell_shares)
        for fold, blend in blends.items()
    }


def _in_use(members: OutOfFold, blend: Blend, candidates: dict[str, Candidate]) -> tuple[tuple, Blend]:
    """The fits of the members that have a weight; and the blend of the graph's and their scores, as they come."""
    weights = dict(zip(members.names, blend.weights / members.spreads, strict=True))
    used = [name for name in members.names if name != GRAPH and weights[name]]
    scaled = np.array([weights.get(name, 0) for name in (GRAPH, *used)], np.float32)
    return tuple(candidates[name].fit for name in used), blend._replace(weights=scaled)


def _faded_out_of_fold(
    scores: Scores, region: LabelledRegion, points: Matrix, anchors: np.ndarray, split: Split, n_classes: int
) -> Scores:
    """As the model fades them, but by the labelled rows of the other folds."""
    probabilities, tested, folds = scores.distributions(n_classes), split.tested, split.folds
    for fold in range(split.n_folds):
        if (others := anchors & (folds != fold)).any():
            own, known = folds[tested] == fold, replace(region, points=points[others])
            probabilities[own] = faded(probabilities[own], known.novelty(points[tested[own]]))
    return Scores.of(probabilities).normalised()


def account(stacking: Stacking, weights: np.ndarray, held_out: HeldOut | None) -> Diagnostics:
    names, shares = stacking.members.names, weights / weights.sum()
    members = {names[index]: float(shares[index]) for index in np.argsort(-shares) if shares[index] > 0}
    if len(names) == 1:
        reason = "No other member was listed, or had features of the labelled rows to read."
    elif held_out is None:
        reason = "These weights are mostly the usual ones, because too few labels could be held out to choose them."
    else:
        reason = f"These weights best predicted {len(held_out.y):,} held-out labels"
        if held_out.representative.any():
            right = (stacking.members.held_out.argmax(axis=2) == held_out.y)[:, held_out.representative].mean(axis=1)
            reason += (
                f"; alone, the best member ({names[right.argmax()]}) got {right.max():.0%} right and the worst "
                f"({names[right.argmin()]}) {right.min():.0%}"
            )
        reason += "."
    return Diagnostics(members=members, reason=reason, held_out=held_out)
