"""URLs and catalog tables, on classic Spark and on Connect."""

import gzip
import os
import time
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sslspark import InputError
from sslspark.cli import main
from sslspark.io.files import read_table, write_batches
from sslspark.io.storage import locate
from tests.support import CONNECT, SPARK, as_result

EITHER = pytest.mark.parametrize("kind", [SPARK, CONNECT])
TABLE = as_result(pa.table({"id": ["007", "008"], "a.b": ['two\r\n\r\nlines, "quoted"', "=1"], "label": ["NA", None]}))


def rows(location):
    return sorted(location.read_small().to_pylist(), key=str)


def failing(engine):
    """Tables whose schema can be read, but which Spark cannot write."""
    return engine.scatter([pa.table({"x": [1]}), pa.table({"x": ["no number"]})])


@pytest.fixture
def schema(request, kind, tmp_path):
    session = request.getfixturevalue(kind)
    session.sql(f"create schema kept location '{tmp_path.as_uri()}/kept'").collect()
    yield session
    session.sql("drop schema kept cascade").collect()


@EITHER
def test_a_url_is_read_like_a_path(open_engine, kind, tmp_path):
    engine, text, parquet = open_engine(kind), tmp_path / "my text", tmp_path / "parquet"
    write_batches([TABLE], text / "zip=007" / "a.csv", False)
    (text / "zip=010").mkdir()
    (text / "zip=010/b.csv.gz").write_bytes(
        gzip.compress(b"Title;;;;;\n\nid;a.b;label;prediction;confidence;label_source\n009;x, y;None;;;\n \n")
    )
    write_batches([TABLE], parquet / "zip=007" / "year=2020" / "a.parquet", False)
    np.savez(tmp_path / "t.npz", X=np.eye(2), y=["a", "b"])
    for path in [text, parquet] if kind == "connect" else [text, tmp_path / "t.npz"]:
        assert rows(locate(engine, path.as_uri())) == sorted(read_table(path).to_pylist(), key=str)


@EITHER
def test_a_failed_write_leaves_the_earlier_result_at_a_url(open_engine, kind, tmp_path):
    engine, path = open_engine(kind), tmp_path / "out.jsonl.gz"
    output = locate(engine, path.as_uri())
    write_batches([TABLE[:1]], path, False)
    with pytest.raises(InputError, match="overwrite=True"):
        output.check_output(False)
    with pytest.raises(Exception, match="no number"):
        output.write(failing(engine), True)
    assert read_table(path).equals(TABLE[:1])
    output.write(engine.scatter([TABLE]), True)
    assert read_table(path).to_pylist() == TABLE.to_pylist()
    (path / "thesis.tex").write_text("years")
    with pytest.raises(InputError, match=r"thesis\.tex"):
        output.check_output(True)


def test_connect_brings_back_the_copy_that_a_dead_run_left(connect, open_engine, tmp_path):
    write_batches([TABLE], tmp_path / ".out.sslspark/earlier/part-00000.parquet", False)
    with pytest.raises(InputError, match="already exists"):
        locate(open_engine("connect"), (tmp_path / "out").as_uri()).check_output(False)
    assert read_table(tmp_path / "out").to_pylist() == TABLE.to_pylist()
    assert not (tmp_path / ".out.sslspark/earlier").exists()


def test_a_file_system_without_an_exchange_is_recovered(spark, open_engine, tmp_path):
    # Hadoop's view of a local folder, which is a file system of its own.
    settings = spark.sparkContext._jsc.hadoopConfiguration()
    settings.set("fs.viewfs.mounttable.default.link./data", tmp_path.as_uri())
    output = locate(engine := open_engine("spark"), "viewfs:///data/out")
    output.write(engine.scatter([TABLE]), False)
    (tmp_path / "out").rename(tmp_path / f".out.sslspark_{int(time.time())}_0000000a_old")
    (tmp_path / ".out.sslspark_1000000000_0000000b_new").mkdir()
    (live := tmp_path / f".out.sslspark_{int(time.time())}_0000000c_new").mkdir()
    with pytest.raises(InputError, match="already exists"):
        output.check_output(False)
    (tmp_path / "out").chmod(0o750)
    for part in (tmp_path / "out").glob("part-*"):
        part.chmod(0o640)
    output.write(engine.scatter([TABLE[:1]]), True)
    assert {path.stat().st_mode & 0o777 for path in [tmp_path / "out", *tmp_path.glob("out/part-*")]} == {0o750, 0o640}
    assert sorted(os.listdir(tmp_path)) == [live.name, "out"]
    assert read_table(tmp_path / "out").to_pylist() == TABLE[:1].to_pylist()


@EITHER
@pytest.mark.long
def test_a_table_keeps_its_types_and_outlives_a_failed_write(open_engine, kind, schema, tmp_path):
    from pyspark.ml.linalg import Vectors, VectorUDT
    from pyspark.sql.types import DecimalType, StructType

    moment = datetime(2020, 1, 2, 3, 4, 5, 678901, UTC)
    types = StructType().add("at", "timestamp").add("cost", DecimalType(20, 2)).add("features", VectorUDT())
    given = [(moment, Decimal("1.50"), Vectors.sparse(9, {7: 0.5})), (None, None, Vectors.dense([1.0] * 9))]
    (frame := schema.createDataFrame(given, types)).write.saveAsTable("kept.given")
    engine = open_engine(kind)
    tables, output = locate(engine, "table:spark_catalog.kept.given").read(), locate(engine, "table:kept.`out`")
    output.write(engine.scatter([TABLE]), False)
    with pytest.raises(Exception, match="no number"):
        output.write(failing(engine), True)
    assert schema.table("kept.out").count() == 2
    output.write(tables, True)
    locate(engine, str(tmp_path / "path")).write(tables, False)
    for written in (schema.table("kept.out"), schema.read.parquet(str(tmp_path / "path"))):
        assert written.schema == frame.schema
        assert sorted(written.collect(), key=str) == sorted(frame.collect(), key=str)
    assert sorted(table.name for table in schema.catalog.listTables("kept")) == ["given", "out"]


@EITHER
@pytest.mark.long
def test_a_replaced_table_keeps_its_definition_and_another_jobs_is_spared(open_engine, kind, schema):
    def definition():
        table, columns = schema.catalog.getTable("kept.out"), schema.catalog.listColumns("kept.out")
        properties = dict(schema.sql("show tblproperties kept.out").collect())
        return (
            table.description,
            properties,
            [(column.name, column.description) for column in columns if column.isPartition],
        )

    def identity():
        return [row[1] for row in schema.sql("describe extended kept.out").collect() if row[0] == "Created Time"]

    schema.sql("create table kept.theirs using parquet as select 1 as prediction").collect()
    schema.sql(
        "create table kept.out (day int comment 'of the run',"
        " prediction string, confidence double, label_source string)"
        " using orc partitioned by (day) comment 'Ann\\'s labels' tblproperties ('team' = 'support')"
    ).collect()
    schema.sql("insert into kept.out values ('b', 0.5, 'inferred', 1)").collect()
    engine, before = open_engine(kind), (definition(), identity())
    output, new = locate(engine, "table:kept.out"), as_result(pa.table({"day": pa.array([2], pa.int32())}))
    with pytest.raises(InputError, match="not replaced"):
        locate(engine, "table:kept.theirs").write(engine.scatter([new]), True)
    output.write(engine.scatter([new]), True)
    assert (definition(), identity()) == before  # it is the same table, which is what grants belong to
    assert [row.asDict() for row in schema.table("kept.out").collect()] == new.to_pylist()
    output.write(engine.scatter([new := new.append_column("probability_a b", [[1.0]])]), True)
    assert definition() == before[0] == ("Ann's labels", {"team": "support"}, [("day", "of the run")])
    assert [row.asDict() for row in schema.table("kept.out").collect()] == new.to_pylist()
    assert sorted(table.name for table in schema.catalog.listTables("kept")) == ["out", "theirs"]


@pytest.mark.parametrize("kind", [SPARK])
def test_a_table_that_a_dead_run_had_emptied_gets_its_rows_back(open_engine, kind, schema, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    output = locate(engine := open_engine(kind), "table:kept.out")
    output.write(engine.scatter([TABLE]), False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(schema.range(1).write), "insertInto", die)
        output.write(engine.scatter([TABLE[:1]]), True)
    with pytest.raises(InputError, match="being replaced"):
        output.read()
    output.check_output(True)
    assert sorted(row["id"] for row in output.frame().collect()) == ["007", "008"]


@pytest.mark.parametrize("kind", [SPARK])
def test_a_tables_name_stays_a_name(kind, schema, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schema.range(3).write.saveAsTable("kept.given")
    for source, output, cause in [
        ("kept.given`; drop table kept.given", "out.csv", "is no table name"),
        ("kept.given where 1 = 0", "out.csv", "cannot read the table kept.given where"),
        ("kept.given", "table:spark_catalog.KEPT.Given", "would replace"),
        ("kept.given", "table:missing.out", "SCHEMA_NOT_FOUND"),
    ]:
        assert main(["label", f"table:{source}", "--output", output, "--overwrite"]) == 2
        assert cause in capsys.readouterr().err
    assert schema.table("kept.given").count() == 3
    assert not Path("out.csv").exists()
