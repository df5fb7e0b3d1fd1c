"""Labels as people really come by them: the estimate is true or absent, and no stray label takes over."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from scipy.stats import binomtest
from sklearn.svm import LinearSVC

import sslspark
from sslspark import AutoLabeler, LabelledKFold, suggest
from sslspark.methods.auto import sample
from sslspark.scores import Scores
from sslspark.validation.held_out import HeldOut, misses_by_wrong_labels
from sslspark.validation.random_rows import labelled_at_random, next_at_random
from tests.runs import run
from tests.support import CONNECT, SPARK, as_table, blobs, corpus_on, hide, learn_on


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def keep(truth, rows):
    return np.where(np.isin(np.arange(len(truth)), rows), truth, -1)


def accuracy(model, truth, y):
    return (model.transduction_ == truth)[y < 0].mean()


def overlapping(n_rows=3000, seed=0):
    """About three rows in four can be got right."""
    X, truth, _ = blobs(n_rows, 4, n_features=10, gap=1.8, seed=seed)
    return X, truth


def articles(n_rows, n_classes=4, seed=0):
    """Texts of twelve words by Zipf's law, of which a quarter come from their class's own order of the words."""
    rng, truth = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    ranks = rng.choice(3000, (n_rows, 12), p=(odds := 1 / np.arange(3, 3003)) / odds.sum())
    words = np.where(rng.random(ranks.shape) < 0.25, (ranks + 100 * (1 + truth[:, None])) % 3000, ranks)
    return [" ".join("".join(chr(97 + int(digit)) for digit in str(word)) for word in row) for row in words], truth


def summary_of(table, flags=""):
    pq.write_table(table, "in.parquet")
    assert run(f"label in.parquet --output=out.parquet --summary=run.json --overwrite {flags}") == 0
    return json.loads(Path("run.json").read_text()), pq.read_table("out.parquet")


def text_table(texts, y):
    return pa.table({"text": texts, "label": pa.array(y, mask=y < 0)})


@pytest.mark.parametrize("method", ["auto", "spreading", "poisson"])
def test_one_stray_label_claims_next_to_nothing(method):
    texts, truth = articles(3000)
    y, right = keep(truth, np.arange(800)), []
    for labels in (y, np.where(np.arange(3000) == 5, 9, y)):
        predicted = sslspark.label(text_table(texts, labels), method)["prediction"].to_numpy()[800:]
        right.append((predicted == truth[800:]).mean())
    assert (predicted == 9).sum() < 15 and abs(right[1] - right[0]) < 0.01


def test_with_many_labels_no_class_takes_over_and_all_are_used(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ANCHORS", 300)
    monkeypatch.setattr("sslspark.methods.auto.training.MOST_LANDMARKS", 300)
    rng, truth = np.random.default_rng(0), np.append(np.full(5, 20), np.arange(5995) % 20)
    words = np.hstack([truth[:, None] * 150 + rng.integers(150, size=(6000, 1)), rng.integers(3150, size=(6000, 3))])
    X = sp.csr_matrix((np.full(words.size, 0.5), words.ravel(), np.arange(6001) * 4), (6000, 3150))
    y = keep(truth, np.arange(5000))
    model = AutoLabeler().fit(X, y)
    assert (model.transduction_[5000:] == 20).sum() <= 5
    assert accuracy(model, truth, y) > LinearSVC().fit(X[:5000], y[:5000]).score(X[5000:], truth[5000:]) - 0.02
    low, high = model.held_out_.interval()
    assert low < accuracy(model, truth, y) < high


def test_a_sample_of_the_labels_keeps_the_rarest_class(open_engine):
    y = np.append(np.full(3, 2), np.arange(5000) % 2)
    rows = corpus_on(open_engine("local", 3), np.zeros((5003, 1)), y).sample(0, 100)
    assert (rows.y == 2).sum() == 3 and len(rows) < 150


@pytest.mark.parametrize("wrong", [0, 0.1])
@pytest.mark.long
def test_the_interval_holds_for_random_labels_even_if_some_are_wrong(wrong):
    held = []
    for seed in range(8):
        X, truth, _ = blobs(1500, 4, n_features=10, gap=2.5, seed=seed)
        y, slips = keep(truth, np.arange(400)), np.arange(int(400 * wrong))
        y[slips] = (y[slips] + np.random.default_rng(seed).integers(1, 4, len(slips))) % 4
        model = AutoLabeler().fit(X, y)
        low, high = model.held_out_.interval()
        held.append(low <= accuracy(model, truth, y) <= high < low + 0.25)
    assert sum(held) >= 7


@pytest.mark.parametrize("wrong", [0, 0.15])
def test_confident_misses_count_the_wrong_labels(wrong):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(4, 0.15), 20_000)
    truth = (rng.random((20_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    y = np.where(rng.random(20_000) < wrong, (truth + rng.integers(1, 4, 20_000)) % 4, truth)
    hidden_hits = (probabilities.argmax(axis=1) == truth) & (y != truth)
    assert misses_by_wrong_labels(Scores.of(probabilities), y).mean() == pytest.approx(hidden_hits.mean(), abs=0.015)


def test_the_interval_is_clopper_and_pearsons_widened_by_skipped_rows():
    y, everyone = np.append(np.zeros(32, int), np.ones(8, int)), np.ones(40, bool)
    scores = Scores.of(np.tile([0.8, 0.2], (40, 1)))
    assert HeldOut(np.arange(40), y, scores, everyone).interval() == pytest.approx(binomtest(32, 40).proportion_ci())
    low = HeldOut(np.arange(40), y, scores, everyone, n_skipped=5).interval()[0]
    assert low == pytest.approx(binomtest(32, 45).proportion_ci().low)


@pytest.mark.parametrize("flags", ["", "--method=spreading --report=report.html"])
@pytest.mark.long
def test_labels_from_keywords_get_no_estimate(flags, capsys):
    texts, truth = articles(3000)
    keywords = ["baa", "caa", "daa", "eaa"]  # each class's own commonest word
    votes = np.array([[word in text.split() for word in keywords] for text in texts])
    record, output = summary_of(text_table(texts, np.where(votes.sum(axis=1) == 1, votes.argmax(axis=1), -1)), flags)
    assert record["estimated_accuracy"] is None and "no sample of the corpus" in record["no_estimate"]
    assert "% right" not in capsys.readouterr().out
    confident = (output["confidence"].to_numpy() > 0.9) & (votes.sum(axis=1) != 1)
    assert flags or (output["prediction"].to_numpy() == truth)[confident].sum() >= 0.85 * confident.sum()


def test_a_rule_that_cuts_across_the_clusters_gives_few_confident_mistakes():
    X, truth, _ = blobs(3000, 2, n_features=12, gap=3)
    votes = np.select([X[:, 5] + X[:, 0] / 8 > 1.8, X[:, 6] + X[:, 1] / 8 > 1.8], [0, 1], -1)
    model = AutoLabeler().fit(X, votes)
    assert (votes == truth)[votes >= 0].mean() < 0.85
    assert ((model.confidence_ > 0.9) & (model.transduction_ != truth))[votes < 0].mean() < 0.03


@pytest.mark.parametrize("hardest", [False, True])
def test_the_clearest_or_the_hardest_rows_get_no_estimate(hardest):
    X, truth = overlapping()
    margins = np.diff(np.sort(X[:, :4], axis=1)[:, -2:]).ravel()
    y = keep(truth, np.argsort(margins if hardest else -margins)[:200])
    model = AutoLabeler().fit(X, y)
    assert np.isnan(model.held_out_.accuracy) and "no sample of the corpus" in model.held_out_.reason
    confident = (model.confidence_ > 0.9) & (y < 0)
    assert (model.transduction_ == truth)[confident].sum() >= 0.85 * confident.sum()


def test_near_copies_share_a_fold():
    texts, truth = articles(2000)
    y = keep(truth, np.arange(200))
    replies = [f"Re: {text}" for text in texts[:200]]
    (plain, before), (copied, after) = (
        summary_of(table) for table in (text_table(texts, y), text_table(texts + replies, np.append(y, y[:200])))
    )
    low, high = copied["estimated_accuracy"]["interval"]
    assert low < (after["prediction"].to_numpy()[200:2000] == truth[200:]).mean() < high
    assert copied["estimated_accuracy"]["rows"] == pytest.approx(plain["estimated_accuracy"]["rows"], abs=10)
    confidence = [table["confidence"].to_numpy()[200:2000].mean() for table in (before, after)]
    assert confidence[1] == pytest.approx(confidence[0], abs=0.08)


def test_the_splitter_keeps_near_copies_together():
    X, truth = overlapping(600)
    copies = X[:40] + np.random.default_rng(1).normal(scale=0.05, size=(40, 10))
    y = np.append(keep(truth, np.arange(40)), truth[:40])
    for _, test in LabelledKFold().split(np.vstack([X, copies]), y):
        assert set(test[test < 600]) == set(test[test >= 600] - 600)


@pytest.mark.long
def test_equal_labels_for_a_rare_class_give_its_true_share():
    confident, shares = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth = (rng.random(8000) < 0.025).astype(int)
        X, y = rng.normal(size=(8000, 8)) + 3.5 * truth[:, None] * np.eye(8)[0], hide(truth, 50, seed)
        model = AutoLabeler().fit(X, y)
        confident += [*truth[(y < 0) & (model.transduction_ == 1) & (model.confidence_ > 0.9)]]
        shares.append(model.label_distributions_[y < 0, 1].mean())
        assert "other shares" in model.held_out_.reason
        np.testing.assert_allclose(model.predict_proba(X)[y < 0, 1].mean(), shares[-1], atol=0.01)
    assert len(confident) > 40 and np.mean(confident) > 0.75
    assert np.median(shares) == pytest.approx(0.02, abs=0.012)


@pytest.mark.parametrize("method", ["auto", "spreading"])
def test_suggested_rows_give_an_estimate_from_the_random_ones_among_them(method):
    X, truth = overlapping()
    rows = np.empty(0, int)
    for _ in range(2):
        rows = np.append(rows, suggest(X, keep(truth, rows), 100, method="spreading"))
    table = as_table(X, keep(truth, rows)).set_column(0, "id", [np.arange(3000)[::-1]])
    record, output = summary_of(table, f"--method={method}" + " --report=report.html" * (method != "auto"))
    estimate = record["estimated_accuracy"]
    assert len(set(rows)) == 200 and 50 <= estimate["rows"] <= 55
    assert estimate["interval"][0] < np.delete(output["prediction"].to_numpy() == truth, rows).mean()
    assert estimate["interval"][1] > np.delete(output["prediction"].to_numpy() == truth, rows).mean()


def test_a_sheet_marks_its_random_rows_and_they_are_known_again_in_any_order():
    X, truth = overlapping(1000)
    table = pa.table({"id": [f"t{row}" for row in range(1000)], "features": list(X)})
    pq.write_table(table, "corpus.parquet")
    assert run("suggest corpus.parquet --budget=80 --output=sheet.parquet") == 0
    sheet = pq.read_table("sheet.parquet").to_pylist()
    random = [row["id"] for row in sheet if row["picked"] == "at random"]
    labels = [{"id": row["id"], "label": truth[int(row["id"][1:])]} for row in sheet if row["id"] != random[3]]
    pyarrow.csv.write_csv(pa.Table.from_pylist(labels), "labels.csv")
    record, _ = summary_of(table.take(np.arange(1000)[::-1]), "--labels=labels.csv")
    assert len(random) == 20 and record["estimated_accuracy"]["rows"] == 19


def test_random_rows_begin_once_the_labels_can_give_an_estimate(open_engine):
    X, truth = overlapping(1000)
    rows, counts = np.empty(0, int), []
    for _ in range(3):
        rows = np.append(rows, suggest(X, keep(truth, rows), 24, method="spreading"))
        counts.append(len(labelled_at_random(corpus_on(open_engine("local"), X, keep(truth, rows))).numbers))
    assert counts == pytest.approx([0, 12, 18], abs=1)


@pytest.mark.parametrize("kind", ["local", SPARK, CONNECT])
def test_every_engine_knows_the_same_random_rows(kind, open_engine):
    X, truth = overlapping(600)
    first = next_at_random(corpus_on(open_engine("local", 1), X, keep(truth, [0])), 30)
    y = keep(truth, [*first, *range(100, 160)])
    assert set(first) <= set(labelled_at_random(corpus_on(open_engine(kind, 3), X, y)).numbers)
    assert len(labelled_at_random(corpus_on(open_engine("local"), X, keep(truth, range(300)))).numbers) == 0


def test_the_labels_alone_are_one_model_in_the_summary_the_report_and_compare(open_engine, capsys):
    X, truth = overlapping(1000)
    y = keep(truth, np.arange(100))
    alone = f"{learn_on(open_engine('local'), AutoLabeler(), X, y)[1]['baseline_held_out'].accuracy:.1%}"
    summary_of(as_table(X, y), "--method=spreading --report=report.html")
    assert f"against {alone} for a model of the labelled rows alone" in Path("report.html").read_text()
    assert run("compare in.parquet --methods=spreading") == 0
    assert ["labels", "alone", alone] in [line.split()[:3] for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize("method", ["auto", "naive-bayes"])
def test_a_text_of_unknown_words_gets_low_confidence(method):
    texts, truth = articles(1500)
    unknown = [" ".join(f"x{row}y{word}z" for word in range(20)) + " baa" for row in range(2)]
    table = text_table([*texts, unknown[0]], np.append(keep(truth, np.arange(400)), -1))
    labelled = sslspark.label(table, method, save_model="model")
    assert labelled["prediction"][-1].as_py() == 0 and labelled["confidence"][-1].as_py() < 0.4
    assert set(labelled["confidence"].to_pylist()[:400]) == {1}
    strange, familiar = sslspark.load("model").predict_proba([unknown[1], "baa bab bac a b"])[:, 0]
    assert strange < 0.4 and familiar > 0.8


def test_a_small_class_with_words_of_its_own_keeps_its_confidence():
    texts, truth = articles(2000)
    rng = np.random.default_rng(0)
    foreign = [" ".join(f"w{word}" for word in rng.integers(150, size=12)) for _ in range(100)]
    y = np.append(keep(truth, np.arange(200)), keep(np.full(100, 4), np.arange(10)))
    labelled = sslspark.label(text_table(texts + foreign, y))
    assert np.median(labelled["confidence"].to_numpy()[2010:]) > 0.9
