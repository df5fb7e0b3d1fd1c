"""Held-out labels: the folds, `sslspark compare`, suspect labels, and scikit-learn's splitter and scorer."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.stats import binomtest
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV

from sslspark import ConstrainedKMeans, InputError, LabelledKFold, LabelSpreading, labelled_scorer
from sslspark.cli import main
from sslspark.decision.model import Fit
from sslspark.diagnostics import Diagnostics
from sslspark.methods.auto.labeler import LabelsAlone
from sslspark.methods.base import Method
from sslspark.quality import validation
from sslspark.quality.assessment import Assessment, cross_validated
from sslspark.quality.estimate import Gain
from sslspark.quality.suspects import find_suspects
from sslspark.quality.validation import open_trial
from sslspark.scores import Scores
from tests.support import SPARK, as_table, blobs, corpus_on, digits, hide


def held_out_for(method, corpus):
    return cross_validated(Assessment.of(Diagnostics(), []), method, corpus, baseline=False).held_out


@dataclass(kw_only=True, eq=False, repr=False)
class NearestLabel(Method):
    """Perfect on any row whose label, or whose duplicate's, it can see."""

    def _learn(self, corpus):
        given, eye = corpus.sample(0), np.eye(corpus.n_classes)
        return Fit(corpus.blocks.map(lambda rows: Scores.of(eye[given.y[cdist(rows.X, given.X).argmin(1)]])), None)


def test_neither_a_label_nor_its_duplicate_leaks_into_its_fold(open_engine):
    rng = np.random.default_rng(0)
    X, noise = np.tile(rng.normal(size=(150, 4)), (2, 1)), np.tile(rng.integers(3, size=150), 2)
    held_out = held_out_for(NearestLabel(), corpus_on(open_engine("local", 3), X, noise))
    assert np.array_equal(held_out.y, noise) and held_out.accuracy < 0.45


@pytest.mark.parametrize(
    ("kind", "whole"), [("local", False), ("local", True), pytest.param("spark", True, marks=SPARK.marks)]
)
@pytest.mark.long
def test_a_fold_for_each_label_is_leave_one_out(kind, whole, open_engine, monkeypatch):
    monkeypatch.setattr(validation, "SAMPLE_ROWS", 20)
    X, _, y = blobs(200, n_classes=2, gap=0.5, per_class=2)
    numbers = np.flatnonzero(y >= 0)
    distances = cdist(X[numbers], X[numbers]) + np.diag(np.full(4, np.inf))
    method = LabelsAlone() if kind == "spark" else NearestLabel()
    with open_trial(corpus_on(open_engine(kind, 3), X, y), 4, whole) as trial:
        assert trial.corpus.n_rows == 200 if whole else trial.corpus.n_rows < 50
        held_out = trial.held_out(method)
    assert np.array_equal(held_out.numbers, numbers)
    if kind == "spark":
        refits = [LabelsAlone().fit(X, np.where(np.arange(200) == row, -1, y)) for row in numbers]
        expected = [fit.label_distributions_[row] for fit, row in zip(refits, numbers, strict=True)]
        assert held_out.scores.distributions(2) == pytest.approx(np.array(expected), abs=1e-4)
    else:
        assert np.array_equal(held_out.scores.winners()[0], y[numbers][distances.argmin(1)])


def test_a_class_with_one_label_is_learned_from_and_counts_as_a_miss(open_engine):
    X, truth, y = blobs(per_class=4)
    y[np.flatnonzero(y == 2)[1:]] = -1
    held_out = held_out_for(LabelSpreading(), corpus_on(open_engine("local"), X, y))
    assert sorted(held_out.y) == [0] * 4 + [1] * 4 + [2] and held_out.accuracy == 8 / 9
    assert held_out_for(LabelSpreading(), corpus_on(open_engine("local"), X, hide(truth, 1))) is None


def test_wrong_labels_are_the_suspects(open_engine):
    X, truth, _ = digits()
    y = hide(truth, 15)
    spoilt = np.flatnonzero(y >= 0)[::15]
    y[spoilt] = (y[spoilt] + 3) % 10
    suspects = find_suspects(held_out_for(LabelSpreading(), corpus_on(open_engine("local"), X, y)))
    caught = np.isin(suspects.numbers, spoilt)
    assert caught.sum() >= 6 and caught.mean() >= 0.75
    assert (suspects.likely == truth[suspects.numbers])[caught].mean() > 0.8


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (5, 0), (3, 12), (20, 11)])
def test_a_gain_is_clear_when_the_sign_test_says_so(wins, losses):
    assert Gain(0.5, 0.5, wins, losses).is_clear == (binomtest(wins, wins + losses).pvalue <= 0.05)


def test_compare_shows_the_graph_winning_on_rings(tmp_path, capsys):
    angles, truth = np.random.default_rng(0).uniform(0, 2 * np.pi, 4000), np.arange(4000) % 2
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + 0.08 * truth[:, None])
    pq.write_table(as_table(X, hide(truth, 20, seed=1)), tmp_path / "in.parquet")
    assert main(["compare", str(tmp_path / "in.parquet"), "--methods", "spreading"]) == 0
    heading, _, baseline, spreading, best, _ = capsys.readouterr().out.splitlines()
    assert heading.startswith("40 of 40 given labels")
    assert float(baseline.split()[2].rstrip("%")) < 75
    assert spreading.split()[:2] == ["spreading", "100.0%"] and spreading.endswith("points")
    assert best == "best: spreading"


def test_compare_on_a_given_graph_names_the_methods_that_cannot_use_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ids = np.arange(40)
    pq.write_table(pa.table({"id": ids, "label": pa.array(ids % 2, mask=ids >= 10)}), "in.parquet")
    pq.write_table(pa.table({"src": ids[:-2], "dst": ids[2:]}), "edges.parquet")
    assert main(["compare", "in.parquet", "--edges", "edges.parquet", "--methods", "harmonic,anchor-graph"]) == 0
    printed = capsys.readouterr().out
    assert "100.0%" in printed and "anchor-graph not run" in printed and "labels alone" not in printed


@pytest.mark.parametrize(
    ("options", "cause"), [("--methods magic", "no method 'magic'"), ("--folds 1", "--folds"), ("", "two distinct")]
)
def test_compare_refuses_what_it_cannot_do(options, cause, tmp_path, capsys):
    X, _, y = blobs(per_class=1)
    pq.write_table(as_table(X, y), tmp_path / "in.parquet")
    assert main(["compare", str(tmp_path / "in.parquet"), *options.split()]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("form", [np.asarray, sp.coo_matrix, lambda X: [str(row) for row in X]])
def test_the_splitter_tests_each_label_once_and_keeps_duplicates_together(form):
    X, _, y = blobs(per_class=5)
    X, y = np.tile(X, (2, 1)), np.tile(y, 2)
    folds = list(LabelledKFold().split(form(X), y))
    assert np.array_equal(np.sort(np.concatenate([test for _, test in folds])), np.flatnonzero(y >= 0))
    for train, test in folds:
        assert np.array_equal(train, np.setdiff1d(np.arange(600), test))
        assert np.bincount(y[test]).tolist() == [2, 2, 2] and len(set(test % 300)) == 3
    with pytest.raises(InputError, match="there are 15"):
        list(LabelledKFold(16).split(form(X), y))


def test_a_search_scores_the_labelled_rows_alone():
    X, _, y = blobs(gap=2, per_class=5)
    names = np.array(["a", "b", "c", None])[y]
    search = GridSearchCV(LabelSpreading(), {"n_neighbors": [1, 10]}, cv=LabelledKFold(), scoring=labelled_scorer())
    search.fit(X, names)
    by_hand = [
        (LabelSpreading(**search.best_params_).fit(X[train], y[train]).predict(X[test]) == y[test]).mean()
        for train, test in LabelledKFold().split(X, y)
    ]
    assert search.best_score_ == pytest.approx(np.mean(by_hand))
    model, other = LabelSpreading().fit(X, y), hide(np.arange(300) % 3, 9, seed=1)
    expected = f1_score(other[other >= 0], model.predict(X[other >= 0]), average="macro")
    assert labelled_scorer("f1_macro")(model, X, other) == pytest.approx(expected)
    with pytest.raises(InputError, match="no labelled row"):
        labelled_scorer()(model, X, np.full(300, -1))


def test_folds_keep_the_row_numbers_that_constraints_name(open_engine, monkeypatch):
    monkeypatch.setattr("sslspark.quality.validation.SAMPLE_ROWS", 20)
    X, _, y = blobs(90, n_classes=2)
    held_out = held_out_for(ConstrainedKMeans(must_link=[(86, 88)]), corpus_on(open_engine("local"), X, y))
    assert held_out.accuracy == 1
