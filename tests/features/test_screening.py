"""Columns that are the row's identity or its label, and honest ones that resemble them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark import InputError, LabelSpreading, label
from sslspark.data.columns import Columns
from sslspark.engine import LocalEngine
from sslspark.io.frames import split_table, to_arrow
from sslspark.log import RunLog
from sslspark.persistence.cache import StageCache
from sslspark.persistence.model import TableModel
from sslspark.persistence.stages import prepared
from sslspark.pipeline import represent
from sslspark.table_corpus import Inputs
from tests.runs import run
from tests.support import CONNECT, SPARK

N, RNG = 600, np.random.default_rng(0)
ROWS = np.arange(N)
TRUTH = np.concatenate([np.repeat([0, 1, 2], 20), RNG.integers(0, 3, N - 60)])
GIVEN = ROWS < 60
FRAME = pd.DataFrame({"x": RNG.normal(3 * TRUTH), "label": np.where(GIVEN, np.array(["a", "b", "c"])[TRUTH], None)})
IDS = {
    "from 1": ROWS + 1,
    "down in sevens": 90_000 - 7 * ROWS,
    "as floats": ROWS + 1000.0,
    "in halves": ROWS / 2,
    "with gaps": np.cumsum(RNG.integers(1, 9, N)),
    "with wide gaps": np.cumsum(RNG.integers(1, 10**6, N)),
    "shuffled": RNG.permutation(N) * 10,
    "of nine random digits": np.random.default_rng(1).integers(10**8, 10**9, N),
    "in two batches": RNG.permutation(ROWS + 10**6 * (ROWS > 300)),
    "starting again": ROWS % 250,
    "with some missing": np.where(ROWS % 50 == 7, np.nan, ROWS),
    "as text": [f"{row + 9800:06}" for row in ROWS],
}
LEAKS = {
    "gaps elsewhere": np.where(GIVEN, TRUTH, np.nan),
    "zeros elsewhere": np.where(GIVEN, TRUTH, 0),
    "-1 elsewhere, and noisy": np.where(GIVEN, RNG.normal(TRUTH, 0.3), -1),
    "recoded": np.array([30, 10, 20])[TRUTH],
    "chance elsewhere": np.where(GIVEN, TRUTH, RNG.integers(0, 3, N)),
    "words": np.where(GIVEN, np.array(["A", "B", "C"])[TRUTH], "-"),
}
HONEST = {
    "a sorted measurement": np.sort(RNG.normal(size=N)),
    "sorted whole numbers": np.sort(RNG.integers(18, 300, N)),
    "sorted amounts that never repeat": np.sort(RNG.lognormal(14, 1, N).astype(int)),
    "a sharp predictor": RNG.normal(TRUTH, 0.01),
    "a sharp predictor in whole numbers": TRUTH * 10**7 + RNG.integers(0, 10**7, N),
    "a code that is mostly right": np.where(ROWS % 15, TRUTH, 0),
    "the hour": ROWS % 24,
    "a rare flag": ROWS % 97 == 0,
    "Unix times": 1_700_000_000 + 3600 * ROWS,
    "dates": pd.date_range("2026-01-01", periods=N),
}


def account(frame, stages=None, engine=None, **columns):
    log, engine = RunLog(), engine or LocalEngine(3)
    cache = StageCache(log, prepared(stages, engine))
    return represent(split_table(engine, to_arrow(frame)), Inputs(Columns(**columns)), log, cache).column_account


@pytest.mark.parametrize("named", [None, "x,c"])
@pytest.mark.parametrize("kind", [*IDS, *LEAKS])
def test_ids_and_leaks_are_left_out(kind, named):
    found = account(FRAME.assign(c=(IDS | LEAKS)[kind]), feature_cols=named)
    assert (found["used"], list(found["left_out"])) == (["x"], ["c"])


@pytest.mark.parametrize("kind", HONEST)
def test_honest_columns_are_used(kind):
    found = account(FRAME.assign(c=HONEST[kind]), feature_cols="x,c")
    assert (found["used"], found["left_out"]) == (["x", "c"], {})


def test_a_few_labels_do_not_make_a_copy_unless_its_name_does():
    few = FRAME.assign(label=FRAME["label"].where(ROWS % 3 == 0), c=TRUTH, label_code=TRUTH)
    assert account(few)["used"] == ["x", "c"]


def test_ids_are_found_in_a_sample_of_a_large_table():
    n_rows, rng = 200_000, np.random.default_rng(1)
    labels = pa.array(np.arange(n_rows) % 2, mask=np.arange(n_rows) >= 10)
    table = {"x": rng.integers(0, n_rows, n_rows), "long": 10**18 + np.arange(n_rows), "c": rng.permutation(n_rows)}
    assert account(pa.table({**table, "label": labels}), feature_cols=list(table))["used"] == ["x"]


def test_the_labels_and_the_model_are_those_without_the_column(tmp_path):
    with pytest.warns(UserWarning, match="'customer_id' is left out.*keep_cols"):
        found = label(FRAME.assign(customer_id=ROWS), "spreading", save_model=tmp_path / "model")
    assert found["confidence"].equals(label(FRAME, "spreading")["confidence"])
    assert TableModel.load(tmp_path / "model").needed == ["x"]


def test_the_user_can_insist_and_is_asked_if_nothing_remains():
    assert account(FRAME.assign(c=ROWS), keep_cols="c")["used"] == ["x", "c"]
    with pytest.raises(InputError, match=r"no feature column remains: 'c'.*keep_cols"):
        account(FRAME.assign(c=ROWS), feature_cols="c")


def test_views_texts_and_stored_stages_are_accounted_for(tmp_path):
    frame = FRAME.assign(c=ROWS, same=1, text=["red fox", "red hen"] * 300, note=FRAME["label"] + " it is")
    views = {"one": "x,c,same", "two": "text,note"}
    first, again = (account(frame, tmp_path, views=views, text_col="text,note") for _ in range(2))
    assert first == again
    assert (first["used"], set(first["left_out"])) == (["text", "x"], {"c", "same", "note"})
    assert account(frame, text_col="text") == {"used": ["text"], "roles": {"text": "text"}, "left_out": {}}


def test_embed_leaves_them_out_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(c=ROWS, d=LEAKS["recoded"]).to_csv("in.csv", index=False)
    assert run("embed in.csv --output out.parquet") == 0
    assert len(pq.read_table("out.parquet")["features"][0]) == 1


def test_an_estimator_refuses_them_in_a_data_frame():
    X = FRAME[["x"]].assign(number=ROWS, c=LEAKS["zeros elsewhere"])
    with pytest.raises(InputError, match=r"'number' is no feature.*'c' is no feature.*to_numpy"):
        LabelSpreading().fit(X, FRAME["label"])
    assert LabelSpreading().fit(X.to_numpy(), FRAME["label"]).n_features_in_ == 3


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_spark_leaves_out_the_same(kind, open_engine):
    frame = FRAME.assign(c=IDS["with gaps"], d=LEAKS["gaps elsewhere"])
    assert account(frame, engine=open_engine(kind, 2)) == account(frame)
