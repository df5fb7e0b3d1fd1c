"""What is named behind a prediction is a cause of it: taking it away moves the prediction more than taking others."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sslspark
from sslspark import AutoLabeler, InputError
from tests.support import as_table, blobs, digits
from tests.weak.tickets import FILLERS, TOPICS, guesses, tickets, with_labels


def chances(model, frame, classes):
    result = sslspark.predict(model, frame, probabilities=True)
    return np.array([result[f"probability_{label}"].iloc[row] for row, label in enumerate(classes)])


@pytest.mark.parametrize("method", ["auto", "naive-bayes"])
def test_terms(method):
    table, truth = tickets()
    frame = with_labels(table, truth, 40).to_pandas()
    run = sslspark.fit(frame, method)
    found, texts = run.explain(frame.id[100:140]), frame.text[100:140].str.split().tolist()
    assert found.terms.map(len).min() > 0

    def without(dropped):
        kept = (" ".join(w for w in text if w not in gone) for text, gone in zip(texts, dropped, strict=True))
        return chances(run.model, pd.DataFrame({"text": list(kept)}), found.prediction).mean()

    others = [
        [w for w in dict.fromkeys(text) if w not in terms][: len(terms)]
        for text, terms in zip(texts, found.terms, strict=True)
    ]
    whole = without([[]] * 40)
    assert whole - without(found.terms) > max(0.3, 4 * (whole - without(others)))


def test_columns_even_where_their_effect_is_not_monotonic():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(800, 3)), columns=["noise", "size", "more"])
    frame["label"] = np.where(np.arange(800) < 400, np.where(frame["size"].abs() > 0.7, "far", "near"), None)
    run = sslspark.fit(frame)
    found = run.explain(range(401, 461))
    assert np.mean([len(terms) > 0 and terms[0].startswith("size=") for terms in found.terms]) > 0.85
    rows = frame.drop(columns="label")[400:460]
    whole = chances(run.model, rows, found.prediction).mean()
    moved = {
        name: whole - chances(run.model, rows.assign(**{name: frame[name][:60].values}), found.prediction).mean()
        for name in rows
    }
    assert moved["size"] > 5 * max(moved["noise"], moved["more"])


@pytest.mark.long
def test_labelled_rows():
    X, _, y = digits()
    run, full, falls = sslspark.fit(as_table(X, y)), AutoLabeler().fit(X, y).label_distributions_, []
    for row in run.explain(np.flatnonzero(y < 0)[::300]).to_pylist():
        named = row["labelled_rows"][:2]
        assert (y[named] == row["prediction"]).all()
        others = np.setdiff1d(np.flatnonzero(y == row["prediction"]), row["labelled_rows"])
        fits = (AutoLabeler().fit(X, np.where(np.isin(np.arange(len(y)), gone), -1, y)) for gone in (named, others))
        place = row["id"], row["prediction"]
        falls.append([np.log(full[place] / fit.label_distributions_[place]) for fit in fits])
    named, others = np.mean(falls, axis=0)
    assert named > max(0.1, 4 * others)


def test_on_a_graph_the_nearest_labels_along_its_edges():
    nodes = pa.table({"id": range(30), "label": [{0: "a", 9: "a", 29: "b"}.get(node) for node in range(30)]})
    run = sslspark.fit(nodes, "spreading", edges=pa.table({"src": range(29), "dst": range(1, 30)}))
    assert [rows[0] for rows in run.explain([1, 11, 27])["labelled_rows"].to_pylist()] == [0, 9, 29]


def test_votes():
    X, truth, _ = blobs(900, gap=1.5)
    votes = {f"v{seed}": guesses(truth, 0.8, 0.6, seed) for seed in range(3)}
    frame = pd.DataFrame({"features": list(X), **votes})
    run = sslspark.fit(frame, weak_cols="v*")
    found = run.explain(range(1, 201))
    named = np.array([[any(vote.startswith(name) for vote in listed) for name in votes] for listed in found.votes])
    cast = frame[list(votes)][:200]
    assert ((cast.to_numpy() == found.prediction.to_numpy()[:, None]) <= named).all()
    whole, without, without_others = (
        chances(run.model, frame[:200].assign(**cast.mask(gone, -1)), found.prediction).mean()
        for gone in (np.zeros_like(named), named, ~named)
    )
    assert whole - without > 0.1 and without_others >= whole


def test_the_column_is_added_only_when_asked_for():
    table, truth = tickets()
    table = with_labels(table, truth, 40)
    assert "because" not in sslspark.label(table).column_names
    because = sslspark.label(table, explain=True, output_prefix="ssl_")["ssl_because"].to_pylist()
    assert because[:40] == ["given"] * 40
    for why, topic in zip(because[40:], truth[40:], strict=True):
        terms, _, rows = why.removeprefix("terms: ").partition("; labelled rows: ")
        assert terms.split(", ")[0] in TOPICS[topic].split() and truth[int(rows[:4]) - 1000] == topic
    with pytest.raises(InputError, match="already has a column 'because'"):
        sslspark.label(table.append_column("because", table["text"]), explain=True)


def test_a_report_shows_terms_only_with_the_text():
    table, truth = tickets()
    run = sslspark.fit(with_labels(table, truth, 60))
    plain, shown = run.report().html, run.report("text").html
    assert (
        "labelled rows: " in plain and "terms: " not in plain and not any(f" {word}" in plain for word in FILLERS[:1])
    )
    assert "terms: " in shown and "Confusions" in plain


def test_text_without_spaces_and_unknown_ids():
    rng, topics = np.random.default_rng(0), {"a": ["铁路", "运输", "火车"], "b": ["股票", "基金", "银行"]}
    truth = rng.choice(list(topics), 200)
    texts = ["".join([*rng.choice(topics[name], 2), *rng.choice(["今天", "我们", "他们"], 2)]) for name in truth]
    run = sslspark.fit(with_labels(pa.table({"text": texts}), truth, 20))
    assert all(
        set(terms) & set(topics[name])
        for terms, name in zip(run.explain(range(21, 41))["terms"].to_pylist(), truth[20:], strict=False)
    )
    with pytest.raises(InputError, match="no row has the id 999"):
        run.explain([999])
