"""The bounds against exact probabilities, and the models of human learning against closed forms."""

import numpy as np
import pytest
from scipy.stats import entropy, multivariate_normal
from sklearn.linear_model import LogisticRegression

from sslspark import InputError, theory


@pytest.mark.parametrize(
    ("n_functions", "epsilon", "delta"), [(10, 0.2, 0.1), (10**6, 0.01, 0.05), (2**40, 0.05, 1e-3)]
)
def test_the_sizes_hold_and_are_nearly_tight_for_functions_that_err_independently(n_functions, epsilon, delta):
    def some_survive(count, size):
        return -np.expm1(count * np.log1p(-((1 - epsilon) ** size)))

    size = theory.supervised_sample_size(n_functions, epsilon, delta)
    assert some_survive(n_functions, size) <= delta < some_survive(n_functions, 0.8 * size)
    labelled, unlabeled = theory.semi_supervised_sample_sizes(n_functions, 3, epsilon, delta)
    assert some_survive(3, labelled) <= delta / 2 < some_survive(3, 0.8 * labelled)
    assert some_survive(n_functions, unlabeled) <= delta / 2 < some_survive(n_functions, 0.8 * unlabeled)


def test_a_family_too_large_for_a_float():
    assert theory.supervised_sample_size(2**5000, 0.5, 0.5) == np.ceil(2 * 5001 * np.log(2))


def test_the_boundary_is_where_the_decision_changes_sign():
    model = LogisticRegression().fit([[0.0], [1.0], [4.0]], [0, 0, 1])
    assert theory.decision_boundary(model, -9, 9) == pytest.approx(-model.intercept_[0] / model.coef_[0, 0], abs=1e-5)
    with pytest.raises(InputError, match="a different one"):
        theory.decision_boundary(model, -9, -8)


def test_reaction_time_is_linear_in_entropy():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(3), 5)
    expected = 7 * entropy(probabilities, base=2, axis=1) + 2
    np.testing.assert_allclose(theory.reaction_time(probabilities, 7, 2), expected)


def test_membership_compares_the_density_with_its_level():
    examples, stimuli = np.random.default_rng(0).normal(size=(2, 30, 2))
    variance = examples.var(axis=0).mean()
    density = multivariate_normal(examples.mean(axis=0), variance).pdf
    level = density(examples.mean(axis=0) + 2 * variance**0.5)
    fixed = theory.OneClassLearner(examples, unlabeled_weight=0).observe(stimuli + 1)
    np.testing.assert_allclose(fixed.membership(stimuli), density(stimuli) / (density(stimuli) + level))
    accepting = theory.OneClassLearner(examples, reach=100).observe(stimuli + 1)
    np.testing.assert_allclose(accepting.centre, np.vstack([examples, stimuli + 1]).mean(axis=0))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (theory.supervised_sample_size, (0, 0.1, 0.1), "n_functions must be"),
        (theory.supervised_sample_size, (5, 0, 0.1), "epsilon must be"),
        (theory.semi_supervised_sample_sizes, (5, 2, 0.1, 1.5), "delta must be"),
        (theory.semi_supervised_sample_sizes, (5, 6, 0.1, 0.1), "cannot be the larger"),
        (theory.margin_incompatibility, ([np.nan], 1), "NaN"),
        (theory.reaction_time, ([[0.5, 0.6]], 1, 1), "sum to 1"),
        (theory.OneClassLearner, ([[1.0], [1.0]],), "no width"),
    ],
)
def test_bad_arguments_are_refused_by_name(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(*arguments)
