"""Large values as files, where Spark runs on one machine. The JVM then passes on only their names."""

import mmap
import tempfile
from dataclasses import dataclass
from typing import Any

from sslspark.engine.packing import pack, unpack

FEWEST_BYTES = 1 << 20
# Each mapping holds a file descriptor for as long as its arrays live, so small values are copied.
MAPPED_BYTES = 4 << 20


def filed(value: Any, folder: str | None) -> Any:
    """What to pickle in the value's place. The file is left for whoever removes the folder."""
    if folder is None or sum(map(len, pieces := pack(value))) < FEWEST_BYTES:
        return value
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.writelines(pieces)
    return _Filed(file.name)


def read_packed(descriptor: int, start: int = 0, size: int = 0) -> Any:
    """A task touches only the arrays that it uses."""
    mapped = mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY, offset=start)
    return unpack(mapped if len(mapped) > MAPPED_BYTES else bytearray(mapped))


@dataclass(frozen=True)
class _Filed:
    path: str

    def __reduce__(self) -> tuple:
        return _read, (self.path,)


def _read(path: str) -> Any:
    with open(path, "rb") as file:
        return read_packed(file.fileno())
