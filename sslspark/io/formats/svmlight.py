"""The svmlight and LIBSVM format: on each line a label, then index:value pairs."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from sslspark.data.vectors import MOST_FEATURES, SPARSE_VECTOR, sparse_vectors
from sslspark.errors import InputError
from sslspark.io.formats.pieces import (
    MOST_LINE_BYTES,
    SAMPLE_BYTES,
    Piece,
    Reading,
    long_line,
    open_bytes,
    reading,
    sample_text,
)


def open_pieces(path: Path, said: Reading) -> list[Piece]:
    return [SvmlightFile(path)]


@dataclass(frozen=True)
class SvmlightFile(Piece):
    """Indices are taken as written, and the vectors have no size, so that every file means the same by them."""

    path: Path
    schema: ClassVar[pa.Schema] = pa.schema({"label": pa.string(), "features": SPARSE_VECTOR})  # type: ignore[misc]

    def batches(self) -> Iterator[pa.RecordBatch]:
        from sklearn.datasets import load_svmlight_file

        with reading(self.path, "svmlight", ValueError), open_bytes(self.path) as file:
            while lines := file.read(SAMPLE_BYTES):
                if len(rest := file.readline(MOST_LINE_BYTES)) == MOST_LINE_BYTES:
                    raise long_line(self.path)
                try:
                    X, y = load_svmlight_file(io.BytesIO(lines + rest), zero_based=True)
                except OverflowError:
                    X = None
                if X is None or X.shape[1] > MOST_FEATURES:
                    raise InputError(f"{self.path} has an index of {MOST_FEATURES:,} or more; renumber the features")
                labels = pa.array(y, from_pandas=True).cast(pa.string())
                yield pa.RecordBatch.from_arrays([labels, sparse_vectors(X, None)], schema=self.schema)

    def estimated_rows(self) -> float:
        with reading(self.path, "svmlight"):
            head, length = sample_text(self.path)
        return max(head.count(b"\n"), 1) * length / max(len(head), 1)
