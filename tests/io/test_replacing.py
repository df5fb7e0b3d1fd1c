"""Only an earlier result is replaced, and it stays as private as it was, as do the files that a run works in."""

import os
import stat
import struct
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark import InputError
from sslspark.io.files import check_output, write_batches
from sslspark.io.publishing import admit_executors, staged
from sslspark.io.storage import locate
from sslspark.persistence.model import TableModel
from tests.runs import contents, label, run, texts
from tests.support import CONNECT, SPARK, as_result

EITHER = pytest.mark.parametrize("kind", [SPARK, CONNECT])
CORPUS = pa.table({"id": [1, 2], "two\nlines": ["a", "b"]})
RESULT = as_result(CORPUS)
EMBEDDED = CORPUS.append_column("my_features", pa.array([[0.5], [1.5]], pa.list_(pa.float32())))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def parts(name, table, by_spark=False):
    ending = "".join(Path(name).suffixes) or ".parquet"
    write_batches([table], Path(name, f"part-00000{f'-{uuid.uuid4()}-c000' * by_spark}{ending}"), False)
    Path(name, "_SUCCESS").touch()
    return Path(name)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def modes(folder):
    """The folder's, and those of the parts below it."""
    return mode(folder), {mode(part) for part in Path(folder).rglob("part-*")}


def restrict(folder, of_folders=0o750, of_files=0o640):
    for path in [Path(folder), *Path(folder).rglob("*")]:
        path.chmod(of_folders if path.is_dir() else of_files)


@pytest.mark.parametrize("suffix", ["", ".csv", ".tsv.gz", ".jsonl"])
def test_a_folder_is_replaced_only_if_it_is_a_result(suffix):
    with_probabilities = as_result(CORPUS, "new_").append_column("new_probability_a", [[0.5, 0.5]])
    for number, table in enumerate([RESULT, with_probabilities]):
        check_output(parts(f"ours{number}{suffix}", table, by_spark=bool(number)), True)
    others = [CORPUS, RESULT.drop_columns("label_source"), RESULT.append_column("reviewer", [["a", "b"]])]
    for number, table in enumerate(others):
        with pytest.raises(InputError, match="not replaced"):
            check_output(parts(f"theirs{number}{suffix}", table, by_spark=bool(number)), True)
    with pytest.raises(InputError, match="several writes"):
        check_output(parts(f"ours1{suffix}", CORPUS, by_spark=True), True)


@pytest.mark.parametrize("suffix", ["", ".jsonl"])
def test_only_embed_replaces_vectors_that_any_job_could_have_written(suffix):
    check_output(parts(f"ours{suffix}", EMBEDDED), True)
    check_output(unknown := parts(f"unknown{suffix}", EMBEDDED, by_spark=True), True, embedding=True)
    with pytest.raises(InputError, match="my_features"):
        check_output(unknown, True)


def test_a_running_jobs_folder_and_a_folder_of_text_are_spared():
    Path("running/_temporary").mkdir(parents=True)
    Path("text").mkdir()
    Path("text/part-00000").write_text("a line")
    for name in ("running", "text"):
        with pytest.raises(InputError, match="not replaced"):
            check_output(Path(name), True)


@EITHER
def test_another_jobs_folder_at_a_url_is_spared_and_a_result_keeps_its_modes(request, open_engine, kind, tmp_path):
    engine = open_engine(kind)
    request.getfixturevalue(kind).range(3).write.parquet(str(tmp_path / "theirs"))
    parts("theirs.csv", CORPUS, by_spark=True)
    (parts("stream", RESULT) / "_spark_metadata").mkdir()
    before = contents(".")
    for name in ("theirs", "theirs.csv", "stream"):
        with pytest.raises(InputError, match="not replaced"):
            locate(engine, (tmp_path / name).as_uri()).write(engine.scatter([RESULT]), True)
    assert contents(".") == before
    pq.write_table(texts()[0], "in.parquet")
    assert run("embed in.parquet --output sparse.parquet") == 0
    for name, table in {"dense": EMBEDDED, "sparse": pq.read_table("sparse.parquet")}.items():
        locate(engine, parts(name, table, by_spark=True).absolute().as_uri()).check_output(True, embedding=True)
    restrict(ours := parts("ours.csv", RESULT, by_spark=True))
    locate(engine, ours.absolute().as_uri()).write(engine.scatter([RESULT]), True)
    assert modes(ours) == (0o750, {0o640})
    assert [mode(spare) for spare in Path().glob(".ours.csv.*")] == [0o700] * (kind == "connect")


def test_every_output_keeps_its_mode_and_stages_are_private():
    pq.write_table(texts()[0], "in.parquet")
    flags = "in.parquet --output out.csv --report report.html --save-model model --stages stages"
    sheet = "audit out.csv --output sheet.csv --sample 5 --overwrite"
    names = ["out.csv", "report.html", "run.json", "sheet.csv"]
    assert label(flags)[0] == run(sheet) == 0
    assert {*map(mode, names), *modes("model")[1]} == {0o644}
    assert {mode(path) & 0o077 for path in Path("stages").rglob("*")} == {0}
    for name in names:
        os.chmod(name, 0o600)
    restrict("model")
    assert label(flags)[0] == run(sheet) == 0
    assert set(map(mode, names)) == {0o600}
    assert modes("model") == (0o750, {0o640}) == modes("model/model-b")


def test_a_model_at_a_url_keeps_its_modes(spark, tmp_path):
    pq.write_table(texts()[0], "in.parquet")
    label("in.parquet --output out.csv --save-model model")
    restrict("model")
    TableModel.load("model").save((tmp_path / "model").as_uri(), True)
    assert modes("model") == (0o750, {0o640}) == modes("model/model-b")


def test_a_file_and_a_folder_pass_their_privacy_to_each_other(spark, open_engine):
    restrict(parts("out", RESULT), 0o700, 0o644)
    write_batches([RESULT], Path("out"), True)
    assert mode("out") == 0o600
    engine = open_engine("spark")
    locate(engine, "out").write(engine.scatter([RESULT]), True)
    assert modes("out") == (0o700, {0o600})


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="access control lists are read as Linux keeps them")
def test_an_access_control_list_is_kept():
    # The owner, user 1234, no group, the mask and no others.
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    Path("out.csv").touch()
    os.setxattr("out.csv", "system.posix_acl_access", acl)
    write_batches([RESULT], Path("out.csv"), True)
    assert os.getxattr("out.csv", "system.posix_acl_access") == acl


def test_scratch_folders_are_private_unless_the_executors_are_another_user(spark, open_engine, tmp_path, monkeypatch):
    tmp_path.chmod(0o775)
    engine = open_engine("scratch")
    engine.scatter([RESULT]).map(len).keep()
    assert {mode(path) & 0o077 for path in tmp_path.rglob("*")} == {0}
    with staged(Path("out")) as result:
        admit_executors(result.parent, engine)
        assert mode(result.parent) == 0o700
        monkeypatch.setattr(os, "geteuid", lambda: -1)  # on the driver alone
        admit_executors(result.parent, engine)
        assert mode(result.parent) == 0o770


def test_sparks_own_blocks_are_private(spark):
    folder = Path(spark.conf.get("spark.local.dir"))
    assert mode(folder) == 0o700
    assert list(folder.glob("blockmgr-*"))
