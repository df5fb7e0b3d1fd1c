"""`sslspark.suggest` and `sslspark suggest`."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from sslspark import InputError, LabelSpreading, label, suggest
from sslspark.quality.pool import Candidates
from sslspark.quality.suggestion import cover_greedily, most_useful
from sslspark.scores import Scores
from tests.runs import run
from tests.support import SPARK, as_table, blobs, corpus_on, digits


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_sheet(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_sheet(name, rows):
    with open(name, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def test_the_lazy_search_equals_trying_every_row():
    rng = np.random.default_rng(0)
    similarities, weights, covered = sp.random(60, 80, 0.3, "csr", random_state=0), rng.random(80), rng.random(80) / 2
    expected, best = [], covered
    for _ in range(10):
        outcomes = np.maximum(similarities.toarray(), best)
        expected.append((outcomes @ weights).argmax())
        best = outcomes[expected[-1]]
    assert cover_greedily(similarities, weights, covered, 10) == expected


def test_a_pools_weights_add_up_to_the_corpuss_doubt(open_engine):
    X, _, y = blobs(6000)
    corpus, sure = corpus_on(open_engine("local", 3), X, y), np.where(np.arange(6000) % 10, 0.99, 0.5)
    scores = corpus.blocks.map(lambda rows: Scores.of(np.column_stack([sure, 1 - sure])[rows.numbers]))
    pool = Candidates.draw(corpus, 1000, scores)
    assert len(pool.numbers) == 1000
    assert set(np.flatnonzero((sure == 0.5) & (y < 0))) <= set(pool.numbers)
    assert pool.weights.sum() == pytest.approx(np.maximum((2 - 2 * sure) ** 2, 0.01)[y < 0].sum(), rel=0.02)


def test_without_labels_every_cluster_gets_a_row():
    X, truth, _ = blobs(600, n_classes=12, n_features=12, gap=10)
    assert sorted(truth[suggest(X, budget=12)]) == list(range(12))


@pytest.mark.parametrize("known", [[0], [0, 1]])
def test_clusters_without_a_label_come_first(known):
    X, truth, y = blobs(n_classes=4, gap=10)
    rows = suggest(X, np.where(np.isin(y, known), y, -1), 4 - len(known))
    assert {*truth[rows], *known} == {0, 1, 2, 3}


def test_suggested_digits_beat_random_ones():
    X, truth, _ = digits()

    def accuracy(rows):
        y = np.where(np.isin(np.arange(len(X)), rows), truth, -1)
        return (LabelSpreading().fit(X, y).transduction_ == truth)[y < 0].mean()

    y = np.full(len(X), -1)
    for _ in range(2):
        rows = suggest(X, y, 15, method="spreading")
        assert len(set(rows)) == 15
        assert (y[rows] == -1).all()
        y[rows] = truth[rows]
    doubled = [accuracy(np.random.default_rng(seed).choice(len(X), 60, replace=False)) for seed in range(3)]
    assert accuracy(np.flatnonzero(y >= 0)) > np.mean(doubled)


def test_copies_are_asked_about_once_and_empty_rows_never():
    X = blobs(100)[0]
    rows = suggest(sp.csr_matrix(np.vstack([X, np.tile(X[0], (1000, 1)), np.zeros((50, 5))])), budget=30)
    assert rows.max() < 1100
    assert ((rows == 0) | (rows >= 100)).sum() == 1


@pytest.mark.parametrize("n_unlabeled", [0, 1, 5])
def test_a_budget_beyond_the_unlabeled_rows_gives_them_all(n_unlabeled):
    X, truth, _ = blobs(30)
    names = np.array(["a", "b", "c"], object)[truth]
    names[:n_unlabeled] = None
    with pytest.warns(UserWarning, match=f"only {n_unlabeled} unlabeled"):
        assert sorted(suggest(X, names, 10)) == list(range(n_unlabeled))


@pytest.mark.parametrize("budget", [0, 2.5, 10**6])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(InputError, match="budget"):
        suggest(np.eye(3), budget=budget)


@pytest.mark.parametrize("kind", ["local", SPARK])
def test_the_rows_do_not_depend_on_blocks_or_engine(kind, open_engine):
    X, _, y = blobs()
    expected = most_useful(corpus_on(open_engine("local", 1), X, y), 10)
    assert most_useful(corpus_on(open_engine(kind, 3), X, y), 10).tolist() == expected.tolist()


def test_each_community_of_a_given_graph_gets_a_row(open_engine):
    graph = sp.block_diag([np.ones((20, 20))] * 4, "csr") + sp.eye(80, k=1)
    corpus = corpus_on(open_engine("local", 3), None, np.full(80, -1), graph)
    assert sorted(most_useful(corpus, 4) // 20) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("engine", "key"), [("local", "id"), ("local", "row"), pytest.param("spark", "id", marks=SPARK.marks)]
)
def test_sheets_carry_the_labels_from_round_to_round(engine, key, request):
    if engine == "spark":
        request.getfixturevalue("spark")
    X, truth, _ = blobs(90, gap=10)
    names = np.array(["007", "=cat", "dog"])[truth]
    table = pa.table({"id": [f"{row:04}" for row in range(1, 91)], "features": list(X), "text": ["=1+1"] * 90})
    pq.write_table(table if key == "id" else table.drop_columns("id"), "in.parquet")
    flags = f"--engine {engine} --method spreading"
    for done, sheet in enumerate(["first.csv", "second.csv"]):
        assert run(f"suggest in.parquet --budget 3 --output {sheet} {flags}" + " --labels first.csv" * done) == 0
        rows = read_sheet(sheet)
        assert list(rows[0]) == [key, "label", "text", "note", "picked"]
        assert [bool(row["label"]) for row in rows] == [False] * 3 + [True] * 3 * done
        assert {row["text"] for row in rows} == {"'=1+1"}
        save_sheet(sheet, [row | {"label": row["label"] or names[int(row[key].lstrip("'")) - 1]} for row in rows])
    assert run("label in.parquet --labels second.csv --output out.parquet") == 0
    result = pq.read_table("out.parquet")
    assert result["prediction"].to_pylist() == names.tolist()
    assert result["label_source"].to_pylist().count("given") == 6


def test_a_wrong_label_is_listed_and_can_be_corrected(capsys):
    X, truth, y = blobs(gap=10, per_class=12)
    wrong = np.flatnonzero(y == 0)[0]
    y[wrong] = 2
    pq.write_table(as_table(X, y), "in.parquet")
    assert run("suggest in.parquet --budget 2 --output sheet.csv") == 0
    assert f"{wrong}: labelled 2, but looks like 0" in capsys.readouterr().out
    rows = read_sheet("sheet.csv")
    assert [row["id"] for row in rows if row["note"]] == [str(wrong)]
    save_sheet("sheet.csv", [row | {"label": truth[int(row["id"])]} for row in rows])
    assert run("label in.parquet --labels sheet.csv --output out.parquet") == 0
    assert pq.read_table("out.parquet")["prediction"][wrong].as_py() == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output done.csv", "already exists"),
        ("--output done.csv --labels done.csv --overwrite", "would replace"),
        ("--output sheet.xls", "name a local"),
        ("--output sheet.csv --show-cols label", "its own column"),
        ("--output sheet.csv --label-col lable", "no column 'lable'"),
    ],
)
def test_a_bad_request_writes_nothing(flags, message, capsys):
    X, _, y = blobs(30)
    pq.write_table(as_table(X, y), "in.parquet")
    Path("done.csv").write_text("hours of work")
    assert run(f"suggest in.parquet {flags}") == 2
    assert message in capsys.readouterr().err
    assert {path.name for path in Path().iterdir()} == {"in.parquet", "done.csv"}
    assert Path("done.csv").read_text() == "hours of work"


def test_a_spark_frames_rows_are_never_matched_by_place(spark):
    frame = spark.createDataFrame([(0.0, 0), (1.0, None), (2.0, 1)], "x double, label int")
    with pytest.raises(InputError, match="`id_col`"):
        label(frame, labels=pa.table({"row": [1], "label": [0]}))
