"""One row as several representations: vectors in which distances are measured, terms, columns and categories."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslspark.arrays import Matrix, squared_norms, to_dense
from sslspark.data.layout import Layout, Supplemented, features_of
from sslspark.features.projection import MOST_COMPONENTS, Projection, thinned

# The length of the terms' components, beside an embedding of length 1.
TERMS_LENGTH = 0.6


@dataclass(frozen=True)
class Representation:
    """Beside text, a table's columns are kept out of the distances, which noisy ones would spoil for every member."""

    layout: Layout = Layout()
    n_leading: int | None = None  # the features before the columns, if there are both
    term_axes: Projection | None = None
    terms_length: float = 0.0

    @classmethod
    def fit(cls, layout: Layout, inputs: Any, seed: int) -> "Representation":
        """On a sample."""
        X = features_of(inputs)
        plain = cls(layout, (X.shape[1] - layout.n_columns or None) if layout.n_columns else None)
        if not (layout.n_terms and layout.is_embedded):
            return plain
        sizes = squared_norms(thinned(X)[:, : plain.n_leading])
        length = TERMS_LENGTH * float(np.sqrt(sizes.sum() / max(np.count_nonzero(sizes), 1)))
        axes = Projection.of_terms(thinned(plain.terms(inputs.supplement)), MOST_COMPONENTS, seed)
        return replace(plain, term_axes=axes, terms_length=length)

    @property
    def is_plain(self) -> bool:
        """Whether the vectors are the features themselves."""
        return self.n_leading is None and not self.layout.n_terms

    @property
    def extends_terms(self) -> bool:
        """Whether the vectors are the features, followed by more terms."""
        return self.n_leading is None and self.term_axes is None

    def vectors(self, inputs: Matrix | Supplemented) -> Matrix:
        X = features_of(inputs) if self.n_leading is None else features_of(inputs)[:, : self.n_leading]
        if not self.layout.n_terms:
            return X
        if self.term_axes is None:
            return sp.hstack([sp.csr_matrix(X), self.terms(inputs.supplement)], "csr")
        components = self.terms_length * self.term_axes.transform(self.terms(inputs.supplement))[0]
        joined = np.hstack([to_dense(X), components], dtype=np.float32)
        return sp.csr_matrix(joined) if sp.issparse(X) else joined

    def terms(self, supplement: Matrix) -> Matrix:
        return supplement[:, : self.layout.n_terms] if self.layout.n_categories else supplement

    def categories(self, supplement: Matrix) -> Matrix:
        return supplement[:, self.layout.n_terms :] if self.layout.n_terms else supplement

    def columns(self, X: Matrix) -> Matrix | None:
        """The features that may mean something singly."""
        n_columns = X.shape[1] if self.layout.n_columns is None else self.layout.n_columns
        return X if n_columns == X.shape[1] else X[:, -n_columns:] if n_columns else None
