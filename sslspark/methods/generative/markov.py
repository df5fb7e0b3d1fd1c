"""A hidden Markov model whose states are the classes: Baum-Welch's two steps, and decoding."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from sslspark.arrays import Matrix
from sslspark.corpus import Rows
from sslspark.decision.model import Evidence, Model
from sslspark.engine.blocks import add
from sslspark.methods.generative.chain import forward_backward, viterbi
from sslspark.methods.generative.em import Densities, Expectations, Family, Weights, likelihoods
from sslspark.methods.generative.readers import Reader
from sslspark.methods.generative.sequences import Sequences, read_sequences
from sslspark.scores import UNLABELED, Scores

# Under Viterbi, another state's probability is at most this share of that of the state on the path.
RUNNER_UP = 0.99


@dataclass(frozen=True)
class Markov:
    densities: Densities
    initial: np.ndarray
    transitions: np.ndarray  # (from, to)
    shares: np.ndarray  # of all the steps
    log_prior: float


@dataclass(frozen=True)
class MarkovProblem:
    """Maximises u log p(all rows, labels) + (l - u) log p(the labelled rows and pairs alone), for weights l and u.

    So a wholly labelled sequence counts l times, an unlabeled one u times, and each row of any other as its kind does.
    """

    family: Family
    n_states: int
    pseudo_count: float  # for each transition and each first state

    def expect(self, sequences: Sequences, markov: Markov, weights: Weights) -> Expectations:
        parts = [self._expect(batch, markov, weights) for batch in sequences.batches(self.n_states)]
        return reduce(add, parts) if parts else (0.0, *self.statistics(sequences, np.zeros((self.n_states, 0))))

    def statistics(self, sequences: Sequences, weights: np.ndarray) -> Expectations:
        """The counts of first states, transitions and steps, and the emissions' statistics, without any transition."""
        emissions = self.family.statistics(sequences.rows.X, weights * (sequences.novelty == 0))
        return weights @ sequences.first, np.zeros((self.n_states,) * 2), weights.sum(axis=1), emissions

    def maximise(self, firsts: np.ndarray, pairs: np.ndarray, sizes: np.ndarray, emissions: Expectations) -> Markov:
        initial, transitions, shares = (self._smoothed(counts) for counts in (firsts, pairs, sizes))
        densities = self.family.estimate(emissions)
        log_prior = densities.log_prior + self.pseudo_count * float(np.log(initial).sum() + np.log(transitions).sum())
        return Markov(densities, initial, transitions, shares, log_prior)

    def labelled_pairs(self, sequences: Sequences) -> np.ndarray:
        """(from, to): the transitions between two labelled rows."""
        y, labelled, n = sequences.rows.y, sequences.rows.labelled, self.n_states
        ends = np.flatnonzero(labelled & np.roll(labelled, 1) & ~sequences.first)
        return np.bincount(y[ends - 1] * n + y[ends], minlength=n * n).reshape(n, n)

    def _expect(self, batch: Sequences, markov: Markov, weights: Weights) -> Expectations:
        y, labelled = batch.rows.y, np.flatnonzero(batch.rows.labelled)
        logs = _logs(markov, batch, batch.novelty == 0)
        evidence, peaks = likelihoods(logs, y, self.n_states)
        posterior = forward_backward(evidence, batch.first, markov.initial, markov.transitions)
        given_pairs, given_firsts = self.labelled_pairs(batch), y[labelled[batch.first[labelled]]]
        given = peaks[labelled].sum() + np.log(markov.initial[given_firsts]).sum()
        given += np.vdot(given_pairs, np.log(markov.transitions))
        surplus = weights.labelled - weights.unlabeled
        firsts, _, sizes, emissions = self.statistics(batch, posterior.states * weights.of(y))
        pairs = weights.unlabeled * posterior.transitions + surplus * given_pairs
        log_likelihood = weights.unlabeled * (posterior.log_likelihood + peaks.sum()) + surplus * given
        return log_likelihood, firsts, pairs, sizes, emissions

    def _smoothed(self, counts: np.ndarray) -> np.ndarray:
        counts = counts + self.pseudo_count
        return counts / counts.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class MarkovModel(Model):
    takes_steps = True

    reader: Reader
    markov: Markov
    decoding: str

    def scores(self, X: Matrix, *aligned: Any, **_: Any) -> Scores:
        """With the key of each row's sequence and its order there. Without them, each row stands alone."""
        steps = aligned[0] if aligned else None
        rows = Rows(np.arange(X.shape[0]), X, np.full(X.shape[0], UNLABELED))
        # A row that stands alone could be any step, not just a first one.
        model = replace(self, markov=replace(self.markov, initial=self.markov.shares)) if steps is None else self
        numbers, scores = model.decode(read_sequences(rows, steps, self.reader))
        return scores[np.argsort(numbers)]

    def decode(self, sequences: Sequences) -> tuple[np.ndarray, Scores]:
        """The rows' numbers, and their scores in the light of their sequences' labels."""
        n_states = len(self.markov.initial)
        batches = sequences.batches(n_states)
        parts = [self.decided(Evidence(self._probabilities(batch), batch.novelty)) for batch in batches]
        return sequences.rows.numbers, Scores.stack(parts or [Scores.blank(0, n_states)])

    def _probabilities(self, batch: Sequences) -> np.ndarray:
        markov = self.markov
        evidence = likelihoods(_logs(markov, batch, 1 - batch.novelty), batch.rows.y, len(markov.initial))[0]
        chain = evidence, batch.first, markov.initial, markov.transitions
        states = forward_backward(*chain).states
        if self.decoding == "viterbi":
            path = viterbi(*chain), np.arange(len(batch))
            own = states[path]
            states = np.minimum(states, RUNNER_UP * own)
            states[path] = own
            states /= states.sum(axis=0)
        return np.ascontiguousarray(states.T, np.float32)


def _logs(markov: Markov, batch: Sequences, weights: np.ndarray) -> np.ndarray:
    return markov.densities.logs(batch.rows.X) * weights.astype(np.float64)
