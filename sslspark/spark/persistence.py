"""Spark ML's save and load, onto sslspark's own folders. Nothing here reaches into the JVM, which Connect lacks."""

from pathlib import Path
from typing import Any, Self

from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter

from sslspark.errors import InputError
from sslspark.persistence.spark_folder import SparkFolder
from sslspark.persistence.store import Folder, read_folder, write_folder
from sslspark.spark.params import Declared


class Stored(Declared, MLReadable, MLWritable):
    """A stage that consists of its parameters."""

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader(cls)

    def _save(self, folder: Folder, overwrite: bool) -> None:
        name = type(self).__name__
        write_folder(folder, {"stage": name, "spark": self._state()}, f"sslspark.spark.{name}", overwrite)

    @classmethod
    def _load(cls, content: dict[str, Any], folder: Folder) -> Self:
        if (stage := content.get("stage", "a fitted model")) != cls.__name__:
            raise InputError(f"{folder.name} holds {stage}, not {cls.__name__}")
        return cls()._restore(content["spark"])


class _Writer(MLWriter):
    def __init__(self, stage: Stored) -> None:
        super().__init__()
        self.stage = stage

    def save(self, path: str | Path) -> None:
        # The inherited method would first delete whatever is there.
        self.stage._save(SparkFolder(str(path), self.sparkSession), self.shouldOverwrite)


class _Reader(MLReader):
    def __init__(self, kind: type[Stored]) -> None:
        super().__init__()
        self.kind = kind

    def load(self, path: str | Path) -> Any:
        folder = SparkFolder(str(path), self.sparkSession)
        return self.kind._load(read_folder(folder), folder)
