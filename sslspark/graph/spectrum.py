"""The low end of a graph Laplacian's spectrum, found in each connected piece."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from sslspark.arrays import Matrix, reciprocal
from sslspark.data.dataset import Dataset, Vectors
from sslspark.engine import LocalEngine
from sslspark.errors import InputError
from sslspark.features.projection import Projection
from sslspark.graph.build import GraphSettings, build_graph
from sslspark.graph.conversions import graph_from_matrix, weight_matrix
from sslspark.graph.eigen import Eigenpairs, lowest_eigenpairs
from sslspark.log import RunLog
from sslspark.params import check_parameters, declared, integer, number, one_of, param

MOST_VALUES = 1 << 28
UNCONVERGED = "the eigensolver stopped at max_iter without converging; raise it, or tol"


class Spectrum(NamedTuple):
    eigenvalues: np.ndarray  # ascending, with a zero for each connected piece
    eigenvectors: np.ndarray  # (rows, eigenvalues): orthonormal columns, each zero outside one piece


@declared
class SpectrumSettings(GraphSettings):
    laplacian: str = param("normalized", "I - D^-1/2 W D^-1/2, or the plain D - W", one_of("normalized", "plain"))
    tol: float = param(0.05, "the eigenvectors' residual, as a share of the largest eigenvalue found", number(0, 1))
    max_iter: int = param(3000, "the most products with the Laplacian", integer(1))


class Pieces:
    """A graph's connected pieces, largest first. Each one's `count` lowest eigenpairs are found when first needed."""

    def __init__(self, weights: Matrix, count: int, settings: SpectrumSettings, seed: int) -> None:
        self.count, self._settings, self._seed = min(count, weights.shape[0]), settings, seed
        self.solved: dict[int, Eigenpairs] = {}
        _, names = connected_components(weights, directed=True, connection="strong")  # symmetric, and quicker
        sizes = np.bincount(names)
        self.piece_of = np.argsort(np.argsort(-sizes, kind="stable"))[names]
        self._order = np.argsort(self.piece_of, kind="stable")
        self._starts = np.append(0, np.sort(sizes)[::-1].cumsum())
        degrees = weights @ np.ones(len(names))
        laplacian = sp.diags(degrees) - weights
        # In each piece, the eigenvector of zero is proportional to this.
        self.null = np.ones(len(names))
        if settings.laplacian == "normalized":
            self.null = np.sqrt(np.where(degrees > 0, degrees, 1))
            laplacian = sp.diags(reciprocal(self.null)) @ laplacian @ sp.diags(reciprocal(self.null))
        self._laplacian = sp.csr_matrix(laplacian)[self._order][:, self._order]

    def __len__(self) -> int:
        return len(self._starts) - 1

    def rows(self, piece: int) -> np.ndarray:
        return self._order[self._span(piece)]

    def eigenpairs(self, piece: int) -> Eigenpairs:
        if piece not in self.solved:
            span, settings = self._span(piece), self._settings
            found = lowest_eigenpairs(
                self._laplacian[span, span], self.count, settings.tol, settings.max_iter, self._seed
            )
            self.solved[piece] = _with_null(found, self._unit_null(piece))
        return self.solved[piece]

    def spectrum(self) -> Spectrum:
        """The whole graph's lowest. If there are more pieces than places, the largest have them."""
        if len(self) >= self.count:
            parts = [Eigenpairs(np.zeros(1), self._unit_null(piece)[:, None]) for piece in range(self.count)]
        else:
            parts = [self.eigenpairs(piece) for piece in range(len(self))]
        lowest = sorted(
            (value, column > 0, piece, column)
            for piece, part in enumerate(parts)
            for column, value in enumerate(part.values)
        )[: self.count]
        vectors = np.zeros((len(self.null), self.count), order="F")
        for place, (*_, piece, column) in enumerate(lowest):
            vectors[self.rows(piece), place] = parts[piece].vectors[:, column]
        return Spectrum(np.array([value for value, *_ in lowest]), vectors)

    @property
    def converged(self) -> bool:
        return all(found.converged for found in self.solved.values())

    def _span(self, piece: int) -> slice:
        return slice(self._starts[piece], self._starts[piece + 1])

    def _unit_null(self, piece: int) -> np.ndarray:
        null = self.null[self.rows(piece)]
        return null / np.linalg.norm(null)


def refuse_oversized(n_rows: int, count: int) -> None:
    if n_rows * min(count, n_rows) > MOST_VALUES:
        raise InputError(
            f"{count:,} eigenvectors of {n_rows:,} rows are over {MOST_VALUES:,} values; "
            "lower n_eigenvectors, or use label spreading, which scales"
        )


def laplacian_spectrum(
    X: Any = None, n_eigenvectors: int = 10, *, graph: Any = None, random_state: int = 0, **settings: Any
) -> Spectrum:
    """The lowest eigenvalues, and their eigenvectors, of the Laplacian of X's neighbour graph or of a given `graph`.

    `settings` are `laplacian` ("normalized" or "plain"), `tol`, `max_iter` and a graph method's graph parameters.

    >>> import numpy as np
    >>> ring = np.roll(np.eye(4), 1, axis=1)
    >>> laplacian_spectrum(graph=ring, n_eigenvectors=4, laplacian="plain").eigenvalues.round(6).tolist()
    [0.0, 2.0, 2.0, 4.0]
    """
    if (X is None) == (graph is None):
        raise InputError("give either X or graph")
    if not integer(1).holds(n_eigenvectors):
        raise InputError(f"n_eigenvectors must be an integer from 1, not {n_eigenvectors!r}")
    chosen = SpectrumSettings(**settings)
    check_parameters(chosen)
    if X is None:
        X = np.empty((np.shape(graph)[0], 0), np.float32)
    else:
        X = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X")
    size, log = X.shape[0], RunLog()
    refuse_oversized(size, n_eigenvectors)
    with LocalEngine() as engine:
        dataset = Dataset.scatter(engine, Vectors(np.arange(size), X), seed=random_state)
        if graph is None:
            chosen._check_graph(size)
            projection = Projection.fit(dataset, chosen.metric, chosen.n_components)
            points = projection.place_all(dataset)
            weights = weight_matrix(build_graph(points, chosen, chosen._k(points), projection.unit, log), size)
        else:
            weights = weight_matrix(graph_from_matrix(dataset, graph), size)
    log.raise_warnings()
    pieces = Pieces(weights, n_eigenvectors, chosen, random_state)
    spectrum = pieces.spectrum()
    if not pieces.converged:
        warnings.warn(UNCONVERGED, ConvergenceWarning, stacklevel=2)
    return spectrum


def _with_null(found: Eigenpairs, null: np.ndarray) -> Eigenpairs:
    """With the exact null vector first. A piece that is nearly two has other eigenvalues within rounding of zero,
    whose vectors a solver may mix with it; a reflection sorts them out and leaves the rest as they are.
    """
    vectors = found.vectors
    mirror = null.astype(vectors.dtype) @ vectors
    mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
    vectors = vectors - np.outer(vectors @ mirror, mirror * (2 / max(mirror @ mirror, 1e-30)))
    vectors[:, 0] = null
    return found._replace(values=np.append([0], np.maximum(found.values[1:], 0)), vectors=vectors)
