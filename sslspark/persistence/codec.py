"""Trees of plain values as bytes, without pickle.

    MAGIC | CRC-32 of the rest | the outline's length | outline | buffer | buffer | ...

The outline is JSON, in which every list is a node: a kind, then its arguments. Each array takes the next buffer, so
an outline cannot ask for more memory than the data brought.
"""

import json
import math
import struct
import zlib
from collections import Counter
from typing import Any

import numpy as np
import scipy.sparse as sp

from sslspark.errors import InputError
from sslspark.persistence.arrow import dump_arrow, form_of, load_arrow
from sslspark.persistence.migration import record_of_format_1
from sslspark.persistence.records import is_record, make_record, name_of, stored_fields

MAGIC = b"sslspark"
PREFIX = struct.Struct("<8sIQ")
ALIGNMENT = 64
PLAIN_KINDS = "biufcSUMm"
COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
MAPPINGS = {kind.__name__: kind for kind in (dict, Counter)}
SPANS = {kind.__name__: kind for kind in (slice, range)}


def dumps(value: Any) -> bytes:
    """Raises InputError, naming the type, if any part of the value cannot be stored safely."""
    writer = _Writer()
    outline = json.dumps(writer.node(value), separators=(",", ":")).encode()
    parts, size = [outline], PREFIX.size + len(outline)
    for buffer in writer.buffers:
        padding = -size % ALIGNMENT
        parts += [bytes(padding), buffer]
        size += padding + len(buffer)
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([PREFIX.pack(MAGIC, checksum, len(outline)), *parts])


def loads(data: bytes) -> Any:
    """Raises InputError if the data is damaged or names anything but sslspark's own types."""
    if len(data) < PREFIX.size or data[: len(MAGIC)] != MAGIC:
        raise InputError("the data was not stored by sslspark")
    _, checksum, length = PREFIX.unpack_from(data)
    if zlib.crc32(memoryview(data)[PREFIX.size :]) != checksum:
        raise InputError("the data is damaged or cut short: its checksum is wrong")
    end = PREFIX.size + length
    try:
        return _Reader(data, end).value(json.loads(data[PREFIX.size : end]))
    except InputError:
        raise
    except Exception as error:  # an outline that lies can upset any constructor, in any way
        raise InputError(f"the data is malformed: {' '.join(str(error).split())[:300]}") from error


class _Writer:
    def __init__(self) -> None:
        self.buffers: list[Any] = []
        # Arrays that several records share are stored once. Holding them keeps their ids from being reused.
        self.arrays: dict[int, tuple[int, np.ndarray]] = {}

    def node(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, np.generic):
            return ["scalar", self._array(np.asarray(value))]
        if isinstance(value, np.ndarray):
            return self._array(value)
        if sp.issparse(value):
            return self._sparse(value)
        if is_record(kind) and not hasattr(value, "model_"):  # a fitted estimator is more than its fields
            return ["typed", name_of(kind), {name: self.node(part) for name, part in stored_fields(value).items()}]
        if kind in SPANS.values():
            return ["span", kind.__name__, *map(self.node, (value.start, value.stop, value.step))]
        if isinstance(value, dict):
            name = "Counter" if kind is Counter else "dict"
            return ["mapping", name, self.node(list(value)), self.node(list(value.values()))]
        for name, collection in COLLECTIONS.items():
            if isinstance(value, collection):
                return ["collection", name, *map(self.node, value)]
        if isinstance(value, np.dtype):
            return ["dtype", self._array(np.empty(0, value))]
        if kind is bytes:
            return ["bytes", self._buffer(value)]
        if form := form_of(value):
            return ["arrow", form, self._buffer(dump_arrow(form, value))]
        return self._learner(value)

    def _buffer(self, buffer: Any) -> int:
        self.buffers.append(buffer)
        return len(buffer)

    def _array(self, array: np.ndarray) -> list[Any]:
        if array.dtype.kind in "OT":
            return ["objects", list(array.shape), *map(self.node, array.ravel().tolist())]
        if array.dtype.kind not in PLAIN_KINDS:
            raise InputError(f"an array of {array.dtype} cannot be stored")
        if id(array) in self.arrays:
            return ["same", self.arrays[id(array)][0]]
        self.arrays[id(array)] = len(self.arrays), array
        order: Any = "F" if array.flags.fnc else "C"
        self._buffer(np.asarray(array).ravel(order).view(np.uint8).data)
        return ["array", array.dtype.str, list(array.shape), order]

    def _sparse(self, matrix: Any) -> list[Any]:
        by_column = matrix.format == "csc"
        rows = matrix.T if by_column else matrix.tocsr()
        # Never shared, since SciPy may copy them for each matrix that is read.
        parts = (self._array(part.view()) for part in (rows.data, rows.indices, rows.indptr))
        return ["sparse", list(map(int, rows.shape)), by_column, isinstance(matrix, sp.sparray), *parts]

    def _learner(self, value: Any) -> list[Any]:
        from sslspark.persistence.learners import dump_learner

        return ["learner", self._buffer(dump_learner(value))]


class _Reader:
    """`_read_x` reads a node of the kind x."""

    def __init__(self, data: bytes, position: int) -> None:
        # One copy, which the arrays share and may write to.
        self.data, self.position = memoryview(bytearray(data)), position
        self.arrays: list[np.ndarray] = []

    def value(self, node: Any) -> Any:
        return getattr(self, f"_read_{node[0]}")(*node[1:]) if isinstance(node, list) else node

    def _take(self, size: int) -> memoryview:
        start = self.position + -self.position % ALIGNMENT
        if not 0 <= size <= len(self.data) - start:
            raise ValueError(f"a part claims {size:,} bytes that are not there")
        self.position = start + size
        return self.data[start : self.position]

    def _read_array(self, code: str, shape: list[int], order: Any) -> np.ndarray:
        dtype = np.dtype(code)
        if dtype.kind not in PLAIN_KINDS:
            raise ValueError(f"an array claims the type {dtype}")
        buffer = self._take(math.prod(map(int, shape)) * dtype.itemsize)
        self.arrays.append(np.frombuffer(buffer, dtype).reshape(shape, order=order))
        return self.arrays[-1]

    def _read_same(self, index: int) -> np.ndarray:
        return self.arrays[index]

    def _read_scalar(self, array: Any) -> Any:
        return self.value(array)[()]

    def _read_dtype(self, array: Any) -> np.dtype:
        return self.value(array).dtype

    def _read_bytes(self, size: int) -> bytes:
        return bytes(self._take(size))

    def _read_objects(self, shape: list[int], *items: Any) -> np.ndarray:
        return np.fromiter(map(self.value, items), object, len(items)).reshape(shape)

    def _read_sparse(self, shape: list[int], by_column: bool, is_array: bool, *parts: Any) -> Any:
        data, indices, starts = (self._read_array(*part[1:]) for part in parts)
        rows = (sp.csr_array if is_array else sp.csr_matrix)((data, indices, starts), shape=tuple(shape))
        rows.check_format(full_check=True)  # SciPy's kernels trust the indices
        return rows.T if by_column else rows

    def _read_typed(self, name: str, parts: dict[str, Any]) -> Any:
        return make_record(name, {part: self.value(node) for part, node in parts.items()})

    def _read_record(self, name: str, parts: dict[str, Any]) -> Any:
        return record_of_format_1(name, {part: self.value(node) for part, node in parts.items()})

    def _read_span(self, name: str, *bounds: Any) -> Any:
        return SPANS[name](*map(self.value, bounds))

    def _read_collection(self, name: str, *items: Any) -> Any:
        return COLLECTIONS[name](map(self.value, items))

    def _read_mapping(self, name: str, keys: Any, values: Any) -> Any:
        # Read as lists whatever they claim to be, since a range costs nothing to claim.
        keys, values = (self._read_collection("list", *node[2:]) for node in (keys, values))
        return MAPPINGS[name](dict(zip(keys, values, strict=True)))

    def _read_arrow(self, form: str, size: int) -> Any:
        return load_arrow(form, self._take(size))

    def _read_learner(self, size: int) -> Any:
        from sslspark.persistence.learners import load_learner

        return load_learner(bytes(self._take(size)))
