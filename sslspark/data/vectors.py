"""Sparse rows as an Arrow column, in the layout of Spark ML's vectors."""

import numpy as np
import pyarrow as pa

from sslspark.arrays import Matrix

MOST_FEATURES = 1 << 24
SPARSE_VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def sparse_vectors(X: Matrix, size: int | None) -> pa.Array:
    """Vectors without a `size` are as long as the fit finds them to be."""
    starts = X.indptr.astype(np.int32)
    lists = [pa.ListArray.from_arrays(starts, part) for part in (X.indices.astype(np.int32), X.data)]
    heads = [np.zeros(X.shape[0], np.int8), pa.repeat(pa.scalar(size, pa.int32()), X.shape[0])]
    return pa.StructArray.from_arrays([*heads, *lists], [field.name for field in SPARSE_VECTOR])
