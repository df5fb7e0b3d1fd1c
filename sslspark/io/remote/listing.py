"""What is at a URL, through DataFrames alone, so that Connect can ask too."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlparse

from pyspark.errors import AnalysisException

from sslspark.io.formats.lakes import MARKS, Lake, possible_lakes

PROBES_AT_ONCE = 200


def files_at(session: Any, pattern: str) -> list[str]:
    """The files below whatever matches. Spark leaves out names that start with a dot or an underscore."""
    return _listed(session, pattern) or []


def exists(session: Any, pattern: str) -> bool:
    """A hidden name too."""
    return _listed(session, pattern) is not None


def lake_at_url(session: Any, url: str, files: Sequence[str]) -> Lake | None:
    """The table that these files at `url` belong to; given none, the table that the folder itself does."""
    store, top = _split(url)
    paths = [top / relative for file in files if (relative := below(url, file)).parts] if files else [top / "part"]
    if files and re.search(r"[*?[{]", url):  # a pattern, which the files' own paths spell out
        paths = [PurePosixPath(unquote(urlparse(file).path)) for file in files]
        top = next(place for place in top.parents if not re.search(r"[*?[{]", str(place)))

    def first_of(lakes: Sequence[Lake], base: PurePath) -> Lake | None:
        marks = [f"{literal(str(lake.folder.relative_to(base)))}/{MARKS[lake.format]}" for lake in lakes]
        pattern = ",".join(mark.removeprefix("./").replace(",", "\\,") for mark in marks)
        if not exists(session, f"{store}{literal(str(base)).rstrip('/')}/{{{pattern}}}"):
            return None
        half = len(lakes) // 2
        return (first_of(lakes[:half], base) or first_of(lakes[half:], base)) if half else lakes[0]

    possible = possible_lakes(paths)
    inside = [lake for lake in possible if lake.folder.is_relative_to(top)]
    for start in range(0, len(inside), PROBES_AT_ONCE):
        if lake := first_of(inside[start : start + PROBES_AT_ONCE], top):
            return lake
    for above in (lake for lake in possible if not lake.folder.is_relative_to(top)):
        with suppress(Exception):  # the credentials may reach no higher than the URL
            if first_of([above], above.folder):
                return above
    return None


def literal(url: str) -> str:
    """Spark reads a URL as a pattern."""
    return re.sub(r"([][*?{}\\])", r"\\\1", url)


def below(url: str, file: str) -> PurePosixPath:
    """The path of a file that Spark listed, from `url` down."""
    return PurePosixPath(*PurePosixPath(unquote(urlparse(file).path)).parts[len(_split(url)[1].parts) :])


def _split(url: str) -> tuple[str, PurePosixPath]:
    """The scheme and host, and the path."""
    path = re.sub("^[^/]*(//[^/]*)?", "", url)
    return url.removesuffix(path), PurePosixPath(path or "/")


def _listed(session: Any, pattern: str) -> list[str] | None:
    try:
        # Given one path that does not exist, Spark logs a stack trace; given it twice, it does not.
        return sorted(set(session.read.load([pattern] * 2, "binaryFile", recursiveFileLookup=True).inputFiles()))
    except AnalysisException as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
    return None
