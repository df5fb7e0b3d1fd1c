"""Tables and the command line on real Spark."""

import os
import pickle
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from sslspark import InputError, LabelSpreading, label
from sslspark.cli import main
from tests.support import CONNECT, SPARK, as_table, blobs, digits, learn_on

X, TRUTH, Y = blobs(120, n_classes=2, gap=7)
GIVEN = [None if y < 0 else int(y) for y in Y]


def cached_rdds(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


def predictions(frame):
    return [row["prediction"] for row in sorted(frame.collect(), key=lambda row: row["id"])]


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_a_dataframe_with_empty_partitions_comes_back_whole(request, kind):
    rows = [(i, X[i].tolist(), GIVEN[i], {"k": i}) for i in range(120)]
    schema = "id long, features array<float>, label smallint, extra map<string,int>"
    frame = request.getfixturevalue(kind).createDataFrame(rows, schema).repartition(5, "label")
    result = label(frame, "spreading", partitions=2)
    assert result.dtypes[:5] == [*frame.dtypes, ("prediction", "smallint")]
    assert sorted(result.select(frame.columns).collect()) == sorted(frame.collect())
    assert predictions(result) == TRUTH.tolist()


def test_ml_vectors_may_be_dense_or_sparse(spark):
    from pyspark.ml.linalg import Vectors

    vectors = [Vectors.dense(x) if i % 3 else Vectors.sparse(5, [0, 1], x[:2]) for i, x in enumerate(X)]
    frame = spark.createDataFrame(list(zip(range(120), vectors, GIVEN, strict=True)), ["id", "features", "label"])
    result = label(frame, "spreading")
    assert predictions(result) == TRUTH.tolist()
    assert result.filter("id = 3").first()["features"] == vectors[3]


def test_spark_reads_the_output_of_its_own_parquet_with_its_types_and_the_new_columns(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    rows = [(i, Vectors.dense(X[i]), GIVEN[i], datetime(1950 + 4 * i, 1, 2, 3), f"day{i % 2}") for i in range(120)]
    frame = spark.createDataFrame(rows, ["id", "features", "label", "seen", "day"])
    frame.write.partitionBy("day").parquet(str(tmp_path / "in"))
    assert main(["label", str(tmp_path / "in"), "--output", str(tmp_path / "out.parquet"), "--engine=local"]) == 0
    result = spark.read.parquet(str(tmp_path / "out.parquet"))
    assert result.select(frame.columns).sort("id").collect() == frame.collect()
    assert predictions(result) == TRUTH.tolist()


def test_vertices_and_edges_as_graphframes_holds_them(spark):
    vertices = spark.createDataFrame([("a", "x"), ("b", None), ("c", None), ("d", "y"), ("e", None)], ["id", "label"])
    edges = spark.createDataFrame([("a", "b", "friend"), ("c", "d", "friend")], ["src", "dst", "relationship"])
    assert predictions(label(vertices, "spreading", edges=edges, partitions=2)) == ["x", "x", "y", "y", None]


def test_bad_input_is_one_line_and_leaves_nothing_cached(spark):
    before = cached_rdds(spark)
    frame = spark.createDataFrame([(1, [0.0], 0), (2, [float("nan")], 1)], ["id", "features", "label"])
    with pytest.raises(InputError, match=r"^column 'features' .* id 2$"):
        label(frame)
    assert cached_rdds(spark) <= before


@pytest.mark.long
def test_the_distributed_solve_releases_its_old_state_and_gathers_no_rows(spark, open_engine, monkeypatch):
    X, _, y = blobs(20_000, gap=3)
    engine, before, cached, gathered = open_engine("spark", 2), cached_rdds(spark), [], []
    download = engine._download

    def watch(work):
        values = download(work)
        cached.append(len(cached_rdds(spark) - before))
        gathered.append(len(pickle.dumps(values)))
        return values

    monkeypatch.setattr(engine, "_download", watch)
    _, facts = learn_on(engine, LabelSpreading(solve="distributed"), X, y)
    rounds = slice(-2 - facts["n_iter"], -2)  # after them come the landmarks and this test's own read
    assert facts["converged"]
    assert len(set(cached[rounds])) == 1
    assert max(gathered[rounds]) < 4 * len(y)  # less than one float for each row
    engine.__exit__()
    assert cached_rdds(spark) <= before


def test_urls_go_through_sparks_own_reader_and_writer(spark, tmp_path):
    pq.write_table(as_table(X, Y), tmp_path / "in.parquet")
    (tmp_path / "out.csv").write_text("earlier")
    command = [
        "label",
        (tmp_path / "in.parquet").as_uri(),
        "--output",
        (tmp_path / "out.csv").as_uri(),
        "--method=spreading",
    ]
    assert main(command) == 2
    assert main([*command, "--overwrite"]) == 0
    result = spark.read.csv(str(tmp_path / "out.csv"), header=True, inferSchema=True)
    assert predictions(result) == TRUTH.tolist()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "out.csv"]


def test_both_engines_read_and_label_a_csv_alike(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f'{i:04};{X[i, 0]};{X[i, 1]};{["NA", "None", ""][Y[i]]};"a\nb"' for i in range(120)]
    Path("in.csv").write_text("\n".join(["id;x;y;label;note", *lines]))
    for engine in ("local", "spark"):
        command = (
            f"label in.csv --feature-cols x,y --method spreading --partitions 2 --engine {engine} --output {engine}"
        )
        assert main(command.split()) == 0
    local, distributed = (pq.read_table(engine).drop_columns("confidence") for engine in ("local", "spark"))
    assert local.equals(distributed)


@pytest.mark.spark
@pytest.mark.long
def test_spark_submit_on_separate_executors(tmp_path):
    import pyspark

    X, truth, y = digits()
    pq.write_table(as_table(X, y), tmp_path / "in.parquet")
    home = Path(pyspark.__file__).parent
    job = [
        Path(__file__).parents[2] / "jobs" / "label.py",
        "in.parquet",
        "--output",
        "out",
        "--partitions",
        "2",
    ]
    done = subprocess.run(
        [home / "bin" / "spark-submit", "--master", "local-cluster[2,1,4096]", *job],
        cwd=tmp_path,
        env={**os.environ, "SPARK_HOME": str(home), "PYSPARK_DRIVER_PYTHON": sys.executable},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    assert "on the spark engine" in done.stdout
    assert np.mean(pq.read_table(tmp_path / "out").sort_by("id")["prediction"].to_numpy() == truth) > 0.9
