"""Input past a stated limit is refused at once, and `--engine auto` starts no local run that cannot fit."""

import gzip
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from sslspark import InputError
from sslspark.cli import main
from sslspark.data.columns import Columns
from sslspark.io import memory
from sslspark.io.files import read_table, write_batches
from sslspark.io.formats import find_pieces, workbook
from sslspark.io.sizing import FIXED_BYTES, ROW_BYTES, local_bytes

MEGABYTE = 1 << 20


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bomb(name, start, filling, megabytes):
    Path(name).write_bytes(gzip.compress(start) + gzip.compress(filling * (MEGABYTE // len(filling))) * megabytes)
    return Path(name)


@pytest.mark.parametrize(
    ("name", "start"),
    [("t.csv.gz", b"a,b\n" + b"1,2\n" * 30_000), ("t.jsonl.gz", b'{"a": "'), ("t.svm.gz", b"1 1:")],
    ids=["csv", "jsonl", "svmlight"],
)
def test_an_endless_line_is_refused(name, start):
    with pytest.raises(InputError, match="row of over 8 MB"):
        read_table(bomb(name, start, b"1", 4000))


def test_a_long_field_within_the_limit_is_read():
    write_batches([table := pa.table({"id": ["1", "2"], "text": ["word\n" * MEGABYTE, "x"]})], Path("t.csv"), False)
    assert read_table(Path("t.csv")).equals(table)


@pytest.mark.parametrize("index", [2**24, 2**31 - 1, 2**40])
def test_a_huge_svmlight_index_is_refused(index):
    Path("t.svm").write_text(f"1 1:1 {index}:1\n")
    with pytest.raises(InputError, match="an index of 16,777,216 or more"):
        read_table(Path("t.svm"))


def test_an_archive_is_measured_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: MEGABYTE)
    np.savez_compressed("t", X=np.zeros((1000, 200)))
    with pytest.raises(InputError, match=r"unpacking .*t\.npz would take about 3 MB"):
        read_table(Path("t.npz"))
    np.savez("t", format="coo", shape=(2**40, 2), data=[1.0], row=[0], col=[0])
    with pytest.raises(InputError, match="1,099,511,627,776 rows"):
        read_table(Path("t.npz"))
    monkeypatch.setattr(workbook, "MOST_UNPACKED_BYTES", MEGABYTE)
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2 * MEGABYTE)
    with pytest.raises(InputError, match="unpacks to over 1 MB"):
        read_table(Path("t.xlsx"))


def test_a_workbook_with_far_flung_cells_is_refused():
    book = openpyxl.Workbook()
    for row in range(1, 700):
        book.active[f"XFD{row}"] = 1
    book.save("t.xlsx")
    with pytest.raises(InputError, match="10,000,000 cells"):
        read_table(Path("t.xlsx"))


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.csv.gz", "t.jsonl"])
def test_the_estimate_is_close_in_every_format(name):
    X = np.random.default_rng(0).random((20_000, 4)).round(6)
    write_batches([pa.table(list(X.T), list("abcd"))], Path(name), False)
    expected = 20_000 * (ROW_BYTES + 4 * 4 * 4) + read_table(Path(name)).nbytes
    found = local_bytes(find_pieces(Path(name)), Columns(feature_cols=list("abcd")))
    assert found - FIXED_BYTES == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("has_spark", [True, False])
def test_auto_goes_to_spark_or_refuses_when_memory_is_short(has_spark, monkeypatch, capsys):
    def session(master):
        raise InputError("needs_spark=True")

    np.savez("t", X=np.zeros((2000, 8)), y=np.arange(2000) % 2)
    monkeypatch.setattr("sslspark.io.sizing.available_memory", lambda: MEGABYTE)
    monkeypatch.setattr("sslspark.io.sizing.find_spec", lambda name: has_spark)
    monkeypatch.setattr("sslspark.engine.session.find_session", session)
    assert main(["label", "t.npz", "--output", "out.csv"]) == 2
    assert ("needs_spark=True" if has_spark else "103 MB of memory, and 1 MB are available") in capsys.readouterr().err


@pytest.mark.parametrize(("controller", "files"), memory.CGROUP_FILES.items())
def test_a_containers_limit_counts(controller, files, tmp_path, monkeypatch):
    (limit, use, cache), group = files, tmp_path / controller / "pod"
    group.mkdir(parents=True)
    for name, content in {limit: "1000\n", use: "700\n", "memory.stat": f"anon 500\n{cache} 200\n"}.items():
        (group / name).write_text(content)
    Path("own").write_text(f"0:{controller}:/pod/job\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", Path("own"))
    assert memory.available_memory() == 500


def test_a_gzip_bomb_is_refused_under_ulimit():
    bomb("t.csv.gz", b"text,label\n", b"the same few words again and again,\n", 8000)
    command = f'ulimit -v 4000000; "{sys.executable}" -m sslspark label t.csv.gz --output out.csv'
    run = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert run.returncode == 2
    assert "MB are available under ulimit" in run.stderr
