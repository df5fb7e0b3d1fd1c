"""What every registered method owes its users."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from sslspark import InputError, LabelSpreading
from tests.every_method import CLASSES, blobs_for, every_method, every_method_but
from tests.support import CONNECT, SPARK, digits, documents, learn_on

pytestmark = pytest.mark.filterwarnings("ignore:.*no sequences")


def expected_failures(estimator):
    if type(estimator).__name__ in ("LabelSpreading", "LabelPropagation"):  # scikit-learn allows for these names
        return {}
    return {"check_classifiers_classes": "it uses -1 as a class, which here marks an unlabeled row"}


@parametrize_with_checks([method() for method in CLASSES], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check, monkeypatch):
    if "_invariance" in repr(check):
        # They allow 1e-7, which single precision meets on some processors only.
        for name in ("assert_allclose", "assert_allclose_dense_sparse"):
            monkeypatch.setattr(estimator_checks, name, lambda a, b, **_: np.testing.assert_allclose(a, b, atol=1e-3))
    check(estimator)


@every_method
def test_the_docstring_has_every_parameter_and_attribute(method):
    X, _, y = blobs_for(method, 240, gap=4)
    model = method().fit(X, y)
    fitted = {name for name in vars(model) if name.endswith("_")} - {
        "model_",
        "scores_",
        "sparse_input_",
        "n_features_in_",
    }
    parameters, attributes = method.__doc__.split("\nParameters\n")[1].split("\nAttributes\n")
    assert [name for name in model.get_params() if f"\n{name} : " not in parameters] == []
    assert [name for name in fitted if f"\n{name}\n" not in attributes] == []


@every_method_but(NaiveBayesEM="pixels are not counts; test_generative has its texts")
def test_digits_are_labelled_well_and_the_model_agrees(method):
    X, truth, y = digits()
    model = method().fit(X[:1500], y[:1500])
    accuracy = (model.transduction_ == truth[:1500]).mean()
    assert accuracy > 0.8
    assert model.score(X[:1500], truth[:1500]) > accuracy - 0.01
    assert model.score(X[1500:], truth[1500:]) > 0.7


@every_method
def test_many_blocks_are_as_accurate_as_one_on_input_sorted_by_class(open_engine, method):
    X, truth, y = blobs_for(method, 900, gap=4, per_class=5)
    order = np.lexsort([truth, y < 0])  # all the labels fall in the first block
    one, many = (learn_on(open_engine("local", n), method(), X[order], y[order])[0].argmax(axis=1) for n in (1, 6))
    assert (one == many).mean() > 0.98
    assert (many == truth[order]).mean() > 0.95


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
@every_method
def test_spark_gives_the_local_result_or_says_that_it_cannot(open_engine, method, kind):
    X, _, y = blobs_for(method, 240, gap=4)
    if not method.distributed:
        with pytest.raises(InputError, match="local engine only"):
            learn_on(open_engine(kind, 2), method(), X, y)
        return
    (here, facts), (there, spark_facts) = (learn_on(open_engine(name, 2), method(), X, y) for name in ("local", kind))
    np.testing.assert_allclose(there, here, atol=0.01)
    assert spark_facts.keys() == facts.keys()


@every_method
def test_sparse_features_give_the_dense_result(method):
    X, _, y = blobs_for(method)
    assert (method().fit(sp.csr_matrix(X), y).transduction_ == method().fit(X, y).transduction_).mean() > 0.99


@every_method
@given(seed=st.integers(0, 999), n_rows=st.integers(6, 60), n_classes=st.integers(2, 3))
def test_labels_are_kept_and_probabilities_are_sound(method, seed, n_rows, n_classes):
    X, _, y = blobs_for(method, n_rows, n_classes, gap=1, per_class=1, seed=seed)
    model = method().fit(X, y)
    np.testing.assert_array_equal(model.transduction_[y >= 0], y[y >= 0])
    for probabilities in (model.label_distributions_, model.predict_proba(X + 1)):
        assert probabilities.shape == (n_rows, n_classes)
        assert probabilities.min() >= 0
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@every_method
def test_renaming_the_classes_renames_the_result(method):
    X, _, y = blobs_for(method, gap=4)
    names = np.array(["zebra", "ant", "moth", None], dtype=object)
    assert (method().fit(X, names[y]).transduction_ == names[method().fit(X, y).transduction_]).mean() > 0.99


@every_method
def test_a_prediction_does_not_depend_on_the_other_rows(method):
    X, _, y = blobs_for(method, 60, gap=2)
    model, new = method().fit(X, y), X + 0.1
    whole = model.predict_proba(new)
    np.testing.assert_allclose(model.predict_proba(new[::-1])[::-1], whole, atol=1e-3)
    np.testing.assert_allclose(model.predict_proba(new[7:8]), whole[7:8], atol=1e-3)


@every_method
def test_the_same_seed_gives_the_same_result(method):
    X, _, y = blobs_for(method, gap=2)
    first, second = (method(random_state=3).fit(X, y).label_distributions_ for _ in range(2))
    np.testing.assert_array_equal(first, second)


@every_method
def test_no_labels_one_class_and_nothing_unlabeled(method):
    X, truth, y = blobs_for(method)
    with pytest.raises(InputError, match="no row has a label"):
        method().fit(X, np.full(len(X), -1))
    with pytest.raises(InputError, match="only one class"):
        method().fit(X, np.minimum(y, 0))
    model = method().fit(X, truth)
    np.testing.assert_array_equal(model.transduction_, truth)
    assert model.score(X + 0.1, truth) > 0.97


@every_method_but(NaiveBayesEM="counts have a true zero")
def test_a_large_shift_changes_nothing(method):
    X, _, y = blobs_for(method, gap=3)
    assert (method().fit(X + 1e6, y).transduction_ == method().fit(X, y).transduction_).mean() > 0.99


@every_method
def test_identical_rows_keep_their_different_labels_and_are_reported(method):
    X, _, y = blobs_for(method)
    X[1], y[0], y[1] = X[0], 0, 1
    with pytest.warns(UserWarning, match="row 1 is 0 and row 2 is 1"):
        assert method().fit(X, y).transduction_[:2].tolist() == [0, 1]


@every_method
def test_a_bad_parameter_is_refused_by_name(method):
    X, _, y = blobs_for(method)
    with pytest.raises(InputError, match="random_state must be an integer from 0"):
        method(random_state="x").fit(X, y)


def test_repeated_entries_of_a_sparse_row_add_up():
    X, _, y = documents(200)
    halves = sp.csr_matrix((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape)
    found, expected = (LabelSpreading().fit(rows, y).label_distributions_ for rows in (halves, X))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert halves.nnz == 2 * X.nnz
