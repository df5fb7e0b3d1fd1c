"""Propagating 1-nearest-neighbour."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sslspark.arrays import Matrix, chunks, hash_uniform, row_hashes
from sslspark.corpus import Corpus, Rows
from sslspark.decision.landmarks import Landmarks
from sslspark.decision.model import Fit
from sslspark.errors import InputError
from sslspark.features.projection import Projection, is_wide
from sslspark.graph.search import TREE_DIMENSIONS
from sslspark.methods.base import Method
from sslspark.methods.declarations import as_for_graphs, require_labelled
from sslspark.methods.pseudo_labelling.cross_component import (
    LISTED,
    first_outside,
    nearest_by_tree,
    nearest_outside,
    nearest_outside_by_trees,
)
from sslspark.params import declared, integer, one_of, param
from sslspark.scores import UNLABELED, Scores

# Beyond a tree's dimensions, the search may have to compare every pair of rows.
MOST_ROWS_WITHOUT_TREE = 100_000
MOST_LANDMARKS = 100_000


@declared
class Propagating1NN(Method):
    """The unlabeled row that is nearest to any labelled one takes its label, until none is left.

    That is Prim's algorithm, started from all the labelled rows at once. Boruvka's grows the same forest in a few
    rounds of neighbour searches.

    >>> import numpy as np
    >>> X = np.array([[0.0], [1.0], [2.0], [3.0], [4.0], [5.0], [7.0], [8.0]])
    >>> Propagating1NN().fit(X, [0, -1, -1, -1, -1, -1, 1, -1]).transduction_.tolist()
    [0, 0, 0, 0, 0, 0, 1, 1]
    """

    helps = "the classes are dense shapes of any form, with clean gaps and no stray rows between them"
    distributed = False

    metric: str = as_for_graphs("metric")
    n_components: int | str | None = param(
        "auto",
        f"principal components to reduce the features to first; up to {TREE_DIMENSIONS} scale to millions of rows; "
        "auto reduces only sparse features with over 1,024 columns, as the graph methods do",
        integer(1),
        one_of("auto", None),
    )

    def _learn(self, corpus: Corpus) -> Fit:
        count = None if isinstance(self.n_components, str) else self.n_components
        width = min(corpus.n_features, count or corpus.n_features)
        if width > TREE_DIMENSIONS and corpus.n_rows > MOST_ROWS_WITHOUT_TREE:
            raise InputError(
                f"an exact search in {width:,} dimensions can take quadratic time, so Propagating1NN takes at most "
                f"{MOST_ROWS_WITHOUT_TREE:,} such rows; n_components={TREE_DIMENSIONS} scales, as does spreading"
            )
        with corpus.log.stage("features"):
            # Between whole texts, a rare word that two share by chance makes a short edge, and labels leak.
            wide = is_wide(corpus.sample(1, 1).X)
            projection = Projection.fit(corpus.dataset, self.metric, self.n_components if wide else count)
            points = Rows.stack(corpus.blocks.map(projection.place).collect())
        require_labelled(points.labelled.sum())
        # Copies are at no distance, so one stands for all: a labelled one, if there is any.
        order = np.argsort(~points.labelled, kind="stable")
        _, firsts, copies = np.unique(row_hashes(points.X)[order], return_index=True, return_inverse=True)
        distinct = points[order[firsts]]
        y, neighbours = propagate(distinct.X, distinct.y)
        votes = _votes(y, neighbours, corpus.n_classes)

        source = np.full(corpus.n_rows, len(y))  # one past the end stands for a row without features
        source[points.numbers[order]] = copies
        blank = Scores(np.zeros_like(votes.values[:1]), votes.classes[:1])
        scores = Scores.stack([votes, blank])
        size = min(Landmarks.sample_size(points.X.shape[1], corpus.n_classes), MOST_LANDMARKS)
        kept = np.argsort(hash_uniform(distinct.numbers, corpus.seed) - distinct.labelled)[:size]
        model = Landmarks.of(projection, distinct.X[kept], votes[kept], corpus.n_classes)
        return Fit(corpus.aligned(scores[source]), model)


def propagate(points: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels of distinct points, and each point's nearest few.

    The shortest edge out of a group without a label is in the forest, whatever the order of the greedy steps.
    Each round adds one for every such group, which at least halves their number.
    """
    fits_tree = not sp.issparse(points) and points.shape[1] <= TREE_DIMENSIONS
    points, group, label = points.astype(np.float64), np.arange(len(y), dtype=np.int32), y
    search = nearest_outside_by_trees if fits_tree else nearest_outside
    distances, others = nearest_by_tree(points) if fits_tree else nearest_outside(points, group, group)
    neighbours = others.copy()
    while len(rows := np.flatnonzero(label[group] == UNLABELED)):
        lengths, ends = first_outside((distances[rows], others[rows]), group[rows], group)
        shortest = np.full(len(label), np.inf)
        np.minimum.at(shortest, group[rows], lengths)
        # A row whose whole list is inside its group may still have a shorter edge out, beyond the list's end.
        doubtful = np.flatnonzero(np.isinf(lengths) & (distances[rows, -1] < shortest[group[rows]]))
        if len(again := rows[doubtful]):
            distances[again], others[again] = lists = search(points, again, group)
            lengths[doubtful], ends[doubtful] = first_outside(lists, group[again], group)
            np.minimum.at(shortest, group[again], lengths[doubtful])
        # Only one edge a group, even among ties, so that no two labelled groups are ever joined.
        target, best = np.arange(len(label)), lengths == shortest[group[rows]]
        target[group[rows[best]]] = group[ends[best]]
        edges = sp.csr_matrix((np.ones(len(label)), target, np.arange(len(label) + 1)), (len(label),) * 2)
        count, merged = connected_components(edges, directed=False)
        before, label, group = label, np.full(count, UNLABELED), merged[group]
        np.maximum.at(label, merged, before)
    return label[group], neighbours


def _votes(y: np.ndarray, neighbours: np.ndarray, n_classes: int) -> Scores:
    """The procedure has no probabilities. A row's neighbours show how safe its label is, but cannot outvote it."""
    parts = []
    for span in chunks(len(y), n_classes):
        own = np.arange(len(y[span])) * n_classes
        votes = np.bincount((own[:, None] + y[neighbours[span]]).ravel(), minlength=len(own) * n_classes)
        votes[own + y[span]] += LISTED + 1
        parts.append(Scores.of(votes.reshape(-1, n_classes).astype(np.float32)).normalised())
    return Scores.stack(parts)
