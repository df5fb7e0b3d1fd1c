"""Blocks between Python and the JVM, without the copies that pickling their arrays would make."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pyspark.serializers import Serializer, SpecialLengths, read_int, write_int

from sslspark.engine.packing import pack, unpack

MOST_BYTES = 2**31 - 1


class PackedSerializer(Serializer):
    """In Spark's frames: a length, and that many bytes."""

    def dump_stream(self, iterator: Iterable[Any], stream: Any) -> None:
        for pieces in map(pack, iterator):
            if (size := sum(map(len, pieces))) > MOST_BYTES:
                raise ValueError(f"a block of {size:,} bytes is more than Spark can hold; use more partitions")
            write_int(size, stream)
            for piece in pieces:
                stream.write(piece)

    def load_stream(self, stream: Any) -> Iterator[Any]:
        while (size := read_int(stream)) != SpecialLengths.END_OF_DATA_SECTION:
            if stream.readinto(content := np.empty(size, np.uint8)) < size:
                raise EOFError
            yield unpack(content)
