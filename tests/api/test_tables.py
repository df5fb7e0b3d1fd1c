"""`sslspark.label` on pandas, Polars and Arrow tables."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sslspark import InputError, label
from tests.support import as_table, blobs

X, TRUTH, Y = blobs(120, n_classes=2, gap=7)
TABLE = as_table(X, Y)


def replaced(table, **columns):
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def predictions(table, **options):
    return label(table, **options)["prediction"].to_pylist()


@pytest.mark.parametrize("partitions", [1, 4, 200])
def test_every_row_comes_back_once_in_order_and_untouched(partitions):
    result = label(TABLE, partitions=partitions, probabilities=True)
    assert result.select(TABLE.column_names).equals(TABLE)
    assert result["prediction"].to_pylist() == TRUTH.tolist()
    assert result["label_source"].to_pylist() == np.where(Y >= 0, "given", "inferred").tolist()
    assert set(result["confidence"].to_numpy()[Y >= 0]) == {1}
    np.testing.assert_allclose(np.maximum(result["probability_0"], result["probability_1"]), result["confidence"], 1e-6)


@pytest.mark.parametrize(
    "classes",
    [
        pa.array(["NA", "None"]),
        pa.array([False, True]),
        pa.array([1.0, 2.0]),
        pa.array([-1, 1], pa.int8()),
        pa.array(["b", "a"]).dictionary_encode(),
    ],
)
def test_labels_keep_their_type(classes):
    result = label(replaced(TABLE, label=classes.take(pa.array(Y, mask=Y < 0))))["prediction"]
    assert result.type == classes.type
    assert result.to_pylist() == classes.take(TRUTH).to_pylist()


@pytest.mark.parametrize("dtype", ["float64", "Int64", "category", "object", "string", "boolean"])
def test_pandas_in_pandas_out(dtype):
    frame = pd.DataFrame({"features": list(X), "anything": [{1}, 2] * 60}, index=[7] * 120)
    frame["label"] = pd.array(np.where(Y < 0, None, Y), "Int64").astype(dtype)
    result = label(frame)
    pd.testing.assert_frame_equal(result[frame.columns], frame)
    assert result["prediction"].dtype == frame["label"].dtype
    assert result["prediction"].astype(int).tolist() == TRUTH.tolist()


@pytest.mark.parametrize("dtype", [pl.Int8, pl.String, pl.Categorical, pl.Enum(["1", "0", "2"])])
def test_polars_in_polars_out(dtype):
    frame = pl.DataFrame(TABLE).with_columns(pl.col("label").cast(pl.String).cast(dtype))
    result = label(frame, "spreading", labels=pl.DataFrame({"id": [0], "label": [str(TRUTH[0])]}))
    assert result.select(frame.columns).equals(frame)
    assert result["prediction"].dtype == frame["label"].dtype
    assert result["prediction"].cast(pl.String).cast(int).to_list() == TRUTH.tolist()
    assert label(frame.lazy(), "spreading").collect()["prediction"].equals(result["prediction"])


def test_a_row_without_evidence_gets_no_label():
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "label": [0, -1, 1, -1]})
    result = label(frame, "spreading", edges=pd.DataFrame({"src": [1], "dst": [2]}), unlabeled=-1)
    assert result["prediction"].tolist() == [0, 0, 1, pd.NA]
    assert result["label_source"].tolist() == ["given", "inferred", "given", "none"]
    assert result["confidence"].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("labels", [Y, Y.astype(str), Y.astype(float), pa.array(Y, mask=np.arange(120) == 119)])
def test_minus_one_needs_saying(labels):
    with pytest.raises(InputError, match="unlabeled=-1"):
        label(replaced(TABLE, label=labels))
    assert list(map(int, predictions(replaced(TABLE, label=labels), unlabeled="-1"))) == TRUTH.tolist()


def test_spaces_around_a_label_do_not_count_and_letter_case_is_questioned():
    names = np.array(["cat", "dog", " "], dtype=object)[Y]
    names[np.flatnonzero(Y == 0)[0]] = " cat "
    assert set(predictions(replaced(TABLE, label=names))) == {"cat", "dog"}
    assert set(predictions(replaced(TABLE, label=["café", "tea", "cafe\u0301", *[None] * 117]))) == {"café", "tea"}
    names[np.flatnonzero(Y == 0)[0]] = "Cat"
    with pytest.raises(InputError, match="'Cat' and 'cat'"):
        label(replaced(TABLE, label=names))


@pytest.mark.parametrize("twin", ["café  noir", "café\xa0noir.", "\uff43afé noir", "café noir\u200b\0"])
def test_labels_that_only_look_alike_are_questioned(twin):
    with pytest.raises(InputError, match="look like one class"):
        label(replaced(TABLE, label=["café noir", twin, "tea", *[None] * 117]))


def test_scale_and_constant_columns_do_not_matter():
    X, _, y = blobs(gap=2)
    plain = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "label": pa.array(y, mask=y < 0)}
    odd = {**plain, "b": X[:, 1] * 1e6 + 1e9, "constant": np.full(len(y), 0.1)}
    assert predictions(pa.table(odd), partitions=3) == predictions(pa.table(plain), partitions=3)


@pytest.mark.parametrize(
    ("vector", "problem"),
    [
        (None, "no vector"),
        ([1.0], "length is not 5"),
        ([np.nan] * 5, "not a number"),
        ([0, 0, np.inf, 0, 0], "infinite"),
    ],
)
@pytest.mark.parametrize("row", [0, 77])
def test_a_bad_vector_is_named_with_its_row(vector, problem, row):
    vectors = X.tolist()
    vectors[row] = vector
    with pytest.raises(InputError, match=f"column 'features' .*{problem}.* in the row with id {row}$"):
        label(replaced(TABLE, features=vectors), partitions=3)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (replaced(TABLE, prediction=Y), {}, "`output_prefix`"),
        (TABLE.drop_columns("label"), {}, "no column 'label'.*`label_col`"),
        (TABLE[:0], {}, "no rows"),
        (replaced(TABLE, label=pa.nulls(120)), {}, "no row has a label"),
        (replaced(TABLE, id=np.arange(120) % 119), {"partitions": 3}, "repeats the id 0"),
        (replaced(TABLE, id=[f"r{i % 119}" for i in range(120)]), {"partitions": 3}, "repeats the id 'r0'"),
        (replaced(TABLE, id=[None, *range(119)]), {}, "has no id in row 1"),
        (replaced(TABLE, id=[*map(str, range(119)), "Total"]), {}, "'Total' looks like a spreadsheet's totals"),
        (TABLE, {"feature_cols": ["label"]}, "cannot also be a feature"),
        (TABLE, {"features_col": "id"}, "not vectors"),
        (TABLE, {"alpha": 2}, "alpha must be a number above 0 and below 1"),
        (TABLE, {"alfa": 0.5}, "no parameter 'alfa'"),
        (TABLE, {"class_shares": {0: 1}}, "class_shares must name"),
        (TABLE, {"labels": pa.table({"id": [1, 1], "label": [0, 1]})}, "id 1 two different labels"),
        (TABLE, {"labels": pa.table({"id": [1], "label": ["cat"]})}, "the label 'cat'"),
        (TABLE, {"labels": pa.table({"id": [999], "label": [1]})}, "none of the ids"),
        (TABLE, {"edges": pa.table({"src": [1], "dst": [999]})}, "dst is 999, which is not an id"),
        (TABLE, {"edges": pa.table({"src": [1], "dst": [2], "weight": [-1]})}, "from 1 to 2 has weight -1"),
        ([1, 2], {}, "expected a pandas, Polars, Arrow or Spark table"),
    ],
)
def test_bad_input_is_refused_with_its_cause(table, options, message):
    with pytest.raises(InputError, match=message):
        label(table, **options)


def test_a_prefix_keeps_the_inputs_own_columns():
    assert label(replaced(TABLE, prediction=Y), output_prefix="new_")["new_prediction"].to_pylist() == TRUTH.tolist()


def test_a_labels_table_is_matched_across_types_and_its_strays_are_counted():
    given, offset = np.flatnonzero(Y >= 0), 2**62
    ids = [*(f" {row + offset}" for row in given), "stray", "5"]
    labels = pa.table({"ID": ids, "Label": [*Y[given], 0, 1]})
    with pytest.warns(UserWarning, match="2 of the 8 ids"):
        found = predictions(
            replaced(TABLE, id=np.arange(120) + offset).drop_columns("label"), labels=labels, partitions=3
        )
    assert found == TRUTH.tolist()


def test_a_labels_table_adds_to_the_tables_own_and_corrects_them():
    wrong, fresh = np.flatnonzero(Y == 0)[0], np.flatnonzero(Y < 0)[0]
    with pytest.warns(UserWarning, match="replaced 1 different"):
        result = label(TABLE, labels=pa.table({"id": [wrong, fresh], "label": ["1", str(TRUTH[fresh])]}))
    assert result["prediction"][wrong].as_py() == 1
    assert result["label_source"].to_pylist().count("given") == 7


@pytest.mark.parametrize("partitions", [1, 3])
def test_repeated_edges_take_their_largest_weight(partitions):
    vertices = pa.table({"id": ["a", "middle", "z"], "label": ["A", None, "Z"]})
    rows = [
        ("a", "middle", 2),
        ("a", "middle", 2),
        ("middle", "a", 1),
        ("z", "middle", 3),
        ("middle", "middle", 9),
    ]
    edges = pa.table(list(zip(*rows, strict=True)), ["src", "dst", "weight"])
    result = label(vertices, "harmonic", edges=edges, class_shares=None, partitions=partitions).to_pylist()[1]
    assert (result["prediction"], result["confidence"]) == ("Z", pytest.approx(0.6))
