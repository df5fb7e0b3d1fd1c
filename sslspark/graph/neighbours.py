"""Every row's nearest neighbours: route rows to overlapping cells, search each, and merge at home."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, groups, hash_uniform, spans, stack_rows
from sslspark.data.dataset import Dataset, Vectors, sampled
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.graph.cells import CLUSTERS_A_ROW, Cells
from sslspark.graph.keys import block_of, make_keys, number_of
from sslspark.graph.leaves import leaf_neighbours
from sslspark.graph.probes import PROBE_COUNT, Probes
from sslspark.graph.search import CACHED_DISTANCES, neighbours_among, smallest, suits_exact_search
from sslspark.log import RunLog

# The share of true neighbours that the first attempt puts in a common part, and that each later one does.
COVERAGE, LATER_COVERAGE = 0.985, 0.997
# Where neighbours are hard to find, the last few cost the most. Beyond this many visits of a row to a cluster, in all,
# only the recall that was asked for is sought.
CHEAP_VISITS = 400_000
# Of the neighbours that such a search misses, the share that were never in one part. The leaves miss the others.
CLUSTERS_PART = 0.15
MOST_ATTEMPTS = 6
# Sparse points are searched exactly, so their cells must stay small.
SPARSE_CELL_ROWS = 20_000


@dataclass(frozen=True)
class Neighbours:
    keys: np.ndarray  # ascending
    others: np.ndarray  # (rows, k) keys, nearest first; -1 where one is missing
    distances: np.ndarray  # squared; infinite where one is missing


@dataclass(frozen=True)
class Picked:
    """Some rows of a block. They are copied only when they are needed, or leave for another machine."""

    X: Matrix
    rows: np.ndarray

    def __reduce__(self) -> tuple:
        return Picked, (self.X[self.rows], slice(None))


class Visitors(NamedTuple):
    """A block's rows in one cell."""

    keys: np.ndarray
    points: Picked
    wanted: np.ndarray
    counts: np.ndarray  # of each row's `parts`
    parts: np.ndarray


def find_neighbours(
    points: Dataset, k: int, min_recall: float, log: RunLog, wanted: Blocks[np.ndarray] | None = None
) -> tuple[Blocks[Neighbours], float]:
    """One block for each cell, and the recall as estimated on a sample. The search goes on while that is too low.

    Rows whose numbers are not among the `wanted` ones of their block may get empty lists.
    """
    engine, seed = points.engine, points.seed
    cells, sample, n_points = _divided(points)
    k, probes = min(k, n_points - 1), None
    if cells:
        chosen = np.sort(np.argsort(hash_uniform(sample.numbers, seed + 1))[:PROBE_COUNT])
        probes = Probes.search(points.blocks, sample[chosen], k, cells)
    asking = [wanted.map(np.union1d, ar2=probes.numbers)] if wanted and probes else []
    earlier: list[Blocks[Neighbours]] = []
    for attempt in range(MOST_ATTEMPTS):
        log.progress(f"searching {n_points:,} rows, attempt {attempt + 1}")
        overlap = _overlap(probes, cells, n_points, min_recall, attempt) if cells and probes else (1, 1.0)
        by_cluster = bool(cells and cells.leaders)
        # A row that is in many leaves finds few of its neighbours in any one.
        offers = (k + 1) // 2 if overlap[0] > CLUSTERS_A_ROW + 1 else k
        with engine.scope() as results:
            members = points.blocks.map(_route, *asking, cells=cells, overlap=overlap).exchange(
                cells.count if cells else 1
            )
            found = members.map(
                _search_cell, k=k, offers=offers, seed=seed + attempt if by_cluster else None
            ).exchange()
            results.append(neighbours := found.map(_merge, *earlier, k=k).keep())
        for blocks in earlier:
            blocks.release()
        recall = neighbours.map(_hits, probes=probes).sum() / (k * len(probes.numbers)) if probes else 1.0
        if recall >= min_recall or (attempt and not by_cluster):  # an exact search would find the same again
            break
        earlier = [neighbours]
    if recall < min_recall:
        log.warn(f"the neighbour search reached a recall of {recall:.2f}, below min_recall={min_recall}")
    return neighbours, recall


def _divided(points: Dataset) -> tuple[Cells | None, Vectors, int]:
    """The cells, unless one exact search serves; a sample of the points; and how many there are."""
    count = points.engine.block_count(points.n_rows, 4 * points.n_rows * min(points.n_features, 4096))
    size = max(Cells.sample_size(count), PROBE_COUNT)
    sample, n_points = _survey(points, size)
    if sp.issparse(sample.X):
        count = max(points.engine.n_blocks or 1, math.ceil(n_points / SPARSE_CELL_ROWS))
        sample = _survey(points, max(Cells.sample_size(count), size))[0]
    if n_points < 2:
        raise InputError("fewer than two rows have features to compare; the others are empty or all zero")
    exact = suits_exact_search(sample.X, n_points / count)
    cells = None if exact and count == 1 else Cells.fit(sample.X, count, points.seed, not exact)
    return cells, sample, n_points


def _survey(points: Dataset, size: int) -> tuple[Vectors, int]:
    sampler = partial(sampled, rate=size / points.n_rows, seed=points.seed)
    samples, n_points = points.blocks.map(lambda rows: ([sampler(rows)], len(rows))).sum()
    return Vectors.stack(samples), n_points


def _overlap(probes: Probes, cells: Cells, n_points: int, min_recall: float, attempt: int) -> tuple[int, float]:
    coverage = LATER_COVERAGE if attempt else COVERAGE
    if not cells.leaders:
        return probes.overlap(coverage)
    needed = max(probes.width(1 - (1 - min_recall) * CLUSTERS_PART), CLUSTERS_A_ROW)
    return max(needed, min(probes.width(LATER_COVERAGE), CHEAP_VISITS // n_points)), 1.0


def _route(
    rows: Vectors, asking: np.ndarray | None = None, *, cells: Cells | None, overlap: tuple[int, float]
) -> Iterator[tuple[int, Visitors]]:
    wanted = np.ones(len(rows), bool) if asking is None else np.isin(rows.numbers, asking)
    if cells is None:
        yield 0, Visitors(rows.numbers, Picked(rows.X, np.arange(len(rows))), wanted, *np.zeros((2, len(rows)), int))
        return
    width, margin = overlap
    candidates, ratios = cells.candidates(rows, width)
    keys, visits = make_keys(cells.cell_of(candidates[:, 0]), rows.numbers), ratios <= margin
    visits[:, 0] = True
    visitors, parts = np.nonzero(visits)[0], candidates[visits]
    for cell, chosen in groups(cells.cell_of(parts)):
        firsts = np.flatnonzero(np.diff(visitors[chosen], prepend=-1))
        members, counts = visitors[chosen[firsts]], np.diff(firsts, append=len(chosen)).astype(np.uint8)
        yield (
            cell,
            Visitors(keys[members], Picked(rows.X, members), wanted[members], counts, parts[chosen] // cells.count),
        )


def _search_cell(inbox: list[Visitors], k: int, offers: int, seed: int | None) -> Iterator[tuple[int, Neighbours]]:
    """In leaves, or without a seed exactly."""
    if not inbox:
        return
    keys, picks, wanted, counts, parts = zip(*inbox, strict=True)
    keys, points = stack_rows(keys), stack_rows([picked.X[picked.rows] for picked in picks])
    if seed is None:
        distances, positions = neighbours_among(points, k)
    else:
        rows = np.repeat(np.arange(len(keys)), stack_rows(counts))
        clusters = (rows[chosen] for _, chosen in groups(stack_rows(parts)))
        distances, positions = leaf_neighbours(points, clusters, k, offers, seed, stack_rows(wanted))
    others = np.append(keys, -1)[positions]
    for home, members in groups(block_of(keys)):
        yield home, Neighbours(keys[members], others[members], distances[members])


def _merge(lists: list[Neighbours], *earlier: Neighbours, k: int) -> Neighbours:
    if not lists:
        return Neighbours(np.empty(0, np.int64), np.empty((0, k), np.int64), np.empty((0, k), np.float32))
    # The home cell's list has every row, so no other is longer.
    home, *visits = sorted([*earlier, *lists], key=lambda found: -len(found.keys))
    others, distances = home.others.copy(), home.distances.copy()
    for visit in visits:
        rows = np.searchsorted(home.keys, visit.keys)
        nearer = np.flatnonzero(visit.distances[:, 0] < distances[rows, -1])
        for span in spans(len(nearer), CACHED_DISTANCES // (8 * k)):
            own, offered = rows[nearer[span]], visit.others[nearer[span]]
            known, repeated = others[own], np.zeros(offered.shape, bool)
            for column in known.T:
                repeated |= offered == column[:, None]
            pooled = np.hstack([distances[own], np.where(repeated, np.inf, visit.distances[nearer[span]])])
            distances[own], order = smallest(pooled, k)
            others[own] = np.take_along_axis(np.hstack([known, offered]), order, axis=1)
    return Neighbours(home.keys, np.where(np.isfinite(distances), others, -1), distances)


def _hits(neighbours: Neighbours, probes: Probes) -> int:
    return probes.hits(number_of(neighbours.keys), neighbours.distances)
