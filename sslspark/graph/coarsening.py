"""A large graph as a small one, whose vertices are groups of strongly joined rows."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, membership, stack_rows
from sslspark.engine import Blocks
from sslspark.graph.aggregates import aggregate
from sslspark.graph.blocks import Graph, GraphBlock
from sslspark.graph.keys import positions_in
from sslspark.graph.systems.truncated import largest_of_product

MOST_GROUPS, FEWEST_A_BLOCK = 100_000, 64
EDGES_KEPT = 12


@dataclass(frozen=True)
class Coarsened:
    graph: Graph
    groups: Blocks[np.ndarray]  # of each vertex in the graph's blocks; -1 in a piece too small to get one
    weights: Matrix  # each group's heaviest edges to others, which sum their rows' edges

    @classmethod
    def of(cls, graph: Graph, apart: np.ndarray) -> "Coarsened":
        """The rows with the numbers `apart` stay alone, and are the first groups."""
        count = graph.blocks.count
        local = graph.blocks.map(_grouped, most=max(MOST_GROUPS // count, FEWEST_A_BLOCK)).keep()
        firsts = len(apart) + np.cumsum([0, *local.map(lambda own: own.max(initial=-1) + 1).collect()])
        groups = graph.blocks.map(_renamed, local, local.indices(), apart=apart, firsts=firsts).keep()
        with graph.engine.scope():
            members = groups.map(membership, count=int(firsts[-1]))
            edges = members.map(_heaviest, graph.multiply(members)).collect()
        weights, sources, targets = map(stack_rows, zip(*edges, strict=True))
        return cls(graph, groups, sp.csr_matrix((weights, (sources, targets)), (firsts[-1],) * 2))

    def groups_of(self, numbers: np.ndarray) -> np.ndarray:
        def find(block: GraphBlock, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            places = positions_in(numbers, block.numbers)
            return places[places >= 0], groups[places >= 0]

        found = np.full(len(numbers), -1)
        for places, groups in self.graph.blocks.map(find, self.groups).collect():
            found[places] = groups
        return found


def _grouped(block: GraphBlock, most: int) -> np.ndarray:
    return aggregate(block.inner, block.degrees, most)


def _renamed(block: GraphBlock, groups: np.ndarray, index: int, apart: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    alone = positions_in(apart, block.numbers)
    return np.where(alone >= 0, alone, np.where(groups >= 0, groups + firsts[index], -1)).astype(np.int32)


def _heaviest(members: Matrix, image: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # A group's heaviest edge is its own loop.
    edges = largest_of_product(members.T.tocsr(), sp.csr_matrix(image, dtype=np.float64), EDGES_KEPT + 1).tocoo()
    return edges.data.astype(np.float32), edges.row, edges.col
