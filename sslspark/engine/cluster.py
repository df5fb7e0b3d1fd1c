"""The size of the cluster behind a session."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

Setting = Callable[[str], str | None]

# Executors that start together register within this time of each other.
SETTLING_SECONDS = 1.0

_measured: "WeakKeyDictionary[SparkSession, Cluster]" = WeakKeyDictionary()


class Cluster(NamedTuple):
    cores: int  # tasks that run at once
    memory: int  # bytes for each of them
    has_executors: bool  # in processes of their own, which can be lost while the driver lives

    @classmethod
    def of(cls, session: SparkSession) -> "Cluster":
        """Measured once a session, so that its fits split the same data alike."""
        if session not in _measured:
            _measured[session] = cls.described(partial(_setting, session), partial(_registered_cores, session))
        return _measured[session]

    @classmethod
    def described(cls, setting: Setting, registered: Callable[[], int]) -> "Cluster":
        """Settings come first, because executors register one by one, and late."""

        def number(name: str) -> int:
            return int(setting(f"spark.{name}") or 0)

        master, cpus = setting("spark.master") or "", number("task.cpus") or 1
        alone = re.fullmatch(r"local(\[.*\])?", master) is not None
        each = number("executor.cores")
        if alone:
            threads = re.match(r"local\[(\d+)", master)
            each = total = int(threads[1]) if threads else registered()
        elif shape := re.fullmatch(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)\s*,.*", master):
            each, total = each or int(shape[2]), int(shape[1]) * int(shape[2])
        else:
            dynamic = str(setting("spark.dynamicAllocation.enabled")).lower() == "true"
            executors = number("executor.instances")
            if dynamic:  # the maximum is a limit, often far above what the cluster has
                least = (number(f"dynamicAllocation.{name}Executors") for name in ("min", "initial"))
                executors = max(executors, *least)
            if master.startswith(("yarn", "k8s")):
                each = each or 1  # elsewhere an executor takes all of a machine's cores
            total = min(filter(None, [executors * each, number("cores.max")]), default=0)
            if dynamic or not total:
                total = max(executors * each, _settled(registered))
        heap = setting("spark.driver.memory" if alone else "spark.executor.memory") or "1g"
        python = setting("spark.executor.pyspark.memory")
        memory = min(byte_size(heap), byte_size(python or heap))
        if master.startswith(("yarn", "k8s")) and not python:
            memory = min(memory, _overhead(setting, byte_size(heap)))
        return cls(max(1, total // cpus), memory // max(1, each // cpus), not alone)


def byte_size(text: str, unit: str = "m") -> int:
    """The bytes in one of Spark's sizes, where a bare number is in `unit`.

    >>> byte_size("2g"), byte_size("512"), byte_size("64KB"), byte_size("100", "b")
    (2147483648, 536870912, 65536, 100)
    """
    digits = text.strip().lower().rstrip("bkmgtp")
    return int(digits) * 1024 ** "bkmgtp".index((text.strip().lower().removeprefix(digits) or unit)[0])


def _overhead(setting: Setting, heap: int) -> int:
    """What a container has beside the heap. Its Python workers live there, unless they have memory of their own."""
    if stated := setting("spark.executor.memoryOverhead"):
        return byte_size(stated)
    factor = setting("spark.executor.memoryOverheadFactor") or setting("spark.kubernetes.memoryOverheadFactor")
    least = byte_size(setting("spark.executor.minMemoryOverhead") or "384m")
    return max(int(float(factor or 0.1) * heap), least)


def _setting(session: SparkSession, name: str) -> str | None:
    with suppress(PySparkException):  # managed platforms hide their settings
        return session.conf.get(name, None)
    return None


def _registered_cores(session: SparkSession) -> int:
    """A range gets the default parallelism, which Connect does not otherwise tell. The job waits for an executor."""
    return session.range(1 << 16).selectExpr("spark_partition_id()").distinct().count()


def _settled(registered: Callable[[], int]) -> int:
    earlier, now = 0, registered()
    while now > earlier:
        time.sleep(SETTLING_SECONDS)
        earlier, now = now, registered()
    return now
