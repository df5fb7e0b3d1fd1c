"""The two shortcuts that large graphs take: the coarse correction, and truncation for many classes."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from sklearn.base import clone

from sslspark import AutoLabeler, InputError, LabelPropagation, LabelSpreading, PoissonLearning
from sslspark.decision.landmarks import VOTERS
from sslspark.graph.aggregates import aggregate
from sslspark.graph.search import nearest
from sslspark.graph.systems import conjugate_gradient
from sslspark.scores import Scores
from tests.support import SPARK, blobs, learn_on


def grid(side):
    path = sp.diags([np.ones(side - 1)] * 2, [-1, 1])
    return sp.csr_matrix(sp.kronsum(path, path))


def seeded(size, vertices):
    y = np.full(size, -1)
    y[vertices] = np.arange(len(vertices))
    return y


def test_aggregates_are_few_and_connected():
    weights = grid(40).astype(np.float32)
    groups = aggregate(weights, weights @ np.ones(1600), 60)
    assert 0 <= groups.min() < groups.max() < 60
    assert all(connected_components(weights[groups == g][:, groups == g])[0] == 1 for g in set(groups))


@pytest.mark.parametrize("method", [LabelSpreading(alpha=0.9995), LabelPropagation(), PoissonLearning()])
@pytest.mark.parametrize("as_on_spark", [False, True])
def test_the_coarse_correction_saves_iterations_and_changes_no_answer(open_engine, monkeypatch, method, as_on_spark):
    weights, y = sp.block_diag([grid(80), grid(20)]), seeded(6800, [200, 3000, 6111])
    plain, before = learn_on(open_engine("local", 3), method, None, y, weights)
    monkeypatch.setattr(conjugate_gradient, "COARSE_VALUES", 0)
    engine = open_engine("local", 3)
    engine.distributed = as_on_spark
    deflated, after = learn_on(engine, clone(method).set_params(solve="distributed"), None, y, weights)
    assert after["converged"] and after["n_iter"] < before["n_iter"] / 2.5
    assert np.abs(deflated - plain).mean() < 0.005
    np.testing.assert_array_equal(deflated[6400:], 1 / 3)  # the piece without a label has no evidence


def test_tiny_scores_far_from_the_labels_are_not_lost_in_the_coarse_corrections_noise(monkeypatch):
    monkeypatch.setattr(conjugate_gradient, "COARSE_VALUES", 0)
    weights, y = grid(80), seeded(6400, [200, 3000, 6111])
    roots = sp.diags((weights @ np.ones(6400)) ** -0.5)
    exact = spsolve(sp.csc_matrix(sp.identity(6400) - 0.7 * roots @ weights @ roots), 1.0 * (y[:, None] == range(3)))
    model = LabelSpreading(alpha=0.7, class_shares=None).fit(None, y, graph=weights)
    assert (model.transduction_ == exact.argmax(axis=1)).mean() > 0.995


@pytest.mark.parametrize("kind", ["local", SPARK])
def test_a_truncated_solve_of_few_classes_is_the_start_of_the_exact_series(open_engine, kind):
    weights, y = grid(5), seeded(25, [0, 13, 21])
    method = LabelSpreading(alpha=0.8, truncate=True, class_shares=None, solve="distributed")
    probabilities, facts = learn_on(open_engine(kind, 2), method, None, y, weights)
    roots = np.diag((weights @ np.ones(25)) ** -0.5)
    powers = [np.linalg.matrix_power(0.8 * roots @ weights @ roots, power) for power in range(facts["n_iter"])]
    series = sum(powers) @ (y[:, None] == range(3))
    np.testing.assert_allclose(probabilities[y < 0], (series / series.sum(axis=1)[:, None])[y < 0], atol=1e-6)


@pytest.mark.parametrize("method", [LabelSpreading, LabelPropagation, AutoLabeler])
def test_truncation_loses_no_accuracy_among_many_classes(open_engine, method):
    X, truth, y = blobs(2400, n_classes=60, n_features=6, gap=3, per_class=3)
    cut, whole = (learn_on(open_engine("local", 3), method(truncate=choice), X, y)[0] for choice in (True, False))
    assert (cut.argmax(axis=1) == truth).mean() > (whole.argmax(axis=1) == truth).mean() - 0.015 > 0.7


def test_poisson_learning_cannot_truncate():
    with pytest.raises(InputError, match="cannot truncate"):
        PoissonLearning(truncate=True).fit(*blobs()[::2])


@pytest.mark.parametrize("n_classes", [5, 50])
def test_sparse_scores_equal_dense_ones(n_classes):
    values = sp.random(40, n_classes, 0.2, "csr", random_state=0)
    sparse, dense = (Scores.of(form).distributions(n_classes) for form in (values, values.toarray()))
    np.testing.assert_allclose(sparse, dense)


def test_many_landmarks_are_searched_through_an_index_that_agrees_with_exact_search():
    X, truth, y = blobs(10_000, n_features=12, gap=4)
    X[5000:8000], y[5000:8000], y[:3] = X[0], -1, truth[:3]
    model = LabelSpreading().fit(X[:9000], y[:9000]).model_
    indexed = model.scores(X[9000:])
    exact = Scores.of(model.vote(*nearest(model.projection.transform(X[9000:])[0], model.points, VOTERS)).values)
    assert (indexed.winners()[0] == exact.winners()[0]).mean() > 0.99
    np.testing.assert_allclose(model.scores(X[9000:9003]).values, indexed.values[:3], atol=1e-6)
    assert model.scores(X[:1] + 0.01).winners()[0] == truth[0]
