"""The given labels, as columns on a graph's blocks, and how the solved columns become scores."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, membership
from sslspark.corpus import Corpus
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.scores import Scores


class Seeds(NamedTuple):
    size: int  # the block's vertices
    vertices: np.ndarray
    sources: Matrix  # CSR, (those vertices, columns)
    sparse: bool  # whether the solver takes sparse columns

    @staticmethod
    def on(graph: Graph, numbers: np.ndarray, sources: Matrix, sparse: bool = False) -> "Blocks[Seeds]":
        return graph.blocks.map(_locate, numbers=numbers, sources=sources, sparse=sparse).keep()

    def indicators(self, classes: slice) -> Matrix:
        """Y, for a slice of the columns: for classes, 1 where a vertex was given that label."""
        own = sp.coo_matrix(self.sources[:, classes])
        indicators = sp.csr_matrix((own.data, (self.vertices[own.row], own.col)), (self.size, own.shape[1]), float)
        return indicators if self.sparse else indicators.toarray()


def _locate(block: GraphBlock, numbers: np.ndarray, sources: Matrix, sparse: bool) -> Seeds:
    _, vertices, labelled = np.intersect1d(block.numbers, numbers, assume_unique=True, return_indices=True)
    return Seeds(len(block), vertices, sources[labelled], sparse)


class Readout:
    """One column for each class. A subclass may split each class's labels over several adjacent columns."""

    columns_per_class = 1

    def sources(self, corpus: Corpus) -> tuple[np.ndarray, Matrix]:
        """The labelled rows' numbers, and each one's row of the right-hand side."""
        (numbers, y), targets = corpus.given(), corpus.supervision.targets
        return numbers, membership(y, corpus.n_classes) if targets is None else targets.values[y]

    def scores(self, graph: Graph, columns: Blocks[Matrix], classes: slice) -> Blocks[Scores]:
        return columns.map(Scores.of, first_class=classes.start)
