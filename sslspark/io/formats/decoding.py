"""Text files in any encoding, as UTF-8."""

import codecs
import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from sslspark.errors import InputError
from sslspark.io.formats.pieces import MOST_LINE_BYTES, SAMPLE_BYTES, compression_of, long_line, open_bytes
from sslspark.log import logger

UNICODE = ("utf", "ascii")


def encoding_of(content: bytes, stated: str | None) -> str:
    """A stated encoding is for text that is not Unicode, so it can go with a sheet that sslspark wrote."""
    import chardet

    found = chardet.detect(content, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(content) or 1)[
        "encoding"
    ]
    return found if found and (found.lower().startswith("utf") or not stated) else stated or "utf-8"


def checked_encoding(name: str | None) -> str | None:
    try:
        return name and "".encode(name).decode(name) + codecs.lookup(name).name
    except LookupError:
        raise InputError(f"there is no `encoding` {name!r}; name one such as cp1252, cp1251 or shift_jis") from None


@dataclass(frozen=True)
class TextFile:
    path: Path
    stated: str | None = None

    def encoding(self, n_chunks: int | None = None) -> str:
        """By the first bytes that are not ASCII. On the way, a stretch without a line end is refused."""
        sample = b""
        with open_bytes(self.path) as file:
            for chunk in islice(iter(lambda: file.read(MOST_LINE_BYTES), b""), n_chunks):
                if len(chunk) == MOST_LINE_BYTES and b"\n" not in chunk and b"\r" not in chunk:
                    raise long_line(self.path)
                if not sample and (not chunk.isascii() or chunk[:2].count(0) == 1):  # UTF-16 may lack its mark
                    sample = chunk
        # Legacy encodings are told apart by their own letters, which may be few.
        lines = (line for line in sample.splitlines(True) if not line.isascii())
        sample = sample[:SAMPLE_BYTES] if b"\0" in sample[:4] else b"".join(islice(lines, 2_000))
        return encoding_of(sample, self.stated) if sample else "utf-8"

    @contextmanager
    def opened(self, encoding: str) -> Iterator[TextIO]:
        """Line ends are left as they are."""
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        try:
            with io.TextIOWrapper(open_bytes(self.path), encoding, newline="") as text:
                yield text
        except UnicodeError as error:
            raise InputError(f"{self.path} is not {encoding} text ({error}); name its `encoding`") from error

    def head(self) -> str:
        """Its first lines."""
        with self.opened(self.encoding(n_chunks=2)) as text:
            return text.read(SAMPLE_BYTES) + text.readline(MOST_LINE_BYTES)

    def whole(self) -> str:
        """The encoding of all of it, with a message if that is a guess."""
        if not (encoding := self.encoding()).lower().startswith(UNICODE) and not self.stated:
            logger.warning(
                f"{self.path.name} is read as {encoding}; if its letters come out wrong, name its `encoding`"
            )
        return encoding

    @contextmanager
    def for_duckdb(self, encoding: str) -> Iterator[Path]:
        """The file itself, or a copy if DuckDB could not unpack or decode it."""
        if encoding.lower().startswith("utf-8") and compression_of(self.path) in ("none", "gzip"):
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            with (
                self.opened(encoding) as text,
                (copy := Path(folder, "copy")).open("w", encoding="utf-8", newline="") as out,
            ):
                shutil.copyfileobj(text, out)
            yield copy
