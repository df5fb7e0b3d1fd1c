"""A model's folder wherever Spark can reach, through DataFrames alone, so that Connect can do it too."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from sslspark.errors import InputError
from sslspark.io.remote.listing import literal
from sslspark.io.remote.permissions import keeping_permissions
from sslspark.persistence.store import SLOTS

PIECES = "generation long, position long, piece binary"
MOST_FILES_LISTED = 100


class SparkFolder:
    def __init__(self, url: str, session: SparkSession | None = None) -> None:
        self.name = url.rstrip("/")
        # Spark's readers take a pattern, and its writers a name.
        self.pattern = literal(self.name)
        session = session or SparkSession.getActiveSession()
        if session is None:
            raise InputError(f"{url} is a URL, which needs a Spark session; start one first, or use `engine='spark'`")
        self.session = session

    def files(self) -> list[str]:
        try:
            # Given one path that does not exist yet, Spark logs a stack trace; given it twice, it does not.
            listing = self.session.read.load([self.pattern] * 2, "binaryFile", recursiveFileLookup=True)
            paths = {unquote(row[0]) for row in listing.select("path").limit(MOST_FILES_LISTED).collect()}
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return []
            raise
        # Spark answers with full URLs, which may spell the folder's parents differently.
        own_name = re.escape(unquote(self.name).rpartition("/")[2])
        matches = (re.search(rf"/{own_name}(?:/([^/]+(?:/[^/]+)?))?$", path) for path in paths)
        return sorted(match[1] or "" if match else path for match, path in zip(matches, paths, strict=True))

    def check_writable(self) -> None:
        """Only a write can tell."""

    def read_metadata(self) -> str:
        with _reading("metadata"):
            return "".join(row[0] for row in self.session.read.text(f"{self.pattern}/metadata").head(1))

    def write_metadata(self, line: str) -> None:
        frame = self.session.range(1, numPartitions=1).selectExpr(f"string(X'{line.encode().hex()}')")
        with keeping_permissions(self.session, url := f"{self.name}/metadata") as options:
            frame.write.options(**options).mode("overwrite").text(url, compression="none")

    def read_pieces(self, slot: str, columns: Sequence[str]) -> list[tuple]:
        with _reading(slot):
            frame = self.session.read.schema(PIECES).parquet(f"{self.pattern}/{slot}")
            return list(map(tuple, frame.select(*columns).dropna().collect()))

    def write_pieces(self, slot: str, pieces: list[tuple]) -> None:
        writer = self.session.createDataFrame(pieces, PIECES).coalesce(1).write.option("maxRecordsPerFile", 0)
        slots = [f"{self.name}/{other}" for other in SLOTS]
        with keeping_permissions(self.session, url := f"{self.name}/{slot}", *slots) as options:
            writer.options(**options).mode("overwrite").parquet(url, compression="snappy")


@contextmanager
def _reading(part: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the JVM's errors have no class of their own here
        cause = re.search(r"\[[A-Z_.]+\].*|\w+Exception: .*", str(error))
        raise OSError(f"{part} is damaged or unreadable: {cause[0] if cause else error}") from error
