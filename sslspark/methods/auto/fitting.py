"""Fitting the blend to a sample, and the account of it: what was chosen, why, and how well it does."""

from dataclasses import replace
from typing import Any

import numpy as np

from sslspark.corpus import Corpus
from sslspark.graph.space import Space
from sslspark.methods.auto.committee import GRAPH, SUPERVISED, Committee, hear
from sslspark.methods.auto.model import Blended
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.stacking import Stacking
from sslspark.methods.auto.views import View, Viewer
from sslspark.methods.calibration import Familiarity
from sslspark.methods.held_out import FEWEST_HELD_OUT, HeldOut
from sslspark.scores import Scores


def fit_blend(
    corpus: Corpus, sample: Sample, space: Space | None, graphs: list[Scores] | None, class_shares: Any
) -> Blended:
    """`graphs` has the graph's scores without each fold, and last with all; None asks for the labels alone."""
    rows, split = sample.rows, sample.split
    viewer = committee = familiarity = None
    if space is not None:
        viewer = Viewer.fit(space, rows.X, corpus.n_classes, corpus.seed)
        view, placed = viewer.view(rows.X)
        if (anchors := placed & sample.anchors).any():
            committee = Committee(view, sample.anchors, corpus.n_classes, corpus.seed)
            copies = np.isin(np.arange(len(rows)), split.tested[~split.distinct])
            familiarity = Familiarity.fit(view.points[anchors], ~copies[anchors])
        else:
            viewer = None
    hearing = hear(committee, sample, graphs, corpus.n_classes)
    stacking = Stacking(corpus, hearing, split, rows.y[split.tested], class_shares)
    held_out = None
    if stacking.fair.sum() >= FEWEST_HELD_OUT:
        comparison = stacking.cross_validate()
        stacking = stacking if graphs is None else stacking.suited_to(comparison)
        scores = (stacking.cross_validate() if stacking.fits_shares or stacking.cautious else comparison).held_out
        if familiarity:
            scores = _tempered(scores, familiarity, view, anchors, sample, corpus.n_classes)
        corpus.journal.facts["held_out"] = held_out = comparison.judged(rows.numbers[split.tested], scores)
        if committee:
            alone = replace(stacking, hearing=hearing.only(SUPERVISED), class_shares=None, fits_shares=False)
            corpus.journal.facts["baseline_held_out"] = replace(held_out, scores=alone.cross_validate().held_out)
    weights, bias, reserve = stacking.blend()
    corpus.journal.facts.update(_account(stacking, weights, held_out))

    scaled = dict(zip(hearing.names, (weights / hearing.spreads).astype(np.float32), strict=True))
    used = [name for name in hearing.members if scaled[name]]
    members, weights = tuple(hearing.members[name] for name in used), np.array([scaled[name] for name in used])
    graph_weight = float(scaled.get(GRAPH, 0))
    return Blended(graph_weight, members, weights, bias.astype(np.float32), viewer, familiarity, reserve=reserve)


def _tempered(
    scores: Scores, familiarity: Familiarity, view: View, anchors: np.ndarray, sample: Sample, n_classes: int
) -> Scores:
    """As the model tempers them, but by the labelled rows of the other folds."""
    probabilities, tested, folds = scores.distributions(n_classes), sample.split.tested, sample.split.folds
    for fold in range(sample.split.n_folds):
        if (others := anchors & (folds != fold)).any():
            own, known = folds[tested] == fold, replace(familiarity, anchors=view.points[others])
            probabilities[own] = known.temper(probabilities[own], view.points[tested[own]])
    return Scores.of(probabilities).normalised()


def _account(stacking: Stacking, weights: np.ndarray, held_out: HeldOut | None) -> dict[str, Any]:
    names, shares = stacking.hearing.names, weights / weights.sum()
    members = {names[index]: float(shares[index]) for index in np.argsort(-shares) if shares[index] > 0}
    chosen = ", ".join(f"{name} {share:.0%}" for name, share in members.items() if share >= 0.005)
    if len(names) == 1:
        reason = "Used the graph alone, because the labelled rows have no features for another member to read."
    elif held_out is None:
        reason = f"Chose {chosen}, mostly by default, because too few labels could be held out to compare them."
    else:
        reason = f"Chose {chosen}, because those weights best predicted {len(held_out.y):,} held-out labels"
        if held_out.representative.any():
            right = (stacking.hearing.held_out.argmax(axis=2) == held_out.y)[:, held_out.representative].mean(axis=1)
            reason += (
                f"; alone, the best member ({names[right.argmax()]}) got {right.max():.0%} right and the worst "
                f"({names[right.argmin()]}) {right.min():.0%}"
            )
        reason += "."
    return {"members": members, "reason": reason}
