"""Which kind of folder a name stands for."""

import os
from pathlib import Path

from sslspark.errors import InputError
from sslspark.io.storage import TABLE, is_url
from sslspark.persistence.store import Folder, LocalFolder


def folder_at(path: "str | Path | Folder") -> Folder:
    """A plain path is on this machine, and a URL is reached through the active Spark session."""
    if not isinstance(path, str | os.PathLike):
        return path
    if not is_url(str(path)):
        return LocalFolder(Path(path))
    if str(path).startswith(TABLE):
        raise InputError(f"a model is a folder, so it cannot be the catalog table {path}")
    try:
        from sslspark.persistence.spark_folder import SparkFolder
    except ImportError as error:
        raise InputError(f"{path} is a URL, which needs pyspark; install sslspark with its [spark] extra") from error
    return SparkFolder(str(path))
