"""No cell of a CSV or TSV output is one that a spreadsheet would run, and reading it back gives what was written."""

import csv
import gzip
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sslspark.api.workspace import Workspace
from sslspark.io.files import read_table, write_batches
from sslspark.io.formats.guards import count_formulas, guarded
from sslspark.io.sheets import restore, write_sheet
from sslspark.io.storage import locate
from sslspark.log import RunLog
from sslspark.options import Options
from tests.runs import label, run
from tests.support import CONNECT, SPARK, blobs

LIVE = ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", " =1", "\t=1", "\uff1d1", "-A1", "'=1"]
INERT = ["-5", "+3.2", "-1e-05", "-1,808.67", "-$12", "-5%", "-inf", "-", "+", "a=b", "'tis", "'007", "007"]
NOTES = LIVE + INERT
TEXTS = st.lists(st.text("'=+-@07.e, \t\"\né", min_size=1), min_size=1, max_size=8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, _, y = blobs(3 * len(NOTES), n_classes=2, n_features=2)
    labels = [["-bad", "good", None][code] for code in y]
    pq.write_table(
        pa.table({"id": range(len(y)), "a": X[:, 0], "b": X[:, 1], "=note": NOTES * 3, "label": labels}), "in.parquet"
    )


def as_written(name):
    """The header, and the rows by their ids, as Python's own reader sees them."""
    rows = []
    for part in sorted(Path(name).glob("part-*")) or [name]:
        with (gzip.open if name.endswith(".gz") else open)(part, "rt", newline="", encoding="utf-8") as file:
            header, *some = csv.reader(file, delimiter="\t" if ".tsv" in name else ",")
        rows += some
    return header, sorted(rows, key=lambda row: int(row[0]))


def check_guarded(name):
    """Returns how many cells were changed."""
    header, rows = as_written(name)
    assert header[3] == "'=note"
    assert [row[3] for row in rows] == ([f"'{cell}" for cell in LIVE] + INERT) * 3
    assert {row[5] for row in rows} == {"'-bad", "good"}
    back = read_table(Path(name))
    assert sorted(back["=note"].to_pylist()) == sorted(NOTES * 3)
    assert set(back["prediction"].to_pylist()) == {"-bad", "good"}
    return 1 + 3 * len(LIVE) + sum(row.count("'-bad") for row in rows)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz"])
def test_label_and_predict_guard_and_count_just_the_formulas(name, capsys):
    _, summary = label(f"in.parquet --feature-cols a,b --output {name} --save-model model")
    assert summary["guarded_cells"] == check_guarded(name)
    assert run(f"predict model in.parquet --output new-{name}") == 0
    assert f"guarded {check_guarded(f'new-{name}')} cell(s)" in capsys.readouterr().out
    for command in ("label in.parquet --feature-cols a,b --method spreading", "predict model in.parquet"):
        assert run(f"{command} --output {name} --overwrite --verbatim") == 0
        header, rows = as_written(name)
        assert [header[3], *(row[3] for row in rows)] == ["=note", *NOTES * 3]


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_spark_guards_at_a_path_and_at_a_url(open_engine, kind, tmp_path):
    label("in.parquet --feature-cols a,b --output out.parquet")
    engine, table = open_engine(kind), pq.read_table("out.parquet")
    tables, url = engine.scatter([table[:20], table[20:]]), (tmp_path / "url.csv").as_uri()
    for name, output in (("path.tsv", "path.tsv"), ("url.csv", url)):
        with Workspace(table, Options(), RunLog()) as workspace, mock.patch.object(workspace, "engine", engine):
            assert workspace.write(tables, output, Options()) == check_guarded(name)
    back = restore(locate(engine, url).read_small())
    assert sorted(cell for cell in back["=note"].to_pylist() if cell in LIVE) == sorted(LIVE * 3)


def test_categories_and_bytes_are_guarded_too():
    table = pa.table({"kind": pa.array(["=1", None]).dictionary_encode(), "raw": [b"=2", b"\xff"], "n": [-1, -2]})
    assert count_formulas(table, with_header=True) == 2
    assert guarded(table).to_pydict() == {"kind": ["'=1", None], "raw": [b"'=2", b"\xff"], "n": [-1, -2]}


@given(TEXTS)
def test_a_round_trip_is_exact(tmp_path_factory, texts):
    path, table = tmp_path_factory.mktemp("out") / "out.csv", pa.table({"n": list(map(str, texts)), "text": texts})
    write_batches([guarded(table)], path, False)
    assert read_table(path).equals(table)


@given(TEXTS)
def test_a_sheet_loses_each_guard_once_whoever_reads_it(tmp_path_factory, texts):
    path, texts = tmp_path_factory.mktemp("sheet") / "sheet.csv", [*texts, "'=1", "''-A1", "'007", "-3.2"]
    write_sheet(pa.table({"n": range(len(texts)), "'=text": texts}), path, False)
    with open(path, newline="", encoding="utf-8-sig") as file:
        raw = pa.Table.from_pylist(list(csv.DictReader(file)))
    for table in (read_table(path), raw):
        assert restore(table)["'=text"].to_pylist() == restore(restore(table))["'=text"].to_pylist() == texts
