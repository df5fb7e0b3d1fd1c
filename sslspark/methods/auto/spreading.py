"""Where the graph member spreads the labels: over the corpus's rows, over groups of them, or over a sample."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from sslspark.corpus import Corpus, Rows
from sslspark.decision.landmarks import Landmarks
from sslspark.decision.model import Fit
from sslspark.decision.priors import class_weights
from sslspark.decision.transduction import unpermute
from sslspark.diagnostics import Diagnostics
from sslspark.engine import Engine
from sslspark.graph.blocks import Graph
from sslspark.graph.build import build_graph
from sslspark.graph.coarsening import Coarsened
from sslspark.graph.conversions import graph_from_matrix, weight_matrix
from sslspark.log import RunLog
from sslspark.methods.auto.readout import FoldedReadout
from sslspark.methods.auto.sample import Sample
from sslspark.methods.propagation.spreading import LabelSpreading
from sslspark.scores import UNLABELED, Scores

# On a large corpus the neighbours' neighbours vote too, which makes up for those that a search misses.
VOTING_RECALL = 0.7
# With fewer, a sample shows too little of the classes.
FEWEST_ROWS_A_CLASS = 80
# Where at most this share of a sample's edges joins two classes, a denser graph would change next to no label.
FEWEST_CROSSING = 1e-3

Given = tuple[np.ndarray, np.ndarray, np.ndarray]  # some labelled rows' numbers, labels and folds


class Spread(NamedTuple):
    fit: Fit  # with all the labels. Without scores, its model has to stand in for the graph
    graphs: list[Scores]  # on the sample without each fold, and last with all
    at: Callable[[np.ndarray], list[Scores]] | None = None  # the same on the rows with any numbers


def spreading_for(
    method: LabelSpreading, engine: Engine, corpus: Corpus, sample: Sample
) -> tuple[Corpus, Callable[[Corpus, Given], Spread]]:
    """The corpus, with a graph if one would pay; and how to spread its labels, with small graphs on the `engine`."""
    if not corpus.connector:
        return corpus, partial(_over_rows, method, sample.rows)
    settings = replace(method, min_recall=min(method.min_recall, VOTING_RECALL))
    if corpus.hurried or len(sample.rows) >= FEWEST_ROWS_A_CLASS * corpus.n_classes:
        small = _with_graph(corpus.gathered(engine, sample.rows), corpus, settings)
        # Neighbours among texts are found in a summary of their terms, which the other members read in full.
        has_terms = corpus.projected[0].columns is not None
        if corpus.hurried or has_terms or _are_apart(method, small):
            return corpus, partial(_over_sample, method, sample.rows, small)
    corpus = corpus.connector(corpus, settings)
    labelled = sample.rows[sample.rows.labelled]
    coarse = Coarsened.of(cast(Graph, corpus.graph), labelled.numbers)
    y = np.append(labelled.y, np.full(coarse.weights.shape[0] - len(labelled), UNLABELED))
    groups = Corpus.from_arrays(engine, np.empty((len(y), 0)), y, corpus.supervision.classes, log=corpus.log)
    groups = replace(groups, graph=graph_from_matrix(groups, coarse.weights))
    return corpus, partial(_over_groups, method, sample.rows, coarse, groups)


def not_spread(corpus: Corpus, given: Given) -> Spread:
    return Spread(Fit(None, None), [])


def _over_rows(method: LabelSpreading, sample: Rows, corpus: Corpus, given: Given) -> Spread:
    readout = FoldedReadout(*given, sample.numbers)
    scores, solver = method._propagate(corpus, readout)
    graphs = list(map(Scores.weighted, readout.fits, _weights(method, corpus, sample, readout.fits)))
    return Spread(method._transduced(corpus, scores, method.class_shares)._replace(diagnostics=solver), graphs)


def _over_sample(method: LabelSpreading, sample: Rows, small: Corpus, corpus: Corpus, given: Given) -> Spread:
    fits, solver = _solved(method, small, sample.numbers, given)
    graphs = list(map(Scores.weighted, fits, _weights(method, corpus, sample, fits)))
    projection, points = small.projected[0], Rows.stack(small.projected[1].blocks.collect())
    voters = Landmarks.of(projection, points.X, graphs[-1][points.numbers].normalised(), corpus.n_classes)
    return Spread(Fit(None, voters, replace(solver, n_sampled=len(sample))), graphs)


def _over_groups(
    method: LabelSpreading, sample: Rows, coarse: Coarsened, groups: Corpus, corpus: Corpus, given: Given
) -> Spread:
    fits, solver = _solved(method, groups, sample.numbers[sample.labelled], given)
    fits = [Scores.stack([fit, Scores.blank(1, corpus.n_classes)]) for fit in fits]  # for the rows without a group
    own = coarse.groups_of(sample.numbers)
    weights = _weights(method, corpus, sample, [fit[own] for fit in fits])

    def among(chosen: np.ndarray) -> list[Scores]:
        return [fit[chosen].weighted(factors) for fit, factors in zip(fits, weights, strict=True)]

    numbered = coarse.graph.blocks.map(lambda block, own, fit: (block.numbers, fit[own]), coarse.groups, fit=fits[-1])
    fit = method._transduced(corpus, unpermute(corpus, numbered), method.class_shares)
    account = solver | Diagnostics(n_edges=coarse.graph.n_edges, recall=coarse.graph.recall)
    return Spread(fit._replace(diagnostics=account), among(own), lambda numbers: among(coarse.groups_of(numbers)))


def _solved(
    method: LabelSpreading, small: Corpus, numbers: np.ndarray, given: Given
) -> tuple[list[Scores], Diagnostics]:
    """For each fold, on every row of a small corpus, whose first rows stand for those with these `numbers`."""
    _, rows, known = np.intersect1d(numbers, given[0], assume_unique=True, return_indices=True)
    readout = FoldedReadout(rows, given[1][known], given[2][known], np.arange(small.n_rows))
    with small.engine.scope():
        solver = method._propagate(small, readout)[1]
    return readout.fits, solver


def _weights(method: LabelSpreading, corpus: Corpus, sample: Rows, fits: list[Scores]) -> list[np.ndarray]:
    """The readout has already removed the pull of having more labels."""
    even = np.ones(corpus.n_classes)
    return [class_weights(method.class_shares, corpus, even, fit[~sample.labelled]) for fit in fits]


def _with_graph(small: Corpus, corpus: Corpus, settings: LabelSpreading) -> Corpus:
    projection = corpus.projected[0]
    with corpus.log.stage("graph"):
        points = projection.place_all(small)
        graph = build_graph(points.dataset, settings, settings._k(points, corpus.n_classes), projection.unit, RunLog())
    return replace(small, placement=(projection, points), graph=graph)


def _are_apart(method: LabelSpreading, small: Corpus) -> bool:
    """Whether the labels reach every row, and nearly no edge joins two of their classes."""
    with small.engine.scope():
        classes = Scores.stack(method._propagate(replace(small, log=RunLog()))[0].collect()).winners()[0]
    weights = sp.coo_matrix(weight_matrix(cast(Graph, small.graph), small.n_rows))
    crossing = (classes[weights.row] != classes[weights.col]) | (classes[weights.row] == UNLABELED)
    return bool(weights.data[crossing].sum() <= FEWEST_CROSSING * weights.data.sum())
