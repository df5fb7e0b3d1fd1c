"""Mixtures and hidden Markov models: what unlabeled rows add, how the time grows, and the peers."""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.base import ClassifierMixin, clone
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import MultinomialNB

from benchmarks.data import SUITE, TRIALS, Data, accuracy, keep_labels, per_class
from benchmarks.measure import print_header, print_row, timed
from sslspark.engine import LocalEngine
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.methods.generative.gaussian_mixture import GaussianMixtureEM
from sslspark.methods.generative.hmm import HiddenMarkovEM
from sslspark.methods.generative.naive_bayes import NaiveBayesEM
from sslspark.pipeline import represent
from sslspark.table_corpus import Inputs

# The supervised counterparts get whichever of these suits each task best.
ALPHAS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
COVARIANCES = ("full", "tied")
RACE_COLUMNS = ("peer", "rows", "its seconds", "its accuracy", "our seconds", "our accuracy", "times as fast")
LARGEST = 1_000_000
PEER_ROWS, SYMBOL_ROWS = 3_000, 100_000
SSGMM_ROWS, SSGMM_ROUNDS = 200, 5


def gains(data: Data) -> None:
    """accuracy with 5 labels a class (one draw), against the better of its supervised forms"""
    print_header("data", "supervised", "GaussianMixtureEM", "gain")
    for name in SUITE:
        X, truth = data.load(name)
        y = per_class(truth, 5)
        supervised = (GaussianMixtureEM(unlabeled_weight=0, covariance_type=kind) for kind in COVARIANCES)
        _print_gain(
            [name], max(_accuracy(m, X, truth, y) for m in supervised), _accuracy(GaussianMixtureEM(), X, truth, y)
        )


def text_gains(data: Data) -> None:
    """accuracy with 5 labels a class, against MultinomialNB on the same features with its best alpha in hindsight"""
    print_header("data", "features", "MultinomialNB", "NaiveBayesEM", "gain")
    for name in ("20newsgroups", "stackoverflow", "reuters_r8"):
        texts, truth = _texts(data, name)
        draws = [per_class(truth, 5, trial) for trial in range(TRIALS)]
        for kind, X in (("counts", _counts(texts)), ("the CLI's TF-IDF", _tf_idf(texts, draws[0]))):
            peer = max(np.mean([_naive_bayes(alpha, X, truth, y) for y in draws]) for alpha in ALPHAS)
            _print_gain([name, kind], peer, np.mean([_accuracy(NaiveBayesEM(), X, truth, y) for y in draws]))


def sequence_gains(data: Data) -> None:
    """accuracy on letter's rows, drawn to spell the words of wordnet_glosses (50,000 steps), and on mnist's in runs"""
    print_header("data", "labels", "supervised", "HiddenMarkovEM", "gain")
    X, truth, lengths = _spelt_words(data, 50_000)
    whole = keep_labels(truth, np.flatnonzero(np.repeat(np.arange(len(lengths)), lengths) < 50))
    run_X, run_truth = _runs(*data.load("mnist"), 50_000)
    for name, labels, task, cuts in (
        ("words", "50 whole words", (X, truth, whole), lengths),
        ("words", "5 a class", (X, truth, per_class(truth, 5)), lengths),
        ("runs", "5 a class", (run_X, run_truth, per_class(run_truth, 5)), [len(run_X)]),
    ):
        supervised = (HiddenMarkovEM(unlabeled_weight=0, covariance_type=kind) for kind in COVARIANCES)
        ours = _accuracy(HiddenMarkovEM(), *task, cuts)
        _print_gain([name, labels], max(_accuracy(model, *task, cuts) for model in supervised), ours)


def scaling(data: Data) -> None:
    """a tenth of the rows against all of them, on one machine, with the same 4 labels a class"""
    X, truth = (part[:LARGEST] for part in data.million())
    texts, topics = _texts(data, "wordnet_glosses")
    print_header("method", "rows", "seconds, a tenth", "seconds, all", "ratio", "accuracy, a tenth", "accuracy, all")
    for model, (rows, labels) in (
        (GaussianMixtureEM(), (X, truth)),
        (HiddenMarkovEM(), _runs(X, truth, len(X))),
        (NaiveBayesEM(), (_counts(texts[:LARGEST]), topics[:LARGEST])),
    ):
        seconds, accuracies, tenth = [], [], len(labels) // 10
        given = np.concatenate([np.flatnonzero(labels[:tenth] == label)[::10][:4] for label in np.unique(labels)])
        for size in (tenth, len(labels)):
            y = keep_labels(labels[:size], given)
            lengths = [[size]] if isinstance(model, HiddenMarkovEM) else []
            seconds.append(timed(model.fit, rows[:size], y, *lengths)[0])
            accuracies.append(accuracy(model.transduction_, labels[:size], y))
        print_row(repr(model), len(labels), *seconds, seconds[1] / seconds[0], *accuracies)


def peers(data: Data) -> None:
    """labelling mnist in 48 principal components, 3 draws of 5 labels a class; peers start at the labels' means"""
    from hmmlearn.hmm import GaussianHMM

    X, truth = (part[:PEER_ROWS] for part in data.load("mnist"))
    X = PCA(48, random_state=0).fit_transform(X).astype(np.float64)
    print_header(*RACE_COLUMNS)

    def mixture(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return GaussianMixture(10, means_init=_means(X, y), init_params="random", random_state=0).fit_predict(X)

    def markov(X: np.ndarray, y: np.ndarray, lengths: list[int]) -> np.ndarray:
        peer = GaussianHMM(10, "full", tol=1e-4 * len(X), n_iter=200, init_params="c", implementation="scaling")
        peer.means_, peer.startprob_, peer.transmat_ = _means(X, y), np.full(10, 0.1), np.full((10, 10), 0.1)
        return peer.fit(X, lengths).predict(X, lengths)

    _race("scikit-learn's GaussianMixture", mixture, GaussianMixtureEM(), X, truth)
    _race(
        f"LAMDA-SSL's SSGMM, {SSGMM_ROUNDS} rounds", _ssgmm, GaussianMixtureEM(), X[:SSGMM_ROWS, :4], truth[:SSGMM_ROWS]
    )
    X, truth = _runs(X, truth, len(X))
    for name, lengths in (("one sequence", [len(X)]), ("sequences of 20", [20] * (len(X) // 20))):
        _race(f"hmmlearn, {name}", markov, HiddenMarkovEM(), X, truth, lengths)


def symbol_peers(data: Data) -> None:
    """the same on simulated symbols, where the recursions are all the work: 10 states, 20 symbols, 5 labels a state"""
    from hmmlearn.hmm import CategoricalHMM

    rng, truth = np.random.default_rng(2), _run_states(10, SYMBOL_ROWS)
    own, noise = 2 * truth + rng.integers(2, size=len(truth)), rng.integers(20, size=len(truth))
    X = np.where(rng.random(len(truth)) < 0.6, own, noise)[:, None]
    print_header(*RACE_COLUMNS)

    def markov(X: np.ndarray, y: np.ndarray, lengths: list[int]) -> np.ndarray:
        peer = CategoricalHMM(10, tol=1e-4 * len(X), n_iter=200, init_params="", implementation="scaling")
        counts = np.eye(10)[y[y >= 0]].T @ np.eye(20)[X[y >= 0, 0]] + 0.1
        peer.emissionprob_ = counts / counts.sum(axis=1, keepdims=True)
        peer.startprob_, peer.transmat_ = np.full(10, 0.1), np.full((10, 10), 0.1)
        return peer.fit(X, lengths).predict_proba(X, lengths).argmax(axis=1)

    for name, lengths in (("one sequence", [len(X)]), ("sequences of 100", [100] * (len(X) // 100))):
        _race(f"hmmlearn, {name}", markov, HiddenMarkovEM(emissions="categorical"), X, truth, lengths)


def _race(name: str, peer: Callable[..., np.ndarray], ours: Any, X: Any, truth: np.ndarray, *lengths: Any) -> None:
    figures = []
    for y in (per_class(truth, 5, trial) for trial in range(TRIALS)):
        seconds, found = timed(peer, X, y, *lengths)
        figures.append([seconds, accuracy(found, truth, y), *timed(_accuracy, clone(ours), X, truth, y, *lengths)])
    means = np.mean(figures, axis=0)
    print_row(name, len(truth), *means, means[0] / means[2])


def _ssgmm(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its first covariances are those of the labels alone, so it needs fewer features than labels a class."""
    from LAMDA_SSL.Algorithm.Classification.SSGMM import SSGMM

    # It reads an attribute that scikit-learn no longer has.
    with patch.object(ClassifierMixin, "_estimator_type", "classifier", create=True):
        return SSGMM(max_iterations=SSGMM_ROUNDS).fit(X[y >= 0], y[y >= 0], X[y < 0]).predict(X)


def _print_gain(names: list[str], supervised: float, ours: float) -> None:
    print_row(*names, supervised, ours, ours - supervised)


def _accuracy(model: Any, X: Any, truth: np.ndarray, y: np.ndarray, *lengths: Any) -> float:
    return accuracy(model.fit(X, y, *lengths).transduction_, truth, y)


def _naive_bayes(alpha: float, X: Any, truth: np.ndarray, y: np.ndarray) -> float:
    return accuracy(MultinomialNB(alpha=alpha).fit(X[y >= 0], y[y >= 0]).predict(X), truth, y)


def _means(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.stack([X[y == label].mean(axis=0) for label in range(y.max() + 1)])


def _texts(data: Data, name: str) -> tuple[pa.ChunkedArray, np.ndarray]:
    table = data.table(name)
    return table["text"], np.unique(table["label"].to_numpy(), return_inverse=True)[1]


def _counts(texts: pa.ChunkedArray) -> Any:
    return CountVectorizer(min_df=2, stop_words="english").fit_transform(texts.to_pylist())


def _tf_idf(texts: pa.ChunkedArray, y: np.ndarray) -> Any:
    with LocalEngine() as engine:
        tables = split_table(engine, pa.table({"text": texts, "label": pa.array(y, mask=y < 0)}))
        blocks = represent(tables, Inputs(), RunLog()).corpus.blocks
        return sp.vstack([rows.X for rows in blocks.collect()], format="csr")


def _spelt_words(data: Data, n_steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Real measurements of letters in the order of real words, and the words' lengths."""
    text = " ".join(data.table("wordnet_glosses")["text"][: n_steps // 10].to_pylist())
    words = [word for word in text.lower().split() if word.isascii() and word.isalpha()]
    words = words[: np.searchsorted(np.cumsum([len(word) for word in words]), n_steps)]
    states = np.frombuffer("".join(words).encode(), np.uint8).astype(int) - ord("a")
    return _drawn(*data.load("letter"), states), states, np.array([len(word) for word in words])


def _runs(X: np.ndarray, truth: np.ndarray, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Real rows in a simulated order."""
    states = _run_states(truth.max() + 1, n_steps)
    return _drawn(X, truth, states), states


def _run_states(n_states: int, n_steps: int) -> np.ndarray:
    """At each step, the state is drawn anew with probability 0.2."""
    rng = np.random.default_rng(0)
    return rng.integers(n_states, size=n_steps + 1)[np.cumsum(rng.random(n_steps) < 0.2)]


def _drawn(X: np.ndarray, truth: np.ndarray, states: np.ndarray) -> np.ndarray:
    """A random row of each state's class."""
    counts = np.bincount(truth)
    places = (np.cumsum(counts) - counts)[states] + np.random.default_rng(1).integers(counts[states])
    return X[np.argsort(truth, kind="stable")[places]]


CASES = [gains, text_gains, sequence_gains, scaling, peers, symbol_peers]
