"""The default method on tables, on text with columns or vectors, and on features with edges."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.ensemble import RandomForestClassifier

import sslspark
from sslspark import AutoLabeler, LabelSpreading, suggest
from sslspark.errors import InputError
from sslspark.graph.smoothing import ALPHA, STEPS, smoothed
from sslspark.methods.auto.members import REFINED
from sslspark.methods.auto.refinement import Refiner
from sslspark.methods.auto.training import Fold
from tests.support import CONNECT, SPARK, blobs, corpus_on

pytestmark = pytest.mark.filterwarnings("ignore:column 'amount' has")
N = 900
TRUTH = np.arange(N) % 3


def labelled(frame, count=90, truth=TRUTH):
    return frame.assign(label=pd.Series(truth, dtype="Int64").where(np.arange(len(frame)) < count))


def right(table, truth=TRUTH, count=90):
    return (table["prediction"].fillna(-1).to_numpy()[count:] == truth[count:]).mean()


def sentences(topics, seed=0):
    """Four words of the row's topic among four common ones."""
    rng = np.random.default_rng(seed)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(400)])
    return [" ".join(words[[*(rng.integers(20, size=4) + 20 * topic), *rng.integers(200, 400, 4)]]) for topic in topics]


def mixed(seed=0):
    """The text tells the first class from the others, and the plan tells those two apart."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "review": sentences(np.minimum(TRUTH, 1)),
            "plan": np.where(TRUTH == 0, rng.choice(["gold", "basic"], N), np.where(TRUTH == 1, "gold", "basic")),
            "amount": np.where(rng.random(N) < 0.1, np.nan, rng.lognormal(size=N)),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=N), "D"),
            "customer": [f"C-{number:05}" for number in rng.permutation(N)],
        }
    )


def edges_among(groups, seed=0):
    """Each row has three edges, two in three of which stay in its group."""
    rng, sources = np.random.default_rng(seed), np.repeat(np.arange(N), 3)
    inside = [rng.choice(np.flatnonzero(groups == groups[source])) for source in sources]
    return pd.DataFrame({"src": sources, "dst": np.where(rng.random(3 * N) < 0.7, inside, rng.integers(N, size=3 * N))})


def vertices(gap=1.3):
    X = np.random.default_rng(1).normal(size=(N, 6)) + gap * np.eye(3, 6)[TRUTH]
    return labelled(pd.DataFrame({"id": np.arange(N), "features": list(X)}))


@pytest.mark.parametrize("width", [64, 65, 300])
def test_two_telling_columns_are_found_at_any_width(width):
    X = np.random.default_rng(0).normal(size=(1500, width))
    truth = (X[:, 7] > 0) + 2 * (X[:, 40] > 0.3)
    model = AutoLabeler().fit(X, np.where(np.arange(1500) < 200, truth, -1))
    peer = RandomForestClassifier(random_state=0).fit(X[:200], truth[:200]).score(X[200:], truth[200:])
    assert (model.transduction_ == truth)[200:].mean() > max(peer - 0.01, 0.93)


def test_a_column_of_many_categories_does_as_well_as_a_lookup(tmp_path):
    rng = np.random.default_rng(0)
    merchants = rng.integers(300, size=3000)
    truth = rng.integers(5, size=300)[merchants]
    frame = pd.DataFrame({"merchant": [f"shop{one}" for one in merchants], "amount": rng.lognormal(size=3000)})
    table = sslspark.label(labelled(frame, 700, truth), save_model=tmp_path / "model")
    known = np.isin(merchants, merchants[:700])
    assert (table["prediction"] == truth)[known].mean() > 0.99
    assert table["confidence"][~known].mean() < 0.6
    assert (sslspark.predict(tmp_path / "model", frame)["prediction"] == truth)[known].mean() > 0.99


def test_columns_get_their_roles_and_text_and_columns_both_count():
    run = sslspark.fit(labelled(mixed()))
    roles = {"review": "text", "plan": "category", "amount": "number", "joined": "date"}
    assert (run.summary["columns"]["roles"], list(run.summary["columns"]["left_out"])) == (roles, ["customer"])
    assert "review (text), plan (category)" in str(run)
    assert right(run.table) > 0.97


def test_dates_that_only_mark_the_labelled_period_are_left_out():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(N), "D")
    with pytest.warns(UserWarning, match="'joined' is left out, as the labelled rows keep to one stretch"):
        sslspark.fit(labelled(mixed().assign(joined=days.strftime("%d/%m/%Y"))))


@pytest.mark.parametrize("telling", ["text", "columns"])
def test_a_representation_of_noise_costs_next_to_nothing(telling):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 12)) + 4 * np.eye(3, 12)[TRUTH] * (telling == "columns")
    topics = TRUTH if telling == "text" else rng.integers(3, size=N)
    frame = labelled(pd.DataFrame(X).add_prefix("x").assign(words=sentences(topics)))
    alone = frame[["words", "label"]] if telling == "text" else frame.drop(columns="words")
    assert right(sslspark.label(frame)) > right(sslspark.label(alone)) - 0.015


def test_a_row_with_an_empty_text_is_labelled_by_its_columns():
    frame = labelled(mixed().assign(review=lambda own: own["review"].where(np.arange(N) % 10 != 5)))
    table = sslspark.label(frame)[90:]
    assert (table["label_source"] == "inferred").all()
    assert (table["prediction"][table["review"].isna() & (table["plan"] == "gold")] != 2).all()


def test_beside_a_column_called_text_only_telling_columns_are_used():
    frame = labelled(mixed().rename(columns={"review": "text"}))
    run = sslspark.fit(frame)
    assert run.summary["columns"]["used"] == ["text", "plan"] and right(run.table) > 0.97
    assert run.summary["columns"]["left_out"]["amount"] == "the labels show no link with it"
    assert sslspark.fit(frame, text_col="text").summary["columns"]["used"] == ["text"]


def test_vectors_and_their_texts_terms_both_count(tmp_path):
    X = np.random.default_rng(0).normal(size=(N, 8)) + 5 * (TRUTH == 2)[:, None] * np.eye(8)[0]
    frame, named = pd.DataFrame({"features": list(X), "text": sentences(np.minimum(TRUTH, 1))}), {"text_col": "text"}
    table = sslspark.label(labelled(frame), features_col="features", save_model=tmp_path / "model", **named)
    assert right(table) > 0.95 > 0.75 > right(sslspark.label(labelled(frame)))
    assert (sslspark.load(tmp_path / "model").predict(frame) == TRUTH).mean() > 0.95
    with pytest.raises(InputError, match="only the default method"):
        sslspark.label(labelled(frame), "spreading", features_col="features", **named)


def test_a_misspelt_word_is_recognised_by_its_letters():
    names = ["elephant", "porcupine", "butterfly"]
    texts = [f"{names[label]} {number % 7}" for number, label in enumerate(TRUTH)]
    table = sslspark.label(labelled(pd.DataFrame({"text": [*texts[:-3], "xelephant", "porrcupine", "buterfly"]})))
    assert table["prediction"][-3:].tolist() == [0, 1, 2]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_the_estimators_take_a_mixed_frame(library, tmp_path):
    frame, names = library(mixed()), np.array(["a", "b", "c"], object)
    y = np.where(np.arange(N) < 90, names[TRUTH], None)
    model = AutoLabeler().fit(frame, y)
    assert (model.transduction_ == names[TRUTH]).mean() > 0.97
    assert (model.predict(frame[::-1]) == names[TRUTH][::-1]).mean() > 0.97
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(sslspark.load(tmp_path / "model").predict_proba(frame), model.predict_proba(frame))
    assert (LabelSpreading().fit(frame, y).predict(frame) == names[TRUTH]).mean() > 0.6
    assert len(set(suggest(frame, budget=10))) == 10


def test_smoothing_is_the_truncated_series_of_pagerank(open_engine):
    rng = np.random.default_rng(0)
    weights = np.triu(5 * rng.random((40, 40)) * (rng.random((40, 40)) < 0.1), 1)
    weights, X = weights + weights.T, rng.normal(size=(40, 3)).astype(np.float32)
    corpus = corpus_on(open_engine("local", 3), X, np.arange(40) % 2, sp.csr_matrix(weights))
    found = np.vstack(smoothed(corpus.graph, corpus.aligned(X)).collect())
    weights += weights[weights > 0].mean() * np.eye(40)
    step = ALPHA * weights / np.sqrt(np.outer(*[weights.sum(axis=1)] * 2))
    series = (1 - ALPHA) * sum(np.linalg.matrix_power(step, power) for power in range(STEPS))
    np.testing.assert_allclose(found, (series + np.linalg.matrix_power(step, STEPS)) @ X, atol=1e-5)


def test_features_and_edges_beat_either_and_leave_a_model(tmp_path):
    nodes, edges = vertices(), edges_among(TRUTH)
    both = right(sslspark.label(nodes, edges=edges, save_model=tmp_path / "model"))
    features = right(sslspark.label(nodes))
    assert both > max(features, right(sslspark.label(nodes, edges=edges, feature_cols=[]))) + 0.02
    new = sslspark.predict(tmp_path / "model", nodes.drop(columns="label"))
    assert right(new) > features - 0.02
    assert new["confidence"].mean() == pytest.approx(right(new), abs=0.1)


def test_edges_of_noise_cost_next_to_nothing():
    nodes = vertices(gap=2.5)
    assert right(sslspark.label(nodes, edges=edges_among(0 * TRUTH))) > right(sslspark.label(nodes)) - 0.02


def test_a_vertex_tables_bookkeeping_is_no_feature():
    edges, nodes = edges_among(TRUTH), vertices().drop(columns="features")
    extra = nodes.assign(split=np.where(np.arange(N) < 90, "train", "test"), tags=[["a"]] * N, odd=[1, "x", 2.5] * 300)
    extra = extra.assign(odd=extra["odd"].sample(frac=1, random_state=0).to_numpy())
    expected = sslspark.label(nodes, edges=edges)["confidence"]
    np.testing.assert_array_equal(sslspark.label(extra, edges=edges)["confidence"], expected)


def test_votes_are_weighed_beside_features_and_edges():
    rng = np.random.default_rng(0)
    nodes = vertices().assign(guess=np.where(rng.random(N) < 0.9, TRUTH, rng.integers(3, size=N)))
    assert right(sslspark.label(nodes, edges=edges_among(TRUTH), weak_cols="guess")) > 0.93


def test_the_learned_metric_mends_a_noisy_teacher():
    X, truth, _ = blobs(900, 3, gap=5)
    rng = np.random.default_rng(0)
    X = np.hstack([X, 3 * rng.normal(size=(900, 10))]).astype(np.float32)
    guesses = np.where(rng.random(900) < 0.6, truth, rng.integers(3, size=900))
    teacher = (0.2 + 0.4 * np.eye(3)[guesses]).astype(np.float32)
    refined = Refiner(X).fit(teacher, np.arange(6), truth[:6], None).probabilities(X)
    assert (refined.argmax(axis=1) == truth).mean() > 0.95 > 0.8 > (guesses == truth).mean()
    with pytest.raises(InputError, match="cannot be the only one"):
        AutoLabeler(members=[REFINED]).fit(X, truth)


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
@pytest.mark.long
def test_spark_blends_text_columns_and_edges_alike(kind, request):
    nodes, edges = labelled(mixed().drop(columns="joined").assign(id=np.arange(N))), edges_among(TRUTH)
    named = {"text_col": "review", "feature_cols": ["plan", "amount"], "edges": edges}
    found = sslspark.label(request.getfixturevalue(kind).createDataFrame(nodes), partitions=2, **named).toPandas()
    assert (
        found.sort_values("id")["prediction"].to_numpy() == sslspark.label(nodes, **named)["prediction"]
    ).mean() > 0.98


def test_a_reviewers_notes_and_unreadable_columns_beside_the_text_are_left_out():
    rng, given = np.random.default_rng(0), np.arange(N) < 90
    notes = np.where(given & (rng.random(N) < 0.9), np.char.add("moved to ", TRUTH.astype(str)), None)
    notes[~given & (rng.random(N) < 0.1)] = "new"
    stars = np.append((TRUTH + rng.random(N))[:-1], np.inf)
    run = sslspark.fit(labelled(pd.DataFrame({"text": sentences(TRUTH), "note": notes, "stars": stars})))
    reasons = run.summary["columns"]["left_out"]
    assert "tells the labelled rows" in reasons["note"] and "infinite" in reasons["stars"]
    assert right(run.table) > 0.97


def test_a_second_text_is_used_if_its_words_tell():
    noise = sentences(np.random.default_rng(0).integers(3, size=N), seed=1)
    run = sslspark.fit(labelled(pd.DataFrame({"text": noise, "title": sentences(TRUTH), "other": noise[::-1]})))
    assert run.summary["columns"]["roles"] == {"text": "text", "title": "text"}


def test_unreadable_features_that_nobody_named_leave_the_edges():
    nodes = vertices().assign(features=lambda own: own["features"].where(own["id"] != 200, None))
    with pytest.warns(UserWarning, match="only the edges are used, since column 'features' has no vector"):
        assert right(sslspark.label(nodes, edges=edges_among(TRUTH))) > 0.6
    with pytest.raises(InputError, match="has no vector"):
        sslspark.label(nodes, edges=edges_among(TRUTH), features_col="features")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: np.where(np.arange(N) == 77, 1e12, x),
        lambda x: np.where(np.arange(N) % 50 == 7, 1e9, x),
        pd.Categorical,
    ],
)
def test_a_measurement_survives_wild_values_and_a_categorical_type(spoil):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": spoil(5 * TRUTH + rng.normal(size=N)), "z": rng.normal(size=N)})
    assert right(sslspark.label(labelled(frame))) > 0.93


def test_a_classs_name_is_one_more_example_for_the_members(monkeypatch):
    names, folds = np.array(["refund", "parcel", "invoice"]), []
    frame = pd.DataFrame(
        {"text": [f"{name} {words}" for name, words in zip(names[TRUTH], sentences(TRUTH), strict=True)]}
    )
    start = Fold.__init__
    monkeypatch.setattr(Fold, "__init__", lambda fold, *parts: start(fold, *parts) or folds.append(fold))
    run = sslspark.fit(frame.assign(label=np.where(np.arange(N) < 30, names[TRUTH], None)), classes=names.tolist())
    assert [len(fold.y) for fold in folds] == [27] * 5 + [33]
    assert run.summary["estimated_accuracy"]["rows"] == 30 and (run.table["prediction"] == names[TRUTH]).all()


def test_an_estimator_ignores_a_frames_ids_even_if_they_repeat():
    import pandas as pd

    frame = pd.DataFrame({"id": [1, 1, 2, 2, 3, 3], "kind": list("aaabbb"), "size": [0, 1, 2, 7, 8, 9]})
    fitted = sslspark.AutoLabeler().fit(frame, [0, -1, -1, -1, -1, 1])
    assert fitted.transduction_.tolist() == fitted.predict(frame).tolist() == [0, 0, 0, 1, 1, 1]
    with pytest.raises(sslspark.InputError, match="partial_fit takes only numbers"):
        sslspark.OnlineNetwork().partial_fit(frame, [0, -1, -1, -1, -1, 1])
