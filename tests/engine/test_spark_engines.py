"""What only the Spark engines do: size themselves, take DataFrames in, keep to limits, and leave nothing behind."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from sslspark import InputError, LabelSpreading, label
from sslspark.engine.cluster import Cluster
from sslspark.engine.frames import partition_keys
from sslspark.engine.packing import pack, unpack
from sslspark.engine.session import engine_for
from tests.support import CONNECT, SPARK, blobs, learn_on

X, TRUTH, Y = blobs(60, n_classes=2, gap=7)
GB = 1 << 30
DYNAMIC = {"master": "yarn", "dynamicAllocation.enabled": "true", "dynamicAllocation.maxExecutors": "10000"}


def frame_on(session):
    rows = [(i, X[i].tolist(), None if Y[i] < 0 else int(Y[i])) for i in range(len(Y))]
    return session.createDataFrame(rows, "id long, features array<float>, label int")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"master": "local[*]", "driver.memory": "6g"}, (3, 2 * GB, False)),
        ({"master": "local-cluster[4,2,2048]", "executor.memory": "2048"}, (8, GB, True)),
        (
            {"master": "yarn", "executor.instances": "50", "executor.cores": "4", "task.cpus": "2"},
            (100, 192 << 20, True),
        ),
        ({"master": "k8s://here", "executor.memory": "8g", "executor.memoryOverhead": "2g"}, (3, 2 * GB, True)),
        ({**DYNAMIC, "executor.memory": "8g", "executor.memoryOverheadFactor": "0.125"}, (3, GB, True)),
        ({**DYNAMIC, "dynamicAllocation.minExecutors": "9", "executor.pyspark.memory": "1g"}, (9, GB, True)),
        ({"master": "spark://here", "cores.max": "20", "executor.pyspark.memory": "256m"}, (20, GB // 4, True)),
    ],
)
def test_the_settings_size_a_cluster_whose_executors_are_late(settings, expected, monkeypatch):
    monkeypatch.setattr("sslspark.engine.cluster.SETTLING_SECONDS", 0)
    assert Cluster.described(lambda name: settings.get(name.removeprefix("spark.")), lambda: 3) == expected


def test_a_cluster_that_states_no_size_is_counted_once_it_stops_growing(monkeypatch):
    monkeypatch.setattr("sslspark.engine.cluster.SETTLING_SECONDS", 0)
    assert Cluster.described(lambda name: None, iter([2, 8, 16, 16]).__next__).cores == 16


def test_blocks_shrink_with_the_memory(open_engine):
    engine = open_engine("local")
    engine.cores, engine.memory = 2, GB // 4
    assert engine.block_count(100_000, GB) == 32


def test_packed_arrays_come_back_aligned_and_writable():
    value = {"odd": np.arange(3, dtype=np.int8), "columns": np.asfortranarray(X), "none": X[:0]}
    copy = unpack(bytearray().join(pack(value)))
    for name, array in copy.items():
        np.testing.assert_array_equal(array, value[name])
        assert array.flags.aligned and array.flags.writeable


def test_each_block_has_a_partition_to_itself(spark):
    keys = spark.createDataFrame([(key,) for key in partition_keys(37)], "key int")
    assert [row[0] for row in keys.selectExpr("pmod(hash(key), 37)").collect()] == list(range(37))


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_blocks_depend_on_the_rows_and_not_on_their_order_or_labels(open_engine, kind):
    engine = open_engine(kind, 2)
    # Half of the rows are copies of one.
    frame = engine.session.range(200, numPartitions=1).selectExpr("least(id, 100) as x", "map(1, 2) as extra")
    first = engine.from_frame(frame.selectExpr("*", "0 as label")).collect()
    second = engine.from_frame(frame.sort(-frame.x).repartition(3).selectExpr("*", "x % 7 as label")).collect()
    assert [table["x"] for table in first] == [table["x"] for table in second]
    assert sorted(pa.concat_tables(first)["x"].to_pylist()) == [min(i, 100) for i in range(200)]
    assert abs(len(first[0]) - 100) <= 25


@pytest.mark.connect
def test_connect_moves_no_stored_block_to_align_it(open_engine, monkeypatch):
    engine = open_engine("connect")
    left, right = engine.scatter([1, 2]), engine.scatter([3, 4])
    plans, mapped = [], engine._mapped

    def explained(*arguments):
        frame = mapped(*arguments)
        plans.append(frame._explain_string())
        return frame

    monkeypatch.setattr(engine, "_mapped", explained)
    assert left.map(max, right).collect() == [3, 4]
    assert "Union" in plans[0] and "Exchange" not in plans[0]


@pytest.mark.connect
def test_values_larger_than_a_request_travel_in_pieces(open_engine, monkeypatch):
    monkeypatch.setattr("sslspark.engine.frames.MESSAGE_BYTES", 500_000)
    engine, large = open_engine("connect"), np.random.default_rng(0).random(80_000)
    sizes, mapped = [], engine._mapped
    monkeypatch.setattr(engine, "_mapped", lambda work, *rest: sizes.append(len(work.task)) or mapped(work, *rest))
    products = engine.scatter([large, 2.0]).map(lambda value, by: value * by, by=large).collect()
    np.testing.assert_array_equal(products, [large * large, 2 * large])
    assert max(sizes) < 500_000


def test_without_caching_a_scratch_folder_is_asked_for_used_and_emptied(refused_caching, tmp_path, monkeypatch):
    frame = frame_on(refused_caching)
    monkeypatch.delenv("SPARKML_TEMP_DFS_PATH", raising=False)
    with pytest.raises(InputError, match="SPARKML_TEMP_DFS_PATH"):
        label(frame, "spreading")

    monkeypatch.setenv("SPARKML_TEMP_DFS_PATH", str(tmp_path))
    with pytest.raises(InputError, match="label"):
        label(frame.filter("label is null"), "spreading")
    assert list(tmp_path.iterdir()) == []

    result = label(frame, "spreading", partitions=2)
    assert [path.name.split("-")[1] for path in tmp_path.iterdir()] == ["result"]
    assert [row["prediction"] for row in result.sort("id").collect()] == TRUTH.tolist()


@pytest.mark.spark
def test_released_scratch_files_go_while_the_engine_runs(open_engine, tmp_path):
    engine = open_engine("scratch")
    spent = engine.scatter([1, 2])
    kept = spent.map(str).keep()
    spent.release()
    assert kept.collect() == ["1", "2"]
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == 2


def test_an_unusable_scratch_folder_is_named(spark, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for folder in (str(tmp_path / "file"), "relative/folder"):
        monkeypatch.setenv("SSLSPARK_SCRATCH", folder)
        with pytest.raises(InputError, match=folder):
            engine_for(spark)


def fit(session, fails):
    """As small a fit as stores, exchanges and sums."""

    def refuse(value):
        raise InputError("refused")

    with engine_for(session) as engine:
        state = engine.scatter([1]).map(lambda value: [(0, value)]).exchange().map(sum).keep(lazily=True)
        return state.map(refuse if fails else abs).sum()


def fit_in_threads(session, n_fits):
    with ThreadPoolExecutor(3) as pool:
        fits = [pool.submit(fit, session, fails=index % 3 == 2) for index in range(n_fits)]
    assert [str(done.exception() or done.result()) for done in fits] == (["1", "1", "refused"] * n_fits)[:n_fits]
    return fits


@pytest.mark.long
def test_fifty_fits_leave_nothing_cached_and_the_context_as_it_was(spark):
    context = spark.sparkContext

    def state():
        settings = spark.sql("set").collect(), context.getConf().getAll()
        return settings, context.getCheckpointDir(), context.getLocalProperty("spark.jobGroup.id")

    def kept_on_the_driver():
        gc.collect()
        return sum(type(thing).__name__.endswith(("RDD", "RddEngine", "Lineage")) for thing in gc.get_objects())

    kept = kept_on_the_driver()
    context.setLocalProperty("spark.jobGroup.id", "the caller's")
    before, cached = state(), set(context._jsc.getPersistentRDDs())
    with engine_for(spark) as engine:
        learn_on(engine, LabelSpreading(), X, Y)
    del engine
    fit_in_threads(spark, 49)
    assert kept_on_the_driver() <= kept
    assert set(context._jsc.getPersistentRDDs()) <= cached
    assert state() == before
    context.setLocalProperty("spark.jobGroup.id", None)


def test_the_connect_server_frees_what_fits_stored_and_keeps_its_settings(connect, connect_server):
    connect.conf.set("spark.sql.adaptive.enabled", "true")
    settings, cached = connect.conf.getAll, connect_server.cached()
    failures_and_all = fit_in_threads(connect, 3)
    deadline = time.monotonic() + 20
    while connect_server.cached() > cached and time.monotonic() < deadline:
        time.sleep(0.1)
    assert connect_server.cached() <= cached, failures_and_all
    assert connect.conf.getAll == settings
