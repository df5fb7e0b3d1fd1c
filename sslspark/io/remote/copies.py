"""A result at a URL, replaced on Connect, which can neither rename nor delete.

Spark's overwrite deletes before it writes. So the earlier result is not touched until it has been copied, and the
new one is whole too.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from sslspark.io.remote.listing import exists, files_at, literal
from sslspark.io.remote.permissions import PRIVATELY, keeping_permissions

NO_FILES = {"mapreduce.fileoutputcommitter.marksuccessfuljobs": "false", "partitionOverwriteMode": "static"}


class Copies:
    def __init__(self, session: Any, url: str, save: Callable[..., None]) -> None:
        folder, _, leaf = url.rpartition("/")
        self.session, self.url, self.save, self.spare = session, url, save, f"{folder}/.{leaf}.sslspark"

    def write_first(self, frame: DataFrame) -> None:
        with keeping_permissions(self.session, self.url) as options:  # of a folder that was made ready
            try:
                self.save(frame, self.url, **options)
            except Exception:
                with suppress(PySparkException):
                    self._empty(self.url, options)  # some of the parts may have arrived
                raise

    def replace(self, frame: DataFrame, earlier: DataFrame) -> None:
        try:
            self._empty(self.spare, PRIVATELY)
            frame.write.options(**PRIVATELY).parquet(f"{self.spare}/new")
            earlier.write.options(**PRIVATELY).parquet(f"{self.spare}/earlier")
        except Exception:
            self._drop_copies()
            raise
        with keeping_permissions(self.session, self.url) as options:
            try:
                self._copy_in("new", options)
            except Exception:
                with suppress(PySparkException):  # the first error is the one to report, and the next run recovers
                    self._copy_in("earlier", options)
                raise

    def recover(self) -> None:
        """Bring back the earlier result, if a run stopped between deleting it and completing the new one."""
        earlier, output = literal(f"{self.spare}/earlier"), literal(self.url)
        if not files_at(self.session, earlier):
            return
        unfinished = exists(self.session, f"{earlier}/_SUCCESS") and not exists(self.session, f"{output}/_SUCCESS")
        if unfinished or not files_at(self.session, output):
            self._copy_in("earlier", PRIVATELY)  # who could read it is no longer known

    def _copy_in(self, copy: str, options: dict[str, str]) -> None:
        self.save(self.session.read.parquet(literal(f"{self.spare}/{copy}")), self.url, **options)
        self._drop_copies()

    def _drop_copies(self) -> None:
        with suppress(PySparkException):  # the output is whole, and must not now be rolled back
            self._empty(self.spare, PRIVATELY)

    def _empty(self, url: str, options: dict[str, str]) -> None:
        """A partitioned table without rows has no files."""
        nothing = self.session.range(0).selectExpr("id", "id as part")
        nothing.write.options(**NO_FILES, **options).parquet(url, mode="overwrite", partitionBy="part")
