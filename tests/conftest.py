"""Engines for the tests. Spark is real, and its absence is a failure, never a skip."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from sslspark.engine import LocalEngine
from sslspark.engine.disk import DiskEngine

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
# The tests' JVMs live briefly, and the optimising compiler would cost more than it saves.
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")

# These need an environment of their own, so `make test-s3` and `make test-torch` run them.
collect_ignore = ["io/test_s3.py", "io/s3_server.py", "features/test_torch.py"]
# Dozens of tests share one Connect server, so a JVM that fails to start is tried again.
START_ATTEMPTS = 3


def pytest_configure(config):
    config.addinivalue_line("markers", "connect: needs a Spark Connect server, which pyspark has from 4.0")
    config.addinivalue_line("markers", "xdist_group: tests that share one worker")


@pytest.hookimpl(tryfirst=True)  # before tests are selected and grouped by their marks
def pytest_collection_modifyitems(items):
    for item in items:
        params = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = {*getattr(item, "fixturenames", ()), *(param for param in params if isinstance(param, str))}
        if names & {"connect", "connect_server"}:
            item.add_marker(pytest.mark.connect)
            if item.path.parent.name != "engine":  # their twins on classic Spark take half the time
                item.add_marker(pytest.mark.long)
        if "spark" in getattr(item, "fixturenames", ()) or item.get_closest_marker("connect"):
            item.add_marker(pytest.mark.spark)
        if item.get_closest_marker("spark"):
            # One worker starts Spark and another the Connect server, and neither starts twice.
            item.add_marker(pytest.mark.xdist_group("connect" if item.get_closest_marker("connect") else "spark"))


@pytest.fixture(scope="session")
def spark():
    from benchmarks.sessions import spark_session

    with spark_session("local[2]") as session:
        yield session


@pytest.fixture(scope="session")
def connect_server(tmp_path_factory):
    """A Connect server in a process of its own, on loopback: its `url`, and `cached()` to count what it stores."""
    folder, program = tmp_path_factory.mktemp("connect"), Path(__file__).with_name("connect_server.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for _ in range(START_ATTEMPTS):
            command = [sys.executable, "-P", program]
            server = stack.enter_context(subprocess.Popen(command, cwd=folder, text=True, stderr=log, **pipes))
            if url := server.stdout.readline().strip():
                break
        else:
            pytest.fail(f"the Connect server did not start:\n{(folder / 'log').read_text()[:4000]}", pytrace=False)

        def cached():
            print(file=server.stdin, flush=True)
            return int(server.stdout.readline())

        yield SimpleNamespace(url=url, cached=cached)


@pytest.fixture(scope="session")
def connect(connect_server):
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession.builder.remote(connect_server.url).create()
    yield session
    session.stop()


@pytest.fixture
def refused_caching(connect, monkeypatch):
    """The Connect session, refusing to cache as serverless platforms do."""
    from pyspark.errors import AnalysisException

    def refuse(*_, **__):
        raise AnalysisException("caching is not supported on this compute")

    for name in ("cache", "persist", "checkpoint", "localCheckpoint"):
        monkeypatch.setattr(type(connect.range(1)), name, refuse)
    return connect


@pytest.fixture
def open_engine(request):
    """Opens an engine by kind: local, disk, spark, connect or scratch. It is closed when the test ends."""

    def open_one(kind, n_blocks=None):
        if kind in ("local", "disk"):
            engine = (LocalEngine if kind == "local" else DiskEngine)(n_blocks)
        elif kind == "scratch":
            from sslspark.engine.scratch import ScratchEngine

            engine = ScratchEngine(request.getfixturevalue("spark"), str(request.getfixturevalue("tmp_path")), n_blocks)
        else:
            from sslspark.engine.session import engine_for

            engine = engine_for(request.getfixturevalue(kind), n_blocks)
        request.addfinalizer(lambda: engine.__exit__(None, None, None))
        return engine

    return open_one
