"""The spectrum against dense eigendecompositions, and eigenmaps against their closed form."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import laplacian
from sklearn.exceptions import ConvergenceWarning

from sslspark import InputError, LaplacianEigenmaps
from sslspark.graph import eigen
from sslspark.graph.spectrum import laplacian_spectrum
from tests.support import blobs, brute_force_graph, digits

both_laplacians = pytest.mark.parametrize("kind", ["normalized", "plain"])


def assert_lowest(spectrum, W, kind, atol):
    L, (values, vectors) = laplacian(W, normed=kind == "normalized"), spectrum
    np.testing.assert_allclose(values, np.linalg.eigvalsh(L)[: len(values)], atol=atol)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-4)
    np.testing.assert_allclose(L @ vectors, vectors * values, atol=atol)


@both_laplacians
@pytest.mark.parametrize(("dense_rows", "flat"), [(1000, 0), (0, np.inf), (0, 0)], ids=["dense", "inverse", "filter"])
@pytest.mark.parametrize("bridge", [1, 1e-20])
def test_every_solver_finds_the_lowest_eigenpairs(monkeypatch, kind, dense_rows, flat, bridge):
    monkeypatch.setattr(eigen, "DENSE_ROWS", dense_rows)
    monkeypatch.setattr(eigen, "FLAT", flat)
    W = brute_force_graph(blobs(gap=8)[0], 8)
    W[:3, :3] = bridge * (1 - np.eye(3))
    assert_lowest(laplacian_spectrum(graph=W, laplacian=kind, tol=1e-3), W, kind, 1e-3)


@both_laplacians
def test_features_give_the_spectrum_of_the_documented_graph(kind):
    X = blobs(gap=2)[0]
    assert_lowest(laplacian_spectrum(X, 6, n_neighbors=7, laplacian=kind), brute_force_graph(X, 7), kind, 1e-5)


def test_a_long_ring_has_its_known_double_eigenvalues():
    size = 20_000
    ring = sp.csr_matrix((np.ones(size), (np.arange(size), (np.arange(size) + 1) % size)))
    found = laplacian_spectrum(graph=ring, n_eigenvectors=7, laplacian="plain").eigenvalues
    np.testing.assert_allclose(found, 2 - 2 * np.cos(2 * np.pi * np.array([0, 1, 1, 2, 2, 3, 3]) / size), rtol=1e-5)


@both_laplacians
@pytest.mark.parametrize("count", [3, 12, 100])
def test_each_piece_adds_a_zero(kind, count):
    W = sp.block_diag([np.eye(size, k=1) + np.eye(size, k=-1) for size in (1, 9, 2, 20, 1)]).toarray()
    spectrum = laplacian_spectrum(graph=W, n_eigenvectors=count, laplacian=kind)
    assert (spectrum.eigenvalues == 0).sum() == min(count, 5)
    assert_lowest(spectrum, W, kind, 1e-9)


def test_stopping_early_is_reported(monkeypatch):
    monkeypatch.setattr(eigen, "FLAT", 0)
    X, _, y = digits()
    with pytest.warns(ConvergenceWarning, match="eigensolver"):
        assert not LaplacianEigenmaps(max_iter=3).fit(X, y).converged_
    with pytest.warns(ConvergenceWarning, match="eigensolver"):
        laplacian_spectrum(X, max_iter=3)


def test_bad_requests_are_refused_by_name():
    with pytest.raises(InputError, match="either X or graph"):
        laplacian_spectrum()
    with pytest.raises(InputError, match="n_eigenvectors must be"):
        laplacian_spectrum(np.eye(3), 0)
    with pytest.raises(InputError, match="lower n_eigenvectors"):
        laplacian_spectrum(np.zeros((100_000, 1)), 10_000)


@both_laplacians
@pytest.mark.parametrize("power", [1, 2, 3])
def test_all_the_eigenvectors_give_the_laplacian_power_as_a_regulariser(kind, power):
    X, _, y = blobs(60, gap=2)
    W, given = brute_force_graph(X, 8), np.diag(y >= 0)
    L = laplacian(W, normed=kind == "normalized")
    scale = np.sqrt(W.sum(axis=1)) if kind == "normalized" else np.ones(60)
    penalty = np.linalg.matrix_power(L / np.linalg.eigvalsh(L)[-1], power) * np.outer(scale, scale) / (scale @ scale)
    F = np.maximum(np.linalg.solve(given + 50 * penalty, y[:, None] == np.arange(3)), 0)
    model = LaplacianEigenmaps(n_eigenvectors=60, power=power, smoothness=50, laplacian=kind, class_shares=None)
    found = model.fit(None, y, graph=W).label_distributions_
    np.testing.assert_allclose(found[y < 0], (F / F.sum(axis=1, keepdims=True))[y < 0], atol=1e-3)
    assert_lowest((model.eigenvalues_, model.eigenvectors_), W, kind, 1e-5)
