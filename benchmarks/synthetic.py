"""Generated corpora of any size, on which no default was chosen."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from benchmarks.data import as_table, per_class
from sslspark.arrays import Matrix, unit_length
from sslspark.features.featurizers import as_vectors

KINDS = ["dense", "sparse", "text"]
VOCABULARY, WORDS = 50_000, 24


def generate(kind: str, n_rows: int, n_classes: int) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Features (for text, each row's words), the true labels, and about 100 given ones, at least 3 a class."""
    rng = np.random.default_rng(n_classes)
    truth = rng.permutation(n_rows) % n_classes
    y = per_class(truth, max(3, 100 // n_classes))
    if kind == "dense":
        # Each class is a cloud in 12 hidden dimensions, bent into 64.
        hidden = rng.standard_normal((n_rows, 12), np.float32) + rng.normal(size=(n_classes, 12)).astype("f")[truth]
        return np.sin(hidden @ rng.normal(0, 0.2, (12, 64)).astype("f")), truth, y
    # A third of a row's words come from its class's 300, and the rest from a common stock, both by Zipf's law.
    ranks = rng.random((n_rows, WORDS))
    topical = rng.integers(100, VOCABULARY, (n_classes, 300))[truth[:, None], (300**ranks).astype(int) - 1]
    words = np.where(rng.random(ranks.shape) < 1 / 3, topical, (VOCABULARY**ranks).astype(int))
    if kind == "text":
        return words, truth, y
    starts = np.arange(n_rows + 1) * WORDS
    counts = sp.csr_matrix((np.ones(words.size, np.float32), words.ravel(), starts), (n_rows, VOCABULARY))
    counts.sum_duplicates()
    counts.data *= np.log(n_rows / counts.getnnz(axis=0)[counts.indices]).astype("f")
    return unit_length(counts), truth, y


def generate_table(kind: str, n_rows: int, n_classes: int) -> pa.Table:
    X, truth, y = generate(kind, n_rows, n_classes)
    if kind == "dense":
        return as_table(X, y, truth)
    if kind == "sparse":
        column = {"features": as_vectors(X)}
    else:
        letters = np.random.default_rng(0).choice(list("abcdefghiklmnoprstuw"), (VOCABULARY, 6))
        words = pa.array(map("".join, letters)).take(X.ravel())
        column = {"text": pc.binary_join(pa.ListArray.from_arrays(np.arange(n_rows + 1) * WORDS, words), " ")}
    return pa.table({"id": np.arange(n_rows), **column, "label": pa.array(y, mask=y < 0), "truth": truth})
