"""Random walks along a graph's edges: what they find on average from every vertex, and where those from a few end."""

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, hash64, hash_uniform, membership, reciprocal, scale_rows, stack_rows
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.keys import positions_in
from sslspark.graph.systems.truncated import largest_of_product

# Of each sparse row's values, so that a step's cost does not grow with the columns.
VALUES_KEPT = 8


def averaged(graph: Graph, values: Blocks[Matrix], steps: int) -> Blocks[Matrix]:
    """(D^-1 W)^steps values: for each vertex, the mean over the ends of its walks."""
    for step in range(steps):
        with graph.engine.scope() as results:
            results.append(graph.blocks.map(_mean, values, graph.blocks.map(_outbox, values).exchange()).keep())
        if step:
            values.release()
        values = results[0]
    return values


def walk_ends(graph: Graph, starts: np.ndarray, steps: int, count: int) -> tuple[np.ndarray, Matrix]:
    """The numbers of some rows, and (starts, those rows): the chance of ending there, by about `count` walks each."""
    with graph.engine.scope():
        chances = graph.blocks.map(lambda block: membership(positions_in(starts, block.numbers), len(starts)))
        for step in range(steps):
            leaving = graph.blocks.map(lambda block, own: scale_rows(own, reciprocal(block.degrees)), chances)
            chances = graph.blocks.map(_thinned, graph.multiply(leaving), count=count, step=step).keep()
        numbers, parts = map(stack_rows, zip(*graph.blocks.map(_reached, chances).collect(), strict=True))
    order = np.argsort(numbers)
    return numbers[order], parts[order].T.tocsr()


def _outbox(block: GraphBlock, values: Matrix) -> list[tuple[int, Matrix]]:
    if sp.issparse(values):
        return block.address(largest_of_product(block.outer, values, VALUES_KEPT))
    return block.outbox(values)


def _mean(block: GraphBlock, values: Matrix, inbox: list[Matrix]) -> Matrix:
    if sp.issparse(values):
        weights = sp.hstack([block.inner, block.spread], "csr")
        sums = largest_of_product(weights, sp.vstack([values, *inbox], "csr"), VALUES_KEPT)
    else:
        sums = block.product(values, inbox)
    return scale_rows(sums, reciprocal(block.degrees))


def _thinned(block: GraphBlock, chances: Matrix, count: int, step: int) -> Matrix:
    """A chance below one walk's is rounded to that or to none, at random and without bias."""
    entries = sp.coo_matrix(chances)
    draws = hash_uniform(hash64(block.numbers[entries.row]) + entries.col.astype(np.uint64), step)
    kept = draws < entries.data * count
    places = entries.row[kept], entries.col[kept]
    return sp.csr_matrix((np.maximum(entries.data[kept], 1 / count), places), entries.shape, np.float32)


def _reached(block: GraphBlock, chances: Matrix) -> tuple[np.ndarray, Matrix]:
    rows = np.flatnonzero(np.diff(chances.indptr))
    return block.numbers[rows], chances[rows]
