"""One `sslspark label` on a local-cluster Spark, with each process's peak memory and each stage's tasks."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measure import peak_bytes
from sslspark.engine.session import OWN_SESSION_SETTINGS

MASTER = "local-cluster[2,1,5120]"
SETTINGS = {
    **OWN_SESSION_SETTINGS,
    "spark.driver.memory": "1g",
    "spark.executor.memory": "5g",
    "spark.ui.enabled": "false",
}
# Prints when the run passes from one of its stages to another.
TRACED = """
import sys, time
from sslspark.cli import main
try:  # the last release's, first: an editable install would supply today's modules beside it
    from sslspark.journal import Journal as RunLog
except ImportError:
    from sslspark.log import RunLog
charge = RunLog._charge
def traced(self):
    print("STAGE", time.time(), self._stages[-1] if self._stages else "start", flush=True)
    charge(self)
RunLog._charge = traced
sys.exit(main(sys.argv[1:]))
"""
SERVER = """
import sys
from pyspark.sql import SparkSession
session = SparkSession.builder.master(sys.argv[1]).config(map={
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
    "spark.connect.grpc.binding.port": sys.argv[2],
}).getOrCreate()
print("ready", flush=True)
sys.stdin.read()
session.stop()
"""


@dataclass
class Stage:
    seconds: float = 0
    jobs: int = 0
    shuffled: int = 0
    # For each of its Spark stages with 1% of all task time: that share, and the slowest task over the median.
    skews: list[tuple[float, float]] = field(default_factory=list)


@dataclass
class Run:
    seconds: float
    accuracy: float
    peaks: dict[str, int]
    stages: dict[str, Stage]


def run_on_cluster(corpus: Path, *arguments: str, connect: bool = False, source: Path | None = None) -> Run:
    """With the sslspark in the `source` folder. The time includes starting Spark, and with `connect` its server."""
    with tempfile.TemporaryDirectory() as name:
        folder, start = Path(name), time.time()
        logs = {"enabled": "true", "dir": folder.as_uri(), "compress": "false", "rolling.enabled": "false"}
        settings = SETTINGS | {f"spark.eventLog.{key}": value for key, value in logs.items()}
        (folder / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        names = {"SPARK_CONF_DIR": name, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        # A bare `--master local...` would give the driver a third of the machine.
        environment = os.environ | names | {"PYSPARK_SUBMIT_ARGS": f"--master {MASTER} pyspark-shell"}
        environment |= {"PYTHONPATH": str(source)} if source else {}
        with _master(connect, environment) as flags, open(folder / "trace", "w") as trace:
            command = ["label", str(corpus), "--output", str(folder / "out"), "--engine=spark", *flags, *arguments]
            driver = subprocess.Popen(
                [sys.executable, "-c", TRACED, *command], env=environment, stdout=trace, cwd=source
            )
            peaks = _watch(driver)
            seconds = time.time() - start
        if driver.returncode:
            raise RuntimeError(f"the job ended with code {driver.returncode}")
        result = pq.read_table(folder / "out", columns=["prediction", "truth"], filters=pc.field("label").is_null())
        right = pc.equal(result["prediction"], result["truth"]).combine_chunks().true_count
        return Run(seconds, 100 * right / len(result), peaks, _stages(folder))


@contextmanager
def _master(connect: bool, environment: dict[str, str]) -> Iterator[list[str]]:
    if not connect:
        yield []
        return
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-c", SERVER, MASTER, str(port)]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield [f"--master=sc://127.0.0.1:{port}"]


def _watch(driver: subprocess.Popen) -> dict[str, int]:
    roles = {"pyspark.daemon": "worker", "SparkSubmit": "driver JVM"}
    peaks: dict[str, int] = defaultdict(int)
    while driver.poll() is None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError, IndexError):
                line = " ".join(process.cmdline())
                role = next((role for mark, role in roles.items() if mark in line), "other")
                role = "driver Python" if process.pid == driver.pid else role
                peaks[role] = max(peaks[role], peak_bytes(process.pid))
        time.sleep(1)
    return peaks


def _stages(folder: Path) -> dict[str, Stage]:
    marks = [line.split()[1:] for line in (folder / "trace").read_text().splitlines() if line.startswith("STAGE")]
    ends, names = np.array([float(end) for end, _ in marks]), [name for _, name in marks]
    stages: dict[str, Stage] = defaultdict(Stage)
    for name, seconds in zip(names[1:], np.diff(ends), strict=True):
        stages[name].seconds += seconds

    def stage_at(milliseconds: int) -> Stage:
        return stages[names[min(np.searchsorted(ends, milliseconds / 1000), len(names) - 1)]]

    tasks = defaultdict(list)
    for event in map(json.loads, next(folder.glob("app-*")).read_text().splitlines()):
        if event["Event"] == "SparkListenerJobStart":
            stage_at(event["Submission Time"]).jobs += 1
        elif event["Event"] == "SparkListenerTaskEnd" and (metrics := event.get("Task Metrics")):
            launched = event["Task Info"]["Launch Time"]
            stage_at(launched).shuffled += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            tasks[event["Stage ID"]].append((launched, metrics["Executor Run Time"]))
    total = sum(duration for some in tasks.values() for _, duration in some)
    for launches, durations in (zip(*some, strict=True) for some in tasks.values()):
        if sum(durations) > total / 100:
            stage_at(launches[0]).skews.append((sum(durations) / total, max(durations) / max(np.median(durations), 1)))
    return stages
