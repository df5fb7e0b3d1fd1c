"""The pyspark.ml estimators and models, on classic Spark and on Connect."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import DenseVector, SparseVector, VectorUDT
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import SparkSession
from pyspark.sql.types import LongType, StringType, StructField, StructType
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score
from sklearn.svm import LinearSVC

import sslspark
import sslspark.spark as ml
from sslspark import InputError
from sslspark.params import parameters
from sslspark.persistence.model import TableModel
from sslspark.registry import CLASS_NAMES, METHODS, method_class
from sslspark.spark.params import spark_name
from tests.support import CONNECT, SPARK, blobs

X, TRUTH, Y = blobs(per_class=4)
NAMES = np.array(["ant", "bee", "cat"])
BOTH = pytest.mark.parametrize("session", [SPARK, CONNECT], indirect=True)


@pytest.fixture
def session(request, monkeypatch):
    """As the only session that pyspark.ml can find, which is how an application has it."""
    session = request.getfixturevalue(request.param)
    if request.param == "connect":
        monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
        monkeypatch.setattr(type(session)._active_session, "session", session, raising=False)
        monkeypatch.setattr(type(session), "_default_session", session)
    return session


def frame_of(session: SparkSession, vectors=False):
    """With vectors, every other one is sparse, as VectorAssembler mixes them."""
    labels = [str(NAMES[y]) if y >= 0 else None for y in Y]
    if not vectors:
        rows = zip(range(len(X)), X.tolist(), labels, strict=True)
        return session.createDataFrame(list(rows), "id long, features array<double>, label string").coalesce(2)
    features = [SparseVector(len(x), range(len(x)), x) if row % 2 else DenseVector(x) for row, x in enumerate(X)]
    types = {"id": LongType(), "features": VectorUDT(), "label": StringType()}
    schema = StructType([StructField(*pair) for pair in types.items()])
    return session.createDataFrame(list(zip(range(len(X)), features, labels, strict=True)), schema).coalesce(2)


def column(rows, name):
    return np.array([row[name] for row in sorted(rows, key=lambda row: row["id"])])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """An estimator that was fitted on this machine, and its folder."""
    estimator = sslspark.LabelSpreading().fit(X, np.where(Y < 0, None, NAMES[Y]))
    estimator.save(path := tmp_path_factory.mktemp("saved") / "model [1]")
    return estimator, str(path)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_a_stage_with_its_declared_parameters(method):
    kind, make = method_class(method), getattr(ml, CLASS_NAMES[method])
    assert getattr(ml, f"{kind.__name__}Model").method == method
    if not kind.distributed:
        with pytest.raises(InputError, match="local engine only"):
            make()
        return
    stage = make()
    assert len({param.name for param in stage.params}) == len(stage.declared)
    for parameter in parameters(kind):
        name = spark_name(parameter.name)
        assert getattr(stage, f"get{name[0].upper()}{name[1:]}")() == parameter.default
        assert parameter.meaning in stage.explainParam(name)


def test_parameters_are_set_copied_and_checked():
    stage = ml.LabelSpreading(nNeighbors=7).setAlpha(0.5).setParams(seed=3)
    copy = stage.copy({stage.alpha: 0.7})
    assert (stage.getAlpha(), copy.getAlpha(), copy.getNNeighbors(), copy.getSeed()) == (0.5, 0.7, 7, 3)
    with pytest.raises(InputError, match=r"no parameter 'n_neighbors'.*nNeighbors"):
        ml.LabelSpreading(n_neighbors=7)
    for bad in (2, "high", None):
        with pytest.raises(InputError, match="alpha must be"):
            stage.setAlpha(bad)
    with pytest.raises(InputError, match="alpha must be"):
        ParamGridBuilder().addGrid(stage.alpha, [0.5, 2]).build()


@BOTH
def test_a_pipeline_fitted_on_spark_is_saved_and_predicts_anywhere(session, tmp_path):
    frame = frame_of(session, vectors=True)
    pipeline = Pipeline(stages=[ml.GaussianMixtureEM(maxIter=8, predictionCol="animal")])
    pipeline.save(str(tmp_path / "pipeline"))
    Pipeline.load(str(tmp_path / "pipeline")).fit(frame).save(str(tmp_path / "fitted"))
    fitted = PipelineModel.load(str(tmp_path / "fitted"))
    [model] = fitted.stages
    assert (type(model), model.uid) == (ml.GaussianMixtureEMModel, pipeline.getStages()[0].uid)
    assert (model.getMaxIter(), model.classes) == (8, NAMES.tolist())

    rows = fitted.transform(frame).collect()
    assert np.mean(column(rows, "animal") == NAMES[TRUTH]) > 0.97
    assert (column(rows, "label_source") == np.where(Y < 0, "inferred", "given")).all()
    np.testing.assert_array_equal(column(rows, "features"), X)
    [stage] = (tmp_path / "fitted" / "stages").iterdir()
    at_home = sslspark.load(stage).predict_proba(X)
    np.testing.assert_allclose(column(rows, "probability"), np.where(Y[:, None] < 0, at_home, np.eye(3)[Y]), atol=1e-5)


@BOTH
def test_a_local_model_transforms_on_spark_and_keeps_given_labels(session, saved):
    estimator, path = saved
    model = ml.load(path).setFeaturesCol("x.y").setRawPredictionCol("own")
    labels = ["cat", "dog", " ", "-1"]
    rows = [(row, X[0].tolist(), label) for row, label in enumerate(labels)]
    rows = model.transform(session.createDataFrame(rows, "id int, `x.y` array<float>, Label string")).collect()
    assert column(rows, "prediction").tolist() == ["cat", "dog", "ant", "ant"]
    assert column(rows, "model_prediction").tolist() == ["ant"] * 4
    np.testing.assert_allclose(column(rows, "own"), estimator.predict_proba(X[[0] * 4]), atol=1e-5)
    with pytest.raises(InputError, match=r"no column 'x\.y'"):
        model.transform(session.range(1))
    with pytest.raises(InputError, match="already a column 'confidence'"):
        model.transform(session.sql("select array(1.0) as `x.y`, 1 as confidence"))


@BOTH
def test_a_stream_is_transformed(session, saved, tmp_path):
    estimator, path = saved
    pq.write_table(pa.table({"id": range(len(X)), "features": X.tolist()}), tmp_path / "rows.parquet")
    stream = session.readStream.schema("id long, features array<double>").parquet(str(tmp_path))
    writer = ml.LabelSpreadingModel.load(path).transform(stream).writeStream.format("memory").queryName("labelled")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert (column(session.table("labelled").collect(), "prediction") == estimator.predict(X)).all()
    with pytest.raises(InputError, match="a stream cannot be fitted"):
        ml.LabelSpreading().fit(stream)


@BOTH
def test_spark_overwrites_models_and_nothing_else(session, saved, tmp_path):
    model, path = ml.load(saved[1]), tmp_path / "model"
    saved[0].save(path)
    with pytest.raises(InputError, match="already exists"):
        model.save(str(path))
    model.setLabelCol("animal").write().overwrite().save(path.as_uri())
    assert TableModel.load(path.as_uri()).columns.label_col == "animal"
    with pytest.raises(InputError, match="holds LabelSpreadingModel, not TSVMModel"):
        ml.TSVMModel.load(str(path))

    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="no part of an sslspark model"):
        model.write().overwrite().save(str(tmp_path))
    [part] = (path / "model-b").glob("part-*")
    part.write_bytes(part.read_bytes()[:-99])
    with pytest.raises(InputError, match=f"cannot load the model {path}: model-b is damaged"):
        ml.load(str(path))


@pytest.mark.parametrize("session", [SPARK], indirect=True)
@pytest.mark.long
def test_cross_validation_scores_held_out_labels_and_leaves_nothing_cached(session, tmp_path):
    frame = ml.with_folds(frame_of(session, vectors=True), 2).localCheckpoint()
    rows = frame.collect()
    assert len(rows) == len(X)
    np.testing.assert_array_equal(np.bincount((Y * 2 + column(rows, "fold"))[Y >= 0]), [2] * 6)

    noise = "transform(sequence(1, 5), column -> sin(hash(id, column))) as noise"
    frame, stage = frame.selectExpr("*", noise), ml.GaussianMixtureEM()
    grid = ParamGridBuilder().addGrid(stage.featuresCol, ["noise", "features"]).build()
    search = CrossValidator(
        estimator=stage, estimatorParamMaps=grid, evaluator=ml.LabelledEvaluator(), numFolds=2, foldCol="fold"
    )
    cached = set(session.sparkContext._jsc.getPersistentRDDs())
    search.setParallelism(2).fit(frame).save(str(tmp_path / "search"))
    assert set(session.sparkContext._jsc.getPersistentRDDs()) <= cached
    loaded = CrossValidatorModel.load(str(tmp_path / "search"))
    assert loaded.avgMetrics[0] < 0.7 < 0.9 < loaded.avgMetrics[1]
    assert loaded.bestModel.getFeaturesCol() == "features"
    [metadata] = (tmp_path / "search" / "bestModel" / "metadata").glob("part-*")
    assert json.loads(metadata.read_text())["class"] == "sslspark.spark.GaussianMixtureEMModel"


@BOTH
def test_the_evaluator_agrees_with_scikit_learn_on_the_labelled_rows(session):
    labels, guesses = [0, 0, 0, 1, 2, 2, -1, None, float("nan")], [0, 0, 1, 1, None, 2, 0, 0, 0]
    rows = [(None if label is None else float(label), guess) for label, guess in zip(labels, guesses, strict=True)]
    frame = session.createDataFrame(rows, "label double, model_prediction int").coalesce(1)
    truth, answers = labels[:6], [9 if guess is None else guess for guess in guesses[:6]]
    with pytest.warns(UserWarning, match="classes not in y_true"):
        expected = {
            "accuracy": accuracy_score(truth, answers),
            "balancedAccuracy": balanced_accuracy_score(truth, answers),
            "macroF1": f1_score(truth, answers, labels=[0, 1, 2], average="macro"),
        }
    for name, value in expected.items():
        assert ml.LabelledEvaluator(metricName=name, unlabeled=-1).evaluate(frame) == pytest.approx(value)
    with pytest.raises(InputError, match="no labelled row"):
        ml.LabelledEvaluator().evaluate(frame.where("label is null"))


@pytest.mark.parametrize("session", [SPARK], indirect=True)
def test_text_and_columns_are_features(session):
    words = ["red apple pie", "blue ocean wave"]
    rows = [(row, f"{words[row % 2]} {row % 7}", row % 2 * 4 + row % 5, row if row < 2 else -1) for row in range(60)]
    frame = session.createDataFrame(rows, "id int, body string, size int, label int").coalesce(1)
    model = ml.SelfTraining(textCol="body", featureCols=["size"], unlabeled=-1, estimator=LinearSVC()).fit(frame)
    result = model.transform(frame.union(session.sql("select 60, 'red apple', 1, null")))
    assert dict(result.dtypes)["prediction"] == "int"
    assert np.mean(column(result.collect(), "prediction") == np.arange(61) % 2) > 0.9
