"""Votes as evidence: what is learned about each source, and what it may and may not change."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sslspark
from sslspark import AutoLabeler, InputError
from sslspark.features.maps import rbf_kernel
from sslspark.methods.weak.sample import JITTER, LINEAR_PART, RIDGE, WeakSample
from tests.support import as_table, blobs, digits, hide
from tests.weak.tickets import guesses


def voted(X, y, **votes):
    return as_table(X, y, **{name: pa.array(column, mask=column < 0) for name, column in votes.items()})


def test_guesses_raise_the_accuracy_and_are_overruled():
    X, truth, _ = digits()
    y, guessed = hide(truth, 1), guesses(truth, 0.75, 0.3)
    alone, weighed = AutoLabeler().fit(X, y), AutoLabeler().fit(X, y, votes=guessed)
    assert (weighed.transduction_ == truth).mean() > max(0.95, (alone.transduction_ == truth).mean() + 0.03)
    wrong = (guessed >= 0) & (guessed != truth)
    assert (weighed.transduction_ == truth)[wrong].mean() > 0.85
    assert (weighed.predict(X) == truth).mean() > 0.95


def test_no_number_of_votes_overrules_a_trusted_label():
    X, truth, y = blobs()
    row = np.flatnonzero(y == 0)[0]
    y[row] = 1
    fitted = AutoLabeler().fit(X, y, votes=np.column_stack([truth] * 5))
    assert (fitted.transduction_[row], fitted.confidence_[row]) == (1, 1)


def test_pure_noise_changes_no_label():
    X, truth, y = digits()
    noisy = AutoLabeler().fit(X, y, votes=guesses(truth, 0.1, 0.5))
    assert (noisy.transduction_ == AutoLabeler().fit(X, y).transduction_).all()
    assert [source["used"] for source in noisy.sources_] == [False]


def test_annotators_are_weighed_where_the_features_say_nothing():
    """Against the rule that knows each one's true accuracy, and against their majority."""
    rng, rates = np.random.default_rng(0), np.array([0.95, 0.55, 0.5, 0.5, 0.45])
    truth = rng.integers(3, size=3000)
    votes = np.column_stack([guesses(truth, rate, 1, seed) for seed, rate in enumerate(rates, 1)])
    fitted, marks = AutoLabeler().fit(rng.normal(size=(3000, 4)), votes=votes), votes[:, :, None] == np.arange(3)
    best = ((marks * np.log(2 * rates / (1 - rates))[:, None]).sum(axis=1).argmax(axis=1) == truth).mean()
    majority = (marks.sum(axis=1).argmax(axis=1) == truth).mean()
    assert (fitted.transduction_ == truth).mean() > max(best - 0.03, majority + 0.05)
    assert np.argmax([source["reliability"] for source in fitted.sources_]) == 0


def test_a_lone_source_is_followed_where_the_features_say_nothing():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=1500)
    fitted = AutoLabeler().fit(rng.normal(size=(1500, 4)), votes=(votes := guesses(truth, 0.9, 1, 1)))
    assert (fitted.transduction_ == votes).mean() > 0.97


def test_reliability_is_by_class_and_the_counts_are_exact():
    X, truth, y = blobs(900, per_class=10)
    # Its votes for class 0 are all right, and half of those for class 1 are on rows of class 2.
    first = np.where(
        (truth == 2) & (np.arange(900) % 2 == 0), 1, np.where(truth == 1, np.arange(900) % 2 * 2 - 1, truth)
    )
    second = guesses(truth, 0.9, 0.5)
    run = sslspark.fit(voted(X, y, first=first, second=second), weak_cols=["first", "second"])
    figures = run.sources.to_pandas().set_index(["source", "label"])
    assert figures.reliability["first"].tolist() == pytest.approx([1, 0.5, 1], abs=0.08)
    whole, cast = run.summary["sources"][0], first >= 0
    assert (whole["votes"], whole["checked"]) == (cast.sum(), (cast & (y >= 0)).sum())
    assert whole["right"] == (cast & (first == y)).sum() and whole["coverage"] == pytest.approx(cast.mean())
    assert whole["conflicts"] == pytest.approx(((second >= 0) & (first != second))[cast].mean())


def test_copies_of_a_source_count_once():
    X, truth, _ = blobs(600, gap=2)
    good, bad = guesses(truth, 0.9, 0.7, 1), guesses(truth, 0.5, 0.7, 2)
    once, often = (AutoLabeler().fit(X, votes=np.column_stack([good, *[bad] * count])) for count in (1, 6))
    assert (once.transduction_ == often.transduction_).mean() > 0.95


def test_only_trusted_labels_are_validated_on():
    """The source renames the classes, and agrees with itself perfectly."""
    X, truth, _ = blobs(900, gap=2.5)
    y = np.where(np.random.default_rng(0).random(900) < 0.1, truth, -1)
    run = sslspark.fit(voted(X, y, source=(truth + 1) % 3), weak_cols="source")
    real = (run.table["prediction"].to_numpy() == truth)[y < 0].mean()
    assert run.interval[0] <= real <= run.interval[1] and run.summary["estimated_accuracy"]["rows"] == (y >= 0).sum()
    assert real > 0.8


def test_without_trusted_labels_there_is_no_estimate():
    X, truth, _ = blobs()
    run = sslspark.fit(voted(X, truth, guess=guesses(truth, 0.8, 0.5)).drop_columns("label"), weak_cols="guess")
    assert run.accuracy is None and run.summary["counts"]["given"] == 0
    assert (
        "100 rows checked with `sslspark.audit_sample` would give the accuracy to within 10"
        in run.summary["no_estimate"]
    )
    assert "no estimate" in repr(run) and "Sources" in run.report().html


def test_the_regression_leaves_a_row_out_exactly(monkeypatch):
    samples, draw = [], WeakSample.draw
    monkeypatch.setattr(WeakSample, "draw", lambda *given: samples.append(draw(*given)) or samples[-1])
    X, truth, y = blobs(60)
    AutoLabeler().fit(X, y, votes=guesses(truth, 0.8, 0.5))
    (points, features, *_), regression, weights = samples[0].inputs, samples[0].regression, samples[0].weights
    targets = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    fitted, model = regression.fit(targets)
    kernel = rbf_kernel(points.astype(float), regression.landmarks, regression.gamma)
    design, penalty = np.column_stack([kernel, LINEAR_PART * features, np.ones(60)]), RIDGE * np.eye(66)
    penalty[:60, :60] = RIDGE * rbf_kernel(*[regression.landmarks] * 2, regression.gamma) + JITTER * np.eye(60)
    for row in range(0, 60, 7):
        others = design * weights * (np.arange(60) != row)[:, None]
        expected = design[row] @ np.linalg.solve(others.T @ design + penalty, others.T @ targets)
        np.testing.assert_allclose(regression.left_out(fitted, targets)[row], expected, atol=2e-3)
    np.testing.assert_allclose(model.values(samples[0].inputs), fitted, atol=2e-3)


def test_scarce_votes_in_a_large_corpus_are_all_learned_from(monkeypatch):
    monkeypatch.setattr("sslspark.methods.weak.sample.MOST_ROWS", 300)
    monkeypatch.setattr("sslspark.methods.weak.sample.FEWEST_ROWS", 300)
    X, truth, _ = blobs(30_000)
    fitted = AutoLabeler().fit(X, votes=np.where(np.arange(30_000) < 15, truth, -1))
    assert (fitted.transduction_ == truth).mean() > 0.97


def test_a_language_models_untidy_answers():
    X, truth, _ = blobs()
    answers = np.array(["Billing", "Tech", "Sales"], object)[truth]
    answers[:8] = ["billing.", " TECH ", "N/A", "I cannot tell from this text", "", None, "Biling", "-1"]
    frame = pd.DataFrame({"features": list(X), "gpt": answers})
    with pytest.warns(UserWarning, match="3 vote.s. in `weak_cols` name no class"):
        result = sslspark.label(frame, weak_cols="gpt")
    assert (result["prediction"] == np.array(["Billing", "Tech", "Sales"])[truth]).mean() > 0.99


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weak_cols": "missing"}, "no column 'missing'"),
        ({"weak_cols": "label"}, "also be the labels"),
        ({"weak_cols": "score"}, "measurements"),
        ({"weak_cols": "lists"}, "not single labels"),
        ({"weak_cols": "guess", "label_col": "lable"}, "no column 'lable'"),
        ({"weak_cols": "guess", "method": "spreading"}, "only the default method"),
        ({"weak_cols": "words", "classes": [0, 1, 2]}, "no vote in `weak_cols` names a class"),
        ({"weak_cols": "words"}, "the labels are int64, which the class 'a' is not"),
        ({"rules": {0: "a"}}, "no column 'text'"),
        ({"max_other": 0.1}, "name their label with `other`"),
    ],
)
def test_refusals(keywords, message):
    X, truth, y = blobs()
    table = as_table(X, y, guess=truth, score=X[:, 0], lists=list(X), words=["a"] * len(y))
    with pytest.raises(InputError, match=message):
        sslspark.fit(table, **keywords)


def test_stated_shares_are_imposed():
    X, truth, _ = blobs(900, gap=1.5)
    fitted = AutoLabeler(class_shares={0: 6, 1: 2, 2: 2}).fit(X, votes=guesses(truth, 0.8, 0.2))
    assert (fitted.transduction_ == 0).mean() == pytest.approx(0.6, abs=0.05)


def test_a_doubted_label_stays_its_rows_but_pulls_no_other(monkeypatch):
    X, _, y = blobs(1500, gap=5, per_class=30)
    wrong = np.flatnonzero(y == 0)[:4]
    y[wrong] = 1
    around = np.concatenate([np.argsort(np.linalg.norm(X - X[row], axis=1))[1:6] for row in wrong])
    around = around[y[around] < 0]
    doubting = AutoLabeler().fit(X, y)
    monkeypatch.setattr("sslspark.methods.auto.fitting.FEWEST_UNDOUBTED", 1000)
    believing = AutoLabeler().fit(X, y)
    assert doubting.n_doubted_ >= 2 and (doubting.transduction_[wrong] == 1).all()
    pulls = [fit.label_distributions_[around, 1].mean() for fit in (doubting, believing)]
    assert pulls[0] < pulls[1] / 2
    assert doubting.held_out_.accuracy == believing.held_out_.accuracy  # the doubted ones still count as misses


def test_true_and_one_are_the_same_vote():
    X, truth, y = blobs(n_classes=2)
    table = pa.table({"features": list(X), "label": pa.array(y == 1, mask=y < 0), "u": truth, "v": truth == 1})
    run = sslspark.fit(table, weak_cols="u,v")
    assert run.model.classes_.tolist() == [False, True] and run.summary["counts"]["inferred"] == (y < 0).sum()
    with pytest.raises(InputError, match="are one class"):
        sslspark.fit(as_table(X, y, v=np.array(["00", "01"])[truth]), weak_cols="v")


@pytest.mark.parametrize("n_rows", [6, 30, 600])
def test_good_annotators_are_not_overruled_by_weak_features(n_rows):
    X, truth, _ = blobs(n_rows, n_classes=2, n_features=50, gap=1, per_class=1)
    votes = pd.DataFrame({seed: guesses(truth, 0.97, 1, seed) for seed in range(3)}).astype("Int64").replace(-1, None)
    assert (AutoLabeler().fit(X, votes=votes.to_numpy()).transduction_ == truth).mean() > 0.96
