""".npy and .npz files: a matrix becomes the column `features`, and a list of values becomes a column."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from sslspark.arrays import Matrix, spans
from sslspark.data.vectors import MOST_FEATURES, sparse_vectors
from sslspark.errors import InputError
from sslspark.io.formats.pieces import BATCH_ROWS, Piece, Reading, reading, suffix_of
from sslspark.io.memory import refuse_beyond_memory

BATCH_VALUES = 1 << 22
PIECE_BYTES = 128 << 20
SPARSE_PARTS = {"data", "indices", "indptr", "row", "col", "coords", "offsets", "format", "shape", "_is_array"}
MATRIX_NAMES = ("x", "features", "data", "arr_0")
LABEL_NAMES = ("label", "y", "labels", "target", "arr_1")
ERRORS = (ValueError, KeyError, TypeError, OverflowError, MemoryError, NotImplementedError, zipfile.BadZipFile)


def open_pieces(path: Path, said: Reading) -> list[Piece]:
    columns = _columns(path)
    n_rows = next(iter(columns.values())).shape[0]
    n_bytes = sum(_bytes(column) for column in columns.values())
    with reading(path, "NumPy arrays"):
        schema = _batch(columns, slice(0, 0)).schema
    # Only an .npy file can be read from the middle.
    step = n_rows * PIECE_BYTES // max(n_bytes, 1) if suffix_of(path) == ".npy" else n_rows
    return [ArrayRows(path, schema, rows, n_bytes / n_rows) for rows in spans(n_rows, step)]


@dataclass(frozen=True)
class ArrayRows(Piece):
    path: Path
    schema: pa.Schema
    rows: slice
    row_bytes: float

    def size(self) -> tuple[int, int]:
        n_rows = self.rows.stop - self.rows.start
        return n_rows, int(n_rows * self.row_bytes)

    def known_size(self) -> tuple[int, int] | None:
        return self.size() if suffix_of(self.path) == ".npy" else None

    def batches(self) -> Iterator[pa.RecordBatch]:
        columns, step = _columns(self.path), max(1, min(BATCH_ROWS, int(4 * BATCH_VALUES / max(self.row_bytes, 1))))
        for start in range(self.rows.start, self.rows.stop, step):
            yield _batch(columns, slice(start, min(start + step, self.rows.stop)))


def _columns(path: Path) -> dict[str, Matrix]:
    with reading(path, "NumPy arrays (arrays of objects are pickles, and are never loaded)", *ERRORS):
        if suffix_of(path) == ".npy":
            mapped = np.lib.format.open_memmap(path, "r")
            # A list of labels names its rows by their place.
            arrays = {"x": mapped} if mapped.ndim != 1 else {"row": np.arange(1, len(mapped) + 1), "y": mapped}
        else:
            arrays = _unpack(path)
    matrices = [name for name, array in arrays.items() if array.ndim > 1]
    chosen = _named(matrices, MATRIX_NAMES) or (matrices[0] if len(matrices) == 1 else None)
    if (matrices and not chosen) or not any(array.ndim for array in arrays.values()):
        raise InputError(f"{path} must hold one matrix, or one named X; it holds {', '.join(arrays) or 'nothing'}")
    columns = {"features": arrays.pop(chosen)} if chosen else {}
    if label := _named(list(arrays), LABEL_NAMES):
        y = arrays.pop(label)
        columns["label"] = y[:, 0] if y.shape[1:] == (1,) else y
    n_rows = next(array.shape[0] for array in (*columns.values(), *arrays.values()) if array.ndim)
    columns |= {name: array for name, array in arrays.items() if array.shape == (n_rows,) and name not in columns}
    for name, array in columns.items():
        _check(path, name, array, n_rows)
    return columns


def _unpack(path: Path) -> dict[str, Matrix]:
    with zipfile.ZipFile(path) as archive:
        refuse_beyond_memory(2 * sum(member.file_size for member in archive.infolist()), f"unpacking {path}")
    with np.load(path, allow_pickle=False) as archive:
        sparse = {"format", "shape", "data"} <= set(archive)
        arrays = {name: np.asarray(archive[name]) for name in archive if not (sparse and name in SPARSE_PARTS)}
    if not sparse:
        return arrays
    X = sp.load_npz(path)
    refuse_beyond_memory(32 * X.shape[0], f"the {X.shape[0]:,} rows of {path}")
    if hasattr(X, "check_format"):
        X.check_format()  # SciPy trusts the indices, and would crash on wrong ones
    X = sp.csr_matrix(X, dtype=np.float32 if X.dtype == np.float32 else np.float64)
    X.sum_duplicates()
    return {"x": X, **arrays}


def _named(names: list[str], choices: tuple[str, ...]) -> str | None:
    return next((name for choice in choices for name in names if name.lower() == choice), None)


def _check(path: Path, name: str, array: Matrix, n_rows: int) -> None:
    is_matrix = name == "features"
    if array.shape[:1] != (n_rows,) or (array.ndim > 1 and not is_matrix):
        raise InputError(f"{path} has {n_rows:,} rows, but its {name} array has the shape {array.shape}")
    if array.dtype.kind not in ("biuf" if is_matrix else "biufUSM"):
        raise InputError(f"the {name} array in {path} holds {array.dtype}, which cannot be used")
    if not 0 < np.prod(array.shape[1:]) <= MOST_FEATURES:
        raise InputError(f"{path} has the shape {array.shape}; a row may have from 1 to {MOST_FEATURES:,} features")


def _bytes(array: Matrix) -> int:
    return 12 * array.nnz + 16 * array.shape[0] if sp.issparse(array) else array.size * max(array.itemsize, 4)


def _batch(columns: dict[str, Matrix], rows: slice) -> pa.RecordBatch:
    return pa.record_batch([_column(array[rows]) for array in columns.values()], list(columns))


def _column(array: Any) -> pa.Array:
    if sp.issparse(array):
        return sparse_vectors(array, array.shape[1])
    kind = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    values = pa.array(np.array(array, kind, order="C").ravel(), pa.string() if array.dtype.kind in "US" else None)
    if array.ndim == 1:
        return values
    return pa.ListArray.from_arrays(np.arange(len(array) + 1, dtype=np.int32) * int(np.prod(array.shape[1:])), values)
