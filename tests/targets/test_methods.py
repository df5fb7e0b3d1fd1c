"""Every method that takes tags and numbers, as an estimator and on each engine."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import sslspark
from sslspark import TSVM, AutoLabeler, InputError, LabelledKFold, LabelSpreading, labelled_scorer
from sslspark.registry import METHODS, TASK_METHODS, method_class
from tests.support import CONNECT, SPARK, brute_force_graph
from tests.targets.support import INDICATORS, NAMES, NUMBERS, TABLES, TRUTH, X, quality

GIVEN = np.arange(len(X)) < 120
Y = {"tags": np.where(GIVEN[:, None], INDICATORS, -1), "number": np.where(GIVEN, NUMBERS, np.nan)}
every_task = pytest.mark.parametrize("task", TABLES)


def test_the_registry_lists_the_methods_that_take_them():
    assert {name for name in METHODS if method_class(name).takes_targets} == set(TASK_METHODS)


# The default estimators meet the checks of multi-label classifiers along with their others.
@parametrize_with_checks([method_class(name)(task="number") for name in TASK_METHODS])
@pytest.mark.filterwarnings("ignore:.*intervals")
@pytest.mark.long
def test_scikit_learn_checks_of_regressors(estimator, check, monkeypatch):
    from sklearn.utils import estimator_checks

    monkeypatch.setattr("sslspark.methods.targets.blend.N_TREES", 4)
    monkeypatch.setattr("sslspark.methods.targets.sample.MORE_FOLDS", 2)
    if "_invariance" in repr(check):  # they allow 1e-7, which is beyond single precision
        for name in ("assert_allclose", "assert_allclose_dense_sparse"):
            monkeypatch.setattr(estimator_checks, name, lambda a, b, **_: np.testing.assert_allclose(a, b, atol=1e-3))
    check(estimator)


@every_task
@pytest.mark.parametrize("method", TASK_METHODS)
def test_a_method_labels_the_rows_and_its_saved_model_new_ones(method, task, tmp_path):
    with sslspark.fit(TABLES[task], method, save_model=tmp_path / "model") as run:
        found, least = run.table["prediction"].to_pylist(), {"tags": 0.6, "number": 0.9}[task]
        again = sslspark.predict(tmp_path / "model", TABLES[task])
        assert found[:120] == again["prediction"].to_pylist()[:120] == TRUTH[task][:120]
        assert again.schema == run.table.schema
        assert min(quality(task, found), quality(task, again["prediction"].to_pylist())) > least
        measure = run.summary["measures"]["accuracy" if task == "tags" else "r2"]
        assert measure["value"] == pytest.approx(quality(task, found), abs=0.15)


@every_task
@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_spark_gives_the_local_result(request, kind, task):
    frame = request.getfixturevalue(kind).createDataFrame(TABLES[task].to_pandas().replace({np.nan: None}))
    for method in ("auto", "poisson", "anchor-graph", "manifold") if kind == "spark" else ("harmonic",):
        found = sorted(sslspark.label(frame, method).select("id", "prediction").collect())
        local = sslspark.label(TABLES[task], method)["prediction"].to_pylist()
        assert quality(task, [row[1] for row in found]) == pytest.approx(quality(task, local), abs=0.06)


@every_task
@pytest.mark.parametrize("method", [AutoLabeler, sslspark.PoissonLearning])
def test_many_blocks_give_as_good_a_result(method, task):
    one, many = (sslspark.label(TABLES[task], method(), partitions=count)["prediction"].to_pylist() for count in (1, 7))
    assert quality(task, one) == pytest.approx(quality(task, many), abs=0.03)


@every_task
@pytest.mark.parametrize("features", [X, None])
def test_the_default_method_follows_a_graph_of_ones_own(features, task):
    model = AutoLabeler().fit(features, Y[task], graph=sp.csr_matrix(brute_force_graph(X, 8)))
    found = [NAMES[row > 0] for row in model.transduction_] if task == "tags" else model.transduction_
    assert quality(task, found) > 0.65


def test_tags_come_back_in_the_form_that_they_were_given(tmp_path):
    listed = LabelSpreading().fit(X, TABLES["tags"]["label"].to_pylist())
    matrix = LabelSpreading().fit(X, Y["tags"], classes=NAMES)
    assert listed.classes_.tolist() == matrix.classes_.tolist() == NAMES.tolist()
    assert listed.predict(X).tolist() == [NAMES[row > 0].tolist() for row in matrix.predict(X)]
    np.testing.assert_array_equal(matrix.predict(X), matrix.predict_proba(X) >= matrix.thresholds_)
    assert listed.score(X, TRUTH["tags"]) == matrix.score(X, INDICATORS) > 0.7
    matrix.save(tmp_path / "model")
    np.testing.assert_array_equal(sslspark.load(tmp_path / "model").predict(X), matrix.predict(X))


def test_a_number_is_fitted_on_a_mixed_frame_and_cross_validated(tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    y = np.where(GIVEN, X[:, 0] + 5 * (X[:, 1] > 0), np.nan)
    (model := AutoLabeler().fit(frame, y)).save(tmp_path / "model")
    limits = sslspark.load(tmp_path / "model").predict_interval(pd.DataFrame({"x": [0.5], "side": ["up"]}))
    assert limits[0] == pytest.approx([5.5, 5.5], abs=0.1)
    assert not hasattr(model, "predict_proba")
    assert cross_val_score(LabelSpreading(), X, Y["number"], cv=LabelledKFold(3), scoring=labelled_scorer()).min() > 0.9


def test_too_few_labels_for_an_interval_give_none():
    with pytest.warns(UserWarning, match="takes 9 labels"):
        table = sslspark.label(TABLES["number"][114:], "spreading")
    assert table["lower"].null_count == len(table) - 6
    assert table["prediction"].null_count == 0


def test_a_large_corpus_drops_members_that_add_nothing(monkeypatch):
    monkeypatch.setattr("sslspark.methods.auto.labeler.LARGE_ROWS", 100)
    y = np.where(GIVEN, X[:, 0] + np.random.default_rng(0).normal(0, 0.3, len(X)), np.nan)
    assert AutoLabeler().fit(X, y).members_.keys() == {"linear"}


@every_task
def test_an_estimator_of_classes_refuses_them(task):
    with pytest.raises(InputError, match="use auto"):
        TSVM().fit(X, Y[task])


@every_task
def test_rows_are_suggested_for_arrays(task):
    assert len(set(rows := sslspark.suggest(X, Y[task], 10, method="spreading"))) == 10
    assert rows.min() >= 120


def test_tags_in_any_container_give_the_same_fit():
    import polars as pl

    expected, cells = LabelSpreading().fit(X, TRUTH["tags"]), TABLES["tags"]["label"].to_pylist()
    assert (
        expected.score(X, TRUTH["tags"])
        == expected.score(X, [";".join(tags) or "none" for tags in TRUTH["tags"]])
        > 0.9
    )
    for y in (pl.Series(cells), pd.Series([pd.NA if cell is None else set(cell) for cell in cells])):
        assert LabelSpreading().fit(X, y).score(X, TRUTH["tags"]) > 0.7
    for y in (pd.DataFrame(Y["tags"]).astype("Int64").replace(-1, pd.NA), [*INDICATORS[:120].tolist(), *[None] * 480]):
        assert LabelSpreading().fit(X, y).score(X, INDICATORS) > 0.7
