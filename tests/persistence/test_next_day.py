"""A job that runs again on nearly the same rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sslspark import InputError, LabelSpreading, audit, audit_sample, fit, label
from sslspark.data.blocks import as_blocks
from sslspark.data.order import Reordering
from sslspark.decision.steadiness import CLEAR_ODDS, steadied
from sslspark.engine import LocalEngine
from sslspark.features.encoder import Encoder
from sslspark.graph.updating import Earlier, History, updated_graph
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.persistence.cache import NO_CACHE
from sslspark.pipeline import connect
from sslspark.scores import Scores
from tests.runs import texts
from tests.support import SPARK, as_matrix, as_table, blobs, brute_force_graph, corpus_on

X, TRUTH, Y = blobs(600, gap=2.5, per_class=5)
TABLE, SHUFFLE = as_table(X, Y), np.random.default_rng(0).permutation(600)


@given(st.lists(st.integers(0, 2000), min_size=4, max_size=60, unique=True), st.sampled_from([int, str]))
def test_rows_are_sorted_by_the_value_of_their_ids_and_put_back(ids, kind):
    with LocalEngine(4) as engine:
        tables = split_table(engine, table := pa.table({"id": list(map(kind, ids))}))
        starts = np.cumsum([0, *tables.map(len).collect()])
        reordering = Reordering.of(as_blocks(tables, starts, "id"), starts)
        assert (reordering is None) == (ids == sorted(ids))
        if reordering:
            ordered = reordering.sorted(tables)
            assert pa.concat_tables(ordered.collect())["id"].to_pylist() == list(map(kind, sorted(ids)))
            assert pa.concat_tables(reordering.restored(ordered).collect()) == table


@pytest.mark.parametrize("ids", [np.arange(600), [f"row-{number * 7919 % 1000}" for number in range(600)]])
def test_row_order_changes_nothing_but_the_order_of_the_output(ids):
    table = TABLE.set_column(0, "id", pa.array(ids))
    assert label(table.take(SHUFFLE), partitions=3) == label(table, partitions=3).take(SHUFFLE)


def test_any_column_can_be_sorted_along_in_any_number_of_blocks():
    kinds = pa.chunked_array([pa.array([f"{part}{n}" for n in range(100)]).dictionary_encode() for part in "abcdef"])
    table = TABLE.take(SHUFFLE).append_column("kind", kinds.cast(pa.dictionary(pa.int8(), pa.string())))
    table = table.append_column("runs", pc.run_end_encode(pa.array(SHUFFLE // 100)))
    table = table.append_column("notes", pa.array([["a"]] * 600, pa.list_(pa.string_view())))
    assert label(table, "spreading").select(table.column_names) == table
    few = pa.table({"id": [5, 3, 4, 1], "x": [0, 0.1, 5, 5.2], "label": ["a", None, "b", None]})
    assert label(few, "self-training", partitions=8)["prediction"].to_pylist() == list("aabb")


def test_a_column_that_counts_the_stored_rows_is_left_out():
    table = pa.table({"id": SHUFFLE, "x": X[:, 0], "t": np.arange(600) / 2, "label": TABLE["label"]})
    with pytest.warns(UserWarning, match="'t' is left out, as it counts the rows"):
        label(table, "spreading")


def test_a_report_knows_the_draw_of_an_audit_in_any_order():
    run = fit(TABLE.take(SHUFFLE), "spreading")
    sheet = audit_sample(run.table, 200)
    right = sheet["prediction"].to_numpy() == TRUTH[sheet["id"]]
    sheet = sheet.set_column(sheet.column_names.index("correct"), "correct", [np.where(right, "yes", "no")])
    with pytest.raises(InputError) as refusal:
        audit(run.table, picked := sheet.filter(right | (np.arange(200) % 3 == 0)))
    with pytest.raises(InputError, match=re.escape(str(refusal.value))):
        run.report(checked=picked)


def test_a_warning_counts_rows_in_their_stored_order():
    table = pa.table({"id": [9, 2, 5, 1], "x": [0.0, 1, 1.1, 0], "label": ["a", "b", None, "b"]})
    with pytest.warns(UserWarning, match="row 4 is b and row 1 is a"):
        label(table, "spreading")


def test_a_label_is_held_until_another_is_clearly_likelier():
    values = np.float32([[0.6, 0.4, 0], [0.9, 0.1, 0], [0.45, 0.15, 0.4], [0.2, 0.8, 0], [0, 0, 0], [0.6, 0.4, 0]])
    held = steadied(Scores.of(values), np.array([1, 1, 1, 1, 1, -1]))
    assert held.winners()[0].tolist() == [1, 0, 1, 1, -1, 0]
    np.testing.assert_allclose(held.values.sum(axis=1), values.sum(axis=1), rtol=1e-6)
    np.testing.assert_array_equal(held.values[[1, 3, 4, 5]], values[[1, 3, 4, 5]])
    np.testing.assert_array_equal(steadied(Scores.of(values), np.ones(6), least=0.55).values, values)


@pytest.mark.parametrize(
    ("engine", "suffix"), [("local", "csv"), ("local", "parquet"), pytest.param("spark", "parquet", marks=SPARK.marks)]
)
def test_steady_changes_only_the_labels_that_the_evidence_has_left(tmp_path, request, engine, suffix):
    if engine == "spark":
        request.getfixturevalue("spark")
    table, output = TABLE.take(SHUFFLE), tmp_path / f"out.{suffix}"
    with pytest.warns(UserWarning, match="no previous run"):
        before = label(TABLE[100:], "self-training", output=output, steady=True)["prediction"].to_numpy()
    y = np.where(np.arange(600) < 30, TRUTH, -1)[SHUFFLE]
    pq.write_table(table := table.set_column(2, "label", pa.array(y, mask=y < 0)), tmp_path / "in.parquet")
    free = label(table, "self-training", probabilities=True).sort_by("id")[100:]
    fit(tmp_path / "in.parquet", "self-training", steady=True, previous=output, engine=engine, output=tmp_path / "held")
    held = pq.read_table(tmp_path / "held").sort_by("id")["prediction"].to_numpy()[100:]
    chances = np.column_stack([free[f"probability_{code}"] for code in range(3)])
    stays = chances.max(axis=1) < CLEAR_ODDS * chances[np.arange(500), before]
    np.testing.assert_array_equal(held, np.where(stays, before, free["prediction"]))
    assert (held != before).sum() < (free["prediction"].to_numpy() != before).sum()


def test_steady_needs_ids_and_a_previous_run():
    with pytest.raises(InputError, match="`steady` matches rows by id"):
        label(TABLE.drop_columns("id"), steady=True, previous=TABLE)
    with pytest.raises(InputError, match="need the run to compare with"):
        label(TABLE, steady=True)


def test_an_updated_graph_keeps_the_old_edges_and_gains_the_new_rows_own(open_engine):
    engine, today = open_engine("local", 3), np.arange(1, 600)[::-1]
    old, new = (
        connect(LabelSpreading(n_neighbors=6), corpus_on(engine, X[rows], Y[rows]), NO_CACHE)
        for rows in (slice(500), today)
    )
    earlier = Earlier(old.graph, old.graph.blocks.map(lambda block: block.numbers.astype(np.uint64)), History(500))
    arguments = new.projected[1].dataset, new.aligned(today.astype(np.uint64)), 6, 1.0, RunLog()
    graph, history, n_new = updated_graph(earlier, *arguments)
    assert (history, n_new) == ((500, 1), 100)
    weights, fresh = as_matrix(graph, 599), brute_force_graph(X[today], 6)
    np.testing.assert_allclose(weights[100:, 100:], as_matrix(old.graph, 500)[:0:-1, :0:-1], rtol=1e-5)
    assert np.isclose(weights[:100, :100], fresh[:100, :100], atol=1e-4).mean() > 0.999
    assert ((weights[:100] > 0).sum(axis=1) >= 6).all()
    assert (weights[:100] <= fresh[:100] + 1e-4).mean() > 0.999
    assert updated_graph(earlier._replace(history=History(500, 150)), *arguments) is None


def test_a_row_whose_neighbours_are_gone_is_searched_again(open_engine):
    engine, points = open_engine("local", 1), np.arange(200.0)[:, None] ** 1.1
    today = np.delete(np.arange(200), [97, 98, 99, 101, 102, 103])
    old, new = (
        connect(LabelSpreading(n_neighbors=2), corpus_on(engine, points[rows], Y[rows]), NO_CACHE)
        for rows in (slice(200), today)
    )
    earlier = Earlier(old.graph, old.graph.blocks.map(lambda block: np.uint64(block.numbers + 1)), History(200))
    graph = updated_graph(earlier, new.projected[1].dataset, new.aligned(np.uint64(today + 1)), 2, 1.0, RunLog()).graph
    assert today[as_matrix(graph, 194)[97] > 0].tolist() == [96, 104]


def test_stages_search_only_the_rows_that_are_new_or_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("sslspark.persistence.cache.FEWEST_UPDATED", 0)
    monkeypatch.setattr("sslspark.graph.search.EXACT_ROWS", 100)
    points, truth, y = blobs(3000, n_features=12, gap=4, per_class=10)

    def day(table):
        run = fit(table, "spreading", stages=tmp_path, partitions=2)
        assert (run.table["prediction"].to_numpy() == truth[table["id"]]).mean() > 0.97
        return run.summary["stages"]["graph"]

    assert day(as_table(points, y)[:2700]) == "computed: none was stored"
    points[7::1000] += 0.01
    table = as_table(points, y)
    assert day(table[5:].take(np.arange(2995)[::-1])) == "updated: 303 row(s) were searched"
    assert day(table) == "updated: 5 row(s) were searched"
    assert "drifted" in day(as_table(points + 0.01, y))


def test_stages_embed_only_the_texts_that_are_new(tmp_path, monkeypatch):
    table, read, encode = texts(120)[0], [], Encoder.encode
    table = table.append_column("size", pa.array(np.arange(120.0) % 11))
    keywords = {"embed": "sentence-transformers/all-MiniLM-L6-v2", "feature_cols": ["size"], "text_col": "text"}
    fit(table[:100], "spreading", stages=tmp_path, **keywords)
    monkeypatch.setattr(Encoder, "encode", lambda self, some, prompt: read.extend(some) or encode(self, some, prompt))
    run = fit(table[2:], "spreading", stages=tmp_path, partitions=3, **keywords)
    assert sorted(read) == sorted(["text", *table["text"][100:].to_pylist()])  # the first shows the length
    assert run.summary["stages"]["features"] == "updated: 20 new or changed text(s) were embedded"
    np.testing.assert_allclose(
        run.table["confidence"], label(table[2:], "spreading", partitions=3, **keywords)["confidence"], atol=1e-3
    )
