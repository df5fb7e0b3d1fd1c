"""Vertices' values, averaged along the edges by personalised PageRank (Gasteiger, Bojchevski and Günnemann, 2019)."""

import numpy as np

from sslspark.arrays import scale_rows
from sslspark.engine import Blocks
from sslspark.graph.blocks import Graph, GraphBlock

ALPHA, STEPS = 0.85, 12


def smoothed(graph: Graph, values: Blocks[np.ndarray]) -> Blocks[np.ndarray]:
    """Steps of Z = alpha S Z + (1 - alpha) X, where S is normalised with a loop at each vertex, of mean weight."""
    loop = graph.blocks.map(lambda block: block.degrees.sum()).sum() / (2 * graph.n_edges)

    def scales(block: GraphBlock) -> np.ndarray:
        return (block.degrees + loop) ** -0.5

    # What is kept is Z scaled once, which is what the edges carry.
    def step(block: GraphBlock, own: np.ndarray, scaled: np.ndarray, sums: np.ndarray) -> np.ndarray:
        averaged = scale_rows(sums + np.float32(loop) * scaled, ALPHA * scales(block))
        return scale_rows(averaged + (1 - ALPHA) * own, scales(block))

    current = graph.blocks.map(lambda block, own: scale_rows(own, scales(block)), values).keep()
    for _ in range(STEPS):
        with graph.engine.scope() as results:
            results.append(graph.blocks.map(step, values, current, graph.multiply(current)).keep())
        current.release()
        current = results[0]
    return graph.blocks.map(lambda block, scaled: scale_rows(scaled, 1 / scales(block)), current)
