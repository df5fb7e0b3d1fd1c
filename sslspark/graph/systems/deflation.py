"""A coarse correction for conjugate gradient on a graph: deflation by groups of vertices.

With P marking each vertex's group and K = A - W, the driver solves the small system E = P' K P exactly.
That carries labels across the whole graph in every iteration, so a larger graph needs few more of them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from sslspark.arrays import Matrix, membership, scale_rows, stack_rows
from sslspark.engine import Blocks
from sslspark.graph.aggregates import aggregate
from sslspark.graph.blocks import Graph, GraphBlock

MOST_GROUPS = 2048
FEWEST_ROWS_A_GROUP = 50
# As a share of a group's diagonal. Where K is singular, single-precision noise would otherwise swamp the solution.
RIDGE = 1e-6


class CoarseBlock(NamedTuple):
    members: Matrix  # this block's rows of P
    image: Matrix  # and of K P


@dataclass(frozen=True)
class Coarse:
    blocks: Blocks[CoarseBlock]
    matrix: Matrix  # E
    factors: Any

    @classmethod
    def of(cls, graph: Graph, diagonals: Blocks[np.ndarray], n_rows: int) -> "Coarse":
        count = graph.blocks.count
        each = max(1, min(MOST_GROUPS, n_rows // FEWEST_ROWS_A_GROUP) // count)
        with graph.engine.scope() as results:
            members = graph.blocks.map(_members, diagonals, diagonals.indices(), each=each, count=count).keep()
            inbox = graph.blocks.map(GraphBlock.outbox, members).exchange()
            results.append(graph.blocks.map(_with_image, diagonals, members, inbox).keep())
        parts = results[0].map(_coarsen, diagonals, diagonals.indices(), each=each).collect()
        matrix, volumes = map(stack_rows, zip(*parts, strict=True))
        ridge = sp.diags(np.where(volumes > 0, RIDGE * volumes, 1))
        return cls(results[0], matrix, splu(sp.csc_matrix(matrix + ridge), "MMD_AT_PLUS_A", diag_pivot_thresh=0))

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.factors.solve(rhs.astype(np.float64)), rhs.dtype)


def _members(block: GraphBlock, diagonal: np.ndarray, index: int, each: int, count: int) -> Matrix:
    groups = aggregate(block.inner, block.degrees, each)
    free = (groups >= 0) & np.isfinite(diagonal) & (diagonal > 0)
    return membership(np.where(free, groups + index * each, -1), each * count)


def _with_image(block: GraphBlock, diagonal: np.ndarray, members: Matrix, inbox: list[Matrix]) -> CoarseBlock:
    return CoarseBlock(members, scale_rows(members, _finite(diagonal)) - block.product(members, inbox))


def _coarsen(block: CoarseBlock, diagonal: np.ndarray, index: int, each: int) -> tuple[Matrix, np.ndarray]:
    own = block.members[:, index * each : (index + 1) * each].T.tocsr().astype(np.float64)
    return own @ block.image, own @ _finite(diagonal)


def _finite(diagonal: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(diagonal), diagonal, 0)
