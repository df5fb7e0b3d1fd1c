"""The default method on data as users bring it, against what they would do instead."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, normalize
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.extmath import randomized_svd

import sslspark
from benchmarks.data import SUITE, TRIALS, Data, accuracy, as_table, at_random, per_class, suite_labels
from benchmarks.measure import print_header, print_row, timed
from benchmarks.released import released_labels
from benchmarks.texts import embedded_fit, text_set
from sslspark import AutoLabeler
from sslspark.features.embedding import ENGLISH

TABLES = ["adult", "covertype", "mammography", "spambase", "bank_marketing", "credit_default", "nursery", "telco_churn"]
TEXTS = [
    "banking77",
    "stackoverflow",
    "trec",
    "text/ag_news",
    "20newsgroups",
    "reuters_r8",
    "text/clinc150",
    "text/sst2",
]
GRAPHS = ["cora", "pubmed", "citeseer", "amazon_photo"]
# The rules were chosen on these sets, and only checked on the others.
CHOSEN_ON = {*TABLES[:4], *TEXTS[:4], *GRAPHS[:2], "usps", "letter"}
# Peers that are slow to predict are scored on this many rows, and so is everyone beside them.
SCORED_ROWS = 10_000
# The rare class is the rarest with this many rows.
FEWEST_ROWS = 50


def tables(data: Data) -> None:
    """the columns as they are, with random labels; the peers get one-hot categories and standardised numbers"""
    for count in (100, 1_000, 10_000):
        print(f"\n{count:,} labels\n")
        measures = (f"{who}: {what}" for what in ("macro-F1", "average precision") for who in ("ours", "F", "B", "L"))
        results = Results("ours", "forest", "boosting", "logistic", *measures, "our seconds", "forest's")
        for name in TABLES:
            frame = data.table(f"tables/{name}").drop_columns("id").to_pandas()
            truth = np.unique(frame.pop("label"), return_inverse=True)[1]
            if len(truth) > count:
                results.add(name, (_on_table(frame, truth, at_random(truth, count, trial)) for trial in range(TRIALS)))
        results.print_means()


def embedded_texts(data: Data) -> None:
    """raw text with `embed="auto"`, under the `random` draw; the peers get the same encoder's vectors"""
    results = Results("ours", "logistic", "last release")
    for name in TEXTS:
        results.add(name, _embedded_trials(data, name))
    results.print_means()


def plain_texts(data: Data) -> None:
    """raw text without a download, under the `random` draw; the linear peers get sublinear TF-IDF"""
    results = Results("ours", "last release", "balanced logistic", "LinearSVC")
    for name in [*TEXTS, "text/thucnews_zh"]:
        results.add(name, _plain_trials(data, name))
    results.print_means()


def many_texts(data: Data) -> None:
    """20newsgroups as raw text without a download, with 15,000 random labels; LinearSVC gets sublinear TF-IDF"""
    table, (_, truth) = data.table("20newsgroups").select(["text"]), data.load("20newsgroups")
    X, y = TfidfVectorizer(sublinear_tf=True).fit_transform(table["text"].to_pylist()), at_random(truth, 15_000)
    print_header("ours", "LinearSVC")
    found = _predictions(sslspark.label(_labelled(table, y))), _fitted(LinearSVC(), X, y).predict(X)
    print_row(*(accuracy(predicted, truth, y) for predicted in found))


def labels_and_names(data: Data) -> None:
    """banking77 as raw text with `embed="auto"`: five labels a class, with the class names and without"""
    table, X, classes, truth = text_set(data, "banking77")
    results = Results("with names", "without", "logistic")

    def trial(y: np.ndarray) -> list[float]:
        labelled = table.select(["text"]).append_column("label", pa.array(classes[y], mask=y < 0))
        fits = (embedded_fit(data, "banking77", labelled, classes=names) for names in (classes.tolist(), None))
        found = [np.searchsorted(classes, fit["prediction"].to_numpy()) for fit in fits]
        return [accuracy(predicted, truth, y) for predicted in (*found, _fitted(_logistic(10), X, y).predict(X))]

    results.add("banking77", (trial(per_class(truth, 5, number)) for number in range(TRIALS)))


def setfit(data: Data) -> None:
    """3,000 rows of banking77, five labels a class; both start from raw text, and SetFit draws its paper's 20 pairs"""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    table, _, classes, truth = text_set(data, "banking77")
    y = per_class(truth, 5)
    rows = np.sort(np.argsort(y < 0, kind="stable")[:3_000])
    texts, truth, y = table["text"].take(rows), truth[rows], y[rows]

    def ours() -> np.ndarray:
        labelled = pa.table({"text": texts, "label": pa.array(classes[y], mask=y < 0)})
        found = sslspark.label(labelled, embed="auto", classes=classes.tolist())["prediction"]
        return np.searchsorted(classes, found.to_numpy())

    def theirs() -> np.ndarray:
        model, examples = (
            SetFitModel.from_pretrained(ENGLISH),
            {"text": texts.filter(y >= 0).to_pylist(), "label": y[y >= 0]},
        )
        settings = TrainingArguments(
            str(data.cache / "setfit"), num_iterations=20, save_strategy="no", report_to="none"
        )
        Trainer(model, settings, Dataset.from_dict(examples)).train()
        return np.asarray(model.predict(texts.to_pylist()))

    (seconds, found), (peer_seconds, peer) = timed(ours), timed(theirs)
    print_header("ours", "SetFit", "our seconds", "SetFit's", "times ours")
    print_row(accuracy(found, truth, y), accuracy(peer, truth, y), seconds, peer_seconds, peer_seconds / seconds)


def graphs(data: Data) -> None:
    """vertices with features, and edges: the standard split's test rows, then all rows with 20 drawn labels a class"""
    headings = "ours", "edges alone", "features alone", "smoothing, then the last release"
    results = Results(*headings, *(f"drawn: {heading}" for heading in headings))
    for name in GRAPHS:
        results.add(name, _graph_trials(data, name))
    results.print_means()


def label_counts(data: Data) -> None:
    """the suite's sets with as many labels for each class, against logistic regression, an RBF SVM and boosting"""
    for count in (2, 20, 200, 2_000):
        print(f"\n{count:,} labels a class\n")
        results = Results("ours", "logistic", "SVM", "boosting")
        for name in SUITE:
            X, truth = data.load(name)
            if np.bincount(truth).min() > count:
                results.add(name, (_on_vectors(X, truth, per_class(truth, count, trial)) for trial in range(TRIALS)))
        results.print_means()


class Results:
    """A table of each set's means over its trials, and of their means for each half of the sets."""

    def __init__(self, *headings: str) -> None:
        print_header("data", *headings)
        self._rows: dict[str, np.ndarray] = {}

    def add(self, name: str, trials: Iterable[Any]) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._rows[name] = np.mean(list(trials), axis=0)
        print_row(name, *self._rows[name])

    def print_means(self) -> None:
        halves = {"chosen on": CHOSEN_ON, "checked on": self._rows.keys() - CHOSEN_ON, "mean": self._rows}
        for half, names in halves.items():
            if rows := [row for name, row in self._rows.items() if name in names]:
                print_row(half, *np.mean(rows, axis=0))


def _embedded_trials(data: Data, name: str) -> Iterator[list[float]]:
    table, X, _, truth = text_set(data, name)
    for y in _random_draws(truth):
        ours = _predictions(embedded_fit(data, name, _labelled(table.select(["text"]), y)))
        released = released_labels(data, as_table(X, y, truth).select(["features"]), y)
        yield [accuracy(found, truth, y) for found in (ours, _fitted(_logistic(10), X, y).predict(X), released)]


def _plain_trials(data: Data, name: str) -> Iterator[list[float]]:
    table = data.table(name)
    table = table.filter(table["label"].to_numpy().astype(str) != "oos")
    truth, texts = np.unique(table["label"].to_numpy(), return_inverse=True)[1], table.select(["text"])
    unspaced = {"analyzer": "char", "ngram_range": (1, 2)} if name.endswith("_zh") else {}
    X = TfidfVectorizer(sublinear_tf=True, **unspaced).fit_transform(texts["text"].fill_null("").to_pylist())
    for y in _random_draws(truth):
        found = [_predictions(sslspark.label(_labelled(texts, y))), released_labels(data, texts, y)]
        found += [_fitted(peer, X, y).predict(X) for peer in (_logistic(10, class_weight="balanced"), LinearSVC())]
        yield [accuracy(predicted, truth, y) for predicted in found]


def _graph_trials(data: Data, name: str) -> Iterator[list[float]]:
    nodes, edges = (data.table(f"graphs/{name}_{part}") for part in ("nodes", "edges"))
    truth, split, table = nodes["label"].to_numpy(), nodes["split"].to_numpy(), nodes.select(["id", "features"])
    smoothed = as_table(_smoothed(table, edges), truth, truth).select(["features"])

    def accuracies(y: np.ndarray, scored: np.ndarray, seed: int) -> list[float]:
        forms = {"edges": edges}, {"edges": edges, "feature_cols": []}, {}
        found = [_predictions(sslspark.label(_labelled(table, y), seed=seed, **form)) for form in forms]
        return [100 * (one == truth)[scored].mean() for one in (*found, released_labels(data, smoothed, y))]

    for trial in range(TRIALS):
        y, standard = per_class(truth, 20, trial), np.where(split == "train", truth, -1)
        yield accuracies(standard, split == "test", trial) + accuracies(y, (y < 0) & (truth >= 0), trial)


def _on_table(frame: Any, truth: np.ndarray, y: np.ndarray) -> list[float]:
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")
    X = make_column_transformer(numbers, remainder=OneHotEncoder(sparse_output=False)).fit_transform(frame)
    seconds, ours = timed(AutoLabeler().fit, frame, y)
    peers = RandomForestClassifier(300, n_jobs=-1, random_state=0), _boosting(y), _logistic(1)
    times, theirs = zip(*(timed(_probabilities, peer, X, y) for peer in peers), strict=True)
    counts, hidden, figures = np.bincount(truth), y < 0, []
    rare = np.where(counts >= FEWEST_ROWS, counts, len(truth)).argmin()
    for probabilities in (ours.label_distributions_, *theirs):
        found, chances = ours.classes_[probabilities.argmax(axis=1)], probabilities @ (ours.classes_ == rare)
        f1 = f1_score(truth[hidden], found[hidden], average="macro")
        precision = average_precision_score(truth[hidden] == rare, chances[hidden])
        figures.append([accuracy(found, truth, y), 100 * f1, 100 * precision])
    return [*np.transpose(figures).ravel(), seconds, times[0]]


def _on_vectors(X: np.ndarray, truth: np.ndarray, y: np.ndarray) -> list[float]:
    asked = np.flatnonzero(y < 0)[:SCORED_ROWS]
    found = [AutoLabeler().fit(X, y).transduction_[asked]]
    found += [_predicted(peer, X, y, asked) for peer in (_logistic(10), SVC(C=10), _boosting(y))]
    return [accuracy(predicted, truth[asked], y[asked]) for predicted in found]


def _smoothed(nodes: pa.Table, edges: pa.Table) -> np.ndarray:
    """128 components of the features' TF-IDF weights, after ten rounds of Z = 0.85 S Z + 0.15 X."""
    X = np.stack(nodes["features"].to_numpy())
    X = normalize(X * np.log((len(X) + 1) / (np.count_nonzero(X, axis=0) + 1)))
    X = Z = X @ randomized_svd(X, 128, random_state=0)[2].T
    order = np.argsort(ids := nodes["id"].to_numpy())
    ends = (order[np.searchsorted(ids, edges[end].to_numpy(), sorter=order)] for end in ("src", "dst"))
    weights = sp.csr_matrix((np.ones(len(edges)), tuple(ends)), (len(X), len(X)))
    weights = weights.maximum(weights.T) + sp.identity(len(X))
    scales = sp.diags(np.ravel(weights.sum(axis=1)) ** -0.5)
    for _ in range(10):
        Z = 0.85 * (scales @ weights @ scales @ Z) + 0.15 * X
    return normalize(Z).astype(np.float32)


def _boosting(y: np.ndarray) -> HistGradientBoostingClassifier:
    """Its usual leaf of 20 rows could not hold a class of fewer labels."""
    leaf = np.clip(np.bincount(y[y >= 0]).max() // 4, 1, 20)
    return HistGradientBoostingClassifier(min_samples_leaf=leaf, early_stopping=False, random_state=0)


def _logistic(C: float, **settings: Any) -> LogisticRegression:
    return LogisticRegression(alpha=1 / C, max_iter=1000, **settings)


def _fitted(peer: Any, X: Any, y: np.ndarray) -> Any:
    return peer.fit(X[y >= 0], y[y >= 0])


def _probabilities(peer: Any, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _fitted(peer, X, y).predict_proba(X)


def _predicted(peer: Any, X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return _fitted(peer, X, y).predict(X[rows])


def _random_draws(truth: np.ndarray) -> list[np.ndarray]:
    return [suite_labels(truth, "random", trial) for trial in range(TRIALS)]


def _labelled(table: pa.Table, y: np.ndarray) -> pa.Table:
    return table.append_column("label", pa.array(y, mask=y < 0))


def _predictions(table: pa.Table) -> np.ndarray:
    return table["prediction"].fill_null(-1).to_numpy()


CASES = [tables, embedded_texts, plain_texts, many_texts, labels_and_names, setfit, graphs, label_counts]
