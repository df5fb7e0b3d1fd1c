"""Each part against an independent answer."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import metrics
from sklearn.linear_model import Ridge, RidgeCV

from sslspark import AutoLabeler, LabelPropagation, LabelSpreading
from sslspark.decision.estimates import Bounded, Tagged
from sslspark.decision.regression import Raw
from sslspark.decision.tagging import MACRO_PART, Tagger, best_thresholds
from sslspark.methods.targets import kernels
from sslspark.methods.targets.outliers import Warp, are_outliers
from sslspark.quality.targets.measures import Measured

RNG = np.random.default_rng


@pytest.mark.parametrize("method", [LabelSpreading(alpha=0.9, tol=1e-9), LabelPropagation(tol=1e-9)])
def test_a_propagated_number_is_an_affine_map_of_the_closed_form(method):
    weights = np.triu(RNG(0).random((40, 40)) * (RNG(1).random((40, 40)) < 0.2), 1) + np.eye(40, k=1)
    weights, given = weights + weights.T, np.arange(40) % 2 == 0
    y, degrees = np.where(given, np.arange(40) / 7, 0), weights.sum(axis=1)
    if isinstance(method, LabelSpreading):
        green = np.linalg.inv(np.eye(40) - 0.9 * weights / np.sqrt(np.outer(degrees, degrees)))
        expected = (green @ y / (green @ given))[~given]
    else:
        expected = np.linalg.solve((np.diag(degrees) - weights)[~given][:, ~given], weights[~given] @ y)
    method.fit(None, np.where(given, y, np.nan), graph=sp.csr_matrix(weights))
    assert np.corrcoef(method.transduction_[~given], expected)[0, 1] == pytest.approx(1, abs=1e-6)
    np.testing.assert_array_equal(method.transduction_[given], y[given])


@pytest.mark.parametrize("width", [5, 200])
def test_the_ridge_and_its_penalty_are_scikit_learns(width):
    X = RNG(0).normal(size=(60, width)) + 1
    Y = X[:, :2] + RNG(1).normal(size=(60, 2))
    penalty, unit = kernels.best_penalty(X, Y), X.var(axis=0).sum()
    assert penalty == pytest.approx(RidgeCV(unit * kernels.PENALTIES).fit(X, Y).alpha_)
    np.testing.assert_allclose(
        kernels.fit_ridge(X, Y, penalty).predicted(X), Ridge(penalty).fit(X, Y).predict(X), atol=1e-4
    )


def test_the_marginal_likelihoods_gradient_is_right_and_finds_the_column_that_matters(monkeypatch):
    from scipy import optimize

    def checked(cost, start, **options):
        np.testing.assert_allclose(
            cost(start)[1], optimize.approx_fprime(start, lambda at: cost(at)[0], 1e-6), atol=1e-4
        )
        return minimize(cost, start, **options)

    minimize, X = optimize.minimize, RNG(0).normal(size=(80, 4)).astype(np.float32)
    monkeypatch.setattr(optimize, "minimize", checked)
    scales = kernels.tuned(X, np.sin(3 * X[:, 2:3]), np.arange(4), False).scales
    assert scales[2] > 5 * np.delete(scales, 2).max()


def test_the_thresholds_are_as_good_as_the_best_on_a_grid():
    chances = RNG(0).beta([0.2, 1], [6, 1.5], (3000, 2))

    def expected(thresholds):
        chosen = chances >= thresholds
        hits, sizes = 2 * (chances * chosen).sum(axis=0), chosen.sum(axis=0) + chances.sum(axis=0)
        return hits.sum() / sizes.sum() + MACRO_PART * np.mean(hits / sizes)

    best = max(map(expected, itertools.product(np.linspace(0.02, 0.6, 30), repeat=2)))
    assert expected(best_thresholds(chances)) > best - 1e-3


def test_each_tags_probabilities_are_calibrated_and_small_ones_take_no_memory():
    scores = RNG(0).normal(size=(3000, 300)).astype(np.float32)
    chances = 1 / (1 + np.exp(9 - np.linspace(0, 3, 300) - 2.5 * scores))
    raw = Raw(scores[None] / 50, np.ones(3000, bool))
    tagged = Tagger.fit(raw, (RNG(1).random(chances.shape) < chances).astype(np.float32), raw).estimates(raw, None)
    assert np.abs(tagged.probabilities.toarray() - chances)[chances > 0.2].mean() < 0.06
    assert tagged.probabilities.nnz < 0.25 * chances.size


@pytest.mark.parametrize("coverage", [0.9, 0.7])
def test_intervals_cover_as_asked_and_widen_with_noise_and_distance(coverage):
    X = RNG(0).uniform(0, 1, (2000, 1))
    truth = np.sin(9 * X[:, 0]) + RNG(1).normal(size=2000) * (0.02 + 0.5 * X[:, 0])
    model = AutoLabeler(coverage=coverage).fit(X, np.where(np.arange(2000) < 600, truth, np.nan))
    assert ((model.lower_ <= truth) & (truth <= model.upper_))[600:].mean() == pytest.approx(coverage, abs=0.04)
    quiet, noisy, far = np.diff(model.predict_interval([[0.1], [0.9], [-3]]))[:, 0]
    assert 2 * quiet < noisy < far


def test_a_long_tail_and_slips_of_the_pen_do_no_harm():
    X = RNG(0).normal(size=(1000, 3))
    truth = np.exp(X[:, 0] + X[:, 1] / 2 + RNG(1).normal(0, 0.1, 1000))
    y = np.where(np.arange(1000) < 150, truth, np.nan)
    slipped = AutoLabeler().fit(X, y * np.where(np.arange(1000) < 4, 1000, 1))
    noise = np.abs(np.exp(X[:, 0] + X[:, 1] / 2) - truth)[150:].mean()
    assert np.abs(slipped.transduction_ - truth)[150:].mean() < 1.6 * noise


def test_a_few_rows_that_are_extreme_alike_are_no_outliers():
    X = np.column_stack([RNG(0).normal(size=200), np.arange(200) < 8])
    y = X[:, 0] + 100 * X[:, 1] + 100 * (np.arange(200) == 50) + RNG(1).normal(0, 0.1, 200)
    found = np.flatnonzero(are_outliers(y, X, 0))
    assert 50 in found and found.min() >= 8


def test_a_warp_is_undone():
    y = np.append(RNG(0).lognormal(size=99), [0])
    np.testing.assert_allclose((warp := Warp.compressing(y)).back(warp.of(y)), y, atol=1e-9)


def test_unlabeled_rows_show_the_way_along_a_spiral():
    from sklearn.ensemble import RandomForestRegressor

    along = RNG(0).random(3000)
    angle = 2 * np.pi * np.sqrt(1 + 24 * along)
    X, truth = np.column_stack([angle * np.cos(angle), angle * np.sin(angle)]), np.sin(4 * np.pi * along)
    ours = AutoLabeler().fit(X, np.where(np.arange(3000) < 60, truth, np.nan)).transduction_
    forest = RandomForestRegressor(30, random_state=0).fit(X[:60], truth[:60]).predict(X)
    assert np.abs(ours - truth).mean() < np.abs(forest - truth).mean() / 3


def test_the_measures_are_scikit_learns():
    truth, found = RNG(0).random((2, 80, 4)) < 0.4
    tags = Tagged(None, sp.csr_matrix(found), np.ones(80))
    y, prediction = RNG(0).normal(size=(2, 80))
    numbers = Bounded(prediction, prediction - 1, prediction + 1)
    figures = (
        Measured(sp.csr_matrix(truth.astype(float)), tags, "abcd").figures()
        | Measured(y[:, None], numbers, []).figures()
    )
    assert {name: figure.value for name, figure in figures.items()} == pytest.approx(
        {
            "micro_f1": metrics.f1_score(truth, found, average="micro"),
            "macro_f1": metrics.f1_score(truth, found, average="macro"),
            "precision": metrics.precision_score(truth, found, average="micro"),
            "recall": metrics.recall_score(truth, found, average="micro"),
            "accuracy": metrics.accuracy_score(truth, found),
            "mae": metrics.mean_absolute_error(y, prediction),
            "rmse": metrics.root_mean_squared_error(y, prediction),
            "r2": metrics.r2_score(y, prediction),
            "coverage": np.mean(np.abs(y - prediction) <= 1),
            "width": 2,
        }
    )


def test_rare_amounts_among_zeros_are_no_outliers_but_one_slip_among_few_labels_is():
    X = RNG(0).normal(size=(200, 3))
    assert not are_outliers(np.where(X[:, 0] > 1.7, 1000 + 100 * X[:, 1], 0), X, 0).any()
    assert np.flatnonzero(are_outliers(np.append(X[1:12, 0], [1e9]), X[:12], 0)).tolist() == [11]


def test_many_rare_tags_do_not_flood_the_rows():
    chances = np.column_stack([RNG(0).random((500, 2)).round(), RNG(1).uniform(0.001, 0.002, (500, 4000))])
    assert (chances >= best_thresholds(chances)).sum(axis=1).mean() < 5
