"""The online methods: their mathematics against independent answers, and how they take a stream."""

import copy

import numpy as np
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons

from sslspark import InputError, load
from sslspark.cli import main
from sslspark.methods.online.manifold import OnlineManifoldRegularization
from sslspark.methods.online.network import OnlineNetwork
from sslspark.methods.online.perceptron import Perceptron, disagreement, entropy_loss
from sslspark.persistence.codec import dumps
from sslspark.solvers.losses import cross_entropy, softmax
from tests.support import as_table, blobs, digits, hide

SMALL = {OnlineManifoldRegularization: {"buffer_size": 150}, OnlineNetwork: {"buffer_size": 150, "n_replays": 120}}


@pytest.fixture(params=SMALL)
def small(request):
    return lambda **settings: request.param(**SMALL[request.param] | settings)


def feed(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


def moons(size, rate, seed=0):
    X, truth = make_moons(size, noise=0.08, random_state=seed)
    return X, truth, np.where(np.random.default_rng(seed).random(size) < rate, truth, -1)


def kernel_weights(model, X):
    """z(x), written out from the documented formula."""
    distances = cdist(model.model_.projection.transform(X)[0], model.model_.state.buffer.anchors.points, "sqeuclidean")
    reach = np.sort(distances, axis=1)[:, [model.n_neighbors - 1]]
    weights = np.where(distances <= reach, np.exp(-4 * distances / reach), 0)
    return weights / weights.sum(axis=1, keepdims=True)


def risk_as_squares(z, y, rate, ambient, graph):
    """A matrix and targets for which the rows' summed risk is |matrix @ a - targets|^2."""
    rows, points = np.nonzero(z)
    own = sp.eye(z.shape[1], format="csr")[points]
    roots, given = np.sqrt(z[rows, points])[:, None], (y[rows, None] >= 0) / np.sqrt(rate)
    parts = [own.multiply(roots * given), own.multiply(roots * ambient**0.5)]
    matrix = sp.vstack([*parts, (own - sp.csr_matrix(z)[rows]).multiply(roots * graph**0.5)], format="csr")
    return matrix, np.vstack([roots * given * np.eye(2)[y[rows]], np.zeros((2 * len(rows), 2))])


def minimiser(matrix, targets):
    return np.linalg.solve((matrix.T @ matrix).toarray(), matrix.T @ targets)


def test_the_classifier_minimises_the_risk():
    X, _, y = moons(120, 0.1)
    model = OnlineManifoldRegularization(smoothness=20, ambient_weight=0.1).fit(X, y)
    best = minimiser(*risk_as_squares(kernel_weights(model, X), y, (y >= 0).mean(), 0.1, 20))
    np.testing.assert_allclose(model.model_.state.latest, best, atol=1e-4)


def test_regret_against_the_batch_optimum_falls():
    X, _, y = moons(12_800, 0.05)
    model = OnlineManifoldRegularization(buffer_size=60, smoothness=5, ambient_weight=0.05)

    def squares(rows):
        return risk_as_squares(kernel_weights(model, X[rows]), y[rows], 0.05, 0.05, 5)

    model.partial_fit(X[:100], y[:100])
    suffered, regrets = 0.0, []
    for end in range(200, 12_801, 100):
        matrix, targets = squares(slice(end - 100, end))
        suffered += ((matrix @ model.model_.state.latest - targets) ** 2).sum()
        model.partial_fit(X[end - 100 : end], y[end - 100 : end])
        if end in (200, 800, 3200, 12_800):
            matrix, targets = squares(slice(100, end))
            regrets.append((suffered - ((matrix @ minimiser(matrix, targets) - targets) ** 2).sum()) / (end - 100))
    assert (np.diff(regrets) < 0).all()
    assert regrets[-1] < regrets[0] / 10


def test_the_averaged_classifier_is_the_mean_of_the_classifiers():
    X, truth, y = blobs(3_000, gap=4, per_class=100)
    history = []
    model = OnlineManifoldRegularization(average=True, buffer_size=3).partial_fit(X[:2000], y[:2000])
    for start in range(2000, 3000, 250):
        before = model.model_.state
        after = model.partial_fit(X[start : start + 250], y[start : start + 250]).model_.state
        if np.array_equal(before.buffer.priorities, after.buffer.priorities):
            history.append(start)
            np.testing.assert_allclose(
                after.averaged, (start * before.averaged + 250 * after.latest) / (start + 250), 1e-5
            )
    assert history
    assert feed(OnlineManifoldRegularization(average=True, buffer_size=100), X, y, 250).score(X, truth) > 0.98


@pytest.mark.parametrize("loss", ["labels", "disagreement", "entropy_loss"])
def test_the_networks_gradient_is_the_numerical_one(loss):
    rng = np.random.default_rng(0)
    points, y, beliefs = rng.normal(size=(9, 4)), rng.integers(3, size=9), softmax(rng.normal(size=(9, 3)))
    arguments = {
        "labels": (y, cross_entropy),
        "disagreement": (beliefs, disagreement),
        "entropy_loss": (y, lambda scores, y: entropy_loss(scores, y, np.array([0.5, 0.3, 0.2]))),
    }[loss]
    widths = (4, 6, 5, 3)
    weights = rng.normal(size=len(Perceptron.random(widths, rng).weights)) / 2

    def value(shift):
        return Perceptron(widths, weights + shift).descent(points, *arguments)[0]

    numerical = [(value(step) - value(-step)) / 2e-6 for step in 1e-6 * np.eye(len(weights))]
    np.testing.assert_allclose(Perceptron(widths, weights).descent(points, *arguments)[1], numerical, atol=1e-7)


def test_an_adversary_changes_the_beliefs_as_much_as_the_best_move_of_its_length():
    rng = np.random.default_rng(0)
    network, points = Perceptron((2, 8, 2), rng.normal(size=42) / 2), rng.normal(size=(50, 2))
    beliefs = softmax(network.forward(points)[-1])

    def change(moved):
        return (beliefs * np.log(beliefs / softmax(network.forward(moved)[-1]))).sum(axis=1)

    moved = network.adversaries(points, beliefs, 1e-4 * rng.normal(size=(50, 2)), 1e-3)
    best = np.max([change(points + 1e-3 * np.array([np.cos(a), np.sin(a)])) for a in np.linspace(0, 6.3, 200)], axis=0)
    assert np.isclose(change(moved), best, rtol=0.01, atol=0).mean() > 0.95  # a few moves cross a unit's kink


def test_the_regulariser_helps_on_digits():
    X, truth, y = digits()
    plain, regularised = (OnlineNetwork(unlabeled_weight=weight).fit(X, y).score(X, truth) for weight in (0, 1))
    assert regularised > plain + 0.05


def test_labels_may_come_late_and_classes_one_at_a_time(small):
    X, truth, _ = blobs(2_400)
    names, model = np.array(["zebra", "ant", "moth"]), small()
    feed(model, X[:2_100], np.full(2_100, -1), 300)
    with pytest.raises(InputError, match="no row has had a label yet"):
        model.predict(X)
    model.partial_fit(X[:1], ["zebra"])
    assert set(model.predict(X[truth == 0])) == {"zebra"}
    model.partial_fit(X[:6], [*names[:2], None] * 2)
    feed(model, X[2_100:], np.where(np.arange(300) < 9, names[truth[:300]], None), 10)
    assert model.classes_.tolist() == ["ant", "moth", "zebra"]
    assert (model.predict(X) == names[truth]).mean() > 0.97
    with pytest.raises(InputError, match="mix text and numbers"):
        model.partial_fit(X[:1], [3])


def test_named_classes_get_no_rows_before_they_have_labels(small):
    X, truth, y = blobs()
    model = small().partial_fit(X[:50], classes=[0, 1, 2, 7])
    assert (model.predict(X) == -1).all()
    assert model.partial_fit(X, y).score(X, truth) > 0.97
    assert model.predict_proba(X).shape == (300, 4)


def test_rows_may_come_one_at_a_time_in_a_reused_array(small):
    X, truth, _ = blobs(120)
    model, row = small(), np.empty((1, 5))
    for number in range(120):
        row[:] = X[number] + 1e6
        model.partial_fit(row, [truth[number] if number < 9 else -1])
    assert model.score(X + 1e6, truth) > 0.97


def test_a_sorted_table_is_as_good_as_a_shuffled_one(small):
    X, truth, y = blobs(4_500, gap=4, per_class=5)
    order = np.argsort(truth, kind="stable")
    assert small().fit(X[order], y[order]).score(X, truth) > small().fit(X, y).score(X, truth) - 0.01


def test_a_stream_sorted_by_class_keeps_its_first_class(small):
    X, truth, y = blobs(6_000, per_class=10)
    order = np.argsort(truth, kind="stable")
    assert feed(small(), X[order], y[order], 200).score(X, truth) > 0.97


def test_a_horizon_follows_classes_that_change_places(small):
    X, truth, y = moons(6_000, 0.06)
    X -= X.mean(axis=0)
    turned = (X[:, 0] + 1j * X[:, 1]) * np.exp(1j * np.linspace(0, np.pi, len(X)))
    X = np.column_stack([turned.real, turned.imag])
    following, remembering = (feed(small(horizon=horizon), X[:-100], y[:-100], 100) for horizon in (300, None))
    assert following.score(X[-100:], truth[-100:]) > max(0.9, remembering.score(X[-100:], truth[-100:]) + 0.1)


def test_fit_labels_each_row_of_a_drifting_table_by_the_model_of_its_time(small):
    X, truth, y = moons(4_000, 0.05)
    truth[2_000:], y[2_000:] = 1 - truth[2_000:], np.where(y[2_000:] < 0, -1, 1 - y[2_000:])
    right = small(horizon=400).fit(X, y).transduction_ == truth
    assert min(right[1_000:2_000].mean(), right[3_000:].mean()) > 0.9


def test_the_model_does_not_grow(small):
    X, _, y = moons(40_000, 0.1)
    model = small()
    early = len(dumps(feed(model, X[:4_000], y[:4_000], 2_000).model_))
    assert len(dumps(feed(model, X[4_000:], y[4_000:], 2_000).model_)) < 1.3 * early  # the graph fills in a little


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_loaded_model_goes_on_as_the_saved_one_would(small, first, tmp_path):
    X, _, y = moons(900, 0.05)
    model = getattr(small(), first)(X[:300], y[:300])
    model.save(tmp_path / "model")
    loaded, twin = (feed(each, X[300:], y[300:], 150) for each in (load(tmp_path / "model"), copy.copy(model)))
    np.testing.assert_array_equal(loaded.predict_proba(X), twin.predict_proba(X))
    assert model.model_.n_rows == 300


def test_a_model_that_scales_a_tables_columns_refuses_raw_rows(tmp_path):
    X, _, y = blobs(n_features=3)
    pq.write_table(as_table(X, y, a=X[:, 0], b=X[:, 1]), tmp_path / "rows.parquet")
    files = [tmp_path / "rows.parquet", "--output", tmp_path / "out.parquet", "--save-model", tmp_path / "model"]
    assert main(["label", *map(str, files), "--method", "online-manifold", "--feature-cols", "a,b"]) == 0
    with pytest.raises(InputError, match="partial_fit needs one fitted on vectors"):
        load(tmp_path / "model").partial_fit(X[:, :2], y)


def test_wide_sparse_rows_stay_sparse_and_an_empty_one_has_no_label(small):
    rng, truth = np.random.default_rng(0), np.arange(300) % 2
    words = rng.integers(40, size=(300, 10)) + 999_000 * truth[:, None]
    X = sp.csr_matrix((np.repeat(np.arange(300) < 299, 10) * 1.0, words.ravel(), np.arange(0, 3001, 10)), (300, 10**6))
    y = np.append(hide(truth[:299], 3), -1)
    for model in (small(n_components=8).fit(X, y), feed(small(n_components=8), X, y, 100)):
        assert (model.predict(X) == truth).mean() > 0.97
        assert model.predict(X[299]) == -1


def test_copies_a_sentinel_and_a_far_row(small):
    X, truth, y = blobs()
    crowd = np.vstack([X, np.tile(X[0], (1_000, 1)), np.full((1, 5), 99999999999.0)])
    assert small().fit(crowd, np.append(y, np.full(1_001, -1))).score(X, truth) > 0.95
    assert small().fit(X, y).predict_proba(X[:1] + 1e6).max() < 0.35
