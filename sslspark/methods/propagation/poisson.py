"""Poisson learning (Calder, Cook, Thorpe and Slepčev, 2020)."""

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, membership, reciprocal, scale_rows, stack_rows
from sslspark.corpus import Corpus
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.components import find_components
from sslspark.graph.keys import positions_in
from sslspark.graph.systems.conjugate_gradient import System
from sslspark.methods.propagation.base import Propagation, Propagator, Solve
from sslspark.methods.propagation.seeds import Seeds
from sslspark.params import declared

# The Laplacian is singular; this share of the degrees keeps rounding errors out of its null space.
RIDGE = 1e-9


@declared
class PoissonLearning(Propagation):
    """Labels are sources and sinks, not fixed values: (D - W) U = Y - mean(Y) on the labelled rows.

    The mean is taken in each connected piece, and U's degree-weighted mean there is zero. A row's
    scores are the positive part of U; a piece whose labels all agree takes that label. For tags and numbers,
    U is scaled to the labels' spread and added to their mean.

    >>> import numpy as np
    >>> X = np.arange(8.0)[:, None]
    >>> PoissonLearning(n_neighbors=2).fit(X, [0, -1, -1, -1, -1, -1, -1, 1]).transduction_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """

    helps = "similar rows share a label, and each class has only a few labels"

    def _propagator(self, corpus: Corpus, graph: Graph, seeds: Blocks[Seeds], solve: Solve) -> Propagator:
        components = find_components(graph)
        parts = seeds.map(lambda given, names: (names[given.vertices], given.sources), components).collect()
        names, sources = map(stack_rows, zip(*parts, strict=True))
        names, pieces, sizes = np.unique(names, return_inverse=True, return_counts=True)
        # The last row, of zeros, is for the pieces without a label.
        counts = membership(pieces, len(names) + 1).T.tocsr().astype(float) @ sources
        means = scale_rows(counts, 1 / np.append(sizes, [1]))
        unanimous = scale_rows(means, np.diff(means.indptr) == 1)
        piece_of = components.map(lambda own: positions_in(names, own)).keep()

        def propagate(classes: slice) -> Blocks[np.ndarray]:
            system = graph.blocks.map(_system, seeds, piece_of, classes=classes, means=means[:, classes])
            solution = solve(system)
            totals, volumes = graph.blocks.map(_piece_sums, solution, piece_of, n_pieces=means.shape[0]).sum()
            centres = scale_rows(totals, reciprocal(volumes))
            if corpus.supervision.targets is None:
                return solution.map(_scores, piece_of, offsets=centres - unanimous[:, classes])
            # The peaks at the sources would set the scale, so they count only if there is nothing else.
            n_unlabeled = corpus.n_rows - len(pieces)
            sizes = solution.map(_sizes, piece_of, seeds, system, centres=centres, apart=n_unlabeled > 0).sum()
            scales = np.sqrt(sizes[1] / len(pieces) * reciprocal(sizes[0] / (n_unlabeled or len(pieces))))
            offsets = centres * scales - means[:, classes]
            return solution.map(lambda own, pieces: _scores(own * scales.astype(own.dtype), pieces, offsets), piece_of)

        return propagate


def _system(block: GraphBlock, seeds: Seeds, pieces: np.ndarray, classes: slice, means: Matrix) -> System:
    sources = seeds.indicators(classes)
    sources[seeds.vertices] -= means[pieces[seeds.vertices]].toarray()
    return System(block.degrees * (1 + RIDGE), sources)


def _piece_sums(block: GraphBlock, solution: np.ndarray, pieces: np.ndarray, n_pieces: int) -> tuple[Matrix, Matrix]:
    members = sp.csr_matrix((block.degrees, (pieces % n_pieces, np.arange(len(block)))), (n_pieces, len(block)))
    return members @ solution, members @ np.ones(len(block))


def _sizes(
    solution: np.ndarray, pieces: np.ndarray, seeds: Seeds, system: System, centres: np.ndarray, apart: bool
) -> np.ndarray:
    """Each column's sum of squares: of the solution, if `apart` on the unlabeled rows alone, and of the sources."""
    values = np.delete(solution - centres[pieces], seeds.vertices if apart else [], axis=0)
    return np.array([np.square(part).sum(axis=0) for part in (values, system.rhs)])


def _scores(solution: np.ndarray, pieces: np.ndarray, offsets: Matrix) -> np.ndarray:
    return np.maximum(solution - np.asarray(offsets, solution.dtype)[pieces], 0)
