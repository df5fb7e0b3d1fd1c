"""The large Parquet inputs, made once from the public sets and kept in the cache."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.data import Data, as_table, at_random, per_class
from sslspark.arrays import spans
from sslspark.graph.search import nearest
from sslspark.solvers.kmeans import kmeans

GROUP_ROWS = 125_000


def _cached(make: Callable[..., Iterable[pa.Table]]) -> Callable[..., Path]:
    @wraps(make)
    def path_of(data: Data, *arguments: int) -> Path:
        path = data.cache / "-".join([make.__name__, *map(str, arguments), "rows.parquet"])
        if not path.exists():
            data.cache.mkdir(parents=True, exist_ok=True)
            tables, draft = iter(make(data, *arguments)), path.with_suffix(".draft")
            with pq.ParquetWriter(draft, (first := next(tables)).schema, use_dictionary=False) as writer:
                writer.write_table(first, GROUP_ROWS)
                for table in tables:
                    writer.write_table(table, GROUP_ROWS)
            draft.rename(path)
        return path

    return path_of


@_cached
def digits(data: Data, n_rows: int) -> Iterable[pa.Table]:
    """The million rows' recipe at any size, with 10 labels a class."""
    X, truth, done = np.empty((n_rows + 70_000, 128), np.float32), np.empty(n_rows + 70_000, np.int64), 0
    for copy, labels in data.warped_copies(n_rows // 70_000 + 1):
        X[done : done + len(copy)], truth[done : done + len(copy)], done = copy, labels, done + len(copy)
    order = np.random.default_rng(0).permutation(done)[:n_rows]
    y = per_class(truth[order], 10)
    return (as_table(X[order[span]], y[span], truth[order[span]], span.start) for span in spans(n_rows, GROUP_ROWS))


@_cached
def mixed_vectors(data: Data, n_rows: int) -> Iterable[pa.Table]:
    X, truth = data.mixed(n_rows=n_rows)
    y = per_class(truth, 10)
    return (as_table(X[span], y[span], truth[span], span.start) for span in spans(n_rows, GROUP_ROWS))


@_cached
def unlabelled(data: Data) -> Iterable[pa.Table]:
    """The mixed million's ids and vectors."""
    batches = pq.ParquetFile(mixed_vectors(data, 1_000_000)).iter_batches(GROUP_ROWS, columns=["id", "features"])
    return (pa.Table.from_batches([batch]) for batch in batches)


@_cached
def mixed_texts(data: Data, n_rows: int) -> Iterable[pa.Table]:
    text, truth = data.mixed_texts(n_rows=n_rows)
    y = per_class(truth, 10)
    return [pa.table({"id": np.arange(n_rows), "text": text, "label": pa.array(y, mask=y < 0), "truth": truth})]


@_cached
def thousand_classes(data: Data) -> Iterable[pa.Table]:
    """The million rows, each digit cut into 100 classes by k-means, with 5 labels a class."""
    X, digit = data.million()
    truth = np.empty(len(X), np.int64)
    for label in range(10):
        rows = np.flatnonzero(digit == label)
        truth[rows] = 100 * label + nearest(X[rows], kmeans(X[rows[:20_000]], 100, 0, 10), 1)[1].ravel()
    return [as_table(X, per_class(truth, 5), truth)]


@_cached
def near_copies(data: Data) -> Iterable[pa.Table]:
    """A million texts with 2,000 labels. Half join two titles of one class; half are 20 titles with a number added."""
    source = pq.read_table(data.folder / "stackoverflow.parquet", columns=["text", "label"]).sort_by("label")
    titles, classes = source["text"], np.unique(source["label"], return_inverse=True)[1]
    rng, half, sizes = np.random.default_rng(0), 500_000, np.bincount(classes)
    starts = np.cumsum(sizes) - sizes
    first = np.append(rng.integers(len(titles), size=half), rng.choice(starts, half))
    truth, order = classes[first], rng.permutation(2 * half)
    second = titles.take(starts[truth[:half]] + rng.integers(sizes[truth[:half]]))
    endings = pa.chunked_array([*second.chunks, pa.array(rng.integers(10_000, size=half)).cast(titles.type)])
    text = pc.binary_join_element_wise(titles.take(first), endings, pa.scalar(" ", titles.type)).take(order)
    y = at_random(truth[order], 2_000)
    return [pa.table({"id": np.arange(len(y)), "text": text, "label": pa.array(y, mask=y < 0), "truth": truth[order]})]
