"""A killed or failed run leaves the earlier output whole."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from sslspark import InputError
from sslspark.io import publishing
from sslspark.io.files import check_output, write_batches
from sslspark.io.publishing import publish, recover, staged

# Forks a run for each line of Python that publishing executes, and kills it there.
KILLED_AT_EVERY_STEP = """
import itertools, os, signal, sys
from pathlib import Path
from sslspark.io import publishing

def run(out, text):
    with publishing.staged(out) as result:
        result.mkdir()
        for name in "ab":
            (result / name).write_text(text)
        publishing.publish(result, out)

def die_after(steps):
    turns = itertools.count()
    def trace(frame, event, _):
        if event == "line" and next(turns) == steps:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if frame.f_code.co_filename == publishing.__file__ else None
    sys.settrace(trace)

out, atomic = Path("out"), sys.argv[1] == "exchange"
if not atomic:
    publishing._exchange = lambda *_: False
for steps in itertools.count():
    run(out, "old")
    assert os.listdir() == ["out"], os.listdir()
    if (child := os.fork()) == 0:
        die_after(steps)
        run(out, "new")
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    if not atomic:
        publishing.recover(out)
    print(*[(out / name).read_text() for name in "ab"])
    if status == 0:
        break
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("way", ["exchange", "two renames"])
def test_a_kill_at_any_step_leaves_a_whole_result_and_the_rerun_sweeps(way):
    run = subprocess.run([sys.executable, "-c", KILLED_AT_EVERY_STEP, way], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert set(run.stdout.splitlines()) == {"old old", "new new"}


def test_a_live_runs_folder_is_spared_until_it_dies():
    script = "from sslspark.io.publishing import *\nwith staged(Path('out')): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        check_output(Path("out"), False)
        assert len(os.listdir()) == 1
        run.send_signal(signal.SIGKILL)
    check_output(Path("out"), False)
    assert os.listdir() == []


def test_nothing_is_swept_where_there_are_no_locks(monkeypatch):
    monkeypatch.setattr(publishing, "_try_lock", lambda file: None)
    with staged(Path("out")) as result:
        result.write_text("new")
        recover(Path("out"))
        publish(result, Path("out"))
    assert os.listdir() == ["out"]


def test_a_file_replaces_a_folder_of_parts():
    Path("out.csv").mkdir()
    Path("out.csv/part-00000.csv").write_text("prediction,confidence,label_source\n")
    write_batches([pa.table({"x": [1]})], Path("out.csv"), True)
    assert (os.listdir(), Path("out.csv").read_text()) == (["out.csv"], "x\n1\n")


@pytest.mark.parametrize("name", ["out.parquet", "out.jsonl.gz"])
def test_a_failure_among_the_batches_changes_nothing(name):
    def batches():
        yield pa.table({"x": pa.repeat(1, 100_000)})
        raise InputError("a bad row")

    Path(name).write_text("earlier")
    with pytest.raises(InputError, match=r"^a bad row$"):
        write_batches(batches(), Path(name), True)
    assert (os.listdir(), Path(name).read_text()) == ([name], "earlier")
