"""Regression on the Laplacian's smoothest eigenvectors (Belkin and Niyogi, 2004)."""

from typing import ClassVar, cast

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from sslspark.arrays import chunks
from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.diagnostics import Diagnostics
from sslspark.graph.blocks import Graph
from sslspark.graph.conversions import weight_matrix
from sslspark.graph.spectrum import UNCONVERGED, Pieces, SpectrumSettings, refuse_oversized
from sslspark.methods.propagation.base import Propagation
from sslspark.params import declared, integer, number, one_of, param
from sslspark.scores import UNLABELED, Scores

FEWEST_EIGENVECTORS, PLENTY, EIGENVECTORS_A_CLASS = 24, 256, 5
AFFORDABLE_VALUES = 1 << 26
# Keeps the regression well posed where eigenvalues are zero to within rounding.
RIDGE = 1e-9


@declared
class LaplacianEigenmaps(SpectrumSettings, Propagation):
    """Scores F = sum_k a_k phi_k that minimise |F - Y|^2 on the labelled rows + smoothness sum_k lambda_k^power a_k^2.

    The second term is F' L^power F. Each connected piece has its own eigenvectors and its own regression.
    `eigenvalues_` and `eigenvectors_` hold the low end of the whole graph's spectrum.

    >>> import numpy as np
    >>> X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> model = LaplacianEigenmaps(n_neighbors=2).fit(X, [0, -1, -1, -1, -1, 1])
    >>> model.transduction_.tolist(), int((model.eigenvalues_ == 0).sum())
    ([0, 0, 0, 1, 1, 1], 2)
    """

    helps = "the classes are a few broad regions of the graph, or its spectrum is wanted too"
    reports = "n_edges recall converged n_iter n_pieces eigenvalues eigenvectors"
    distributed = False
    takes_targets = False
    task: ClassVar[str] = "classes"  # type: ignore[misc]
    coverage: ClassVar[float] = 0.9  # type: ignore[misc]
    solve: ClassVar[str] = "auto"  # type: ignore[misc]  # a parameter only on Spark
    truncate: ClassVar[bool] = False  # type: ignore[misc]  # there is no system to truncate

    n_eigenvectors: int | str = param(
        "auto",
        "eigenvectors of each piece; auto is 5 a class, from 24 to 256, or one a class if that is more",
        integer(1),
        one_of("auto"),
    )
    power: float = param(2.0, "the regulariser is the Laplacian to this power", number(0))
    smoothness: float = param(
        200.0,
        "the regulariser's weight, with eigenvectors of mean square 1 and the last eigenvalue as 1; 0 is least squares",
        number(0, closed=True),
    )

    def _check(self, corpus: Corpus) -> None:
        super()._check(corpus)
        refuse_oversized(corpus.n_rows, self._count(corpus))

    def _learn(self, corpus: Corpus) -> Fit:
        pieces = Pieces(weight_matrix(cast(Graph, corpus.graph), corpus.n_rows), self._count(corpus), self, corpus.seed)
        corpus.log.progress(f"finding {pieces.count} eigenvectors")
        scores = self._regress(pieces, np.concatenate(corpus.supervision.labels.collect()), corpus.n_classes)
        spectrum = pieces.spectrum()._asdict()
        n_iter = max((pairs.iterations for pairs in pieces.solved.values()), default=1)
        found = Diagnostics(**spectrum, n_pieces=len(pieces), converged=pieces.converged, n_iter=n_iter)
        if not pieces.converged:
            corpus.log.warn(UNCONVERGED, ConvergenceWarning)
        return self._transduced(corpus, corpus.aligned(scores), self.class_shares)._replace(diagnostics=found)

    def _count(self, corpus: Corpus) -> int:
        if not isinstance(self.n_eigenvectors, str):
            return self.n_eigenvectors
        wanted = max(min(EIGENVECTORS_A_CLASS * corpus.n_classes, PLENTY), corpus.n_classes + FEWEST_EIGENVECTORS // 2)
        return max(min(wanted, AFFORDABLE_VALUES // corpus.n_rows), FEWEST_EIGENVECTORS)

    def _regress(self, pieces: Pieces, y: np.ndarray, n_classes: int) -> Scores:
        labelled = y != UNLABELED
        pairs = np.unique(np.column_stack([pieces.piece_of, y])[labelled], axis=0)
        # A piece whose labels all agree takes that label, and one without any has no evidence.
        sole = np.full(len(pieces), UNLABELED)
        sole[pairs[:, 0]] = pairs[:, 1]
        nothing = Scores.blank(len(y), n_classes)
        scores = nothing.clamped(sole[pieces.piece_of])
        places, parts = [], []
        for piece in np.flatnonzero(np.bincount(pairs[:, 0]) > 1).tolist():
            rows, (values, vectors, *_) = pieces.rows(piece), pieces.eigenpairs(piece)
            # Dividing by the null vector makes the first constant, and removes the normalised ones' bias to hubs.
            basis = vectors / vectors[:, :1]
            coefficients = self._coefficients(basis[labelled[rows]], y[rows][labelled[rows]], values, n_classes)
            places.append(rows)
            for span in chunks(len(rows), n_classes):
                parts.append(Scores.of(np.maximum(basis[span] @ coefficients, 0, dtype=np.float32)))
        return scores.replaced(np.concatenate(places), Scores.stack(parts)) if places else scores

    def _coefficients(self, basis: np.ndarray, y: np.ndarray, values: np.ndarray, n_classes: int) -> np.ndarray:
        basis = basis.astype(np.float64)
        penalties = self.smoothness * (values / (values[-1] or 1)) ** self.power + RIDGE * len(y)
        given = sp.csr_matrix((np.ones(len(y)), (y, np.arange(len(y)))), (n_classes, len(y)))
        return scipy.linalg.lstsq(basis.T @ basis + np.diag(penalties), (given @ basis).T)[0]
