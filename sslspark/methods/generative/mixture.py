"""A mixture with the same number of components in each class, whatever their family."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from sslspark.arrays import Matrix, chunks
from sslspark.corpus import Rows
from sslspark.decision.model import Evidence, Model
from sslspark.engine.blocks import add
from sslspark.methods.generative.em import Densities, Expectations, Family, Weights, likelihoods
from sslspark.methods.generative.readers import Reader, ordinary

# Of a class's weight, so that a component that loses every row keeps a finite logarithm.
LEAST_SHARE = 1e-9


@dataclass(frozen=True)
class Mixture:
    densities: Densities
    log_shares: np.ndarray  # (classes, components in each)
    log_prior: float

    def responsibilities(self, X: Matrix, y: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each component's probability for each row, and the rows' log-likelihoods."""
        logs = self.densities.logs(X) + self.log_shares.reshape(-1, 1)
        values, peaks = likelihoods(logs, y, len(self.log_shares))
        totals = values.sum(axis=0)
        values /= totals
        return values, peaks + np.log(totals)

    def chunks(self, n_rows: int) -> list[slice]:
        return chunks(n_rows, min(self.log_shares.size, 256))


@dataclass(frozen=True)
class MixtureProblem:
    """The classes' shares are fixed, or else drawn toward the labels' own by `pseudo_counts`."""

    family: Family
    pseudo_counts: np.ndarray
    fixed_shares: np.ndarray | None = None

    def expect(self, rows: Rows, mixture: Mixture, weights: Weights) -> Expectations:
        def within(span: slice) -> Expectations:
            part = rows if span == slice(0, len(rows)) else rows[span]
            responsibilities, log_likelihoods = mixture.responsibilities(part.X, part.y)
            own = weights.of(part.y)
            return own @ log_likelihoods, *self.statistics(part.X, responsibilities * own)

        return reduce(add, map(within, mixture.chunks(len(rows))))

    def expect_block(self, rows: Rows, reader: Reader, mixture: Mixture, weights: Weights) -> Expectations:
        return self.expect(ordinary(rows if weights.unlabeled else rows[rows.labelled], reader), mixture, weights)

    def statistics(self, X: Matrix, weights: np.ndarray) -> Expectations:
        return weights.sum(axis=1), self.family.statistics(X, weights)

    def maximise(self, sizes: np.ndarray, statistics: tuple[np.ndarray, ...]) -> Mixture:
        sizes = sizes.reshape(len(self.pseudo_counts), -1)
        pseudo_counts = np.broadcast_to(self.pseudo_counts[:, None] / sizes.shape[1] + LEAST_SHARE, sizes.shape)
        shares = sizes + pseudo_counts
        if self.fixed_shares is not None:
            shares *= (self.fixed_shares / shares.sum(axis=1))[:, None]
        densities, log_shares = self.family.estimate(statistics), np.log(shares / shares.sum())
        return Mixture(densities, log_shares, densities.log_prior + float((pseudo_counts * log_shares).sum()))


@dataclass(frozen=True)
class MixtureModel(Model):
    reader: Reader
    mixture: Mixture

    def chunks(self, X: Matrix) -> list[slice]:
        return self.mixture.chunks(X.shape[0])

    def evidence(self, X: Matrix, *_: Any, precision: type = np.float64) -> Evidence:
        points, novelty = self.reader.read(X)
        values = self.mixture.responsibilities(points)[0].reshape(*self.mixture.log_shares.shape, len(novelty))
        return Evidence(np.ascontiguousarray(values.sum(axis=1).T, np.float32), novelty)


def memberships(y: np.ndarray, n_components: int) -> np.ndarray:
    """(components, rows): 1 where a row is in a component; an unlabeled row is in none."""
    return (np.arange(n_components)[:, None] == y).astype(np.float64)
