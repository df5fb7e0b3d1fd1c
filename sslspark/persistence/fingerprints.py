"""Fingerprints of settings and of data. Those of data depend on every value and its row, but not on the blocks."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslspark.arrays import Matrix, hash64, row_hashes, spans
from sslspark.data.blocks import TableBlock, plain
from sslspark.data.dataset import Vectors
from sslspark.data.ids import hash_ids
from sslspark.engine import Blocks
from sslspark.graph.blocks import Edges
from sslspark.supervision.targets import WeakEvidence

DIGITS = 32
CACHED_VALUES = 1 << 15  # their hashes stay in the processor's cache


def fingerprint(*values: Any) -> str:
    """Of plain values and arrays. Anything else is a TypeError."""
    return hashlib.sha256(json.dumps(values, default=_plain).encode()).hexdigest()[:DIGITS]


def of_features(blocks: Blocks[Vectors]) -> int:
    return of_hashes(blocks.map(feature_hashes))


def feature_hashes(rows: Vectors) -> tuple[np.ndarray, np.ndarray]:
    return _matrix_hashes(rows.X), rows.numbers


def of_hashes(blocks: Blocks[tuple[np.ndarray, np.ndarray]]) -> int:
    """Of each row's hash, at its number."""
    return _total(blocks.map(lambda pair: _numbered(*pair)))


def of_supplement(blocks: Blocks[Any]) -> int:
    return _total(blocks.map(lambda rows: _numbered(row_hashes(rows.supplement), rows.numbers)))


def of_arrays(blocks: Blocks[np.ndarray], starts: np.ndarray) -> int:
    """Of one value or one row of values for each row of the corpus."""

    def hashed(values: np.ndarray, index: int) -> int:
        return _numbered(_matrix_hashes(np.column_stack([values])), starts[index] + np.arange(len(values)))

    return _total(blocks.map(hashed, blocks.indices()))


def of_weak_evidence(weak: WeakEvidence, starts: np.ndarray) -> str:
    names = None if weak.names is None else row_hashes(weak.names)
    return fingerprint(vars(weak.kinds), of_arrays(weak.votes.map(row_hashes), starts), weak.other, names)


def of_columns(blocks: Blocks[TableBlock], names: Sequence[str]) -> int:
    return _total(blocks.map(lambda block: _numbered(column_hashes(block, names), block.numbers)))


def of_edges(blocks: Blocks[Edges]) -> int:
    """In any order."""
    return _total(blocks.map(lambda edges: _numbered(hash64(edges.targets) + _bits(edges.weights), edges.sources)))


def _plain(value: Any) -> Any:
    if isinstance(value, slice):
        return [value.start, value.stop]
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} has no fingerprint")


def _total(parts: Blocks[int]) -> int:
    return parts.sum() % 2**64


def _numbered(hashes: np.ndarray, numbers: np.ndarray) -> int:
    return int(hash64(hash64(hashes) ^ numbers.astype(np.uint64)).sum())


def _bits(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64).view(np.uint64) if values.dtype.kind == "f" else values.astype(np.uint64)


def _matrix_hashes(X: Matrix) -> np.ndarray:
    if sp.issparse(X):
        return row_hashes(X)
    hashes, columns = np.empty(len(X), np.uint64), hash64(np.arange(X.shape[1]))
    for span in spans(len(X), CACHED_VALUES // max(X.shape[1], 1)):
        hashes[span] = hash64(_bits(X[span]) ^ columns).sum(axis=1)
    return hashes


def column_hashes(block: TableBlock, names: Sequence[str]) -> np.ndarray:
    hashes = np.zeros(len(block), np.uint64)
    for column in map(block.column, names):
        for span in spans(len(block), 8 * CACHED_VALUES * len(block) // max(column.nbytes, 1)):
            hashes[span] = hash64(hashes[span]) + _value_hashes(column[span])
    return hashes


def _value_hashes(values: pa.Array) -> np.ndarray:
    values = plain(pa.chunked_array([values]))
    kind, hashes = values.type, np.zeros(len(values), np.uint64)
    if pa.types.is_struct(kind):
        for member in values.flatten():
            hashes = hash64(hashes) + _value_hashes(member)
    elif pa.types.is_nested(kind):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        starts = np.concatenate([[0], np.cumsum(lengths)])
        places = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
        terms = hash64(_value_hashes(values.flatten()) ^ hash64(places))
        hashes = np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])[starts])
    elif pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()):
        hashes = hash64(_bits(values.fill_null(0).to_numpy()))
    elif len(values):
        text = (values if "binary" in str(kind) else values.cast(pa.large_string())).cast(pa.large_binary())
        mark = pa.scalar(b".", text.type)  # as an id is, the text must not be empty
        hashes = hash_ids(pc.binary_join_element_wise(mark, text, mark).fill_null(mark))
    return hashes + values.is_null().to_numpy(zero_copy_only=False)
