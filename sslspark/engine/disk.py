"""Blocks in temporary files, so that one machine can pass over a corpus that is larger than its memory."""

import mmap
import pickle
import tempfile
from collections.abc import Iterable, Sequence
from threading import Lock
from typing import Any, NamedTuple

from sslspark.engine.blocks import Blocks
from sslspark.engine.filing import read_packed
from sslspark.engine.local import LocalEngine
from sslspark.engine.packing import pack


class Extent(NamedTuple):
    start: int
    size: int


class Spill:
    """One store, in a file without a name, which not even a killed run leaves behind."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(prefix="sslspark-"), Lock()  # noqa: SIM115
        self.extents: Sequence[Extent | list[Extent]] = []  # of each block, or of each message in its inbox

    def __getitem__(self, index: int) -> Any:
        where = self.extents[index]
        return list(map(self._read, where)) if isinstance(where, list) else self._read(where)

    def write(self, value: Any) -> Extent:
        pieces = pack(value, pickle.dumps)
        with self._lock:
            end = self._file.seek(0, 2)
            start = self._file.seek(end + -end % mmap.ALLOCATIONGRANULARITY)
            self._file.writelines(pieces)
            self._file.flush()
        return Extent(start, sum(map(len, pieces)))

    def post(self, outbox: Iterable[tuple[int, Any]]) -> list[tuple[int, Extent]]:
        return [(target, self.write(message)) for target, message in outbox]

    def clear(self) -> None:
        self._file.close()

    def _read(self, extent: Extent) -> Any:
        return read_packed(self._file.fileno(), *extent)


class DiskEngine(LocalEngine):
    in_memory = False

    def store(self, blocks: Blocks[Any], lazily: bool) -> Spill:
        spill = Spill()
        spill.extents = self.gather(blocks.map(spill.write))
        return spill

    def shuffle(self, blocks: Blocks[Any], count: int) -> Spill:
        spill = Spill()
        spill.extents = super().shuffle(blocks.map(spill.post), count)
        return spill
