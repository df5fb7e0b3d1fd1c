"""A hidden Markov model, learned by Baum-Welch from sequences with any of their steps labelled."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted, validate_data

from sslspark.arrays import Matrix, as_matrix, row_sums
from sslspark.corpus import Corpus
from sslspark.decision.model import Fit
from sslspark.decision.transduction import unpermute
from sslspark.diagnostics import Diagnostics
from sslspark.errors import InputError
from sslspark.methods.declarations import require_labelled
from sslspark.methods.fit import FEATURES
from sslspark.methods.generative.base import tol_param
from sslspark.methods.generative.em import Expectations, Family, Weighing
from sslspark.methods.generative.gaussian_mixture import GaussianSettings
from sslspark.methods.generative.markov import Markov, MarkovModel, MarkovProblem
from sslspark.methods.generative.mixture import memberships
from sslspark.methods.generative.multinomials import MultinomialFamily
from sslspark.methods.generative.readers import Points, Reader, Symbols, Terms
from sslspark.methods.generative.sequences import Sequences, regroup
from sslspark.params import declared, one_of, param
from sslspark.scores import Scores
from sslspark.supervision.arrays import decode_labels


@declared
class HiddenMarkovEM(GaussianSettings):
    """Each row is a step of a sequence, and its label is the hidden state.

    `lengths` cuts the rows into consecutive sequences. Without it no order is assumed: each row is a
    sequence of its own, and the model is a mixture. After a fit, `transitions_` has their probabilities.

    >>> X = [[0.0], [0.2], [0.1], [5.0], [5.1], [5.2], [0.1], [4.9]]
    >>> HiddenMarkovEM().fit(X, [0, -1, -1, -1, -1, 1, -1, -1], lengths=[6, 2]).transduction_.tolist()
    [0, 0, 0, 1, 1, 1, 0, 1]
    """

    helps = "the rows are steps of sequences, and a step's class depends on the one before"
    reports = f"{GaussianSettings.reports} initial transitions"
    takes_sequences = True

    tol: float = tol_param(1e-4)
    emissions: str = param(
        "auto",
        "the features are measurements (gaussian), counts (multinomial), or a symbol in each column (categorical); "
        "auto is multinomial for one-hot rows and for sparse ones without negative values, and gaussian otherwise",
        one_of("auto", "gaussian", "multinomial", "categorical"),
    )
    decoding: str = param(
        "posterior",
        "label each step with its own likeliest state (posterior), or by its sequence's likeliest path (viterbi)",
        one_of("posterior", "viterbi"),
    )

    def fit(self, X: Any, y: Any, lengths: Any = None, *, classes: Any = None) -> Self:
        """Label every step. In y, -1, None or NaN marks an unlabeled one."""

        def with_steps(corpus: Corpus) -> Corpus:
            return replace(corpus, steps=corpus.aligned(steps_of(lengths, corpus.n_rows)))

        return self._fit(X, y, extend=None if lengths is None else with_steps, classes=classes)

    def predict_proba(self, X: Any, lengths: Any = None) -> np.ndarray:
        return self._sequence_scores(X, lengths).distributions(len(self.classes_))

    def predict(self, X: Any, lengths: Any = None) -> np.ndarray:
        winners = self._sequence_scores(X, lengths).winners()[0]
        return decode_labels(self.classes_, winners)

    def score(self, X: Any, y: Any, sample_weight: Any = None, lengths: Any = None) -> float:
        return float(accuracy_score(y, self.predict(X, lengths), sample_weight=sample_weight))

    def _sequence_scores(self, X: Any, lengths: Any) -> Scores:
        if lengths is None:
            return self._scores(X)
        check_is_fitted(self, "model_")
        if self._table_model and not self._table_model.columns.features_col:
            raise InputError("this model was fitted on a table's columns, and takes its sequences from them too")
        X = as_matrix(validate_data(self, X, reset=False, **FEATURES))
        return self.model_.scores(X, steps_of(lengths, X.shape[0]))  # type: ignore[union-attr]

    def _learn(self, corpus: Corpus) -> Fit:
        if corpus.steps is None:
            corpus.log.warn(
                "no sequences were given, so each row stands alone; pass lengths, or `sequence_col` or `order_col`"
            )
        sampler = corpus.sampler(self.sample_size, self.sample_size)
        with corpus.log.stage("features"):
            reader, frequencies = self._reader(corpus)
            weighing = self._weighing(corpus, gaussian=frequencies is None)
            sequences = regroup(corpus, reader)
            rate = self.sample_size / corpus.n_rows if weighing.unlabeled or sampler.labelled_rate < 1 else 0.0
            sample = Sequences.stack(sequences.map(Sequences.sample, rate=rate, sampler=sampler).collect())
        weights, sample_weights = weighing.in_corpus, weighing.in_sample(sample.rows.y)
        problem, start = self._start(corpus, sample, weighing, frequencies)

        def on_corpus(markov: Markov) -> Expectations:
            return sequences.map(problem.expect, markov=markov, weights=weights).sum()

        markov, found = self._converge(
            corpus,
            weighing,
            start,
            problem.maximise,
            lambda markov: problem.expect(sample, markov, sample_weights),
            on_corpus if len(sample) < corpus.n_rows else None,
        )
        if corpus.steps is None:  # no transition was seen, so no state may depend on the one before
            markov = replace(markov, transitions=np.tile(markov.initial, (corpus.n_classes, 1)))
        found |= Diagnostics(initial=markov.initial, transitions=markov.transitions)
        model = MarkovModel(reader, markov, self.decoding)
        return Fit(unpermute(corpus, sequences.map(model.decode)), model, found)

    def _reader(self, corpus: Corpus) -> tuple[Reader, np.ndarray | None]:
        """With the terms' frequencies, unless the emissions are Gaussian."""
        if self.emissions == "categorical":
            return Symbols.fit(corpus)
        if self.emissions != "multinomial":
            sample = corpus.sample(self.sample_size, self.sample_size)
            if self.emissions == "gaussian" or not _are_counts(sample.X):
                return Points.fit(sample, self.n_components, corpus.seed), None
        return Terms.fit(corpus, shares=False)

    def _start(
        self, corpus: Corpus, sample: Sequences, weighing: Weighing, frequencies: np.ndarray | None
    ) -> tuple[MarkovProblem, Markov]:
        """Emissions from the rows without their order, and transitions from the labelled pairs, if there are any."""
        n_states, weights = corpus.n_classes, weighing.in_sample(sample.rows.y)
        row_weight = weighing.in_corpus.unlabeled or 1.0
        readable = sample[np.flatnonzero(sample.novelty == 0)]
        rows = readable.rows
        require_labelled(rows.labelled.sum())
        own = weights.of(rows.y)
        family: Family
        first_family: Family
        if frequencies is None:
            family, responsibilities = self._gaussian_start(corpus, rows, weights, n_states)
            first_family = family
        else:
            responsibilities = memberships(rows.y, n_states)
            first_family = MultinomialFamily.like_corpus(frequencies, rows.X, responsibilities * own)
            # A small alphabet needs no more than one count for each symbol.
            most = MultinomialFamily.like_corpus(frequencies, rows.X, np.tile(own / n_states, (n_states, 1)))
            family = MultinomialFamily(np.minimum(most.pseudo_counts, row_weight * len(frequencies) * frequencies))
        first = MarkovProblem(first_family, n_states, 1.0)
        firsts, _, sizes, emissions = first.statistics(readable, responsibilities * own)
        problem = MarkovProblem(family, n_states, row_weight / n_states)
        # One round under the heavier smoothing, so that EM starts from parameters under its own prior.
        markov = first.maximise(firsts, first.labelled_pairs(sample), sizes, emissions)
        return problem, problem.maximise(*problem.expect(sample, markov, weights)[1:])


def steps_of(lengths: Any, n_rows: int) -> np.ndarray:
    """Each row's sequence and its order, for consecutive sequences of these lengths."""
    lengths = np.asarray(lengths)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any():
        raise InputError("lengths must be a list of whole numbers, one for each sequence")
    if lengths.sum() != n_rows:
        raise InputError(f"lengths add up to {lengths.sum():,}, but there are {n_rows:,} rows")
    return np.column_stack([np.repeat(np.arange(len(lengths)), lengths.astype(np.int64)), np.arange(n_rows)])


def _are_counts(X: Matrix) -> bool:
    if sp.issparse(X):
        return bool(X.data.min(initial=0) >= 0)
    return bool(((X == 0) | (X == 1)).all() and np.ptp(row_sums(X)) == 0 and X.any())
