"""`sslspark predict`, and the table model behind it."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

import sslspark
from sslspark import InputError
from sslspark.api import predicting
from sslspark.cli import main
from sslspark.decision.predictions import Outputs
from sslspark.features.featurizers import as_vectors
from sslspark.persistence.ml_columns import ml_batches
from sslspark.persistence.model import TableModel
from sslspark.persistence.whole_sequences import scattered_sequences, sorted_sequences
from tests.support import as_table, blobs

X, TRUTH, Y = blobs(gap=4)
NEW = blobs(5000, gap=4, seed=1)[0]


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(predicting, "PART_ROWS", 1000)


@pytest.fixture(scope="module")
def estimator():
    return sslspark.LabelSpreading().fit(X, Y)


@pytest.fixture
def model(estimator, tmp_path):
    estimator.save(tmp_path / "model")
    return tmp_path / "model"


def test_rows_keep_their_order_and_get_the_estimators_answers(estimator, model, tmp_path, capsys):
    table = pa.table({"note": [f"n{row}" for row in range(len(NEW))], "features": list(NEW)})
    pq.write_table(table, tmp_path / "in.parquet")
    flags = ["--probabilities", "--min-confidence", 0.8, "--output-prefix", "p_"]
    assert run("predict", model, tmp_path / "in.parquet", "--output", tmp_path / "out.parquet", *flags) == 0
    result, expected = pq.read_table(tmp_path / "out.parquet"), estimator.predict_proba(NEW)
    assert result.select(table.column_names).to_pydict() == table.to_pydict()
    np.testing.assert_allclose(np.transpose([result[f"p_probability_{n}"] for n in range(3)]), expected, atol=1e-5)
    sure = result["p_confidence"].to_numpy() >= 0.8
    assert 0 < sure.sum() < len(NEW)
    assert result["p_prediction"].to_pylist() == np.where(sure, expected.argmax(axis=1), None).tolist()
    assert f"5,000 rows: 0 given, {sure.sum():,} inferred" in capsys.readouterr().out


def test_a_text_file_is_scaled_as_at_the_fit_and_typed_by_all_its_rows(tmp_path):
    def columns(rows):
        return {"a": rows[:, 0] * 1e6, "b": rows[:, 1], "c": rows[:, 2]}

    csv.write_csv(pa.table({**columns(X), "label": pa.array(Y, mask=Y < 0)}), tmp_path / "fit.csv")
    assert run("label", tmp_path / "fit.csv", "--output", tmp_path / "fit.parquet", "--save-model", tmp_path / "m") == 0
    numbers = list(map(str, range(len(NEW))))
    csv.write_csv(pa.table({"n": numbers, "code": [*numbers[1:], "007"], **columns(NEW)}), tmp_path / "new.csv")
    assert run("predict", tmp_path / "m", tmp_path / "new.csv", "--output", tmp_path / "out.parquet") == 0
    result = pq.read_table(tmp_path / "out.parquet")
    assert (result["n"][-1].as_py(), result["code"][-1].as_py()) == (4999, "007")
    assert np.mean(result["prediction"].to_numpy() == np.arange(len(NEW)) % 3) > 0.95
    assert not list(tmp_path.glob(".*"))


def test_single_columns_can_stand_for_a_vector(estimator, model, tmp_path):
    csv.write_csv(pa.table(list(NEW.T), list("abcde")), tmp_path / "in.csv")
    assert run("predict", model, tmp_path / "in.csv", "--output", tmp_path / "out.csv", "--feature-cols=a,b,c,d,e") == 0
    np.testing.assert_array_equal(csv.read_csv(tmp_path / "out.csv")["prediction"], estimator.predict(NEW))


@pytest.mark.parametrize(
    ("columns", "flags", "cause"),
    [
        ({"features": [*NEW[:-1], NEW[0] * np.nan]}, [], "not a number in row 5000"),
        ({"features": list(NEW[:, :4])}, [], "length is not 5"),
        ({"vectors": list(NEW)}, [], "no column 'features'"),
        ({"features": list(NEW), "prediction": NEW[:, 0]}, [], "--output-prefix"),
        ({"features": list(NEW), "label": ["cat"] * len(NEW)}, [], "a label that is no int64"),
        ({"features": list(NEW)}, ["--label-col=lable"], "no column 'lable'"),
        ({"features": list(NEW)}, ["--min-confidence=2"], "from 0 to 1"),
        ({"features": pa.array([], pa.list_(pa.float32()))}, [], "no rows"),
    ],
)
def test_bad_input_is_named_and_the_earlier_output_stays(model, tmp_path, capsys, columns, flags, cause):
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    (output := tmp_path / "out.parquet").write_text("earlier")
    assert run("predict", model, tmp_path / "in.parquet", "--output", output, "--overwrite", *flags) == 2
    assert cause in capsys.readouterr().err
    assert output.read_text() == "earlier"


def test_the_input_is_never_replaced(model, tmp_path):
    pq.write_table(as_table(X, Y), path := tmp_path / "in.parquet")
    assert run("predict", model, path, "--output", path, "--overwrite") == 2
    assert "prediction" not in pq.read_schema(path).names


def test_given_labels_are_kept_in_their_own_type_even_if_new(model):
    table = pa.table({"features": list(X[[0] * 5]), "label": pa.array([2, 7.5, -1, np.nan, None], pa.float32())})
    result = TableModel.load(model).predict(table, Outputs(probabilities=True))
    assert result["prediction"].combine_chunks() == pa.array([2, 7.5, 0, 0, 0], pa.float32())
    assert result["label_source"].to_pylist() == ["given"] * 2 + ["inferred"] * 3
    assert [result[f"probability_{n}"].to_pylist()[:2] for n in range(3)] == [[0, 0], [0, 0], [1, 0]]
    with pytest.raises(InputError, match="unlabeled=-1"):
        TableModel.load(model).with_columns(unlabeled="").predict(table)


def test_a_feature_called_label_is_not_taken_for_one(tmp_path):
    frame = pa.table(list(X.T), ["label", *"bcde"])
    sslspark.LabelSpreading().fit(frame.to_pandas(), Y).save(tmp_path)
    assert TableModel.load(tmp_path).predict(frame)["label_source"].unique().to_pylist() == ["inferred"]


def test_sparse_and_dense_vectors_get_the_same_answers(model):
    saved, rows = TableModel.load(model), NEW[:50] * (NEW[:50] > 1)
    dense, sparse = (saved.predict(pa.table({"features": as_vectors(form)})) for form in (rows, sp.csr_matrix(rows)))
    assert dense.drop(["features"]) == sparse.drop(["features"])


def test_many_classes_give_sparse_probability_vectors(tmp_path):
    rows, truth, y = blobs(400, n_classes=40, n_features=20, per_class=2)
    sslspark.LabelSpreading(n_neighbors=5).fit(rows, y).save(tmp_path)
    [batch] = pa.table({"features": list(rows)}).to_batches()
    schema = batch.schema.append(pa.field("probability", as_vectors(sp.csr_matrix(rows)).type))
    [result] = ml_batches(TableModel.load(tmp_path), ["features"], ["probability"], 0.0, schema, [batch])
    vectors = result["probability"].to_pylist()
    assert {(vector["type"], vector["size"]) for vector in vectors} == {(0, 40)}
    np.testing.assert_allclose([sum(vector["values"]) for vector in vectors], 1, atol=1e-5)
    assert [vector["indices"][np.argmax(vector["values"])] for vector in vectors] == truth.tolist()


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    """A sequence model's folder, ten shuffled sequences, and their labels when each is seen whole."""
    rng, states = np.random.default_rng(0), np.arange(3000) // 30 % 2
    rows = rng.normal(size=(3000, 1)) + states[:, None]
    hmm = sslspark.HiddenMarkovEM().fit(rows, np.where(np.arange(3000) < 300, states, -1), [300] * 10)
    hmm.save(folder := tmp_path_factory.mktemp("walks"))
    table = pa.table({"step": range(3000), "walk": np.arange(3000) // 300, "features": list(rows)})
    return folder, table.take(rng.permutation(3000)), hmm.predict(rows, [300] * 10)


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
@pytest.mark.long
def test_sequences_are_labelled_whole(walks, tmp_path, request, engine):
    folder, table, expected = walks
    if engine == "spark":
        request.getfixturevalue("spark")
        folder = folder.as_uri()
    pq.write_table(table, tmp_path / "in.parquet")
    flags = ["--sequence-col=walk", "--order-col=step", "--partitions=3", f"--engine={engine}"]
    assert run("predict", folder, tmp_path / "in.parquet", "--output", tmp_path / "out", *flags) == 0
    np.testing.assert_array_equal(pq.read_table(tmp_path / "out").sort_by("step")["prediction"], expected)


@pytest.mark.long
def test_spark_ml_labels_sequences_whole(walks, spark):
    import sslspark.spark

    folder, table, expected = walks
    model = sslspark.spark.load(str(folder)).setSequenceCol("walk").setOrderCol("step")
    frame = spark.createDataFrame(table.to_pylist())
    assert [row.prediction for row in model.transform(frame).sort("step").collect()] == expected.tolist()
    with pytest.raises(InputError, match="a stream's never end"):
        model.transform(spark.readStream.schema(frame.schema).parquet(str(folder)))


def test_parts_are_cut_as_soon_as_their_sequences_end(walks):
    model = TableModel.load(walks[0]).with_columns(sequence_col="walk")

    def parts(*names):
        return [pa.table({"walk": list(part), "features": [[0.0]] * len(part)}) for part in names]

    def spelt(tables):
        return ["".join(table["walk"].to_pylist()) for table in tables]

    assert spelt(sorted_sequences(parts("aab", "bb", "ccd", "d"), model)) == ["aa", "bbbcc", "dd"]
    assert spelt(scattered_sequences(partial(parts, "aab", "cb", "cdd", "e"), model)) == ["aa", "bcbcdd", "e"]
