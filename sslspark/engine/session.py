"""Finding or starting a Spark session, and the engine that suits it."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from sslspark.engine.connect import ConnectEngine, allows_checkpoints
from sslspark.engine.preflight import check_executors
from sslspark.engine.scratch import ScratchEngine
from sslspark.engine.shipping import is_connect, private_folder
from sslspark.engine.spark import SparkEngine
from sslspark.errors import InputError

# Environment variables that name a scratch folder: one to use always, and Spark's own, to use if need be.
CHOSEN_SCRATCH = "SSLSPARK_SCRATCH"
SPARKS_SCRATCH = "SPARKML_TEMP_DFS_PATH"

OWN_SESSION_SETTINGS: dict[str, Any] = {
    "spark.ui.showConsoleProgress": "false",
    # Over TCP, delayed acknowledgements add about 80 ms to every Python task.
    "spark.python.unix.domain.socket.enabled": "true",
    # Workers allocate and free whole blocks; huge pages make that a third cheaper.
    "spark.executorEnv.GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    # Shuffled blocks are mostly floats, which do not compress.
    "spark.shuffle.compress": "false",
}


def engine_for(session: SparkSession, n_blocks: int | None = None) -> SparkEngine:
    """The engine for what the session can do: RDDs, else checkpoints, else files in a scratch folder."""
    check_executors(session)
    if folder := os.environ.get(CHOSEN_SCRATCH):
        return ScratchEngine(session, folder, n_blocks)
    if not is_connect(session):
        from sslspark.engine.rdd import RddEngine  # pyspark-client has no RDD

        return RddEngine(session, n_blocks)
    if allows_checkpoints(session):
        return ConnectEngine(session, n_blocks)
    if folder := os.environ.get(SPARKS_SCRATCH):
        return ScratchEngine(session, folder, n_blocks)
    raise InputError(
        f"this Spark does not allow checkpoints; set the environment variable {SPARKS_SCRATCH} to a folder that "
        "every executor can write to, such as /Volumes/CATALOG/SCHEMA/VOLUME/scratch"
    )


def find_session(master: str | None) -> tuple[SparkSession, bool]:
    """The active session or a new one, and whether it is new. `sc://` names a Connect server."""
    active = SparkSession.getActiveSession()
    if master is None and active:
        return active, False
    builder = SparkSession.builder.appName("sslspark")
    master = master or os.environ.get("SPARK_REMOTE")
    if master and master.startswith("sc://"):
        builder = builder.remote(master)
    elif master or "PYSPARK_GATEWAY_PORT" not in os.environ:  # spark-submit has its own settings
        installed = os.environ.keys() & {"SPARK_HOME", "SPARK_CONF_DIR"}  # and may name a master
        builder = _configured(builder, master or (None if installed else "local[*]"))
    session = builder.getOrCreate()
    return session, session is not active


def _names_local_folder() -> bool:
    """Whether Spark's own settings say where its blocks go."""
    settings = Path(
        os.environ.get("SPARK_CONF_DIR", Path(os.environ.get("SPARK_HOME", ""), "conf")), "spark-defaults.conf"
    )
    given = os.environ.get("PYSPARK_SUBMIT_ARGS", "") + (
        settings.read_text(errors="replace") if settings.is_file() else ""
    )
    return bool(re.search(r"(?m)^[^#]*spark\.local\.dir", given))


def _configured(builder: SparkSession.Builder, master: str | None) -> SparkSession.Builder:
    if not (shutil.which("java") or "JAVA_HOME" in os.environ):
        raise InputError("Spark needs Java 17, and no java is on the PATH; install it, or use `engine='local'`")
    builder = builder.config(map=OWN_SESSION_SETTINGS)
    if master and master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")  # nothing off this machine needs to connect
        if not _names_local_folder():
            builder = builder.config("spark.local.dir", private_folder().name)
        # On one machine the driver holds every block, which its default heap of 1 GB cannot.
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 0
        builder = builder.config("spark.driver.memory", f"{max(1024, memory // 3 >> 20)}m")
    if master is None or master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return builder.master(master) if master else builder
