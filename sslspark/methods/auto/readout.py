"""The graph member for every fold, from one propagation.

Spreading is linear in the labels. With one column for each class and fold, the sum over the folds is
the usual result, and leaving one fold out of the sum is the result without that fold's labels.
"""

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, membership, reciprocal, stack_rows
from sslspark.corpus import Corpus
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.keys import positions_in
from sslspark.methods.propagation.seeds import Readout
from sslspark.scores import Scores


class FoldedReadout(Readout):
    """Gives every row its scores from all the labels, and records the `watched` rows' scores without each fold.

    Each class's scores are divided by their sum, which removes the pull of having more labels.
    """

    def __init__(self, numbers: np.ndarray, y: np.ndarray, folds: np.ndarray, watched: np.ndarray) -> None:
        self.columns_per_class = n_folds = int(folds.max()) + 1
        self._sources = numbers, y * n_folds + folds
        self._watched = watched
        # Column f adds up every fold but f, and the last column all of them.
        self._sums = 1 - np.eye(n_folds, n_folds + 1, dtype=np.float32)
        self.fits: list[Scores] = []

    def sources(self, corpus: Corpus) -> tuple[np.ndarray, Matrix]:
        numbers, columns = self._sources
        return numbers, membership(columns, corpus.n_classes * self.columns_per_class)

    def scores(self, graph: Graph, columns: Blocks[Matrix], classes: slice) -> Blocks[Scores]:
        mass, parts = graph.blocks.map(_watch, columns, watched=self._watched).sum()
        places, values = map(stack_rows, zip(*parts, strict=True))
        owners = np.full(len(self._watched), -1)  # a row without features is no vertex
        owners[places] = np.arange(len(places))
        values = membership(owners, len(places)) @ values
        adders = [sp.kron(sp.identity(classes.stop - classes.start), folds[:, None], "csr") for folds in self._sums.T]
        adders = [adder @ sp.diags(reciprocal(mass @ adder)) for adder in adders]
        fits = [Scores.of(values @ adder, classes.start) for adder in adders]
        self.fits = list(map(Scores.beside, self.fits, fits)) if self.fits else fits
        return columns.map(_add_folds, adder=adders[-1], first_class=classes.start)


def _watch(block: GraphBlock, columns: Matrix, watched: np.ndarray) -> tuple[np.ndarray, list[tuple]]:
    places = positions_in(watched, block.numbers)
    mass = np.asarray(columns.sum(axis=0, dtype=np.float64)).ravel()
    return mass, [(places[places >= 0], columns[places >= 0])]


def _add_folds(columns: Matrix, adder: Matrix, first_class: int) -> Scores:
    adder = adder if sp.issparse(columns) else adder.toarray()
    return Scores.of(columns @ adder.astype(columns.dtype), first_class)
