"""The margin losses and optimisers, against numerical gradients and independent answers."""

from functools import partial
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime, linear_sum_assignment

from sslspark.solvers import losses
from sslspark.solvers.cccp import cccp
from sslspark.solvers.objective import Descent, Objective, Term
from sslspark.solvers.refinement import refine
from sslspark.solvers.switching import fill_classes, swap_pairs

MARGIN_LOSSES = [
    partial(losses.hinge, smoothing=0.3),
    partial(losses.ramp_convex, smoothing=0.3),
    partial(losses.ramp_concave, ramp=-0.3),
    partial(losses.symmetric_ramp, smoothing=0.3, ramp=0.0),
    losses.bell,
]
SHARES = np.array([0.5, 0.3, 0.2])
SOFTMAX_LOSSES = [losses.cross_entropy, losses.entropy, partial(losses.share_divergence, shares=SHARES)]


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(("loss", "width"), [*product(MARGIN_LOSSES, [1, 3]), *product(SOFTMAX_LOSSES, [3])])
def test_gradients_match_numerical_ones(loss, width, kind):
    rng = np.random.default_rng(0)
    term = Term(kind(rng.normal(size=(40, 4))), rng.integers(max(width, 2), size=40), loss, 0.7)
    weights, linear_term = rng.normal(size=(2, 5, width)) / 2
    objective = Objective((term,), rng.normal(size=4), np.ones((5, 1)), linear_term).damped(linear_term, 0.3)
    numerical = approx_fprime(weights.ravel(), lambda flat: objective(flat.reshape(5, width))[0], 1e-7)
    np.testing.assert_allclose(objective(weights)[1].ravel(), numerical, atol=1e-4)


@pytest.mark.parametrize("s", [0.0, -0.3])
def test_the_unlabeled_loss_is_the_ramp_loss_under_both_labels(s):
    def ramp(t):
        return np.maximum(0, 1 - t) - np.maximum(0, s - t)

    for f in np.linspace(-2, 2, 41):
        ours = losses.symmetric_ramp(np.array([[f]]), None, 1e-9, s)[0]
        assert ours == pytest.approx(ramp(f) + ramp(-f) - (1 - s), abs=1e-6)


@pytest.mark.parametrize("width", [1, 4])
def test_the_concave_part_lies_under_its_tangents(width):
    for here, there in np.random.default_rng(0).normal(size=(300, 2, 1, width)) / 2:
        value, slope = losses.ramp_concave(here, None, -0.3)
        assert losses.ramp_concave(there, None, -0.3)[0] <= value + (slope * (there - here)).sum() + 1e-12


@pytest.mark.parametrize("width", [1, 3])
def test_cccp_reports_the_true_objective_and_never_raises_it(width):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(200, 6)), rng.integers(max(width, 2), size=200)
    steps = np.append(np.ones(6), 0)[:, None]
    labelled = Objective((Term(X[:10], y[:10], partial(losses.hinge, smoothing=0.1), 1.0),), X[10:].mean(axis=0), steps)
    convex, concave, both = (
        Term(X[10:], y[10:], loss, 0.2)
        for loss in (
            partial(losses.ramp_convex, smoothing=0.1),
            partial(losses.ramp_concave, ramp=-0.2),
            partial(losses.symmetric_ramp, smoothing=0.1, ramp=-0.2),
        )
    )
    start = rng.normal(size=(7, width))
    values = [labelled.plus(both)(cccp(labelled.plus(convex), concave, start, 0, n).weights)[0] for n in range(6)]
    assert (np.diff(values) < 0).all()
    np.testing.assert_allclose(cccp(labelled.plus(convex), concave, start, 0, 5).objectives, values)


@pytest.mark.parametrize("sample_curvature", [0.1, 0.9])
def test_refinement_finds_the_minimum_even_from_a_poor_sample(sample_curvature):
    def solve_corrected(linear_term, start, damping):
        best = (damping * start - linear_term) / (sample_curvature + damping)
        gain = (sample_curvature + damping) * ((best - start) ** 2).sum() / 2
        return Descent(best, [gain, 0.0], True)

    goal, rest = np.array([1.0, -2.0]), 1 - sample_curvature
    descent = refine(
        lambda w: (sample_curvature * w @ w / 2, sample_curvature * w),
        lambda w: (rest * w @ w / 2 - goal @ w, rest * w - goal),
        solve_corrected,
        np.zeros(2),
        1e-10,
        50,
    )
    assert descent.converged
    assert (np.diff(descent.objectives) < 0).all()
    np.testing.assert_allclose(descent.weights, goal, atol=1e-4)


def test_one_round_of_swaps_solves_the_two_class_assignment():
    costs, guesses = np.random.default_rng(0).normal(size=(60, 2)), (np.arange(60) < 20).astype(int)
    np.testing.assert_array_equal(swap_pairs(costs, guesses), guesses[linear_sum_assignment(costs[:, guesses])[1]])


def test_swaps_among_many_classes_keep_the_counts_and_lower_the_cost():
    costs, rows = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100)
    guesses = fill_classes(-costs, SHARES)
    swapped = swap_pairs(costs, guesses)
    assert np.bincount(guesses).tolist() == np.bincount(swapped).tolist() == [50, 30, 20]
    assert costs[rows, swapped].sum() < costs[rows, guesses].sum() - 50


def test_the_plain_lbfgs_reaches_scipys_minimum(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 30)), np.arange(80) % 4
    problem = Objective((Term(X, y, losses.cross_entropy, 5.0),), X.mean(axis=0), np.ones((31, 1)))
    theirs = problem.descend(np.zeros((31, 4)), 1e-12, 500)
    monkeypatch.setattr("sslspark.solvers.objective.FEW_WEIGHTS", 0)
    ours = problem.descend(np.zeros((31, 4)), 1e-12, 500)
    assert ours.converged and (np.diff(ours.objectives) <= 0).all()
    np.testing.assert_allclose(ours.weights, theirs.weights, atol=1e-3)


@pytest.mark.parametrize("few_weights", [0, 1000])
def test_a_failed_line_search_is_not_convergence(monkeypatch, few_weights):
    def misleading(scores, y):
        value, slopes = losses.cross_entropy(scores, y)
        return value, -slopes

    monkeypatch.setattr("sslspark.solvers.objective.FEW_WEIGHTS", few_weights)
    X, y, start = np.random.default_rng(0).normal(size=(80, 30)), np.arange(80) % 4, np.zeros((31, 4))
    problem = Objective((Term(X, y, misleading, 5.0),), X.mean(axis=0), np.ones((31, 1)))
    assert not problem.descend(start, 1e-6, 500).converged
    assert not cccp(problem, Term(X[:0], y[:0], misleading, 1.0), start, 1e-4, 10).converged
