"""A graph from the user's own edges or matrix, and as one matrix for the methods that run on one machine."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, stack_rows
from sslspark.data.dataset import Dataset
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.graph.blocks import Edges, Graph, GraphBlock
from sslspark.graph.keys import make_keys


def graph_from_edges(dataset: Dataset, edges: Blocks[Edges]) -> Graph:
    """From edges between row numbers. Vertices stay in the dataset's own blocks."""
    heaviest = edges.map(lambda part: part.weights.max(initial=0)).reduce(max)
    keys = dataset.blocks.map(lambda rows, index: make_keys(index, rows.numbers), dataset.blocks.indices())
    graph = Graph.link(keys, edges.map(_keyed, starts=dataset.starts, heaviest=heaviest))
    if graph.n_edges == 0:
        raise InputError("the graph has no edge between two different rows")
    return replace(graph, given=edges)


def graph_from_matrix(dataset: Dataset, matrix: Matrix) -> Graph:
    matrix = sp.csr_matrix(matrix, dtype=np.float64).tocoo()
    if matrix.shape != (dataset.n_rows, dataset.n_rows):
        raise InputError(
            f"graph must be {dataset.n_rows} by {dataset.n_rows}, a row for each label, not {matrix.shape}"
        )
    if len(bad := unusable_weights(matrix.data)):
        raise InputError(
            f"graph[{matrix.row[bad[0]]}, {matrix.col[bad[0]]}] is {matrix.data[bad[0]]}; "
            "weights must be finite and not negative"
        )
    return graph_from_edges(dataset, dataset.engine.scatter([Edges(matrix.row, matrix.col, matrix.data)]))


def unusable_weights(weights: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~np.isfinite(weights) | (weights < 0))


def _keyed(edges: Edges, starts: np.ndarray, heaviest: float) -> Edges:
    edges = edges.at(edges.weights > 0)
    ends = (make_keys(np.searchsorted(starts, end, side="right") - 1, end) for end in edges[:2])
    # Weights on an extreme scale would not survive single precision.
    weights = edges.weights if 1e-6 < heaviest < 1e6 else edges.weights / heaviest
    return Edges(next(ends), next(ends), np.maximum(weights, 1e-30).astype(np.float32))


def weight_matrix(graph: Graph, n_rows: int) -> Matrix:
    """W as CSR, in the order of the corpus. A row that is no vertex has no edges."""
    identity = graph.blocks.map(_identity_rows, n_rows=n_rows)
    return sp.csr_matrix(stack_rows(identity.collect()).T.tocsr() @ stack_rows(graph.multiply(identity).collect()))


def _identity_rows(block: GraphBlock, n_rows: int) -> Matrix:
    size = len(block)
    return sp.csr_matrix((np.ones(size, np.float32), block.numbers, np.arange(size + 1)), (size, n_rows))
