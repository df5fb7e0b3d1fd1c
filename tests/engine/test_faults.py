"""Losing executors. The cluster runs in a process of its own, which is this file run as a script."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sslspark import InputError, LabelSpreading
from sslspark.data.blocks import append_columns
from sslspark.decision.predictions import Outputs
from sslspark.engine.lineage import Lineage
from sslspark.engine.session import engine_for
from sslspark.log import RunLog
from sslspark.table_corpus import Inputs
from tests import connect_server


def test_a_replay_makes_what_is_live_from_what_was_released_and_holds_little():
    live, most = set(), 0

    def make(name, inputs, lazily):
        nonlocal most
        assert live >= set(inputs)
        live.add(name)
        most = max(most, len(live))
        return name

    def read(inputs):
        if not live >= set(inputs):
            raise RuntimeError("[CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND]")
        return inputs

    lineage = Lineage(live.discard, recording=True)
    graph = state = lineage.make(make, "graph", [])
    for step in range(2000):
        earlier, state = state, lineage.make(make, step, [graph, state])
        if earlier is not graph:
            lineage.release(earlier)
    live.clear()
    assert lineage.run(read, [state]) == [1999]
    assert (live, most, lineage.replays) == ({"graph", 1999}, 3, 1)
    with pytest.raises(ZeroDivisionError):
        lineage.run(lambda inputs: 1 / 0, [state])
    assert lineage.replays == 1
    lineage.close()


def test_input_that_changed_before_a_replay_is_refused(spark, open_engine, tmp_path):
    engine, source = open_engine("spark", 1), tmp_path / "rows.txt"
    engine.lineage.recording = True
    source.write_text("a\nb\n")
    tables = engine.from_frame(spark.read.text(str(source)))
    source.write_text("a\nc\n")
    for rdd in [handle.held.rdd for handle in tables.handles()]:
        spark.sparkContext._jsc.sc().unpersistRDD(rdd.id(), True)
    with pytest.raises(InputError, match="other rows"):
        tables.collect()


@pytest.mark.spark
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classic", "connect"])
def test_killing_executors_changes_no_label(kind, tmp_path):
    import pyspark

    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-m", "tests.engine.test_faults", kind],
        cwd=tmp_path,
        env={**os.environ, "SPARK_HOME": str(Path(pyspark.__file__).parent), "PYTHONPATH": str(root)},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    calm, disturbed = json.loads(done.stdout.splitlines()[-1])
    assert (calm["replays"], disturbed["kills"]) == (0, 2)
    assert disturbed["replays"] >= 2
    assert disturbed["labels"] == calm["labels"]
    assert len(calm["labels"]) == 300


def ancestors(pid):
    while pid > 1:
        yield pid
        pid = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def kill_an_executor(blocks):
    """The one that holds the first block."""
    daemon = blocks.map(lambda _: os.getppid()).collect()[0]
    _, executor, *above = ancestors(daemon)  # a Python worker is forked by a daemon that the executor started
    assert os.getpid() in above
    os.kill(executor, signal.SIGKILL)


def labelled(session, moments):
    from sslspark.io.remote.base import extended_schema
    from sslspark.pipeline import label_tables
    from tests.support import blobs

    X, _, y = blobs(300, gap=3)
    rows = [(i, X[i].tolist(), None if y[i] < 0 else int(y[i])) for i in range(len(y))]
    frame = session.createDataFrame(rows, "id long, features array<float>, label int").repartition(2)
    kills = []

    class Saboteur(RunLog):
        def progress(self, doing):
            if len(kills) < len(moments) and doing.startswith(moments[len(kills)]):
                kills.append(kill_an_executor(tables))

    with engine_for(session, 2) as engine:
        tables = engine.from_frame(frame)
        result = label_tables(tables, Inputs(), LabelSpreading(solve="distributed", max_iter=3), Outputs(), Saboteur())
        frame = engine.to_frame(tables.map(append_columns, result.added), extended_schema(frame.schema, result.schema))
    labels = sorted(frame.select("id", "prediction", "confidence").collect())
    return {"labels": labels, "kills": len(kills), "replays": engine.lineage.replays}


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.executor.extraJavaOptions", os.environ["SPARK_SUBMIT_OPTS"])
    if sys.argv[1] == "connect":
        from pyspark.sql.connect.session import SparkSession as ConnectSession

        cluster = builder.config(map=connect_server.SETTINGS).getOrCreate()
        session = ConnectSession.builder.remote(connect_server.url_of(cluster)).create()
    else:
        session = cluster = builder.getOrCreate()
    try:
        print(json.dumps([labelled(session, []), labelled(session, ["searching", "iteration 1"])]))
    finally:
        session.stop()
        cluster.stop()
