"""A driver that is killed leaves the earlier output whole, and the rerun finishes what it began."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.runs import contents, label, reused, summary, texts

RUN = "in.parquet --output out/labels.parquet --stages work --partitions 2"
# Stops, and says so, just before it opens or renames to a path that matches.
PAUSING_DRIVER = """
import re, sys, time
from sslspark.cli import main

def pause(event, details):
    if event in ("open", "os.rename") and re.search(sys.argv[1], f"{event} {details[event == 'os.rename']}"):
        print("paused", flush=True)
        time.sleep(600)

sys.addaudithook(pause)
sys.exit(main(["label", "--summary=run.json", "--overwrite", "--method=spreading", *sys.argv[2:]]))
"""
PUBLISHING = r"rename .*out/labels.parquet$"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """With the output of an earlier run, which had fewer rows."""
    monkeypatch.chdir(tmp_path)
    pq.write_table(texts(200)[0], "in.parquet")
    label("in.parquet --output out/labels.parquet")
    pq.write_table(texts(300)[0], "in.parquet")


@contextmanager
def paused_at(moment, flags=""):
    command = [sys.executable, "-c", PAUSING_DRIVER, moment, *RUN.split(), *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        try:
            assert driver.stdout.readline() == "paused\n"
            yield driver
        finally:
            driver.kill()


def entries(folder):
    return [path.name for path in Path(folder).iterdir()]


@pytest.mark.parametrize(
    ("moment", "finished"),
    [
        (r"rename .*features-\w+/part-00001", set()),
        (r"rename .*graph-\w+/head/metadata", {"features", "space"}),
        (r"rename .*solve-\w+/head/model", {"features", "space", "graph"}),
        (PUBLISHING, {"features", "solve"}),
    ],
    ids=["features", "graph", "solve", "publish"],
)
def test_killed_at_any_stage(moment, finished):
    earlier = contents("out/labels.parquet")
    with paused_at(moment):
        pass
    assert contents("out/labels.parquet") == earlier
    assert [name for name in entries("out") if not name.startswith(".")] == ["labels.parquet"]
    assert summary()["status"] == "running"

    code, record = label(RUN)
    assert (code, reused(record), entries("out")) == (0, finished, ["labels.parquet"])
    # StageCache from another process, and a run that kept none, agree to the last bit.
    label("in.parquet --output fresh.parquet --partitions 2")
    assert pq.read_table("out/labels.parquet") == pq.read_table("fresh.parquet")


@pytest.mark.long
def test_killed_on_spark_with_every_part_written(spark):
    earlier = contents("out/labels.parquet")
    with paused_at(r"open .*/_SUCCESS$", "--master local[2]"):
        pass
    assert contents("out/labels.parquet") == earlier
    code, record = label(f"{RUN} --engine spark")
    assert (code, reused(record)) == (0, {"features", "solve"})
    assert (pq.read_table("out/labels.parquet")["prediction"].to_numpy() == texts(300)[1]).mean() > 0.9


def test_sigterm_cleans_up_and_is_recorded():
    earlier = contents("out")
    with paused_at(PUBLISHING) as driver:
        driver.send_signal(signal.SIGTERM)
        assert driver.wait(60) == 143
    assert (contents("out"), entries("out")) == (earlier, ["labels.parquet"])
    assert (summary()["status"], summary()["exit_code"]) == ("terminated", 143)
