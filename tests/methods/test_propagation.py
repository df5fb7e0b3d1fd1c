"""The propagation methods against dense closed forms, and the engines against each other."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from sslspark import LabelPropagation, LabelSpreading, PoissonLearning
from sslspark.graph.systems import conjugate_gradient
from tests.support import blobs, brute_force_graph, digits, learn_on


def spreading(W, Y, alpha=0.9):
    scale = W.sum(axis=1) ** -0.5
    return np.linalg.solve(np.eye(len(W)) - alpha * scale[:, None] * W * scale, Y)


def plain_spreading(W, Y, alpha=0.9):
    return np.linalg.solve((1 - alpha) * np.eye(len(W)) + alpha * (np.diag(W.sum(axis=1)) - W), Y)


def harmonic(W, Y):
    free, F = ~Y.any(axis=1), Y.copy()
    F[free] = np.linalg.solve((np.diag(W.sum(axis=1)) - W)[np.ix_(free, free)], W[free] @ Y)
    return F


def poisson(W, Y):
    given, degrees = Y.any(axis=1), W.sum(axis=1)
    U = np.linalg.pinv(np.diag(degrees) - W, hermitian=True) @ ((Y - Y[given].mean(axis=0)) * given[:, None])
    return np.maximum(U - degrees @ U / degrees.sum(), 0)


CLOSED_FORMS = [
    (LabelSpreading(alpha=0.9), spreading),
    (LabelSpreading(alpha=0.9, laplacian="plain"), plain_spreading),
    (LabelPropagation(), harmonic),
    (PoissonLearning(), poisson),
]
METHODS = [LabelSpreading, LabelPropagation, PoissonLearning]


def expected(closed_form, W, y):
    Y = (y[:, None] == np.arange(y.max() + 1)).astype(float)
    F = np.where((y >= 0)[:, None], Y, closed_form(W, Y))
    return F / F.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("method", "closed_form"), CLOSED_FORMS)
@pytest.mark.parametrize("n_blocks", [1, 5])
@pytest.mark.parametrize("preconditioned", [False, True])
def test_solvers_match_closed_forms(open_engine, method, closed_form, n_blocks, preconditioned):
    X, _, y = blobs(200, gap=2)
    y[:4] = 0  # unequal counts
    W, engine = brute_force_graph(X, 10), open_engine("local", n_blocks)
    engine.distributed = preconditioned
    method.set_params(class_shares=None, tol=1e-9, solve="distributed")
    probabilities, facts = learn_on(engine, method, None, y, W)
    assert facts["converged"]
    np.testing.assert_allclose(probabilities, expected(closed_form, W, y), atol=1e-4)


def test_features_to_probabilities_match_a_closed_form_on_an_independent_graph():
    X, _, y = blobs(200, gap=2)
    model = LabelSpreading(alpha=0.9, n_neighbors=10, class_shares=None, tol=1e-8).fit(X, y)
    np.testing.assert_allclose(model.label_distributions_, expected(spreading, brute_force_graph(X, 10), y), atol=1e-4)


def test_many_classes_solved_in_chunks_keep_the_closed_forms_winners(monkeypatch):
    monkeypatch.setattr("sslspark.methods.propagation.base.VALUES_A_SOLVE", 1)
    X, _, y = blobs(500, n_classes=50, gap=1, per_class=1)
    W = brute_force_graph(X, 10)
    model = LabelSpreading(alpha=0.9, class_shares=None, tol=1e-8).fit(None, y, graph=W)
    assert model.scores_.values.shape == (500, 32)
    np.testing.assert_array_equal(model.transduction_, expected(spreading, W, y).argmax(axis=1))


def chain(size):
    y = np.full(size, -1)
    y[0], y[-1] = 0, 1
    return sp.diags([np.ones(size - 1)], [1]), y


def test_a_long_chain_gets_the_straight_line():
    graph, y = chain(2000)
    model = LabelPropagation().fit(None, y, graph=graph)
    assert model.converged_
    np.testing.assert_allclose(model.label_distributions_[:, 1], np.linspace(0, 1, 2000), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("small_rows", [0, 5000])
def test_labels_reach_the_middle_of_a_long_chain(method, small_rows, monkeypatch):
    monkeypatch.setattr(conjugate_gradient, "SMALL_ROWS", small_rows)
    graph, y = chain(2000)
    model = method().fit(None, y, graph=graph)
    assert model.converged_
    assert (model.transduction_ == (np.arange(2000) >= 1000)).mean() > 0.995


@pytest.mark.parametrize("method", METHODS)
def test_stopping_early_is_reported(method):
    graph, y = chain(2000)
    with pytest.warns(ConvergenceWarning, match="after 20 iterations"):
        model = method(max_iter=20).fit(None, y, graph=graph)
    assert not model.converged_
    assert len(model.residuals_) == model.n_iter_ == 20


@pytest.mark.parametrize("method", METHODS)
def test_one_block_and_many_agree(open_engine, method):
    X, _, y = digits()
    W = sp.csr_matrix(brute_force_graph(X, 10))
    one, many = (learn_on(open_engine("local", n), method(), None, y, W)[0].argmax(axis=1) for n in (1, 11))
    assert (one == many).mean() >= 0.999


@pytest.mark.spark
@pytest.mark.parametrize(
    ("kind", "method", "solve"),
    [
        *(("spark", method, "distributed") for method in METHODS),
        ("spark", LabelSpreading, "auto"),
        ("connect", LabelSpreading, "distributed"),
    ],
)
@pytest.mark.long
def test_spark_agrees_with_local_on_the_same_graph(open_engine, kind, method, solve):
    X, truth, y = digits()
    order = np.argsort(truth, kind="stable")
    W, y = sp.csr_matrix(brute_force_graph(X[order], 10)), y[order]
    local, _ = learn_on(open_engine("local", 1), method(), None, y, W)
    on_spark, facts = learn_on(open_engine(kind, 2), method(solve=solve), None, y, W)
    assert facts["converged"]
    assert facts["solved_on"] == ("spark" if solve == "distributed" else "local")
    assert (local.argmax(axis=1) == on_spark.argmax(axis=1)).mean() >= 0.999


def test_stated_class_shares_are_what_comes_out():
    X, _, y = blobs(3000, n_classes=2, gap=1, per_class=10)
    for shares, first in [({0: 4, 1: 1}, 0.8), ("equal", 0.5)]:
        assert (LabelSpreading(class_shares=shares).fit(X, y).transduction_ == 0).mean() == pytest.approx(
            first, abs=0.03
        )


def test_having_more_labels_does_not_make_a_class_larger():
    X, truth, y = blobs(2000, n_classes=2, gap=2.5, per_class=5)
    y[:120:2] = 0
    by_labels = LabelSpreading(class_shares="labels").fit(X, y).transduction_
    assert (by_labels == 0).mean() == pytest.approx((y == 0).sum() / (y >= 0).sum(), abs=0.03)
    assert (LabelSpreading().fit(X, y).transduction_ == truth).mean() > 0.85
