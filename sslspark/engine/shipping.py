"""Files that the driver sends to every executor, once for each session."""

import atexit
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

Ship = Callable[[str, Callable[[], bytes]], None]  # takes a file's name, and what makes its content
_SENT: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


def ship(session: Any, name: str, content: Callable[[], bytes]) -> None:
    """The name must stand for the content."""
    if name in _SENT.setdefault(session, set()):
        return
    if not (path := Path(private_folder().name, name)).exists():
        path.write_bytes(content())
    if is_connect(session):
        session.addArtifact(str(path), file=True)
    else:
        session.sparkContext.addFile(str(path))
    _SENT[session].add(name)


def shipped(name: str) -> Path | None:
    """The file, in a Spark worker that has it."""
    files = getattr(sys.modules.get("pyspark"), "SparkFiles", None)
    if files is None or not files._is_running_on_worker:
        return None
    return path if (path := Path(files.get(name))).is_file() else None


def is_connect(session: Any) -> bool:
    return type(session).__module__.startswith("pyspark.sql.connect")


@cache
def private_folder() -> tempfile.TemporaryDirectory:
    """For these files, and for Spark's blocks, which it lets everyone read. It lasts as long as the JVM does."""
    folder = tempfile.TemporaryDirectory(prefix="sslspark-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder
