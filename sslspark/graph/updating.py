"""An earlier run's graph, brought up to date. Rows that stayed keep their edges, and only the others are searched."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sslspark.arrays import stack_rows
from sslspark.data.dataset import Dataset
from sslspark.data.joins import looked_up, taken
from sslspark.engine import Blocks
from sslspark.graph.blocks import Edges, Graph, GraphBlock
from sslspark.graph.build import neighbour_links, weigh
from sslspark.graph.keys import number_of
from sslspark.graph.neighbours import Neighbours, find_neighbours
from sslspark.log import RunLog

# Old rows do not choose again, so their edges grow long as the corpus grows, and few as their neighbours go.
MOST_GROWTH, MOST_GONE = 1.5, 0.3


class History(NamedTuple):
    """Since the last search of every row."""

    n_searched: int
    n_gone: int = 0


class Earlier(NamedTuple):
    graph: Graph
    identities: Blocks[np.ndarray]  # of its vertices: a hash of each row's id and inputs
    history: History


class Update(NamedTuple):
    graph: Graph
    history: History
    n_new: int  # rows that were searched, as they are new or changed, or lost their neighbours


def updated_graph(
    earlier: Earlier, points: Dataset, identities: Blocks[np.ndarray], k: int, min_recall: float, log: RunLog
) -> Update | None:
    """With self-tuning weights, which need no common scale, and an unknown recall. None if the rows have drifted."""
    old, starts = earlier.graph.blocks, points.starts
    with points.engine.scope() as results:
        stays = looked_up(earlier.identities, identities, identities.map(np.zeros_like, dtype=np.int64))
        stays = stays.map(lambda found: (found >= 0).astype(np.float32))
        known = old.map(_still_joined, earlier.identities, earlier.graph.multiply(stays)).keep()
        is_new = looked_up(identities, known, old.map(lambda block: block.keys)).map(np.signbit)
        wanted = is_new.map(lambda new, index: starts[index] + np.flatnonzero(new), is_new.indices())
        n_gone = earlier.history.n_gone + stays.map(lambda own: len(own) - np.count_nonzero(own)).sum()
        history = earlier.history._replace(n_gone=int(n_gone))
        if n_gone > MOST_GONE * history.n_searched or points.n_rows > MOST_GROWTH * history.n_searched:
            return None
        lists, n_new = find_neighbours(points, k, min_recall, log, wanted)[0], wanted.map(len).sum()
        keys = lists.map(lambda found: found.keys)
        numbers = keys.map(number_of)
        renamed = looked_up(known, taken(identities, starts, numbers), keys)
        kept = old.map(_renamed_edges, renamed, old.map(_tell_peers, renamed).exchange())
        added = lists.map(_new_edges, taken(is_new, starts, numbers))
        graph = Graph.link(keys, added, kept, average=True)
        results.append(graph.blocks)
    return Update(graph, history, int(n_new))


def _still_joined(block: GraphBlock, identities: np.ndarray, remaining: np.ndarray) -> np.ndarray:
    """A row that has lost most of its edges' weight loses its identity, and so is searched again."""
    return identities * (2 * remaining >= block.degrees)


def _tell_peers(block: GraphBlock, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for peer, rows in block.peers:
        yield peer, keys[np.flatnonzero(np.bincount(block.outer[rows].indices))]


def _renamed_edges(block: GraphBlock, keys: np.ndarray, inbox: list[np.ndarray]) -> Edges:
    """Each edge is given once in all, and so at twice its weight, which is the mean of two directions."""
    inner, outer, remote = block.inner.tocoo(), block.outer.tocoo(), stack_rows([keys[:0], *inbox])
    sources, targets = keys[np.append(inner.col, outer.col)], np.append(keys[inner.row], remote[outer.row])
    return Edges(sources, targets, 2 * np.append(inner.data, outer.data)).at((sources > targets) & (targets >= 0))


def _new_edges(found: Neighbours, is_new: np.ndarray) -> Edges:
    lists = Neighbours(found.keys[is_new], found.others[is_new], found.distances[is_new])
    return weigh(neighbour_links(lists), "self-tuning", None)
