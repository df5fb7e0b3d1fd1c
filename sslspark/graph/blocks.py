"""A symmetric weighted graph split into blocks of vertices, and its sparse product.

A block holds the edges among its own vertices, and those that leave it. To multiply, it sends each
peer its share of the product at that peer's boundary vertices, so nothing else crosses the network.
Both ends list those vertices by key, which spares the messages any index.

    block 0: a - b          block 0 sends  w(c,b) x[b]  for c
                 |
    block 1:     c - d      block 1 sends  w(b,c) x[c]  for b
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, groups, membership, stack_rows
from sslspark.engine import Blocks, Engine
from sslspark.graph.keys import block_of, number_of, positions_in


class Edges(NamedTuple):
    sources: np.ndarray  # keys
    targets: np.ndarray
    weights: np.ndarray

    def at(self, chosen: np.ndarray) -> "Edges":
        return Edges(*(part[chosen] for part in self))


@dataclass(frozen=True)
class GraphBlock:
    keys: np.ndarray  # ascending
    inner: Matrix  # (own, own)
    outer: Matrix  # (the peers' boundary vertices, own)
    peers: list[tuple[int, slice]]  # each peer's rows of `outer`
    boundary: np.ndarray  # the own vertices that each peer touches, peer after peer
    spread: Matrix  # (own, boundary): adds received rows onto their vertices
    degrees: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def numbers(self) -> np.ndarray:
        return number_of(self.keys)

    @property
    def nbytes(self) -> int:
        matrices = (self.inner, self.outer, self.spread)
        return 20 * len(self) + sum(matrix.data.nbytes + matrix.indices.nbytes for matrix in matrices)

    def address(self, outgoing: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Split one value for each row of `outer` into a message for each peer."""
        return [(peer, outgoing[rows]) for peer, rows in self.peers]

    def outbox(self, x: np.ndarray) -> list[tuple[int, np.ndarray]]:
        return self.address(self.outer @ x)

    def product(self, x: np.ndarray, inbox: list[np.ndarray]) -> np.ndarray:
        """This block's rows of W x, given what the peers' `outbox` sent."""
        product = self.inner @ x
        if inbox:
            product += self.spread @ stack_rows(inbox)
        return product


@dataclass(frozen=True)
class Graph:
    blocks: Blocks[GraphBlock]
    n_edges: int
    nbytes: int
    recall: float | None = None  # of the search for neighbours, if there was one
    given: Blocks[Edges] | None = None  # between row numbers, if the graph is the user's own

    @classmethod
    def link(cls, keys: Blocks[np.ndarray], *edges: Blocks[Edges], average: bool = False) -> "Graph":
        """Join each block's vertices `keys` by directed edges, which may come from any block.

        Self edges are dropped. A pair's weight is the largest listed for it in either direction,
        or with `average` the mean of the two directions.
        """
        with keys.engine.scope() as results:
            inboxes = (some.map(_post).exchange(keys.count) for some in edges)
            blocks = keys.map(_assemble, *inboxes, average=average).keep()
            results.append(blocks)
        ends, nbytes = blocks.map(lambda block: (block.inner.nnz + block.outer.nnz, block.nbytes)).sum()
        return cls(blocks, ends // 2, nbytes)

    @property
    def engine(self) -> Engine:
        return self.blocks.engine

    def moved_to(self, engine: Engine) -> "Graph":
        return replace(self, blocks=engine.scatter(self.blocks.collect()))

    def values_at(self, values: Blocks[Matrix], numbers: np.ndarray) -> Matrix:
        """Those of the rows with these ascending numbers, on the driver; zeros for a row that is no vertex."""
        places, parts = map(stack_rows, zip(*self.blocks.map(_among, values, numbers=numbers).collect(), strict=True))
        return membership(places, len(numbers)).T.tocsr() @ parts

    def multiply(self, x: Blocks[np.ndarray]) -> Blocks[np.ndarray]:
        """W x, in one exchange."""
        return self.blocks.map(GraphBlock.product, x, self.blocks.map(GraphBlock.outbox, x).exchange())


def _among(block: GraphBlock, values: Matrix, numbers: np.ndarray) -> tuple[np.ndarray, Matrix]:
    places = positions_in(numbers, block.numbers)
    return places[places >= 0], values[places >= 0]


def _post(edges: Edges) -> Iterator[tuple[int, Edges]]:
    """Send each edge to the blocks of both its ends."""
    sources, targets = block_of(edges.sources), block_of(edges.targets)
    if len(sources) and sources.min() == sources.max():
        yield int(sources[0]), edges
    else:
        yield from ((block, edges.at(chosen)) for block, chosen in groups(sources))
    crossing = np.flatnonzero(sources != targets)
    yield from ((block, edges.at(crossing[chosen])) for block, chosen in groups(targets[crossing]))


def _assemble(keys: np.ndarray, *inboxes: list[Edges], average: bool) -> GraphBlock:
    inbox = [edges for some in inboxes for edges in some]
    nothing = Edges(keys[:0], keys[:0], np.empty(0, np.float32))
    edges = Edges(*map(stack_rows, zip(*(inbox or [nothing]), strict=True)))
    sources, targets = positions_in(keys, edges.sources), positions_in(keys, edges.targets)
    weights, size = edges.weights / 2 if average else edges.weights, len(keys)
    combine: Callable[..., Matrix] = _summed if average else _largest

    inside = (sources >= 0) & (targets >= 0)
    kept = inside & (sources != targets)
    inner = combine(weights[kept], sources[kept], targets[kept], (size, size))
    inner = inner + inner.T if average else inner.maximum(inner.T)

    crossing = np.flatnonzero(~inside)
    own = np.maximum(sources[crossing], targets[crossing])
    remote_keys = np.where(sources[crossing] < 0, edges.sources[crossing], edges.targets[crossing])
    remote_keys, remote = np.unique(remote_keys, return_inverse=True)
    outer = combine(weights[crossing], remote, own, (len(remote_keys), size))

    peers = [(peer, slice(rows[0], rows[-1] + 1)) for peer, rows in groups(block_of(remote_keys))]
    touched = [np.flatnonzero(np.bincount(outer[rows].indices)) for _, rows in peers]
    boundary = np.concatenate([keys[:0], *touched]).astype(np.int32)
    spread = _summed(np.ones(len(boundary), np.float32), boundary, np.arange(len(boundary)), (size, len(boundary)))
    degrees = inner @ np.ones(size) + outer.T @ np.ones(len(remote_keys))
    return GraphBlock(keys, inner, outer, peers, boundary, spread, degrees)


def _summed(weights: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Matrix:
    return sp.csr_matrix((weights, (rows, columns)), shape=shape)


def _largest(weights: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Matrix:
    matrix = _summed(weights, rows, columns, shape)
    if matrix.nnz < len(weights):
        heaviest_first = np.argsort(-weights)
        pairs = rows.astype(np.int64) * shape[1] + columns
        kept = heaviest_first[np.unique(pairs[heaviest_first], return_index=True)[1]]
        matrix = _summed(weights[kept], rows[kept], columns[kept], shape)
    return matrix
