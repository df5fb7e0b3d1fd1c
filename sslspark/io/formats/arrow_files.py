"""Feather and ORC files, a stored batch or stripe at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from sslspark.io.formats.pieces import Loaded, Piece, Reading, reading, suffix_of


def open_pieces(path: Path, said: Reading) -> list[Piece]:
    with reading(path, _kind(path)), pa.OSFile(str(path)) as file:
        if _kind(path) == "ORC":
            from pyarrow import orc

            stored = orc.ORCFile(file)
            schema, count = stored.schema, stored.nstripes
        else:
            stored = pa.ipc.open_file(file)
            schema, count = stored.schema, stored.num_record_batches
    return [StoredFile(path, schema, count)] if count else [Loaded(schema, [])]


@dataclass(frozen=True)
class StoredFile(Piece):
    path: Path
    schema: pa.Schema
    count: int

    def batches(self) -> Iterator[pa.RecordBatch]:
        with reading(self.path, _kind(self.path)), pa.OSFile(str(self.path)) as file:
            if _kind(self.path) == "ORC":
                from pyarrow import orc

                yield from map(orc.ORCFile(file).read_stripe, range(self.count))
            else:
                yield from map(pa.ipc.open_file(file).get_batch, range(self.count))

    def estimated_rows(self) -> float:
        return self.count * sum(batch.num_rows for batch in self.first_batch())


def _kind(path: Path) -> str:
    return "ORC" if suffix_of(path) == ".orc" else "Feather"
