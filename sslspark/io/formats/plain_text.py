""".txt files: a table, fastText's labelled lines, a text on each line, or one text in each file of a folder."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from sslspark.arrays import spans
from sslspark.io.formats import delimited
from sslspark.io.formats.decoding import TextFile, encoding_of
from sslspark.io.formats.first_row import KNOWN_NAMES
from sslspark.io.formats.pieces import BATCH_ROWS, Piece, Reading, open_bytes, reading, sample_text

FASTTEXT_LABEL = re.compile(r"(?:^|(?<=\s))__label__(\S+)\s*")
UNLABELED_FOLDERS = ("unlabeled", "unlabelled", "unsup")
LINES_JUDGED = 50


def open_pieces(path: Path, said: Reading) -> list[Piece]:
    source = TextFile(path, said.encoding)
    with reading(path, "text"):
        head = source.head()
    if not head.strip():
        return []
    if FASTTEXT_LABEL.search(head):
        return [Lines(source, pa.schema({"text": pa.string(), "label": pa.list_(pa.string())}))]
    if said.header or _is_table(head, said):
        return delimited.open_pieces(path, said)
    return [Lines(source, pa.schema({"text": pa.string()}))]


def are_documents(folder: Path, files: Sequence[Path], said: Reading) -> bool:
    """Whether each of a folder's files is one text, not a part of a table."""
    if any(path.parent != folder and "=" not in path.parent.name for path in files):
        return True
    with reading(files[0], "text"):
        head = TextFile(files[0], said.encoding).head()
    return len(files) > 1 and not (FASTTEXT_LABEL.search(head) or said.header or _is_table(head, said))


def document_pieces(folder: Path, files: Sequence[Path], said: Reading) -> list[Piece]:
    return [Documents(folder, files[span], said.encoding) for span in spans(len(files), BATCH_ROWS)]


@dataclass(frozen=True)
class Lines(Piece):
    source: TextFile
    schema: pa.Schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        with reading(self.source.path, "text"), self.source.opened(self.source.whole()) as text:
            lines = filter(None, map(str.strip, text))
            if len(self.schema) == 1 and (first := next(lines, "")).casefold() not in KNOWN_NAMES:
                yield pa.record_batch([[first]], self.schema)
            while some := list(islice(lines, BATCH_ROWS)):
                if len(self.schema) == 1:
                    yield pa.record_batch([some], self.schema)
                else:
                    texts = [FASTTEXT_LABEL.sub("", line).strip() for line in some]
                    yield pa.record_batch([texts, [FASTTEXT_LABEL.findall(line) or None for line in some]], self.schema)

    def first_batch(self) -> list[pa.RecordBatch]:
        return list(islice(self.batches(), 2))[-1:]

    def estimated_rows(self) -> float:
        head, length = sample_text(self.source.path)
        return max(head.count(b"\n"), 1) * length / max(len(head), 1)


@dataclass(frozen=True)
class Documents(Piece):
    """A file's id is its path, and its label the subfolder that it is in."""

    folder: Path
    files: Sequence[Path]
    encoding: str | None
    schema: ClassVar[pa.Schema] = pa.schema(dict.fromkeys(("id", "text", "label"), pa.string()))  # type: ignore[misc]

    def batches(self) -> Iterator[pa.RecordBatch]:
        places = [path.relative_to(self.folder) for path in self.files]
        labels = [
            None if (name := place.parent.name).casefold() in ("", *UNLABELED_FOLDERS) else name for place in places
        ]
        yield pa.record_batch(
            [[place.as_posix() for place in places], list(map(self._text, self.files)), labels], self.schema
        )

    def estimated_rows(self) -> float:
        return len(self.files)

    def _text(self, path: Path) -> str:
        with reading(path, "text; name its `encoding`", UnicodeError), open_bytes(path) as file:
            return (content := file.read()).decode(encoding_of(content, self.encoding))


def _is_table(head: str, said: Reading) -> bool:
    """Most lines have a tab, or the first has a column's name among its cells."""
    lines = [line for line in head.splitlines()[:LINES_JUDGED] if line.strip()]
    cells = {cell.strip("\"' ").casefold() for cell in re.split("[,;|\t]", lines[0])} if lines else set()
    names = KNOWN_NAMES | set(map(str.casefold, said.named))
    return sum("\t" in line.strip(" ") for line in lines) > 0.6 * len(lines) or (len(cells) > 1 and bool(cells & names))
