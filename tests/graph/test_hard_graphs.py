"""Inputs that break graph methods elsewhere."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

from sslspark import InputError, LabelPropagation, LabelSpreading, PoissonLearning
from tests.support import blobs, check_a_far_group_gets_no_label, documents, hide, learn_on

every_method = pytest.mark.parametrize("method", [LabelSpreading, LabelPropagation, PoissonLearning])


@every_method
@pytest.mark.parametrize("n_features", [2, 60])
def test_a_far_group_without_labels_gets_none(method, n_features):
    _, model = check_a_far_group_gets_no_label(method, n_features)
    assert (model.confidence_[400:] == 0).all()
    assert np.isfinite(model.label_distributions_).all()


@every_method
@pytest.mark.parametrize("n_blocks", [1, 7])
def test_hundreds_of_pieces_are_each_solved_on_their_own(open_engine, method, n_blocks):
    path = sp.diags([[1.0, 1, 1, 0]], [1])  # four rows in a line, and an isolated one
    pieces = [
        ([0, -1, -1, 1, -1], [0, 0, 1, 1, -1]),
        ([-1, 1, -1, -1, 0], [1, 1, 1, 1, 0]),
        ([-1] * 5, [-1] * 5),
    ]
    y, answer = (np.concatenate(part * 100) for part in zip(*pieces, strict=True))
    engine, graph = open_engine("local", n_blocks), sp.block_diag([path] * 300)
    probabilities, facts = learn_on(engine, method(class_shares=None), None, y, graph)
    np.testing.assert_array_equal(np.where(probabilities[:, 0] == 0.5, -1, probabilities.argmax(axis=1)), answer)
    assert facts["n_iter"] < 20


@every_method
@pytest.mark.parametrize(("n_copies", "noise"), [(1000, 0), (1000, 1e-5), (9000, 0)])
@pytest.mark.parametrize("n_blocks", [1, 4])
def test_copies_of_a_row_take_their_neighbours_label(open_engine, method, n_copies, noise, n_blocks):
    X, truth, y = blobs(1000, n_features=12, gap=8)
    copies = X[0] + 0.5 + noise * np.random.default_rng(0).normal(size=(n_copies, 12))
    arguments = np.vstack([X, copies]), np.append(y, np.full(n_copies, -1))
    probabilities, _ = learn_on(open_engine("local", n_blocks), method(), *arguments)
    assert (probabilities[1000:, truth[0]] > 0.5).all()
    assert (probabilities[:1000].argmax(axis=1) == truth).mean() > 0.98


@every_method
def test_classes_at_fifty_to_one_and_a_class_with_one_label(method):
    X, truth, _ = blobs(5100, n_classes=2)
    kept = (truth == 0) | (np.arange(5100) < 100)
    y = hide(truth[kept], 1)
    y[:40:2] = 0
    assert (method().fit(X[kept], y).transduction_ == truth[kept]).mean() > 0.99


def test_a_thousand_classes():
    X, truth, y = blobs(5000, n_classes=1000, n_features=16, gap=4, per_class=1)
    model = LabelSpreading(n_neighbors=4).fit(X, y)
    assert model.scores_.values.shape == (5000, 32)
    assert (model.transduction_ == truth).mean() > 0.95


@pytest.mark.parametrize("n_components", ["auto", None])
@pytest.mark.parametrize("n_blocks", [1, 3])
def test_a_million_sparse_columns_stay_sparse_and_an_empty_row_gets_no_label(open_engine, n_components, n_blocks):
    X, truth, y = documents(1000)
    X, y = sp.vstack([X, sp.csr_matrix((1, X.shape[1]))], format="csr"), np.append(y, -1)
    tracemalloc.start()
    probabilities, _ = learn_on(open_engine("local", n_blocks), LabelSpreading(n_components=n_components), X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[0] * X.shape[1] / 50
    assert (probabilities[:-1].argmax(axis=1) == truth).mean() > 0.95
    assert probabilities[-1].tolist() == [0.5, 0.5]


def test_a_bad_graph_is_refused_by_name():
    y = [0, -1, 1]
    with pytest.raises(InputError, match=r"graph\[0, 1\] is -2"):
        LabelSpreading().fit(None, y, graph=np.array([[0, -2, 0], [0, 0, 1], [0, 0, 0]]))
    with pytest.raises(InputError, match="3 by 3"):
        LabelSpreading().fit(None, y, graph=sp.eye(4))
    with pytest.raises(InputError, match="without features"):
        LabelSpreading().fit(None, y, graph=np.ones((3, 3))).predict([[0.0]])
