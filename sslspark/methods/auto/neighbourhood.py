"""The last step on a large corpus: each row's neighbours vote with the blend's probabilities.

The blend's mistakes on neighbouring rows differ, and so cancel.
The votes are stacked with the row's own probabilities on the held-out labels, for which each fold's blend votes.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from sslspark.arrays import groups, normalised, to_dense
from sslspark.corpus import Corpus
from sslspark.data.joins import taken
from sslspark.decision.transduction import unpermute
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph
from sslspark.graph.walks import averaged, walk_ends
from sslspark.methods.auto.ballots import ballots_of, own_evidence, sharpened, with_votes
from sslspark.methods.auto.fitting import FittedBlend, account
from sslspark.methods.auto.model import Blended, graph_scores
from sslspark.methods.auto.sample import Sample
from sslspark.methods.auto.stacking import Stacking
from sslspark.methods.calibration import PULL_TO_PRIOR
from sslspark.scores import CLASSES_KEPT, UNLABELED, Scores

NEIGHBOURS, OWN = "neighbours", "own features"
PRIOR = [0.85, 0.15]
STEPS = 3
# Rows vote again with what they heard, once for each fourfold of this many rows a label.
ROWS_A_LABEL, MOST_REVOTES = 500, 3
# From each held-out row, and from all of them.
FEWEST_WALKS, MOST_WALKS, WALKS = 12, 150, 30_000

# The graph member's scores on the rows with some numbers: without each fold, and last with all the labels.
SpreadAt = Callable[[np.ndarray], list[Scores]]


def neighbours_vote(
    corpus: Corpus, fitted: FittedBlend, model: Blended, spread: Blocks[Scores], spread_at: SpreadAt
) -> tuple[Blocks[Scores], Diagnostics]:
    """The model takes the graph member's scores, which are `spread`."""
    graph, n_classes = cast(Graph, corpus.graph), corpus.n_classes
    asked = np.union1d(fitted.sample.split.tested, fitted.sample.split.surveyed)
    own = corpus.blocks.map(own_evidence, spread, model=model).keep()
    ballots = own.map(lambda part, y: ballots_of(part[0], y, n_classes), corpus.supervision.labels)
    with corpus.engine.scope() as results:
        tallies = averaged(graph, taken(ballots, corpus.starts, graph.blocks.map(lambda block: block.numbers)), STEPS)
        first = Scores.of(graph.values_at(tallies, fitted.sample.rows.numbers[asked])).distributions(n_classes)
        for _ in range(_revotes(corpus)):
            heard, sharp = tallies, tallies.map(sharpened).keep()
            heard.release()
            tallies = averaged(graph, sharp, STEPS)
            sharp.release()
        results.append(
            unpermute(corpus, graph.blocks.map(lambda block, sums: (block.numbers, Scores.of(sums)), tallies))
        )
    stacking = _stacked(corpus, fitted, asked, first, spread_at)
    blend = stacking.blend()
    scores = own.map(with_votes, results[0], blend=blend._replace(weights=blend.weights / stacking.members.spreads))
    last = account(stacking, blend.weights, held_out := fitted.judged(stacking))
    shares = cast(dict, last.members)
    members = {name: share * shares.get(OWN, 0) for name, share in cast(dict, fitted.account.members).items()}
    members = {name: share for name, share in ({NEIGHBOURS: shares.get(NEIGHBOURS)} | members).items() if share}
    if held_out and (baseline := fitted.account.baseline_held_out):
        last = replace(last, baseline_held_out=replace(held_out, scores=baseline.scores))
    return scores, replace(last, members=members)


def _revotes(corpus: Corpus) -> int:
    """They mend the blend's errors over whole regions, which are common only where labels are very scarce.

    The held-out labels test the first vote alone. They are then few, and their interval wider than what is gained.
    """
    if corpus.n_classes > CLASSES_KEPT:  # sparse ballots have lost the small shares that a second vote would need
        return 0
    return int(np.clip(round(math.log(corpus.n_rows / corpus.n_labelled / ROWS_A_LABEL, 4)), 0, MOST_REVOTES))


def _stacked(
    corpus: Corpus, fitted: FittedBlend, asked: np.ndarray, with_all: np.ndarray, spread_at: SpreadAt
) -> Stacking:
    """From the first votes on the `asked` rows of the sample.

    An unlabeled row's votes know nothing of its label, so only the held-out rows' are cast again.
    """
    rows, split, n_classes = fitted.sample.rows, fitted.sample.split, corpus.n_classes
    models, spreads = [*map(fitted.model_without, fitted.folds.numbers[:-1]), fitted.model], spread_at(rows.numbers)
    held_out = with_all.copy()
    if len(models) > 1:
        held_out[np.searchsorted(asked, split.tested)] = _votes_out_of_fold(corpus, fitted.sample, models, spread_at)

    def scores(fold: int, chosen: np.ndarray) -> list[np.ndarray]:
        shares = (with_all if fold < 0 else held_out)[np.searchsorted(asked, chosen)]
        own = own_evidence(rows[chosen], spreads[fold][chosen], models[fold])[0]
        return [np.sqrt(shares, dtype=np.float32), graph_scores(own, n_classes)]

    return replace(fitted.stacking, members=fitted.folds.scored([NEIGHBOURS, OWN], PRIOR, scores), pull=PULL_TO_PRIOR)


def _votes_out_of_fold(corpus: Corpus, sample: Sample, models: list[Blended], spread_at: SpreadAt) -> np.ndarray:
    tested, (numbers, _, label_folds) = sample.split.tested, sample.given
    count = int(np.clip(WALKS // len(tested), FEWEST_WALKS, MOST_WALKS))
    ends, chances = walk_ends(cast(Graph, corpus.graph), sample.rows.numbers[tested], STEPS, count)
    voters, spreads = corpus.rows_at(ends), spread_at(ends)
    votes = np.zeros((len(tested), corpus.n_classes))
    for fold, own in groups(sample.split.folds[tested]):
        heard = np.unique(chances[own].indices)
        y = np.where(np.isin(ends[heard], numbers[label_folds == fold]), UNLABELED, voters.y[heard])
        ballots = ballots_of(own_evidence(voters[heard], spreads[fold][heard], models[fold])[0], y, corpus.n_classes)
        votes[own] = to_dense(chances[own][:, heard] @ ballots)
    return normalised(votes)
