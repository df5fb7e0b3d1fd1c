"""Multinomial components, with a Dirichlet prior. A categorical one is the case of one count a row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sslspark.arrays import Matrix

# Against a class's own counts, those that follow the whole corpus's frequencies weigh this much.
BACKGROUND = 0.5


@dataclass(frozen=True)
class Multinomials:
    log_rates: np.ndarray  # (terms, components)
    log_prior: float

    def logs(self, X: Matrix) -> np.ndarray:
        """Without the multinomial coefficient, which is the same for every component."""
        return np.ascontiguousarray((X @ self.log_rates).T)


@dataclass(frozen=True)
class MultinomialFamily:
    pseudo_counts: np.ndarray  # for each term, added in every component
    length: float = 1.0  # multiplies every count, the pseudo-counts too

    @classmethod
    def like_corpus(cls, frequencies: np.ndarray, X: Matrix, weights: np.ndarray) -> Self:
        """For components that hold the rows X with these weights, from the terms' frequencies in the corpus.

        Equal pseudo-counts outweigh a small class's own, so that the largest explains every row best and takes all.
        """
        return cls(BACKGROUND * float((weights.sum(axis=0) @ X).sum()) / len(weights) * frequencies)

    def statistics(self, X: Matrix, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        return (X.T @ np.ascontiguousarray(weights.T, X.dtype),)

    def estimate(self, statistics: tuple[np.ndarray, ...]) -> Multinomials:
        rates = statistics[0] + self.pseudo_counts[:, None]
        rates /= rates.sum(axis=0)
        log_rates = np.log(rates, out=rates)
        log_rates *= self.length
        return Multinomials(log_rates.astype(statistics[0].dtype), float((self.pseudo_counts @ log_rates).sum()))
