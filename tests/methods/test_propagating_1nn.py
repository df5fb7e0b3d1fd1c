"""Propagating 1-NN against the greedy procedure, step by step."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.neighbors import KNeighborsClassifier

from sslspark import InputError
from sslspark.methods.pseudo_labelling.propagating import Propagating1NN
from tests.support import hide


def greedy(X, y, metric="euclidean"):
    distances, y = cdist(X, X, metric), y.copy()
    source = np.flatnonzero(y >= 0)[distances[:, y >= 0].argmin(axis=1)]
    gap = distances[np.arange(len(y)), source]
    while (y < 0).any():
        row = np.where(y < 0, gap, np.inf).argmin()
        y[row] = y[source[row]]
        source, gap = np.where(distances[row] < gap, row, source), np.minimum(gap, distances[row])
    return y


def clumps(n_rows, n_features, n_clumps, n_labels, seed):
    """Of many widths, and most without a label, so that the forest has to cross gaps."""
    rng = np.random.default_rng(seed)
    clump, y = rng.integers(n_clumps, size=n_rows), np.full(n_rows, -1)
    noise = rng.normal(size=(n_rows, n_features)) * 10 ** rng.uniform(-2, 0, n_clumps)[clump, None]
    y[rng.choice(n_rows, n_labels, replace=False)] = np.arange(n_labels)
    return rng.normal(size=(n_clumps, n_features))[clump] + noise, y


@given(st.integers(3, 300), st.sampled_from([1, 2, 5, 14]), st.integers(1, 20), st.integers(0, 999))
def test_it_is_the_greedy_procedure(n_rows, n_features, n_clumps, seed):
    X, y = clumps(n_rows, n_features, n_clumps, 3, seed)
    np.testing.assert_array_equal(Propagating1NN().fit(X, y).transduction_, greedy(X, y))


@pytest.mark.parametrize("n_features", [2, 5, 12])
@pytest.mark.parametrize(("n_clumps", "n_labels"), [(1, 40), (60, 40), (9, 3)])
def test_it_is_the_greedy_procedure_across_gaps(n_features, n_clumps, n_labels):
    X, y = clumps(2000, n_features, n_clumps, n_labels, seed=0)
    np.testing.assert_array_equal(Propagating1NN().fit(X, y).transduction_, greedy(X, y))


def test_wide_sparse_rows_are_compared_by_angle_and_an_empty_one_gets_no_label():
    X, y = clumps(200, 30, 8, 5, seed=1)
    wide = sp.csr_matrix(np.vstack([X, np.zeros(30)]))
    wide.resize(201, 1_000_000)
    np.testing.assert_array_equal(Propagating1NN().fit(wide, [*y, -1]).transduction_, [*greedy(X, y, "cosine"), -1])


def test_copies_and_ties():
    grid = np.array([(a, b) for a in range(12) for b in range(12)], float)
    X, truth = np.vstack([np.zeros((1000, 2)), grid, grid + 13]), np.repeat([0, 1], [1144, 144])
    np.testing.assert_array_equal(Propagating1NN().fit(X, hide(truth, 2)).transduction_, truth)


def test_it_follows_shapes_that_the_nearest_label_does_not():
    X, truth = make_moons(600, noise=0.05, random_state=0)
    y = hide(truth, 1)
    np.testing.assert_array_equal(Propagating1NN().fit(X, y).transduction_, truth)
    assert KNeighborsClassifier(1).fit(X[y >= 0], y[y >= 0]).score(X, truth) < 0.9


def test_what_could_be_quadratic_is_refused():
    with pytest.raises(InputError, match="n_components=10 scales"):
        Propagating1NN().fit(np.eye(250_000, 11, dtype=np.float32), np.r_[0, 1, np.full(249_998, -1)])
