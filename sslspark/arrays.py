"""Small operations on dense and sparse arrays that several stages share."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

Matrix: TypeAlias = Any  # a 2-D NumPy array or a SciPy CSR matrix
Frequencies: TypeAlias = tuple[np.ndarray, np.ndarray]  # distinct values, and how often each occurs
# Work on many rows is done in chunks of about this many values.
VALUES_AT_ONCE = 1 << 20


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    return sp.vstack(parts, format="csr") if sp.issparse(parts[0]) else np.concatenate(parts)


def as_matrix(X: Any) -> Matrix:
    """Repeated entries of a sparse one are added up, in a copy."""
    if sp.issparse(X) and not (X := sp.csr_matrix(X)).has_canonical_format:
        (X := X.copy()).sum_duplicates()
    return X


def to_dense(X: Matrix) -> np.ndarray:
    return X.toarray() if sp.issparse(X) else X


def squared_norms(X: Matrix) -> np.ndarray:
    if sp.issparse(X):
        return row_sums(sp.csr_matrix(((X := X.tocsr()).data ** 2, X.indices, X.indptr), X.shape))
    return np.einsum("ij,ij->i", X, X)


def scale_rows(X: Matrix, factors: np.ndarray) -> Matrix:
    factors = factors.astype(X.dtype, copy=False)
    if not sp.issparse(X):
        return X * factors[:, None]
    X = sp.csr_matrix(X)
    scaled = sp.csr_matrix((X.data * np.repeat(factors, np.diff(X.indptr)), X.indices.copy(), X.indptr.copy()), X.shape)
    scaled.eliminate_zeros()
    return scaled


def unit_length(X: Matrix) -> Matrix:
    """Each row scaled to length 1; a row of zeros stays."""
    return scale_rows(X, reciprocal(np.sqrt(squared_norms(X))))


def commonest_columns(X: Matrix, count: int) -> np.ndarray:
    """In order, up to `count` columns of a CSR matrix that the most rows use; at least one, even if it is empty."""
    columns, uses = np.unique(np.append(X.indices, np.int32(0)), return_counts=True)
    return np.sort(columns[np.argsort(-uses, kind="stable")[:count]])


def largest_columns(X: Matrix) -> np.ndarray:
    """The column of each CSR row's largest stored value, or -1 for an empty row."""
    counts = np.diff(X.indptr)
    largest = np.repeat(np.maximum.reduceat(X.data, X.indptr[:-1][counts > 0]), counts[counts > 0])
    chosen, columns = np.flatnonzero(X.data == largest), np.full(len(counts), -1)
    columns[np.searchsorted(X.indptr, chosen, side="right") - 1] = X.indices[chosen]
    return columns


def normalised(values: np.ndarray) -> np.ndarray:
    """Each row scaled to a sum of 1; a row of zeros stays."""
    return scale_rows(values, reciprocal(row_sums(values)))


def positive_part(X: Matrix) -> Matrix:
    return X.maximum(0) if sp.issparse(X) else np.maximum(X, 0)


def row_sums(X: np.ndarray) -> np.ndarray:
    # Several times faster than sum(axis=1) on tall, narrow arrays.
    return X @ np.ones(X.shape[1], X.dtype)


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 where a value is too small to have one."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > np.finfo(values.dtype).tiny)


def spans(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most `step` that cover range(length)."""
    step = max(step, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def chunks(n_rows: int, width: int) -> list[slice]:
    """Spans of rows that take little memory at `width` values a row. There is one even without rows."""
    return list(spans(n_rows, max(VALUES_AT_ONCE // max(width, 1), 256))) or [slice(0, 0)]


def even_starts(length: int, count: int) -> np.ndarray:
    """The `count` + 1 boundaries that cut range(length) into even parts."""
    return np.arange(count + 1, dtype=np.int64) * length // count


def groups(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key, a non-negative integer, with the ascending positions that hold it."""
    counts = np.bincount(keys.astype(np.intp, copy=False))
    # Narrow keys get NumPy's radix sort.
    order = np.argsort(keys.astype(np.min_scalar_type(len(counts))), kind="stable")
    ends = np.cumsum(counts)
    return ((int(key), order[ends[key] - counts[key] : ends[key]]) for key in np.flatnonzero(counts))


def membership(groups: np.ndarray, count: int) -> Matrix:
    """A (rows, count) matrix with a 1 at each row's group, unless that is -1."""
    grouped = groups >= 0
    starts = np.append(0, np.cumsum(grouped))
    return sp.csr_matrix((np.ones(starts[-1], np.float32), groups[grouped], starts), (len(groups), count))


def hash64(values: np.ndarray) -> np.ndarray:
    """A well-mixed 64-bit hash of each integer (the SplitMix64 finaliser)."""
    bits = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def hash_uniform(rows: np.ndarray, seed: int) -> np.ndarray:
    """A uniform draw in [0, 1) for each row number, the same however the rows are split into blocks."""
    return (hash64(rows.astype(np.uint64) ^ hash64(np.array([seed]))) >> np.uint64(11)) / 2.0**53


def row_hashes(X: Matrix) -> np.ndarray:
    """A 64-bit hash of each row's values."""
    if X.dtype.kind in "OV":  # one column of texts or records, for a learner that makes its own features
        digests = (blake2b(ascii(row).encode(), digest_size=8).digest() for row in X[:, 0].tolist())
        return np.frombuffer(b"".join(digests), np.uint64)
    hashes = np.empty(X.shape[0], np.uint64)
    for span in spans(X.shape[0], 4096):
        chunk = sp.csr_matrix(X[span], dtype=np.float64)
        terms = hash64(chunk.data.view(np.uint64) ^ hash64(chunk.indices))
        hashes[span] = np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])[chunk.indptr])
    return hashes


def add_frequencies(left: Frequencies, right: Frequencies) -> Frequencies:
    values, places = np.unique(np.concatenate([left[0], right[0]]), return_inverse=True)
    return values, np.bincount(places, np.concatenate([left[1], right[1]]))
