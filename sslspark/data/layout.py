"""What a corpus's features are, as far as that is known, and the sparse ones that only the default method reads."""

from dataclasses import dataclass

import numpy as np

from sslspark.arrays import Matrix


@dataclass(frozen=True)
class Layout:
    """The features are vectors or terms, and then a table's columns. The supplement is terms, and then categories."""

    n_columns: int | None = None  # None for a matrix of unknown origin
    n_terms: int = 0
    n_categories: tuple[int, ...] = ()  # of each column that has them
    is_embedded: bool = False  # the features begin with vectors; otherwise the supplement's terms continue their own

    @property
    def has_supplement(self) -> bool:
        return bool(self.n_terms or self.n_categories)


@dataclass(frozen=True)
class Supplemented:
    """Features with their supplement, which pass for one matrix wherever rows are only picked."""

    X: Matrix
    supplement: Matrix  # CSR

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def __getitem__(self, chosen: np.ndarray | slice) -> "Supplemented":
        return Supplemented(self.X[chosen], self.supplement[chosen])


def features_of(inputs: Matrix | Supplemented) -> Matrix:
    return inputs.X if isinstance(inputs, Supplemented) else inputs
