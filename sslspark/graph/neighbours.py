"""Every row's nearest neighbours: route rows to overlapping cells, search each, and merge at home."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, groups, hash_uniform, stack_rows
from sslspark.data.dataset import Dataset, Vectors, sampled
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.graph.cells import Cells
from sslspark.graph.keys import block_of, make_keys, number_of
from sslspark.graph.probes import PROBE_COUNT, Probes
from sslspark.graph.search import is_exact, neighbours_among
from sslspark.log import RunLog

# The share of true neighbours that each attempt puts in a common cell.
COVERAGE = (0.985, 0.995, 1.0)
# Sparse points are searched exactly, so their cells must stay small.
SPARSE_CELL_ROWS = 20_000


@dataclass(frozen=True)
class Neighbours:
    keys: np.ndarray  # ascending
    others: np.ndarray  # (rows, k) keys, nearest first; -1 where one is missing
    distances: np.ndarray  # squared; infinite where one is missing


def find_neighbours(points: Dataset, k: int, min_recall: float, log: RunLog) -> tuple[Blocks[Neighbours], float]:
    """One block for each cell, and the recall as estimated on a sample. Searches harder while that is too low."""
    engine, seed = points.engine, points.seed
    count = engine.block_count(points.n_rows, 4 * points.n_rows * min(points.n_features, 4096))
    size = max(Cells.sample_size(count), PROBE_COUNT)
    sample, n_points, exact = _survey(points, size)
    if sp.issparse(sample.X):
        count = max(engine.n_blocks or 1, math.ceil(n_points / SPARSE_CELL_ROWS))
        sample = _survey(points, max(Cells.sample_size(count), size))[0]
    if n_points < 2:
        raise InputError("fewer than two rows have features to compare; the others are empty or all zero")
    k = min(k, n_points - 1)
    cells = Cells.fit(sample.X, count, seed) if count > 1 else None
    probes = None
    if cells or not exact:
        chosen = np.sort(np.argsort(hash_uniform(sample.numbers, seed + 1))[:PROBE_COUNT])
        probes = Probes.search(points.blocks, sample[chosen], k, cells)

    for thoroughness, coverage in enumerate(COVERAGE):
        log.progress(f"searching {n_points:,} rows in {count} cell(s), attempt {thoroughness + 1}")
        overlap = probes.overlap(coverage) if cells and probes else (1, 1.0)
        with engine.scope() as results:
            members = points.blocks.map(_route, cells=cells, overlap=overlap).exchange(count)
            found = members.map(_search_cell, k=k, thoroughness=thoroughness, seed=seed).exchange()
            neighbours = found.map(_merge, k=k).keep()
            results.append(neighbours)
        recall = neighbours.map(_hits, probes=probes).sum() / (k * len(probes.numbers)) if probes else 1.0
        if recall >= min_recall:
            break
        if thoroughness + 1 < len(COVERAGE):
            neighbours.release()
    else:
        log.warn(f"the neighbour search reached a recall of {recall:.2f}, below min_recall={min_recall}")
    return neighbours, recall


def _survey(points: Dataset, size: int) -> tuple[Vectors, int, bool]:
    sampler, whole = partial(sampled, rate=size / points.n_rows, seed=points.seed), points.blocks.count == 1
    parts = points.blocks.map(lambda rows: (sampler(rows), len(rows), whole and is_exact(rows.X))).collect()
    return Vectors.stack([part[0] for part in parts]), sum(part[1] for part in parts), parts[0][2]


def _route(rows: Vectors, cells: Cells | None, overlap: tuple[int, float]) -> Iterator[tuple[int, tuple]]:
    if cells is None:
        yield 0, (rows.numbers, rows.X)
        return
    width, margin = overlap
    candidates, ratios = cells.candidates(rows, width)
    keys = make_keys(candidates[:, 0], rows.numbers)
    visits = (ratios <= margin) & (candidates != candidates[:, :1])
    visits[:, 0] = True
    visitors = np.nonzero(visits)[0]
    for cell, chosen in groups(candidates[visits]):
        members = visitors[chosen]
        members = members[np.diff(members, prepend=-1) > 0]
        yield cell, (keys[members], rows.X[members])


def _search_cell(
    inbox: list[tuple[np.ndarray, Matrix]], k: int, thoroughness: int, seed: int
) -> Iterator[tuple[int, Neighbours]]:
    if not inbox:
        return
    keys, points = (stack_rows(parts) for parts in zip(*inbox, strict=True))
    distances, positions = neighbours_among(points, k, thoroughness, seed)
    others = np.append(keys, -1)[positions]
    for home, members in groups(block_of(keys)):
        yield home, Neighbours(keys[members], others[members], distances[members])


def _merge(lists: list[Neighbours], k: int) -> Neighbours:
    if not lists:
        return Neighbours(np.empty(0, np.int64), np.empty((0, k), np.int64), np.empty((0, k), np.float32))
    # The home cell's list has every row, so no other is longer.
    home, *visits = sorted(lists, key=lambda found: -len(found.keys))
    others, distances = home.others.copy(), home.distances.copy()
    for visit in visits:
        rows = np.searchsorted(home.keys, visit.keys)
        known = others[rows]
        repeated = np.zeros(known.shape, bool)
        for column in known.T:
            repeated |= visit.others == column[:, None]
        pooled = np.hstack([distances[rows], np.where(repeated, np.inf, visit.distances)])
        order = np.argsort(pooled, axis=1, kind="stable")[:, :k]
        distances[rows] = np.take_along_axis(pooled, order, axis=1)
        others[rows] = np.take_along_axis(np.hstack([known, visit.others]), order, axis=1)
    return Neighbours(home.keys, others, distances)


def _hits(neighbours: Neighbours, probes: Probes) -> int:
    return probes.hits(number_of(neighbours.keys), neighbours.distances)
