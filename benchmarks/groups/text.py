"""Raw text, with no download."""

from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.data import Data
from benchmarks.measure import print_header, print_row, timed
from sslspark.data.columns import Columns
from sslspark.engine import LocalEngine
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.table_corpus import add_features

TEXTS = ["20newsgroups", "stackoverflow", "reuters_r8", "wordnet_glosses"]


def features(data: Data) -> None:
    """seconds from raw text to TF-IDF features"""
    print_header("data", "megabytes", "ours", "TfidfVectorizer", "times ours")
    for name in TEXTS:
        table = data.table(name).select(["text"])
        with LocalEngine() as engine:
            ours, _ = timed(add_features, split_table(engine, table), Columns(), RunLog())
        peer, _ = timed(TfidfVectorizer().fit_transform, table["text"].to_pylist())
        print_row(name, table.nbytes / 1e6, ours, peer, peer / ours)


CASES = [features]
