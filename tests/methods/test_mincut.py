"""The minimum cut against brute force."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp

from sslspark import LabelSpreading, MinCut
from sslspark.graph.conversions import weight_matrix
from sslspark.solvers.cuts import expand_classes, minimum_cut
from tests.support import blobs, corpus_on, digits


def random_graph(size, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((size, size)) * (rng.random((size, size)) < 0.4), 1) + 0.01 * np.eye(size, k=1)
    return upper + upper.T


def cuts(W, labellings):
    return ((labellings[..., :, None] != labellings[..., None, :]) * W).sum(axis=(-2, -1)) / 2


def completions(y, n_classes):
    return np.array(list(product(*([label] if label >= 0 else range(n_classes) for label in y))))


@pytest.mark.parametrize("seed", range(15))
def test_two_classes_get_the_lightest_cut(seed):
    W, y = random_graph(13, seed), np.array([0, 1, 0, 1] + [-1] * 9)
    model = MinCut(guidance=0).fit(None, y, graph=W)
    assert cuts(W, model.transduction_) == pytest.approx(cuts(W, completions(y, 2)).min())
    assert model.cut_weight_ == pytest.approx(cuts(W, model.transduction_))


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("scale", [0.5, 3])
def test_a_cut_with_costs_is_the_cheapest(seed, scale):
    W, costs = random_graph(11, seed), np.random.default_rng(seed).normal(0, scale, 11)
    chosen, every = minimum_cut(sp.csr_matrix(W), costs), completions([-1] * 11, 2)
    assert cuts(W, chosen) + chosen @ costs == pytest.approx((cuts(W, every) + every @ costs).min())


@pytest.mark.parametrize("seed", range(10))
def test_no_expansion_improves_many_classes_and_the_cut_is_within_twice_the_best(seed):
    rng, y = np.random.default_rng(seed), np.array([0, 1, 2] + [-1] * 7)
    W, rewards, start = random_graph(10, seed), rng.random((10, 3)) * (seed % 2), np.where(y < 0, seed % 3, y)
    labels, energies = expand_classes(sp.csr_matrix(W), sp.csr_matrix(rewards), start, y < 0, lambda _: None)
    every = completions(y, 3)
    energy = cuts(W, every) - rewards[np.arange(10), every].sum(axis=1)
    assert energies[-1] == pytest.approx(energy[(every == labels).all(axis=1)][0])
    assert (np.diff(energies) <= 1e-12).all()
    for label in range(3):
        assert energy[((every == labels) | (every == label)).all(axis=1)].min() > energies[-1] - 1e-9
    assert energies[-1] + rewards.max(axis=1).sum() <= 2 * (energy.min() + rewards.max(axis=1).sum())


def test_guidance_avoids_the_cut_that_isolates_a_label():
    X, truth, y = blobs(600, n_classes=2, gap=2.5, per_class=2)
    assert np.bincount(MinCut(guidance=0).fit(X, y).transduction_).min() < 10
    assert (MinCut().fit(X, y).transduction_ == truth).mean() > 0.9


def test_the_cut_improves_on_its_guide():
    X, truth, y = digits()
    cut, spread = ((method().fit(X, y).transduction_ == truth).mean() for method in (MinCut, LabelSpreading))
    assert cut > spread


@pytest.mark.parametrize("n_blocks", [1, 5])
def test_a_graph_is_gathered_as_it_was_given(open_engine, n_blocks):
    W = random_graph(30, 0)
    graph = corpus_on(open_engine("local", n_blocks), None, np.arange(30) % 2, W).graph
    np.testing.assert_allclose(weight_matrix(graph, 30).toarray(), W, rtol=1e-6)
