"""Inputs that break other tools, on every method. Files are in test_untidy_input, and graphs in test_hard_graphs."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

import sslspark
from sslspark import InputError
from sslspark.corpus import Corpus, Rows
from sslspark.pipeline import solve
from sslspark.scores import Scores
from sslspark.supervision.targets import Supervision
from tests.every_method import CLASSES, blobs_for, every_method, every_method_but
from tests.support import as_table, documents, hide

pytestmark = pytest.mark.filterwarnings("ignore:.*no sequences")


@every_method
def test_a_far_row_is_predicted_with_low_confidence(method):
    X, _, y = blobs_for(method)
    probabilities = method().fit(X, y).predict_proba(X[:3] + 1e6)
    np.testing.assert_allclose(probabilities, 1 / 3, atol=0.05)


@pytest.mark.parametrize("method", [method for method in CLASSES if method.takes_graph])
def test_graph_methods_give_a_far_group_without_labels_none(method):
    X, truth, y = blobs_for(method, 200, n_classes=2, gap=8)
    if method is sslspark.AutoLabeler:  # its other members have an opinion, but a faint one
        assert method().fit(np.vstack([X, X + 100]), np.append(y, [-1] * 200)).confidence_[200:].max() < 0.55
        return
    labels = method().fit(np.vstack([X, X + 100]), np.append(y, [-1] * 200)).transduction_
    assert (labels[:200] == truth).mean() > 0.98
    assert (labels[200:] == -1).all()


@every_method
@pytest.mark.parametrize("noise", [0, 1e-5])
def test_half_the_corpus_is_copies_of_one_row(method, noise):
    X, truth, y = blobs_for(method, 1000, n_features=12, gap=8)
    copies = X[0] + 0.5 + noise * np.random.default_rng(0).normal(size=(1000, 12))
    labels = method().fit(np.vstack([X, copies]), np.append(y, np.full(1000, -1))).transduction_
    assert (labels[1000:] == truth[0]).all()
    assert (labels[:1000] == truth).mean() > 0.95


@every_method
def test_fewer_rows_than_neighbours(method):
    X = np.array([[9.0, 1], [9.2, 1], [1, 9], [1, 9.3]])
    assert method().fit(X, [0, -1, 1, -1]).transduction_.tolist() == [0, 0, 1, 1]


@every_method_but(NaiveBayesEM="these few columns are no counts, and a small class takes part of the large one")
def test_classes_at_fifty_to_one_and_a_class_with_one_label(method):
    X, truth, _ = blobs_for(method, 2000, n_classes=2, gap=8)
    kept = (truth == 0) | (np.arange(2000) < 40)
    y = hide(truth[kept], 1)
    y[:40:2] = 0
    right = method().fit(X[kept], y).transduction_ == truth[kept]
    assert right.mean() > 0.95
    assert right[truth[kept] == 1].mean() >= 0.5


@every_method
def test_a_million_sparse_columns_stay_sparse_and_an_empty_row_gets_no_label(method):
    X, truth, y = documents(300)
    X, y = sp.vstack([X, sp.csr_matrix((1, X.shape[1]))], format="csr"), np.append(y, -1)
    tracemalloc.start()
    model = method().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[0] * X.shape[1] / 15
    assert (model.transduction_[:-1] == truth).mean() > 0.55
    assert model.transduction_[-1] == -1
    assert np.isfinite(model.label_distributions_).all()


@every_method
def test_empty_and_null_text_is_kept_without_a_label(method):
    words = np.array([["red", "pink", "rose", "ruby"], ["blue", "navy", "cyan", "teal"]])
    truth = np.arange(60) % 2
    texts = [" ".join(row) for row in words[truth[:, None], np.random.default_rng(0).integers(4, size=(60, 5))]]
    result = sslspark.label(pa.table({"text": [*texts, "", None], "label": [0, 1] * 3 + [None] * 56}), method())
    assert result["label_source"].to_pylist()[-2:] == ["none", "none"]
    assert result["confidence"].to_pylist()[-2:] == [0, 0]
    assert (result["prediction"][:60].to_numpy() == truth).mean() > 0.9


@every_method_but(NaiveBayesEM="scaled columns are not counts, and are refused")
def test_a_huge_column_and_a_constant_one_change_nothing(method):
    X, _, y = blobs_for(method, 150, n_features=3, gap=4)
    plain = pa.table({"label": pa.array(y, mask=y < 0), **dict(zip("abc", X.T, strict=True))})
    odd = plain.set_column(1, "a", [X[:, 0] * 1e6]).append_column("d", [np.ones(150)])
    first, second = (sslspark.label(table, method())["prediction"].to_numpy() for table in (plain, odd))
    assert (first == second).mean() > 0.99


@every_method
def test_a_value_that_is_not_finite_is_refused_with_its_row(method):
    X, _, y = blobs_for(method, 30)
    X[7, 1] = np.inf
    with pytest.raises(InputError, match=r"'features'.*id 7"):
        sslspark.label(as_table(X, y), method())
    with pytest.raises(ValueError, match="infinity"):
        method().fit(X, y)


@every_method
def test_empty_blocks_change_nothing(open_engine, method):
    X, truth, y = blobs_for(method, gap=8)
    rows, starts = Rows(np.arange(300), X, y.astype(np.int32)), np.array([0, 0, 100, 100, 300, 300])
    blocks = open_engine("local").scatter([rows[starts[index] : starts[index + 1]] for index in range(5)])
    supervision = Supervision(np.arange(3), blocks.map(lambda part: part.y), np.full(3, 3))
    corpus = Corpus(blocks=blocks, starts=starts, n_features=5, supervision=supervision)
    assert (Scores.stack(solve(method(), corpus).scores.collect()).winners()[0] == truth).mean() > 0.98


@every_method
def test_hundreds_of_classes_keep_a_few_scores_a_row(method):
    X, truth, y = blobs_for(method, 600, n_classes=200, n_features=16, gap=6, per_class=1)
    model = method().fit(X, y)
    assert model.scores_.values.shape[1] <= 32
    assert (model.transduction_ == truth).mean() > 0.7
