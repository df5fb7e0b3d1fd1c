"""Fitting the blend to a sample, and the account of it: what was chosen, why, and how well it does."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sslspark.arrays import Matrix
from sslspark.corpus import Corpus, Rows
from sslspark.decision.novelty import LabelledRegion, faded
from sslspark.diagnostics import Diagnostics
from sslspark.methods.auto.inputs import MemberInputs, detail_map
from sslspark.methods.auto.members import (
    CANDIDATES,
    GRAPH,
    SUPERVISED,
    Candidate,
    Fold,
    Training,
    listed_members,
    usual_members,
)
from sslspark.methods.auto.model import Blended, graph_scores
from sslspark.methods.auto.out_of_fold import OutOfFold
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.stacking import Stacking
from sslspark.methods.declarations import require_labelled
from sslspark.scores import Scores
from sslspark.validation.folds import Split
from sslspark.validation.held_out import FEWEST_HELD_OUT, HeldOut

# A label with this chance of being wrong stays its own row's, but teaches no other.
DOUBTED, FEWEST_UNDOUBTED = 0.8, 2
# A right label looks wrong too if it is alone in its part of a class, as among few labels, or of a much rarer class.
FEWEST_JUDGES, WELL_COVERED, RARER = 60, 20, 3
# A few confident misses are the model's own, unless this share of the labels is in doubt or it is this often right.
NOISY_SHARE, SELDOM_WRONG = 0.05, 0.9


@dataclass(frozen=True)
class FittedBlend:
    model: Blended
    account: Diagnostics
    rows: Rows  # the sample's
    training: Any
    candidates: list[Candidate]  # of the model's members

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
        rows = np.flatnonzero(self.rows.labelled & ~np.isin(self.rows.numbers, numbers))
        spread = None if graph is None else graph_scores(graph, len(self.model.blend.bias))
        fold = self.training and Fold(self.training, spread, rows, self.rows.y[rows])
        return replace(self.model, members=tuple(candidate.fit(fold) for candidate in self.candidates))


def fit_blend(
    corpus: Corpus, sample: Sample, graphs: list[Scores], listed: Any, class_shares: Any, alone: bool = False
) -> FittedBlend:
    """`listed` are the user's members, or None. `alone` asks for a model of the labelled rows alone."""
    rows, split = sample.rows, sample.split
    space = detail = training = region = None
    if corpus.placement:
        space, detail = corpus.placement[0], detail_map(rows.X, corpus.n_classes, corpus.seed)
        inputs, placed = MemberInputs.of(space, detail, rows.X)
        if (anchors := placed & sample.anchors).any():
            training = Training(inputs, sample.anchors, corpus.n_classes, corpus.seed)
            copies = np.isin(np.arange(len(rows)), split.tested[~split.distinct])
            region = LabelledRegion.fit(inputs.points[anchors], ~copies[anchors])
    if training is None:
        require_labelled(bool(graphs) and GRAPH in (listed or [GRAPH]))
        candidates = {}
    elif listed:
        candidates = listed_members(training, listed)
    else:
        candidates = usual_members(training, SUPERVISED if alone else CANDIDATES)
    members = OutOfFold.of(candidates, training, sample, graphs, corpus.n_classes)
    members = members.only(list(candidates)) if listed and GRAPH not in listed else members
    stacking = Stacking(corpus, members, split, rows.y[split.tested], class_shares)
    held_out = baseline = None
    if stacking.fair.sum() >= FEWEST_HELD_OUT:
        comparison = stacking.cross_validate()
        stacking = stacking if alone else stacking.suited_to(comparison)
        scores = (stacking.cross_validate() if stacking.fits_shares or stacking.cautious else comparison).held_out
        if region:
            scores = _faded_out_of_fold(scores, region, inputs.points, anchors, split, corpus.n_classes)
        held_out = comparison.judged(rows.numbers[split.tested], scores)
        if training and not listed:
            supervised = replace(stacking, members=members.only(SUPERVISED), class_shares=None, fits_shares=False)
            baseline = replace(held_out, scores=supervised.cross_validate().held_out)
    blend = stacking.blend()
    scaled = dict(zip(members.names, (blend.weights / members.spreads).astype(np.float32), strict=True))
    used = [name for name in members.members if scaled[name]]
    weights = np.array([scaled.get(name, 0) for name in (GRAPH, *used)], np.float32)
    model = Blended(
        tuple(map(members.members.__getitem__, used)), blend._replace(weights=weights), space, detail, region
    )
    account = _account(stacking, blend.weights, held_out) | Diagnostics(baseline_held_out=baseline)
    return FittedBlend(model, account, sample.rows, training, [candidates[name] for name in used])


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


def _account(stacking: Stacking, weights: np.ndarray, held_out: HeldOut | None) -> Diagnostics:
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
