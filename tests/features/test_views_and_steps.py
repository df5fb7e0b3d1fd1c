"""Tables that name views of their features, or sequences of their rows."""

import numpy as np
import pyarrow as pa
import pytest

from sslspark import InputError
from sslspark.data.columns import Columns
from sslspark.log import RunLog
from sslspark.pipeline import represent
from sslspark.table_corpus import Inputs

TABLE = pa.table(
    {
        "title": ["red fox", "red hen", "blue fox", "blue hen"],
        "vector": [[1.0, 2], [3.0, 4], [5.0, 6], [7.0, 8]],
        "size": [1.0, 1, 3, 3],
        "walk": ["b", "a", "b", "a"],
        "time": [-0.5, 10, -2, 9],
        "label": ["x", None, None, "y"],
    }
)


def read(engine, table=TABLE, ordered=True, **columns):
    inputs = Inputs(Columns(**columns), ordered=ordered)
    return represent(engine.scatter([table[:1], table[1:]]), inputs, RunLog()).corpus


def test_each_view_has_its_own_features(open_engine):
    corpus = read(open_engine("local"), views=["words=title", "v=vector", "n=SIZE"], text_col="title")
    X = corpus.sample(99).X.toarray()
    assert list(corpus.views) == ["words", "v", "n"]
    np.testing.assert_allclose(np.linalg.norm(X[:, corpus.views["words"]], axis=1), 1, rtol=1e-6)
    assert X[:, corpus.views["v"]].tolist() == TABLE["vector"].to_pylist()
    assert X[:, corpus.views["n"]].ravel().tolist() == [-1, -1, 1, 1]


def test_steps_group_and_order_the_rows_and_are_no_features(open_engine):
    table = TABLE.drop_columns(["title", "vector"])
    corpus = read(open_engine("local"), table, sequence_col="walk", order_col="time")
    keys, order = np.concatenate(corpus.steps.collect()).T
    assert keys[0] == keys[2] != keys[1] == keys[3]
    assert np.argsort(order).tolist() == [2, 0, 3, 1]
    assert corpus.n_features == 1


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"views": ["a=size", "a=time"]}, "a name of its own"),
        ({"views": {"a": ["size", "label"]}}, "cannot also be a feature"),
        ({"views": {"a": "title"}}, "text_col"),
        ({"features_col": "vector", "order_col": "walk"}, "no number or date to order by in row 1"),
        ({"features_col": "vector", "sequence_col": "walk", "ordered": False}, "order_col"),
    ],
)
def test_mistakes_are_named(open_engine, columns, message):
    with pytest.raises(InputError, match=message):
        read(open_engine("local"), **columns)
