"""Text sets with their embeddings, which are computed once and kept in the cache."""

import shutil
from typing import Any

import numpy as np
import pyarrow as pa

import sslspark
from benchmarks.data import Data
from sslspark.features.embedding import ENGLISH
from sslspark.features.encoder import Encoder

EMBEDDED = ("banking77", "stackoverflow", "trec")  # their `features` are the same encoder's


def text_set(data: Data, name: str, keep_oos: bool = False) -> tuple[pa.Table, np.ndarray, np.ndarray, np.ndarray]:
    """The table, its texts' embedding, the classes and each row's."""
    table = data.table(name)
    if name in EMBEDDED:
        X = data.load(name)[0]
    else:
        if not (path := data.cache / f"{name.replace('/', '-')}.npy").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, Encoder.fetch(ENGLISH).encode(table["text"].fill_null("").to_pylist(), ""))
        X = np.load(path)
    labels = table["label"].to_numpy()
    kept = (labels.astype(str) != "oos") | keep_oos
    return table.filter(kept), X[kept], *np.unique(labels[kept], return_inverse=True)


def embedded_fit(data: Data, name: str, table: pa.Table, **keywords: Any) -> pa.Table:
    """Only the embedding is kept from one run to the next."""
    stages = data.cache / f"stages-{name.replace('/', '-')}"
    for folder in stages.glob("solve-*"):
        shutil.rmtree(folder)
    return sslspark.label(table, embed="auto", stages=stages, **keywords)
