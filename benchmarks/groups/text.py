"""Raw text, with no download."""

from functools import partial

import numpy as np
import pyarrow as pa
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.data import TRIALS, Data, accuracy, suite_labels
from benchmarks.measure import print_header, print_row, timed
from sslspark import label
from sslspark.arrays import Matrix
from sslspark.data.columns import Columns
from sslspark.engine import LocalEngine
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.table_corpus import add_features

TEXTS = ["20newsgroups", "stackoverflow", "reuters_r8", "wordnet_glosses"]
MOST_ROWS = 20_000
# The peer gets whichever of these suits each data set best.
PEER_SETTINGS = [{}, {"sublinear_tf": True, "min_df": 2}, {"sublinear_tf": True, "min_df": 2, "stop_words": "english"}]


def labels(data: Data) -> None:
    """accuracy from raw text under the `random` draw; each peer gets its best of three TF-IDF settings"""
    from benchmarks.peers import suite_peers

    print_header("data", "AutoLabeler", "logistic on TF-IDF", "logistic on its SVD", "Poisson on its SVD", "lead")
    figures = []
    for name in TEXTS:
        table = data.table(name)[:MOST_ROWS]
        truth = np.unique(table["label"].to_numpy(), return_inverse=True)[1]
        draws = [suite_labels(truth, "random", trial) for trial in range(TRIALS)]
        ours = np.mean([accuracy(_label(table["text"], y), truth, y) for y in draws])
        peers = []
        for settings in PEER_SETTINGS:
            X = TfidfVectorizer(**settings).fit_transform(table["text"].to_pylist())
            reduced = suite_peers(normalize(TruncatedSVD(200, random_state=0).fit_transform(X)))
            works = partial(_logistic, X), reduced["logistic"], reduced["Poisson"]
            peers.append([np.mean([accuracy(work(y), truth, y) for y in draws]) for work in works])
        figures.append([ours, *np.max(peers, axis=0), ours - np.max(peers)])
        print_row(name, *figures[-1])
    print_row("mean", *np.mean(figures, axis=0))


def features(data: Data) -> None:
    """seconds from raw text to TF-IDF features"""
    print_header("data", "megabytes", "ours", "TfidfVectorizer", "times ours")
    for name in TEXTS:
        table = data.table(name).select(["text"])
        with LocalEngine() as engine:
            ours, _ = timed(add_features, split_table(engine, table), Columns(), RunLog())
        peer, _ = timed(TfidfVectorizer().fit_transform, table["text"].to_pylist())
        print_row(name, table.nbytes / 1e6, ours, peer, peer / ours)


def _logistic(X: Matrix, y: np.ndarray) -> np.ndarray:
    return LogisticRegression(C=10, max_iter=1000).fit(X[y >= 0], y[y >= 0]).predict(X)


def _label(text: pa.ChunkedArray, y: np.ndarray) -> np.ndarray:
    table = pa.table({"text": text, "label": pa.array(y, mask=y < 0)})
    return label(table, "auto")["prediction"].fill_null(-1).to_numpy()


CASES = [labels, features]
