"""Tables and files as other programs really produce them."""

import uuid
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from sslspark import AutoLabeler, InputError, LabelSpreading, label
from sslspark.cli import main
from tests.runs import run
from tests.support import CONNECT, SPARK, blobs

X, TRUTH, Y = blobs(60, n_classes=2, n_features=2, gap=9)
NAMES = np.array(["a", "b", None])
FRAME = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "label": NAMES[Y]})
ANSWER = NAMES[TRUTH].tolist()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labelled(arguments):
    assert run(f"label {arguments} --output out.parquet --overwrite") == 0
    return pq.read_table("out.parquet").to_pydict()


@pytest.mark.parametrize("notes", [{9: '"opens', 19: 'closes"'}, {9: '"wow" good'}])
def test_quotes_in_a_plain_tsv_are_text(notes):
    lines = [f"{X[i, 0]}\t{X[i, 1]}\t{NAMES[Y[i]] or ''}\t{notes.get(i, 'plain')}" for i in range(60)]
    Path("in.tsv").write_text("\n".join(["x\ty\tlabel\tnote", *lines]))
    assert labelled("in.tsv --feature-cols x,y")["note"] == [notes.get(i, "plain") for i in range(60)]


@pytest.mark.parametrize("note", ['say "hi"', "two\nlines\tand a tab"])
def test_a_quoted_tsv_is_unquoted(note):
    FRAME.assign(note=note).to_csv("in.tsv", sep="\t", index=False)
    assert labelled("in.tsv --feature-cols x,y")["note"] == [note] * 60


def test_a_ragged_row_is_named_by_its_line(capsys):
    lines = FRAME.to_csv(index=False).splitlines()
    Path("in.csv").write_text("\n".join([*lines[:9], "1,2,a,extra", *lines[9:]]))
    assert main(["label", "in.csv", "--output", "out.csv"]) == 2
    assert "Line: 10" in capsys.readouterr().err


def test_a_saved_row_index_is_no_feature():
    FRAME.to_csv("indexed.csv")
    FRAME.to_csv("plain.csv", index=False)
    assert labelled("indexed.csv")["confidence"] == labelled("plain.csv")["confidence"]


def test_a_number_too_long_for_a_float_stays_text():
    FRAME.assign(amount="123456789012345.678").to_csv("in.csv", index=False)
    result = labelled("in.csv --feature-cols x,y")
    assert (result["amount"][0], result["x"]) == ("123456789012345.678", X[:, 0].tolist())


def test_marks_for_unlabeled_as_pandas_and_r_write_them(capsys):
    FRAME.assign(label=Y.astype(float)).to_csv("in.csv", index=False)
    assert labelled("in.csv --unlabeled -1")["prediction"] == TRUTH.tolist()
    FRAME.to_csv("in.csv", index=False, na_rep="NA")
    assert main(["label", "in.csv", "--output", "out.csv"]) == 2
    assert "--unlabeled NA" in capsys.readouterr().err
    assert labelled("in.csv --unlabeled NA")["prediction"] == ANSWER


def test_an_empty_marker_does_not_unlabel_the_class_zero():
    FRAME.assign(label=np.array([0.0, -1.0, np.nan])[Y]).to_parquet("in.parquet")
    given = labelled("in.parquet --unlabeled= --save-model model --method spreading")["label_source"]
    assert run("predict model in.parquet --unlabeled= --output new.parquet") == 0
    assert pq.read_table("new.parquet")["label_source"].to_pylist() == given


def test_dates_as_classes():
    days = np.array([date(2020, 1, 1), date(2021, 1, 1), None])
    FRAME.assign(label=days[Y]).to_parquet("in.parquet")
    labelled("in.parquet --unlabeled unknown --save-model model --method spreading")
    FRAME.assign(label=days[Y]).to_csv("in.csv", index=False)
    assert run("predict model in.csv --output new.parquet") == 0
    assert pq.read_table("new.parquet")["prediction"].to_pylist() == days[TRUTH].tolist()


def test_a_labels_file_takes_the_inputs_spelling():
    FRAME.assign(id=range(60), label=np.array([False, True, None])[Y]).to_csv("in.csv", index=False)
    Path("more.csv").write_text("id,label\n1,TRUE\n")
    assert set(labelled("in.csv --labels more.csv")["prediction"]) == {"True", "False"}


def test_outputs_never_replace_an_input_or_a_strangers_file(tmp_path):
    FRAME.to_parquet("in.parquet")
    assert (
        main(["label", "in.parquet", "--output", (tmp_path / "in.parquet").as_uri(), "--overwrite", "--engine=local"])
        == 2
    )
    Path("keep").mkdir()
    Path("keep/part-time-staff.xlsx").touch()
    assert main(["label", "in.parquet", "--output", "keep", "--overwrite"]) == 2


def test_categories_grow_to_hold_every_prediction():
    frame = FRAME.assign(id=range(60), label=pd.Categorical(np.array(["a ", "b", None])[Y]))
    result = label(frame, labels=pd.DataFrame({"id": [int(np.argmin(Y))], "label": ["c"]}))
    assert result["prediction"].dtype == "category"
    assert set(result["prediction"]) == {"a", "b", "c"}


def test_pandas_habits():
    given = FRAME.reset_index(names="id").dropna()[["id", "label"]]
    assert label(FRAME.assign(id=range(60), label=np.nan), labels=given)["prediction"].tolist() == ANSWER
    ids = [uuid.UUID(int=i * 2**70 + 255) for i in range(60)]
    assert label(FRAME.assign(id=ids), feature_cols=FRAME.columns[:2], seed=1)["prediction"].tolist() == ANSWER
    assert label(FRAME.set_axis(range(3), axis=1), label_col=2)["prediction"].tolist() == ANSWER
    with pytest.raises(InputError, match="single values"):
        label(FRAME.assign(label=pd.cut(FRAME["x"], 2)))


@pytest.mark.parametrize("y", [FRAME["label"].astype("string"), [name or np.nan for name in NAMES[Y]]])
def test_missing_values_mark_unlabeled_rows_in_estimators(y):
    assert LabelSpreading().fit(X, y).transduction_.tolist() == ANSWER


@pytest.mark.parametrize("method", [LabelSpreading, AutoLabeler])
@pytest.mark.parametrize("sentinel", [99_999_999_999, 1e30])
def test_one_sentinel_value_spoils_only_its_own_row(method, sentinel):
    X, truth, y = blobs(300, gap=5)
    X[np.argmin(y), 0] = sentinel
    model = method().fit(X, y)
    assert (model.transduction_ == truth).mean() > 0.97
    assert np.isfinite(model.label_distributions_).all()


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_spark_timestamps_and_dotted_names(request, kind):
    rows = [(i, *X[i].tolist(), NAMES[Y[i]], datetime(2020, 1, 2, 3, i)) for i in range(60)]
    frame = request.getfixturevalue(kind).createDataFrame(rows, ["id", "Sepal.Length", "y", "label", "seen"])
    result = sorted(label(frame, "spreading", feature_cols="Sepal.Length,y").collect())
    assert [row[:5] for row in result] == rows
    assert [row["prediction"] for row in result] == ANSWER


def test_a_ragged_csv_at_a_url_is_bad_input(spark, tmp_path):
    Path("in.csv").write_text("x,y,label\n1,2,a\n1,2,b,extra\n")
    assert main(["label", (tmp_path / "in.csv").as_uri(), "--output", "out.csv"]) == 2
