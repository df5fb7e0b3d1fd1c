"""What would fail late and obscurely on a cluster, checked before the work begins."""

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakSet

import numpy as np
from pyspark.sql import SparkSession

from sslspark.engine.cluster import Cluster
from sslspark.errors import InputError
from sslspark.log import logger
from sslspark.version import __version__

# A Python worker's libraries and its smallest blocks.
WORKER_BYTES = 500 << 20
SHIP = "give the executors the driver's environment, as docs/environment.md shows"

_checked: "WeakSet[SparkSession]" = WeakSet()


def check_executors(session: SparkSession) -> None:
    """Once a session, unless the driver is its own executor."""
    if session in _checked or not (cluster := Cluster.of(session)).has_executors:
        return
    refuse_differences({"sslspark": __version__, "numpy": np.__version__}, executor_versions(session))
    if cluster.memory < WORKER_BYTES:
        logger.warning(
            f"each Python worker has about {cluster.memory >> 20} MB, and may be killed for needing more; "
            "raise spark.executor.pyspark.memory or spark.executor.memoryOverhead to 1g a core"
        )
    _checked.add(session)


def executor_versions(session: SparkSession) -> dict[str, str]:
    """Of one executor. A library that cannot be imported has an empty one."""

    # Nested, so that it travels by value and needs none of sslspark.
    def probe(batches: Iterable[Any]) -> Iterator[Any]:
        from importlib import import_module

        import pyarrow as pa

        found = {}
        for name in ("sslspark", "numpy", "scipy", "faiss"):
            try:
                found[name] = import_module(name).__version__
            except ImportError:
                found[name] = ""
        for _ in batches:
            yield pa.record_batch([list(found), list(found.values())], ["name", "version"])

    return dict(map(tuple, session.range(1).mapInArrow(probe, "name string, version string").collect()))


def refuse_differences(driver: dict[str, str], executor: dict[str, str]) -> None:
    if missing := [name for name, version in executor.items() if not version]:
        raise InputError(f"the executors cannot import {', '.join(missing)}; {SHIP}")
    # Arrays that one major version of NumPy pickles, the other may not read.
    for name, parts in (("sslspark", None), ("numpy", 1)):
        if driver[name].split(".")[:parts] != executor[name].split(".")[:parts]:
            raise InputError(f"the driver has {name} {driver[name]}, but the executors have {executor[name]}; {SHIP}")
