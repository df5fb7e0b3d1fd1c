"""The default method on a corpus that counts as large, and any method in a hurry."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark import AutoLabeler, InputError, fit, label, predict
from tests.support import SPARK, as_table, blobs, documents, hide, learn_on


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for name in ("methods.auto.labeler.LARGE_ROWS", "methods.auto.labeler.HURRIED_ROWS", "pipeline.HURRIED_ROWS"):
        monkeypatch.setattr(f"sslspark.{name}", 500)
    for name in ("DENSE_ROWS", "SPARSE_ROWS", "HURRIED_ROWS"):
        monkeypatch.setattr(f"sslspark.methods.auto.sample.{name}", 500)
    monkeypatch.setattr("sslspark.graph.coarsening.MOST_GROUPS", 1000)


def mixtures(n_rows=5000, n_classes=4):
    """Each row is mostly one of a few items, and has its class."""
    rng = np.random.default_rng(0)
    items, classes, _ = blobs(n_rows // 25, n_classes, 24, gap=3)
    first, other = rng.integers(len(items), size=(2, n_rows))
    return (items[first] + 0.7 * items[other]).astype(np.float32), classes[first]


def test_the_neighbours_votes_beat_the_model_and_the_estimate_covers_them():
    X, truth = mixtures()
    y = np.where(np.arange(len(X)) < 200, truth, -1)
    fitted = AutoLabeler().fit(X, y)
    accuracy, (low, high) = (fitted.transduction_ == truth)[y < 0].mean(), fitted.held_out_.interval()
    assert fitted.members_["neighbours"] > 0.5
    assert accuracy > (fitted.predict(X) == truth)[y < 0].mean() + 0.02
    assert low < accuracy < high
    assert fitted.confidence_[y < 0].mean() == pytest.approx(accuracy, abs=0.05)


def test_held_out_labels_get_no_votes_from_themselves():
    rng = np.random.default_rng(0)
    y = np.where(np.arange(3000) < 900, rng.integers(2, size=3000), -1)
    assert AutoLabeler().fit(rng.normal(size=(3000, 3)), y).held_out_.right.mean() < 0.55


def test_labels_travel_along_a_shape_that_the_sample_shows_in_pieces():
    rng, truth = np.random.default_rng(0), np.arange(8000) % 2
    turn = np.sqrt(rng.uniform(9, 900, 8000))
    X = np.column_stack([np.cos(turn), np.sin(turn)]) * (turn * (2 * truth - 1))[:, None] + rng.normal(
        0, 0.1, (8000, 2)
    )
    assert (AutoLabeler().fit(X, hide(truth, 15)).transduction_ == truth).mean() > 0.97


def test_many_classes_and_rows_far_from_every_label():
    X, truth, y = blobs(2000, n_classes=40, n_features=12, gap=2.5, per_class=4)
    fitted = AutoLabeler().fit(np.vstack([X, X[:5] + 1000]), np.append(y, [-1] * 5))
    assert (fitted.transduction_[:2000] == truth).mean() > 0.97
    assert fitted.confidence_[2000:].max() < 0.1


@pytest.mark.parametrize("kind", [SPARK])
def test_spark_gives_the_local_result(open_engine, kind):
    X, truth = mixtures(1500, 2)
    local, remote = (learn_on(open_engine(one, 2), AutoLabeler(), X, hide(truth, 20))[0] for one in ("local", kind))
    np.testing.assert_allclose(remote, local, atol=0.02)


@pytest.mark.parametrize("corpus", [blobs(2000, gap=30), documents(2000)], ids=["apart", "terms"])
def test_the_corpus_gets_no_graph_where_it_would_not_pay(corpus, monkeypatch):
    monkeypatch.setattr("sslspark.pipeline._connected", lambda *_, **__: pytest.fail("a graph was built"))
    X, truth, y = corpus
    fitted = AutoLabeler().fit(X, y)
    assert fitted.n_sampled_ < 700
    assert (fitted.transduction_ == truth).mean() > 0.95


def test_a_distilled_member_labels_terms_and_learns_from_no_held_out_label():
    X, truth, y = documents(2000)
    fitted = AutoLabeler().fit(X, y)
    assert fitted.members_["distilled"] > 0.2
    assert (fitted.predict(X) == truth).mean() > 0.95
    noise = np.where(np.arange(2000) < 600, np.random.default_rng(0).integers(2, size=2000), -1)
    assert AutoLabeler().fit(X, noise).held_out_.right.mean() < 0.57


def test_a_condensed_model_gives_the_same_probabilities():
    X, _, y = blobs(400, n_features=300, gap=4, per_class=10)
    model = AutoLabeler(members=["logistic", "kernel", "self-taught mixture"]).fit(X, y).model_
    assert model.condensed().reader.detail.projection.basis.shape[1] <= 6
    np.testing.assert_allclose(model.condensed().scores(X).values, model.scores(X).values, atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "spreading", "mincut", "manifold", "self-training"])
def test_in_a_hurry_every_row_gets_what_the_model_gives_it(method):
    X, truth, y = blobs(3000, gap=4, per_class=10)
    run = fit(table := as_table(X, y), method, effort="fast")
    assert run.table["prediction"] == predict(run.model, table)["prediction"]
    assert (run.table["prediction"].to_numpy() == truth).mean() > 0.97
    assert run.summary["fit"].get("n_edges", 0) < 10_000
    assert run.accuracy > 0.8


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_file_on_disk_gives_what_it_gives_in_memory(tmp_path, monkeypatch, suffix):
    table = as_table(*blobs(3000, gap=3, per_class=10)[::2]).take(np.random.default_rng(0).permutation(3000))
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=700)
    table.to_pandas(integer_object_nulls=True).to_json(tmp_path / "in.jsonl", orient="records", lines=True)
    held = label(tmp_path / f"in.{suffix}", effort="fast", partitions=3)
    monkeypatch.setattr("sslspark.api.workspace.HELD_BYTES", 0)
    monkeypatch.setattr("sslspark.engine.filing.MAPPED_BYTES", 1000)
    run = fit(tmp_path / f"in.{suffix}", effort="fast", partitions=3, output=tmp_path / "out.parquet")
    assert not run._workspace.engine.in_memory
    assert run.table == held
    assert pq.read_table(tmp_path / "out.parquet")["confidence"] == held["confidence"]
    assert len(run.suggest(5)) >= 5


@pytest.mark.parametrize("members", [None, ["graph", "logistic"], ["logistic"]])
def test_votes_count_in_a_hurry(members):
    X, truth, _ = blobs(2000, gap=3)
    guesses = np.where(np.arange(2000) % 7 == 0, (truth + 1) % 3, truth)
    found = label(
        as_table(X, np.where(truth == 2, -1, hide(truth, 5)), guess=guesses),
        weak_cols="guess",
        effort="fast",
        members=members,
    )
    assert (found["prediction"].to_numpy() == truth).mean() > 0.96


def test_a_hurry_is_refused_with_edges():
    with pytest.raises(InputError, match="would lose most of the `edges`"):
        label(as_table(*blobs()[::2]), edges=pa.table({"src": [0], "dst": [1]}), effort="fast")


def test_voting_again_mends_the_errors_of_very_few_labels(monkeypatch):
    X, truth = mixtures(12_000)
    y = hide(truth, 2)
    again = AutoLabeler().fit(X, y).transduction_
    monkeypatch.setattr("sslspark.methods.auto.neighbourhood.MOST_REVOTES", 0)
    assert (again == truth).mean() > (AutoLabeler().fit(X, y).transduction_ == truth).mean()
