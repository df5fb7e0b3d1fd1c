"""A graph of the user's own, with its vertices regrouped so that most edges stay within a block."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from sslspark.arrays import groups
from sslspark.graph.blocks import Edges, Graph
from sslspark.graph.conversions import weight_matrix
from sslspark.graph.keys import make_keys

# With fewer blocks, or fewer edges between them, the regrouping costs more than the solver saves.
FEWEST_BLOCKS, CROSSING_SHARE = 4, 0.5


def regrouped(graph: Graph, n_rows: int) -> Graph:
    """For a graph on one machine. The blocks are stretches of a breadth-first order, Cuthill and McKee's."""
    count = graph.blocks.count
    if (
        count < FEWEST_BLOCKS
        or graph.blocks.map(lambda block: block.outer.nnz).sum() < CROSSING_SHARE * 2 * graph.n_edges
    ):
        return graph
    weights, blocks = weight_matrix(graph, n_rows), np.empty(n_rows, np.int64)
    blocks[reverse_cuthill_mckee(weights, symmetric_mode=True)] = np.arange(n_rows) * count // n_rows
    keys, members = make_keys(blocks, np.arange(n_rows)), graph.engine.scatter([rows for _, rows in groups(blocks)])

    def edges(rows: np.ndarray) -> Edges:
        own = sp.coo_matrix(weights[rows])
        return Edges(keys[rows[own.row]], keys[own.col], 2 * own.data).at(rows[own.row] < own.col)

    return replace(graph, blocks=Graph.link(members.map(keys.take), members.map(edges), average=True).blocks)
