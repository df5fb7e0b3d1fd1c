"""The permissions of what Spark overwrites at a file: URL, where only its executors are sure to see the files."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from sslspark.access import Permissions

# A write's options reach only a file system that is opened for it.
PRIVATELY = {
    "fs.permissions.umask-mode": "077",
    **{f"fs.{scheme}.impl.disable.cache": "true" for scheme in ("file", "hdfs", "viewfs")},
}


def path_of(url: str) -> Path | None:
    return Path(re.sub("^file:(//[^/]*)?", "", url)) if url.startswith("file:") else None


@contextmanager
def keeping_permissions(session: Any, url: str, *alike: str) -> Iterator[dict[str, str]]:
    """Give what is written at `url` the permissions that it had, or else those of the first of `alike` that exists.

    Yields options for the writer, with which the files are private until then.
    """
    paths = list(filter(None, map(path_of, (url, *alike))))
    if not (paths and (earlier := _on_an_executor(session, partial(_first_permissions, paths)))):
        yield {}
        return
    try:
        yield PRIVATELY if earlier.file and not earlier.is_public else {}
    finally:
        _on_an_executor(session, partial(earlier.give, paths[0]))


def _first_permissions(paths: list[Path]) -> Permissions | None:
    return next((Permissions.of(path) for path in paths if path.exists()), None)


def _on_an_executor(session: Any, action: Callable[[], Any]) -> Any:
    def act(_: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch([[pickle.dumps(action())]], ["value"])

    return pickle.loads(session.range(1, numPartitions=1).mapInArrow(act, "value binary").collect()[0][0])
