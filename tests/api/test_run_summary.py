"""The JSON summary, the exit codes, and the files that a run writes beside its output."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark.cli import main
from sslspark.errors import Failure, without_credentials
from sslspark.persistence.model import TableModel
from tests.runs import contents, label, summary
from tests.support import as_table, blobs

X, TRUTH, Y = blobs(120, per_class=5, gap=9)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(as_table(X, Y), "in.parquet")


def test_the_summary_of_a_run_that_saves_its_model():
    code, record = label("in.parquet --output out.parquet --method auto --param n_neighbors=7 --save-model model")
    assert (code, record["exit_code"], record["status"], record["error"]) == (0, 0, "succeeded", None)
    assert record["counts"]["classes"] == [{"label": name, "given": 5, "labelled": 40} for name in range(3)]
    assert [record["counts"][name] for name in ("rows", "given", "inferred", "without_label")] == [120, 15, 105, 0]
    assert (record["settings"]["method"], record["parameters"]["n_neighbors"]) == ("auto", 7)
    assert record["versions"]["numpy"] == np.__version__
    assert record["estimated_accuracy"]["interval"] == pytest.approx([0.025 ** (1 / 15), 1])
    assert record["fit"]["converged"] is True
    assert record["seconds"].keys() >= {"read", "features", "graph", "solve", "write", "total"}
    assert record["published"] == ["out.parquet", "model"]
    fresh = TableModel.load("model").predict(pa.table({"features": list(X + 0.01)}))
    assert fresh["prediction"].to_pylist() == TRUTH.tolist()


def test_warnings_and_values_that_json_lacks():
    dates = pa.array(Y.astype(np.int32), mask=Y < 0).cast(pa.date32())
    pq.write_table(pa.table({"features": list(X), "label": dates}), "in.parquet")
    _, record = label("in.parquet --output out.parquet --param max_iter=1")
    assert record["counts"]["classes"][0]["label"] == "1970-01-01"
    assert "without converging" in record["warnings"][0]
    code, record = label("in.parquet --output out.parquet --param alpha=nan")
    assert (code, record["status"]) == (2, "bad_input")


def test_a_failure_replaces_the_last_summary_without_overwrite():
    command = ["label", "in.parquet", "--output=out.parquet", "--summary=run.json"]
    assert [main(command), main(command)] == [0, 2]
    assert (summary()["exit_code"], summary()["published"]) == (2, [])
    assert "already exists" in summary()["error"]
    Path("run.json").write_text('{"my": "notes"}')
    assert main(command) == 2
    assert summary() == {"my": "notes"}


def test_a_bug_keeps_its_traceback_and_still_gets_a_summary(monkeypatch):
    monkeypatch.setattr("sslspark.api.labelling.label_tables", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        label("in.parquet --output out.parquet")
    assert (summary()["status"], summary()["exit_code"]) == ("failed", 1)


def test_no_credentials_reach_the_summary_or_the_log(capsys):
    flags = "s3a://key:hunter/2@bucket/in?sig=hunter3 --output out.parquet --engine local"
    assert label(flags)[0] == label(f"{flags} --master sc://127.0.0.1/;token=hunter4")[0] == 2
    assert "hunter" not in Path("run.json").read_text() + capsys.readouterr().err
    assert summary()["settings"]["input"] == "s3a://***@bucket/in?***"


@pytest.mark.parametrize(
    "url", ["abfss://box@account/in", "hdfs://node:8020/team@2/in", "file:///mail/a@b", "s3a://bucket/day=1"]
)
def test_a_url_without_credentials_stays_as_it_is(url):
    assert without_credentials(url) == url


@pytest.mark.parametrize(
    "flags",
    [
        "--save-model data",
        "--save-model .",
        "--save-model data/model",
        "--save-model out.parquet",
        "--report data/report.html",
        "--save-model model --report model/report.html",
        "--summary data/run.json",
        "--summary link/run.json",
        "--labels labels.json --summary labels.json",
        "--stages data/stages",
        "--save-graph out.parquet",
        "--audit-file out.parquet --min-accuracy 0.5",
        "--previous old --max-changed 0.1 --save-model old",
    ],
)
def test_nothing_that_a_run_writes_may_touch_another_of_its_files(flags, capsys):
    Path("data").mkdir()
    Path("in.parquet").rename("data/part-00000.parquet")
    Path("link").symlink_to("data")
    before = contents(".")
    assert main(["label", "data", "--output=out.parquet", "--overwrite", *flags.split()]) == 2
    assert "would replace or enter" in capsys.readouterr().err
    assert contents(".") == before


def test_a_model_that_cannot_be_saved_is_refused_before_the_work():
    Path("notes").mkdir()
    Path("notes/thesis.tex").write_text("years")
    Path("edges.csv").write_text("src,dst\n0,1\n")
    for flags in ("--save-model notes", "--save-model model --edges edges.csv"):
        code, record = label(f"in.parquet --output out.parquet {flags}")
        assert code == 2
        assert "features" not in record["seconds"]
    assert Path("notes/thesis.tex").exists()


def test_a_failure_in_spark_is_one_line(spark, monkeypatch, capsys):
    def fail(tables, *_):
        tables.map(lambda table: {}["boom"]).collect()

    monkeypatch.setattr("sslspark.api.labelling.label_tables", fail)
    code, record = label("in.parquet --output out.parquet --engine spark")
    assert (code, record["error"]) == (1, "Spark failed: KeyError: 'boom'")
    assert capsys.readouterr().err.splitlines()[-1] == "sslspark: error: Spark failed: KeyError: 'boom'"
    with pytest.raises(Exception, match="For input string") as caught:
        spark.sparkContext._jvm.java.lang.Integer.parseInt("x")
    assert Failure.of(caught.value)[:2] == (1, 'Spark failed: For input string: "x"')
