"""The hidden Markov model, against brute force over paths and the plain recursions."""

import itertools
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from sslspark import InputError, label
from sslspark.methods.generative import sequences
from sslspark.methods.generative.chain import forward_backward, viterbi
from sslspark.methods.generative.gaussian_mixture import GaussianMixtureEM
from sslspark.methods.generative.hmm import HiddenMarkovEM, steps_of
from sslspark.pipeline import solve
from sslspark.scores import Scores
from tests.methods.test_generative import assert_never_falls
from tests.support import CONNECT, SPARK, corpus_on, hide

pytestmark = pytest.mark.filterwarnings("ignore:.*identical rows have conflicting labels")

TRANSITIONS = np.array([[0.9, 0.08, 0.02], [0.02, 0.9, 0.08], [0.08, 0.02, 0.9]])


def walk(n_steps=3000, seed=0):
    """States, noisy measurements of them, and noisy symbols."""
    rng, states = np.random.default_rng(seed), np.zeros(n_steps, int)
    for step, draw in enumerate(rng.random(n_steps - 1)):
        states[step + 1] = np.searchsorted(TRANSITIONS[states[step]].cumsum(), draw)
    symbols = np.where(
        rng.random(n_steps) < 0.6, 2 * states + rng.integers(2, size=n_steps), rng.integers(6, size=n_steps)
    )
    return states, 1.5 * np.eye(3)[states] + rng.normal(size=(n_steps, 3)), symbols[:, None]


def path_probability(path, evidence, first, initial, transitions):
    path = np.array(path)
    moves = np.where(first, initial[path], transitions[np.roll(path, 1), path])
    return np.prod(moves * evidence[path, np.arange(len(path))])


@given(seed=st.integers(0, 9999), n_steps=st.integers(1, 6), tied=st.booleans())
def test_posteriors_and_the_best_path_are_those_of_brute_force(seed, n_steps, tied):
    rng = np.random.default_rng(seed)
    evidence, first = rng.random((3, n_steps)), np.append(True, rng.random(n_steps - 1) < 0.2)
    transitions = rng.dirichlet(np.ones(3), 3)
    if tied:  # many paths are best, and a mixture of them is not
        evidence, transitions = np.ones_like(evidence), (1.1 - np.eye(3)) / 2.3
    evidence[1:, rng.integers(n_steps)] = 0  # as a label does
    chain = evidence, first, rng.dirichlet(np.ones(3)), transitions
    paths = np.array(list(itertools.product(range(3), repeat=n_steps)))
    chances = np.array([path_probability(path, *chain) for path in paths])
    pairs, visits = np.zeros((3, 3)), np.eye(3)[paths]
    for step in np.flatnonzero(~first):
        np.add.at(pairs, (paths[:, step - 1], paths[:, step]), chances / chances.sum())
    posterior = forward_backward(*chain)
    assert posterior.log_likelihood == pytest.approx(np.log(chances.sum()))
    np.testing.assert_allclose(posterior.states, np.einsum("p,ptk->kt", chances / chances.sum(), visits))
    np.testing.assert_allclose(posterior.transitions, pairs, atol=1e-12)
    assert path_probability(viterbi(*chain), *chain) == pytest.approx(chances.max())


@pytest.mark.parametrize(("switching", "contrast"), [(0.3, 1.0), (0.01, 0.5), (1e-7, 0.02)])
@pytest.mark.parametrize("starts", [[0], [0, 1, 23, 700, 2002]])
def test_a_long_chain_is_exact_whether_or_not_it_forgets(switching, contrast, starts):
    rng, n_steps = np.random.default_rng(0), 2003
    evidence, first = np.exp(contrast * rng.normal(size=(3, n_steps))), np.isin(np.arange(n_steps), starts)
    evidence[1:, 1500] = 0
    initial, transitions = (
        rng.dirichlet(np.ones(3)),
        (1 - switching) * np.eye(3) + switching * rng.dirichlet([1] * 3, 3),
    )
    forward, backward, best, total = np.ones((n_steps, 3)), np.ones((n_steps, 3)), np.ones(3), np.zeros(2)
    for t in range(n_steps):
        forward[t] = (initial if first[t] else forward[t - 1] @ transitions) * evidence[:, t]
        best = (initial if first[t] else (best[:, None] * transitions).max(axis=0)) * evidence[:, t]
        total += np.log([forward[t].sum(), best.max()])
        forward[t], best = forward[t] / forward[t].sum(), best / best.max()
    for t in np.flatnonzero(~first)[::-1]:
        backward[t - 1] = transitions @ (backward[t] * evidence[:, t]) / backward[t].sum()
    posterior, states = forward_backward(evidence, first, initial, transitions), forward * backward
    assert posterior.log_likelihood == pytest.approx(total[0])
    np.testing.assert_allclose(posterior.states.T, states / states.sum(axis=1, keepdims=True), atol=1e-8)
    path = viterbi(evidence, first, initial, transitions)
    moves = np.where(first, initial[path], transitions[np.roll(path, 1), path])
    assert np.log(moves * evidence[path, np.arange(n_steps)]).sum() == pytest.approx(total[1])


def test_wholly_labelled_sequences_give_the_counted_transitions():
    states, X, _ = walk(600)
    counts = np.full((3, 3), 1 / 3)
    for part in np.split(states, 6):
        np.add.at(counts, (part[:-1], part[1:]), 1)
    model = HiddenMarkovEM().fit(X, states, [100] * 6)
    np.testing.assert_allclose(model.transitions_, counts / counts.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(model.initial_, (np.bincount(states[::100], minlength=3) + 1 / 3) / 7)


@pytest.mark.parametrize("lengths", [[3000], [50] * 60])
def test_scattered_labels_recover_the_transitions_and_beat_a_mixture(lengths):
    states, X, _ = walk()
    y = hide(states, 5)
    model = HiddenMarkovEM().fit(X, y, lengths)
    textbook = HiddenMarkovEM(unlabeled_weight=1e9).fit(X, y, lengths)
    np.testing.assert_allclose(textbook.transitions_, TRANSITIONS, atol=0.03)
    assert (model.transduction_ == states).mean() > (GaussianMixtureEM().fit(X, y).transduction_ == states).mean() + 0.1
    new_states, new_X, _ = walk(seed=1)
    assert model.score(new_X, new_states, lengths=[3000]) > 0.9


@pytest.mark.parametrize("emissions", ["gaussian", "categorical"])
def test_the_objective_never_falls_on_wholly_partly_and_unlabeled_sequences(emissions):
    states, X, symbols = walk(2000)
    y = hide(states, 3)
    y[:50] = states[:50]
    model = HiddenMarkovEM(emissions=emissions, sample_size=800, max_passes=6, tol=1e-5)
    model.fit(X if emissions == "gaussian" else symbols, y, [50] * 40)
    assert_never_falls(model.objectives_)
    assert_never_falls(model.corpus_objectives_)


def test_symbols_one_hot_rows_and_sparse_rows_are_one_model():
    states, _, symbols = walk()
    y, one_hot = hide(states, 10), np.eye(6)[symbols[:, 0]]
    model = HiddenMarkovEM(emissions="categorical").fit(symbols, y, [3000])
    assert (model.transduction_ == states).mean() > 0.85
    for X in (one_hot, sp.csr_matrix(one_hot)):
        found = HiddenMarkovEM().fit(X, y, [3000]).label_distributions_
        np.testing.assert_allclose(found, model.label_distributions_, atol=1e-6)
    assert model.predict([[0], [0], [77], [0]], [4]).tolist() == [0, 0, -1, 0]


def test_viterbi_decoding_follows_the_best_path_through_the_given_labels():
    states, X, _ = walk(400)
    model = HiddenMarkovEM(decoding="viterbi").fit(X, hide(states, 5), [400])
    markov, points = model.model_.markov, model.model_.reader.read(X)[0]
    path = viterbi(np.exp(markov.densities.logs(points)), np.arange(400) == 0, markov.initial, markov.transitions)
    np.testing.assert_array_equal(model.predict(X, [400]), path)
    assert (model.set_params(decoding="posterior").fit(X, hide(states, 5), [400]).predict(X, [400]) != path).any()


@pytest.mark.parametrize("kind", ["local", SPARK, CONNECT])
def test_the_steps_of_a_sequence_may_be_in_any_blocks(open_engine, kind):
    states, X, _ = walk(900)
    y, lengths, order = hide(states, 5), [500, 1, 399], np.random.default_rng(0).permutation(900)
    settings = {"sample_size": 700, "max_passes": 3, "tol": 1e-6}
    results = []
    for engine in (open_engine("local", 1), open_engine(kind, 5)):
        corpus = corpus_on(engine, X[order], y[order])
        steps = engine.scatter(np.split(steps_of(lengths, 900)[order], corpus.starts[1:-1]))
        fit = solve(HiddenMarkovEM(**settings), replace(corpus, steps=steps))
        results.append(Scores.stack(fit.scores.collect()).distributions(3))
    np.testing.assert_allclose(*results, atol=1e-3)
    assert (results[1].argmax(axis=1) == states[order]).mean() > 0.9


def test_a_shuffled_table_of_words_is_labelled_in_order():
    states, _, symbols = walk(2000)
    y, words = hide(states, 10), np.array(list("abcdef"))[symbols[:, 0]]
    columns = {"run": np.arange(2000) // 500, "time": np.arange(2000), "word": words, "label": pa.array(y, mask=y < 0)}
    order = np.random.default_rng(0).permutation(2000)
    found = label(pa.table(columns).take(order), "hmm", feature_cols=["word"], sequence_col="run", order_col="time")
    assert (found["prediction"].to_numpy() == states[order]).mean() > 0.85


def test_without_sequences_the_order_of_the_rows_means_nothing():
    states, X, _ = walk(300)
    with pytest.warns(UserWarning, match="no sequences were given"):
        model = HiddenMarkovEM().fit(X, hide(states, 5))
    np.testing.assert_allclose(model.predict_proba(X[::-1])[::-1], model.predict_proba(X), atol=1e-6)


def test_bad_lengths_and_an_overlong_sequence_are_refused_by_name(monkeypatch):
    states, X, _ = walk(300)
    with pytest.raises(InputError, match="lengths add up to 299, but there are 300 rows"):
        HiddenMarkovEM().fit(X, states, [299])
    with pytest.raises(InputError, match="whole numbers"):
        HiddenMarkovEM().fit(X, states, [301, -1])
    monkeypatch.setattr(sequences, "MOST_VALUES", 600)
    with pytest.raises(InputError, match="a sequence of 300 steps is over the 200"):
        HiddenMarkovEM().fit(X, states, [300])
