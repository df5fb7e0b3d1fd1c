"""The rows that suggestions are chosen from: a sample that favours rows in doubt, as points."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import Matrix, hash_uniform, reciprocal, scale_rows, squared_norms, stack_rows, unit_length
from sslspark.corpus import Corpus, Rows
from sslspark.data.dataset import lowest_rows
from sslspark.decision.estimates import Estimates
from sslspark.engine import Blocks
from sslspark.features.projection import Projection
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.scores import UNLABELED, Scores

# Keeps rows that look certain within reach, since a class that has no label yet hides among them.
LEAST_DOUBT = 0.01
MOST_LABELLED = 10_000
SKETCH_COLUMNS, SKETCH_STEPS = 64, 6
ENTRY = [("key", np.float64), ("number", np.int64), ("doubt", np.float64)]


@dataclass(frozen=True)
class Candidates:
    numbers: np.ndarray  # unlabeled rows that have features
    points: Matrix
    weights: np.ndarray  # the doubt in the corpus that each stands for
    labelled: Matrix  # the labelled rows' points

    @classmethod
    def draw(cls, corpus: Corpus, size: int, scores: Blocks[Scores] | None) -> "Candidates":
        """By priority sampling (Duffield, Lund and Thorup, 2007), whose weights estimate any sum without bias."""
        doubts = corpus.supervision.labels.map(np.ones_like) if scores is None else scores.map(_doubt)
        best = lowest_rows(corpus.blocks.map(_entries, doubts, seed=corpus.seed), size + 1)
        threshold = -best["key"][size] if len(best) > size else 0
        drawn = np.sort(best[:size], order="number")

        given = corpus.given()[0]
        given = given[hash_uniform(given, corpus.seed) * len(given) < MOST_LABELLED]
        numbers = np.union1d(drawn["number"], given)
        if corpus.graph is None:
            X = stack_rows(corpus.blocks.map(lambda rows: rows.X[np.isin(rows.numbers, numbers)]).collect())
            projection = Projection.fit(corpus.dataset, "auto", "auto")
            points, placed = projection.transform(X)
            points = projection.directions(points)
        else:
            points, placed = _sketch(corpus.graph, numbers, corpus.seed)
        labelled, weights = np.isin(numbers, given), np.maximum(drawn["doubt"], threshold)
        free = placed & ~labelled
        return cls(numbers[free], points[free], weights[placed[~labelled]], points[placed & labelled])


def _doubt(scores: Scores | Estimates) -> np.ndarray:
    """The square of 1 less the margin between a row's two likeliest classes."""
    if isinstance(scores, Estimates):
        return scores.doubt + 1e-30
    second, first = np.sort(scores.values, axis=1)[:, -2:].T
    return np.maximum((1 - (first - second)) ** 2, LEAST_DOUBT)


def _entries(rows: Rows, doubt: np.ndarray, seed: int) -> np.ndarray:
    eligible = rows.y == UNLABELED
    if not isinstance(rows.X, np.ndarray):
        eligible &= squared_norms(rows.X) > 0  # a label on an empty row would teach nothing
    numbers, doubt = rows.numbers[eligible], doubt[eligible]
    priorities = doubt / (1 - hash_uniform(numbers, seed + 1))
    return np.rec.fromarrays([-priorities, numbers, doubt], ENTRY)


def _sketch(graph: Graph, numbers: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Points for a graph's vertices: noise averaged along the edges, which makes close vertices alike."""
    values = graph.blocks.map(_noise, seed=seed).keep()
    for _ in range(SKETCH_STEPS):
        values = graph.blocks.map(_averaged, values, graph.multiply(values)).keep()
    parts = graph.blocks.map(_chosen, values, numbers=numbers).collect()
    found, points = map(np.concatenate, zip(*parts, strict=True))
    return unit_length(points[np.argsort(found)]), np.ones(len(numbers), bool)


def _noise(block: GraphBlock, seed: int) -> np.ndarray:
    cells = block.numbers[:, None] * SKETCH_COLUMNS + np.arange(SKETCH_COLUMNS)
    return (hash_uniform(cells, seed) - 0.5).astype(np.float32)


def _averaged(block: GraphBlock, values: np.ndarray, sums: np.ndarray) -> np.ndarray:
    # Keeping part of its own value stops the two sides of a bipartite graph from swapping theirs forever.
    return values / 3 + scale_rows(sums, reciprocal(block.degrees)) * (2 / 3)


def _chosen(block: GraphBlock, values: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    wanted = np.isin(block.numbers, numbers)
    return block.numbers[wanted], values[wanted]
