"""The given labels, as columns on a graph's blocks, and how the solved columns become scores."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix
from sslspark.corpus import Corpus
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.scores import Scores


class Seeds(NamedTuple):
    size: int  # the block's vertices
    vertices: np.ndarray
    y: np.ndarray
    sparse: bool  # whether the solver takes sparse columns

    @staticmethod
    def on(graph: Graph, numbers: np.ndarray, y: np.ndarray, sparse: bool = False) -> "Blocks[Seeds]":
        return graph.blocks.map(_locate, numbers=numbers, y=y, sparse=sparse).keep()

    def indicators(self, classes: slice) -> Matrix:
        """Y, for a slice of the classes: 1 where a vertex was given that label."""
        chosen = (self.y >= classes.start) & (self.y < classes.stop)
        places = self.vertices[chosen], self.y[chosen] - classes.start
        indicators = sp.csr_matrix((np.ones(chosen.sum()), places), (self.size, classes.stop - classes.start))
        return indicators if self.sparse else indicators.toarray()


def _locate(block: GraphBlock, numbers: np.ndarray, y: np.ndarray, sparse: bool) -> Seeds:
    _, vertices, labelled = np.intersect1d(block.numbers, numbers, assume_unique=True, return_indices=True)
    return Seeds(len(block), vertices, y[labelled], sparse)


class Readout:
    """One column for each class. A subclass may split each class's labels over several adjacent columns."""

    columns_per_class = 1

    def sources(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
        """The labelled rows' numbers, and the column that each is a source in."""
        return corpus.given()

    def scores(self, graph: Graph, columns: Blocks[Matrix], classes: slice) -> Blocks[Scores]:
        return columns.map(Scores.of, first_class=classes.start)
