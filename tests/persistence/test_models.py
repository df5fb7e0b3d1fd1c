"""Saved models: they come back the same, their folders are safe, and their format does not drift."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import sslspark
from sslspark import InputError, load
from sslspark.cli import main
from sslspark.persistence.model import TableModel, check_saving
from sslspark.persistence.records import field_names, home_of, recorded, type_named
from sslspark.persistence.store import LocalFolder
from sslspark.registry import METHODS, method_class
from tests.stored_types import declared_types, held_types
from tests.support import blobs

X, TRUTH, Y = blobs(120, per_class=5)
UPDATE = "run `python -m tests.stored_types`, after reading its rules"


@pytest.fixture(scope="module")
def fitted():
    return sslspark.LabelSpreading(alpha=0.9).fit(X, Y)


@pytest.fixture
def folder(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    return tmp_path / "model"


def unrecorded(kinds):
    return {home_of(kind) for kind in kinds} - {entry["home"] for entry in recorded().values()}


@pytest.mark.filterwarnings("ignore:no sequences were given")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_every_method_predicts_the_same_after_loading(method, form, tmp_path):
    rows, labels = form(np.abs(X)), np.where(Y < 0, None, np.array(["a", "b", "c"])[Y])
    before = method_class(method)(random_state=3).fit(rows, labels)
    before.save(tmp_path)
    after = load(tmp_path)
    assert (type(after), after.get_params()) == (type(before), before.get_params())
    np.testing.assert_allclose(after.predict_proba(rows), before.predict_proba(rows), atol=1e-6)
    np.testing.assert_array_equal(after.predict(rows), before.predict(rows), strict=True)
    assert not hasattr(after, "transduction_")

    saved = TableModel.load(tmp_path)
    predicted = saved.predict(pa.table({"features": list(np.abs(X))}))
    assert predicted["prediction"].to_pylist() == before.predict(rows).tolist()
    assert not unrecorded(held_types(saved)), UPDATE


def test_the_stored_types_are_as_the_format_records_them():
    kinds = {name: type_named(name) for name in recorded()}
    assert [name for name, kind in kinds.items() if len(field_names(kind)) != len(recorded()[name]["fields"])] == [], (
        UPDATE
    )
    assert not unrecorded(declared_types([TableModel, *kinds.values()])), UPDATE


def test_a_model_names_no_module(folder):
    [part] = (folder / "model-a").glob("part-*")
    assert b"sslspark." not in pq.read_table(part)["piece"][0].as_py()


def test_an_estimator_fitted_on_a_data_frame_reads_those_columns(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcde"))
    before = sslspark.LabelSpreading().fit(frame, Y)
    before.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict(frame), before.predict(frame))
    shuffled = pa.table(frame[list("edcba")].astype(str))
    assert TableModel.load(tmp_path).predict(shuffled)["prediction"].to_pylist() == before.predict(frame).tolist()


def test_a_model_of_a_table_opens_as_an_estimator_and_keeps_no_text(tmp_path):
    texts = [["secret apple pie", "blue ocean wave"][row % 2] + f" number{row % 7}" for row in range(60)]
    pq.write_table(pa.table({"text": texts, "label": ["fruit", "sea"] + [None] * 58}), tmp_path / "in.parquet")
    paths = [tmp_path / "in.parquet", "--output", tmp_path / "out.parquet", "--save-model", tmp_path / "model"]
    assert main(["label", *map(str, paths)]) == 0
    model, new = load(tmp_path / "model"), ["ocean", "an apple"]
    for rows in (new, pd.Series(new), pd.DataFrame({"other": 1, "Text": new}), pa.table({"text": new})):
        assert model.predict(rows).tolist() == ["sea", "fruit"]
    with pytest.raises(InputError, match=r"reads the columns \['text'\]"):
        model.predict(X)
    model.save(tmp_path / "again")
    assert load(tmp_path / "again").predict(new).tolist() == ["sea", "fruit"]
    assert b"secret" not in pq.read_table(tmp_path / "again" / "model-a")["piece"][0].as_py()
    assert (model.fit(X, Y).predict(X) == TRUTH).mean() > 0.95


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_pipeline_that_makes_its_own_features_predicts_from_a_table(tmp_path, as_frame):
    frame = pd.DataFrame({"text": ["red apple", "blue sea", "an apple", "the sea"] * 5, "size": 1.0})
    first = make_column_transformer((TfidfVectorizer(), "text")) if as_frame else TfidfVectorizer()
    rows = frame if as_frame else frame["text"].tolist()
    sslspark.SelfTraining(estimator=make_pipeline(first, LinearSVC())).fit(rows, [0, 1] + [-1] * 18).save(tmp_path)
    assert load(tmp_path).predict(rows).tolist() == [0, 1] * 10
    assert TableModel.load(tmp_path).predict(pa.table(frame))["prediction"].to_pylist() == [0, 1] * 10


def test_a_learner_with_code_of_its_own_is_refused_before_the_fit(tmp_path):
    method = sslspark.SelfTraining(estimator=make_pipeline(TfidfVectorizer(tokenizer=lambda text: [text]), LinearSVC()))
    with pytest.raises(InputError, match=r"Pipeline cannot be stored safely.*<lambda>"):
        check_saving(tmp_path / "model", method, overwrite=False)


def test_a_loaded_stream_learns_on(tmp_path):
    learner = sslspark.OnlineNetwork().partial_fit(X[:60], Y[:60])
    learner.save(tmp_path)
    resumed = load(tmp_path).partial_fit(X[60:], Y[60:])
    np.testing.assert_allclose(
        resumed.predict_proba(X), learner.partial_fit(X[60:], Y[60:]).predict_proba(X), atol=1e-6
    )


def test_only_a_model_is_overwritten_and_only_on_request(fitted, folder):
    with pytest.raises(InputError, match="already exists"):
        fitted.save(folder)
    for alpha in (0.5, 0.6):
        sslspark.LabelSpreading(alpha=alpha).fit(X, Y).save(folder, overwrite=True)
        assert load(folder).alpha == alpha
    (folder / "notes.txt").write_text("mine")
    for path, cause in [(folder, "holds notes.txt"), (folder.parent, "no part of"), (folder / "notes.txt", "a file")]:
        with pytest.raises(InputError, match=cause):
            fitted.save(path, overwrite=True)
    assert (folder / "notes.txt").read_text() == "mine"
    assert load(folder).alpha == 0.6


@pytest.mark.parametrize("failing", range(3))
def test_an_interrupted_overwrite_leaves_one_whole_model(fitted, folder, monkeypatch, failing):
    write, steps = LocalFolder._replace, iter(range(3))

    def interrupted(self, part, *rest):
        if next(steps) == failing:
            shutil.rmtree(self.path / part, ignore_errors=True)  # as Spark does before it writes
            raise KeyboardInterrupt
        write(self, part, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalFolder, "_replace", interrupted)
        sslspark.LabelSpreading(alpha=0.5).fit(X, Y).save(folder, overwrite=True)
    assert load(folder).alpha == (0.5 if failing else 0.9)
    fitted.save(folder, overwrite=True)
    assert load(folder).alpha == 0.9


def edit(folder, part, change):
    [file] = (folder / part).glob("part-*")
    file.write_bytes(change(file.read_bytes()))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: edit(folder, "model-a", lambda data: data[:-20]), "model-a is damaged"),
        (lambda folder: edit(folder, "model-a", lambda data: data[:999] + bytes(9) + data[1008:]), "damaged"),
        (lambda folder: edit(folder, "metadata", lambda data: data[:9]), "metadata is damaged"),
        (lambda folder: edit(folder, "metadata", lambda data: b'{"class": "other"}'), "not a model folder"),
        (
            lambda folder: edit(folder, "metadata", lambda _: json.dumps({"format": 99, "sslspark": "9"}).encode()),
            "upgrade",
        ),
        (lambda folder: shutil.rmtree(folder / "model-a"), "without its data"),
        (lambda folder: shutil.rmtree(folder / "metadata"), "without its metadata"),
        (shutil.rmtree, ""),
    ],
)
def test_a_damaged_foreign_or_newer_folder_is_refused_by_name(folder, damage, cause):
    damage(folder)
    with pytest.raises(InputError, match=f"{folder}.*{cause}"):
        load(folder)


def test_what_cannot_be_saved_is_refused_and_leaves_nothing(tmp_path):
    class Homemade(sslspark.LabelSpreading):
        pass

    with pytest.raises(NotFittedError):
        sslspark.LabelSpreading().save(tmp_path / "model")
    with pytest.raises(InputError, match="graph without features"):
        sslspark.LabelSpreading().fit(None, Y, sslspark.knn_graph(X)).save(tmp_path / "model")
    with pytest.raises(InputError, match="Homemade cannot be stored safely"):
        check_saving(tmp_path / "model", Homemade(), overwrite=False)
    assert not list(tmp_path.iterdir())
