"""Approximate (A - W) X = B for very many columns, by keeping only each row's largest few entries.

B is sparse and not negative. The iteration is X <- largest((W X + B) / A), whose cost does not depend on the
number of columns. It stops when the rows' largest entries stay where they are, well before the values converge.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, largest_columns, reciprocal
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.systems.conjugate_gradient import Convergence, Stopping, System

CHANGING_SHARE = 3e-3


class _State(NamedTuple):
    x: Matrix
    winners: np.ndarray
    changed: int
    newly_reached: int


def truncated_jacobi(
    graph: Graph, system: Blocks[System], kept: int, stop: Stopping
) -> tuple[Blocks[Matrix], Convergence]:
    """The history is the share of rows whose largest entry moved in each iteration."""
    shares: list[float] = []
    with graph.engine.scope() as results:
        system = system.keep()
        state = system.map(_start).keep()
        settled = False
        while not settled and len(shares) < stop.max_iter:
            earlier, inbox = state, graph.blocks.map(_outbox, state, kept=kept).exchange()
            state = graph.blocks.map(_step, system, earlier, inbox, kept=kept).keep(lazily=True)
            changed, newly_reached = state.map(lambda part: (part.changed, part.newly_reached)).sum()
            earlier.release()
            inbox.release()
            shares.append(changed / stop.n_rows)
            stop.progress(f"iteration {len(shares)}, {shares[-1]:.2%} of rows changed")
            settled = shares[-1] <= CHANGING_SHARE and not newly_reached
        results.append(state.map(lambda part: part.x).keep())
    return results[0], Convergence(settled, shares)


def _start(system: System) -> _State:
    return _State(sp.csr_matrix(system.rhs.shape), np.full(system.rhs.shape[0], -1), 0, 0)


def _outbox(block: GraphBlock, state: _State, kept: int) -> list[tuple[int, Matrix]]:
    return block.address(largest_of_product(block.outer, state.x, kept))


def _step(block: GraphBlock, system: System, state: _State, inbox: list[Matrix], kept: int) -> _State:
    weights = sp.hstack([block.inner, block.spread, sp.identity(len(block), np.float32, "csr")], "csr")
    x = largest_of_product(weights, sp.vstack([state.x, *inbox, system.rhs], "csr"), kept)
    x.data *= np.repeat(reciprocal(system.diagonal), np.diff(x.indptr))
    x.eliminate_zeros()
    winners = largest_columns(x)
    changed = winners != state.winners
    return _State(x, winners, int(changed.sum()), int((changed & (state.winners < 0)).sum()))


def largest_of_product(left: Matrix, right: Matrix, kept: int) -> Matrix:
    from sparse_dot_topn import sp_matmul_topn

    # In double precision, because values shrink with every step away from a label.
    left = sp.csr_matrix((left.data.astype(np.float64), left.indices, left.indptr), left.shape)
    return sp_matmul_topn(left, right, kept) if left.nnz and right.nnz else sp.csr_matrix(left @ right)
