"""Stored stages are reused exactly when they fit, and never change the result."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from sslspark import LabelSpreading
from sslspark.corpus import Corpus
from sslspark.data.blocks import TableBlock
from sslspark.decision.predictions import Outputs
from sslspark.engine import LocalEngine
from sslspark.features.featurizers import as_vectors
from sslspark.features.text import WeightedTerms
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.persistence.cache import StageCache
from sslspark.persistence.codec import dumps
from sslspark.persistence.fingerprints import of_columns, of_features
from sslspark.persistence.stages import prepared
from sslspark.persistence.store import LocalFolder, read_folder, write_folder
from sslspark.pipeline import label_tables
from sslspark.table_corpus import Inputs
from tests.runs import contents, label, reused, texts
from tests.support import CONNECT, SPARK, as_table, blobs, hide

X, TRUTH, Y = blobs(240, gap=4)
RUN = "in.parquet --output out.parquet --probabilities"
EVERY_STAGE = {"features", "space", "graph", "solve"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(as_table(X, Y), "in.parquet")


def result(flags):
    code, record = label(f"{RUN} {flags}")
    assert code == 0, record["error"]
    return pq.read_table("out.parquet"), record


@pytest.mark.parametrize("method", ["auto", "spreading"])
def test_a_restart_reuses_every_stage_under_any_block_count(method, monkeypatch):
    pq.write_table(texts()[0], "in.parquet")
    flags = f"--method {method} --param max_iter=4 --partitions 3"
    plain, _ = result(flags)
    first, record = result(f"{flags} --stages work")
    assert (first, reused(record)) == (plain, set())
    monkeypatch.setattr("sslspark.pipeline.connect", None)
    monkeypatch.setattr("sslspark.table_corpus.fit_featurizer", None)
    again, second = result(f"{flags} --stages work --partitions 7 --save-model model")
    assert (again, reused(second)) == (plain, {"features", "solve"})
    assert record["warnings"]
    assert all(second[part] == record[part] for part in ("fit", "warnings", "estimated_accuracy", "counts"))


def test_more_labels_skip_the_search_and_give_what_a_fresh_run_gives(monkeypatch):
    # More rows than the space's sample takes, and enough columns to be projected.
    wide, truth, few = blobs(5000, n_features=40, gap=4)
    pq.write_table(as_table(wide, few), "in.parquet")
    result("--save-graph graph --partitions 2")
    pq.write_table(as_table(wide, hide(truth, 100, seed=1)), "in.parquet")
    fresh, _ = result("--partitions 2")
    monkeypatch.setattr("sslspark.graph.build.find_neighbours", None)
    again, record = result("--save-graph graph --partitions 2")
    assert (again, reused(record)) == (fresh, {"space", "graph"})
    assert reused(result("--save-graph graph --partitions 5 --method poisson")[1]) == {"space", "graph"}


def nudged():
    changed = X.copy()
    changed[100, 2] += 1e-9
    return as_table(changed, Y)


@pytest.mark.parametrize(
    ("table", "flags", "kept"),
    [
        (nudged(), "", set()),
        (as_table(X[:-1], Y[:-1]), "", set()),
        (as_table(np.vstack([X, 0 * X[:1]]), np.append(Y, -1)), "", set()),
        (as_table(X, Y).take([1, 0, *range(2, 240)]), "", {"solve"}),
        (as_table(X, Y).drop_columns("id").take([1, 0, *range(2, 240)]), "", set()),
        (as_table(X[:, ::-1], Y), "", set()),
        (None, "--seed 1", set()),
        (None, "--param metric=cosine", set()),
        (None, "--param n_neighbors=7", {"space"}),
        (None, "--param weights=unweighted", {"space"}),
        (None, "--param alpha=0.5", {"space", "graph"}),
        (None, "--method harmonic", {"space", "graph"}),
        (as_table(X, np.where(Y < 0, -1, (Y + 1) % 3)), "", {"space", "graph"}),
        (as_table(X, np.where(Y < 0, -1, Y + 1)), "", {"space", "graph"}),
        (as_table(X, Y, note=TRUTH), "--min-confidence 0.6", {"solve"}),
    ],
)
def test_only_the_stages_that_still_fit_are_reused(table, flags, kept):
    result("--stages work")
    if table:
        pq.write_table(table, "in.parquet")
    staged, record = result(f"{flags} --stages work")
    assert (staged, reused(record)) == (result(flags)[0], kept)
    assert sorted(path.name.partition("-")[0] for path in Path("work").iterdir()) == ["graph", "solve", "space"]


def test_other_edges_and_other_text_are_noticed():
    for edges, kept in (("0,1,1", set()), ("0,1,1", {"solve"}), ("0,2,1", set()), ("0,2,2", set())):
        Path("edges.csv").write_text(f"src,dst,weight\n3,4,1\n{edges}\n")
        assert reused(result("--stages work --edges edges.csv")[1]) == kept
    table = texts()[0]
    pq.write_table(table, "in.parquet")
    result("--stages work")
    pq.write_table(table.set_column(1, "text", [["waa wab", *table["text"].to_pylist()[1:]]]), "in.parquet")
    assert reused(result("--stages work")[1]) == set()


def test_features_are_not_reused_once_their_featurizer_gives_others(monkeypatch):
    pq.write_table(texts()[0], "in.parquet")
    result("--stages work")
    transform = WeightedTerms.transform
    monkeypatch.setattr(WeightedTerms, "transform", lambda *arguments: 2 * transform(*arguments))
    assert reused(result("--stages work")[1]) == set()


def rewrite_head(stage, **changes):
    head = LocalFolder(stage / "head")
    write_folder(head, read_folder(head) | changes, "", overwrite=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda stage: min(stage.glob("head/model-*/part-*")).write_bytes(b"?"),
        lambda stage: (stage / "part-00001").write_bytes(b""),
        lambda stage: (stage / "part-00001").unlink(missing_ok=True),
        lambda stage: (stage / "part-00001").write_bytes(dumps(0)),
        lambda stage: min(stage.glob("head/metadata/*")).write_text("{"),
        lambda stage: rewrite_head(stage, fingerprint="other"),
    ],
)
def test_a_damaged_stage_is_computed_again(damage):
    pq.write_table(texts()[0], "in.parquet")
    first, _ = result("--stages work --partitions 2")
    for stage in Path("work").iterdir():
        damage(stage)
    again, record = result("--stages work --partitions 2")
    assert again == first
    assert reused(record) <= {"space"}
    assert "unusable" in record["warnings"][0]
    assert reused(result("--stages work")[1]) == {"features", "solve"}


def test_a_stored_solve_does_not_keep_the_graph_from_being_saved():
    result("--stages work")
    result("--stages work --save-graph graph")
    assert reused(result("--save-graph graph")[1]) == {"space", "graph"}


def test_a_run_without_a_fixed_seed_reuses_nothing_random():
    result("--stages work --param random_state=none")
    assert reused(result("--stages work --param random_state=none")[1]) == set()


def test_the_folder_may_hold_other_things_and_must_be_usable():
    Path("graph-theory").mkdir()
    Path("graph-theory/notes").write_text("years")
    before = contents("in.parquet", "graph-theory")
    result("--stages .")
    result("--stages . --seed 1")
    assert contents("in.parquet", "graph-theory") == before
    assert label(f"{RUN} --stages graph-theory/notes")[0] == label(f"{RUN} --stages hdfs:///work")[0] == 2
    assert "no effect" in result("--save-graph graph --method entropy")[1]["warnings"][-1]


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_stages_pass_between_the_engines(kind, open_engine):
    def run(kind, n_blocks, n_labelled):
        log, tables = RunLog(), split_table(open_engine(kind, n_blocks), texts(n_labelled=n_labelled)[0])
        cache = StageCache(log, prepared("work", tables.engine))
        added = label_tables(tables, Inputs(), LabelSpreading(), Outputs(), log, cache).added.collect()
        return pa.concat_tables(added), reused({"stages": log.stored})

    first, _ = run("local", 3, 12)
    next(Path("work").glob("solve-*/part-00001")).unlink()
    on_spark, kept = run(kind, 2, 12)
    assert (on_spark["prediction"], kept) == (first["prediction"], EVERY_STAGE - {"solve"})
    assert run("local", 1, 12) == (on_spark, {"features", "solve"})


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_fingerprint_of_features_ignores_the_blocks(form):
    def of(rows, n_blocks):
        with LocalEngine(n_blocks) as engine:
            return of_features(Corpus.from_arrays(engine, form(rows), Y, np.arange(3)).blocks)

    assert of(X, 1) == of(X, 7) == of(X, 300)
    assert len({of(rows, 2) for rows in (X, -X, X[::-1], X[:, ::-1])}) == 4


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["", None, "ab", "ba", "é"]),
        pa.array([0, None, 2**62, 2**62 + 1, -1]),
        pa.array([0.0, None, 1e-300, float("nan"), -1.0]),
        pa.array([[], None, [1.0, 2.0], [2.0, 1.0], [0.0]]),
        pa.array([0, None, 1, 2, 3], pa.timestamp("s")),
        pa.array(["a", None, "b", "c", ""]).dictionary_encode(),
        as_vectors(sp.csr_matrix(np.eye(5, 4))),
    ],
    ids=lambda column: str(column.type)[:10],
)
def test_a_fingerprint_of_columns_tells_any_two_values_apart_and_ignores_the_blocks(column):
    def of(order, cuts=(0, 5)):
        table = pa.table({"x": column.take(order)})
        with LocalEngine() as engine:
            blocks = [TableBlock(table[start:stop], start) for start, stop in pairwise(cuts)]
            return of_columns(engine.scatter(blocks), ["x"])

    assert of([0, 1, 2, 3, 4]) == of([0, 1, 2, 3, 4], (0, 1, 1, 2, 5)) != of([0, 1, 3, 2, 4])
    assert len({of([first, 1, 2, 3, 4]) for first in range(5)}) == 5
