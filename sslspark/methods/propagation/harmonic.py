"""The harmonic function (Zhu, Ghahramani and Lafferty, 2003)."""

import numpy as np

from sslspark.arrays import Matrix, positive_part
from sslspark.corpus import Corpus
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.systems.conjugate_gradient import System
from sslspark.methods.propagation.base import Propagation, Propagator, Solve
from sslspark.methods.propagation.seeds import Seeds
from sslspark.params import declared


@declared
class LabelPropagation(Propagation):
    """Given labels are fixed, and every other row is the mean of its neighbours: (D - W)_uu F_u = W_ul Y_l.

    F[i, c] is the chance that a random walk from row i first meets a label of class c.

    >>> import numpy as np, scipy.sparse as sp
    >>> chain = sp.diags([np.ones(4)], [1], shape=(5, 5))
    >>> model = LabelPropagation().fit(None, [0, -1, -1, -1, 1], graph=chain)
    >>> model.label_distributions_[:, 1].round(2).tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """

    helps = "similar rows share a label, and the labels are right and not too few"
    fades_with_distance = True

    def _propagator(self, corpus: Corpus, graph: Graph, seeds: Blocks[Seeds], solve: Solve) -> Propagator:
        def propagate(classes: slice) -> Blocks[Matrix]:
            given = seeds.map(Seeds.indicators, classes=classes)
            system = graph.blocks.map(_system, seeds, graph.multiply(given))
            return solve(system).map(_scores, given)

        return propagate


def _system(block: GraphBlock, seeds: Seeds, pull: Matrix) -> System:
    diagonal = block.degrees.copy()
    diagonal[seeds.vertices] = np.inf
    return System(diagonal, pull)


def _scores(solution: Matrix, given: Matrix) -> Matrix:
    return positive_part(solution) + given.astype(solution.dtype)
