"""k-means by Lloyd's rounds, with any number of runs sharing each matrix product and each pass.

Points are dense or sparse, and should lie about the origin, as a `Projection` leaves them: distances
come from inner products, in the points' own precision.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, reciprocal, scale_rows, spans, squared_norms, to_dense
from sslspark.data.dataset import Dataset, Vectors

PRODUCTS_AT_ONCE = 1 << 20
SAMPLE_ROUNDS = 10
SAMPLE_ROWS_PER_CLUSTER = 100
FEWEST_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 2_000, 60_000
# k-means++ reads its candidates once for each centre, so it gets only this many for each.
CANDIDATES_PER_CLUSTER = 16


class Totals(NamedTuple):
    """What a round needs from some points. Blocks' totals add up."""

    sums: Matrix  # (runs * k, features)
    counts: np.ndarray  # (runs * k,)


@dataclass(frozen=True)
class Clusterings:
    """The centres of several runs, stacked: run r owns the rows r k to (r + 1) k - 1."""

    centres: Matrix  # sparse if the points are
    n_runs: int

    @classmethod
    def fit(
        cls, points: Matrix, k: int, seed: int, n_runs: int = 1, rounds: int = SAMPLE_ROUNDS, spread: bool = True
    ) -> "Clusterings":
        """Cluster points in memory, from k-means++ starts, or without `spread` from random points."""
        rng, size = np.random.default_rng(seed), points.shape[0]
        k = min(k, size)
        if spread:
            starts = _spread_starts(points, k, n_runs, rng)
        else:
            starts = np.stack([rng.choice(size, k, replace=False) for _ in range(n_runs)])
        runs, earlier = cls(points[starts.ravel()], n_runs), None
        for _ in range(rounds):
            assigned = runs.assign(points)
            if earlier is not None and np.array_equal(assigned, earlier):
                break
            runs, earlier = runs.moved(*runs.totals(points, assigned)), assigned
        return runs

    @property
    def k(self) -> int:
        return int(self.centres.shape[0] // self.n_runs)

    def assign(self, points: Matrix) -> np.ndarray:
        """(points, runs): each point's nearest centre in each run, counted from 0 within the run."""
        assigned = np.empty((points.shape[0], self.n_runs), np.min_scalar_type(self.k))
        # The nearest centre has the largest x.c - |c|^2 / 2; a column of ones makes the product subtract.
        centres = sp.csr_matrix(self.centres) if sp.issparse(points) else to_dense(self.centres)
        right = _transposed(_with_column(centres, squared_norms(centres) / -2))
        for span in spans(len(assigned), max(256, PRODUCTS_AT_ONCE // centres.shape[0])):
            left = _with_column(points[span], np.ones(span.stop - span.start, points.dtype))
            assigned[span] = to_dense(left @ right).reshape(-1, self.n_runs, self.k).argmax(axis=2)
        return assigned

    def members(self, assigned: np.ndarray) -> Matrix:
        """(points, runs * k), CSR: 1 where a point is in a cluster."""
        columns = (assigned + self.k * np.arange(self.n_runs, dtype=np.int32)).ravel()
        starts = np.arange(0, columns.size + 1, self.n_runs)
        shape = len(assigned), self.centres.shape[0]
        return sp.csr_matrix((np.ones(columns.size, np.float32), columns, starts), shape)

    def features(self, points: Matrix) -> Matrix:
        """Their products are the share of the runs that put two points in one cluster: the bagged kernel."""
        return self.members(self.assign(points)) * self.n_runs**-0.5

    def totals(self, points: Matrix, assigned: np.ndarray) -> Totals:
        members = self.members(assigned)
        return Totals(members.T @ points, np.bincount(members.indices, minlength=members.shape[1]))

    def moved(self, sums: Matrix, counts: np.ndarray) -> "Clusterings":
        """With each centre at the mean of its points. A centre without any stays where it is."""
        means = scale_rows(sums, reciprocal(counts.astype(np.float64)))
        return Clusterings(means + scale_rows(self.centres, counts == 0), self.n_runs)


def kmeans(points: Matrix, k: int, seed: int, rounds: int = SAMPLE_ROUNDS, spread: bool = True) -> Matrix:
    """The centres of one run in memory: at most k, because those that no point is nearest to are left out."""
    run = Clusterings.fit(points, k, seed, 1, max(rounds - 1, 0), spread)
    sums, counts = run.totals(points, run.assign(points))
    return run.moved(sums, counts).centres[counts > 0]


def bagged_kmeans(points: Dataset, k: int, n_runs: int, passes: int = 1) -> Clusterings:
    """Start every run on one sample, then update them all in each of `passes` over all the rows."""
    size = max(min(SAMPLE_ROWS_PER_CLUSTER * k, MOST_SAMPLE_ROWS), FEWEST_SAMPLE_ROWS, 4 * k)
    runs = Clusterings.fit(points.sample(size).X, k, points.seed, n_runs)
    for _ in range(passes):
        runs = runs.moved(*points.blocks.map(_block_totals, runs=runs).sum())
    return runs


def _block_totals(rows: Vectors, runs: Clusterings) -> Totals:
    return runs.totals(rows.X, runs.assign(rows.X))


def _spread_starts(points: Matrix, k: int, n_runs: int, rng: np.random.Generator) -> np.ndarray:
    """(runs, k) positions by k-means++: each is drawn in proportion to its squared distance from those before."""
    candidates = rng.permutation(points.shape[0])[: max(CANDIDATES_PER_CLUSTER * k, 1000)]
    pool = points[candidates]
    norms, transposed = squared_norms(pool), _transposed(pool)
    chosen = np.empty((n_runs, k), np.int64)
    chosen[:, 0] = rng.integers(len(candidates), size=n_runs)
    gaps = np.full((n_runs, len(candidates)), np.inf, norms.dtype)
    for step in range(1, k):
        last = chosen[:, step - 1]
        np.minimum(gaps, np.maximum(norms[last, None] + norms - 2 * to_dense(pool[last] @ transposed), 0), out=gaps)
        running = np.cumsum(gaps, axis=1, dtype=np.float64)
        chosen[:, step] = (running < rng.random((n_runs, 1)) * running[:, -1:]).sum(axis=1)
    return candidates[chosen]


def _with_column(X: Matrix, column: np.ndarray) -> Matrix:
    return sp.hstack([X, column[:, None]], format="csr") if sp.issparse(X) else np.column_stack([X, column])


def _transposed(X: Matrix) -> Matrix:
    """In the form that a product wants, which SciPy would otherwise make anew each time."""
    return X.T.tocsr() if sp.issparse(X) else X.T
