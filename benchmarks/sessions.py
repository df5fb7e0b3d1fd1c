"""A Spark session for the length of a `with` statement."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from sslspark.engine.session import find_session


@contextmanager
def spark_session(master: str | None) -> Iterator[SparkSession]:
    session, is_new = find_session(master)
    try:
        yield session
    finally:
        if is_new:
            session.stop()
