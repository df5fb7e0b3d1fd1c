"""The whole product from Python, on each kind of table, and with the command line's answers."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import precision_score, recall_score

import sslspark
from sslspark import GateError, InputError
from sslspark.cli import make_parser
from sslspark.io.frames import library_of, to_arrow
from sslspark.options import flag_of
from tests.runs import run
from tests.support import CONNECT, SPARK, as_table, blobs

NAMES = np.array(["ant", "bee", "cat"])
X, CODES, _ = blobs(900, gap=2.5, n_features=3)
TRUTH, GIVEN, WRONG = NAMES[CODES], np.arange(900) < 150, int(((X[:150] - [3, 0, 0]) ** 2).sum(axis=1).argmin())
LABELS = np.where(np.arange(900) == WRONG, "cat", TRUTH)
TABLE = pa.table({"id": np.arange(900), **dict(zip("abc", X.T, strict=True)), "label": pa.array(LABELS, mask=~GIVEN)})
VERBS = {
    "label": [sslspark.fit],
    "predict": [sslspark.predict],
    "suggest": [sslspark.suggest_rows],
    "audit": [sslspark.audit_sample, sslspark.audit],
    "compare": [sslspark.compare],
    "embed": [sslspark.embed],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def fitted():
    with sslspark.fit(TABLE) as result:
        yield result


@pytest.fixture(params=["arrow", "pandas", "polars", SPARK, CONNECT])
def convert(request):
    """From an Arrow table to one of each kind."""
    if request.param in ("spark", "connect"):
        session = request.getfixturevalue(request.param)
        return lambda table: session.createDataFrame(table.to_pylist(), ", ".join(map(declaration, table.schema)))
    return {"arrow": pa.table, "pandas": pa.Table.to_pandas, "polars": pl.DataFrame}[request.param]


def declaration(field):
    return f"{field.name} {'string' if 'string' in str(field.type) else str(field.type).replace('int64', 'long')}"


def answered(sheet):
    sheet = to_arrow(sheet)
    return sheet.set_column(sheet.column_names.index("label"), "label", pa.array(TRUTH[sheet["id"].to_numpy()]))


def accuracy_of(table):
    rows = to_arrow(table).to_pandas().query("label_source == 'inferred'")
    return (rows["prediction"] == TRUTH[rows["id"]]).mean()


def test_every_verb_takes_and_gives_the_callers_kind_of_table(convert):
    table, new = convert(TABLE), convert(TABLE.drop(["label"]))
    with sslspark.fit(table) as result:
        labelled, findings = result.table, [result.per_class, result.suspects, result.suggest(5)]
        low, high = result.interval
    # The result is closed, and what it gave must outlive it.
    assert low < accuracy_of(labelled) < high
    sheet = sslspark.audit_sample(labelled, 300)
    audited = sslspark.audit(labelled, convert(answered(sheet).select(["id", "prediction", "label"])))
    assert audited.interval[0] < accuracy_of(labelled) < audited.interval[1]
    predicted = sslspark.predict(result.model, new)
    assert accuracy_of(predicted) > 0.88
    ranking, vectors = sslspark.compare(table, ["gaussian-mixture"], folds=2), sslspark.embed(table)
    assert to_arrow(ranking)["method"].to_pylist() == ["labels alone", "gaussian-mixture"]
    assert len(to_arrow(vectors)["features"][0]) == 3
    suggested = sslspark.suggest_rows(new, budget=6)
    assert len(to_arrow(suggested)) == 6
    tables = [labelled, *findings, sheet, audited.per_class, predicted, ranking, vectors, suggested]
    assert set(map(library_of, tables)) == {library_of(table)}


def test_the_figures_of_each_class_are_those_of_the_out_of_fold_predictions(fitted):
    held_out = fitted._assessment.held_out
    y, winners, table = held_out.y, held_out.scores.winners()[0], fitted.per_class.to_pandas()
    assert table["label"].tolist() == NAMES.tolist()
    np.testing.assert_allclose(table["precision"], precision_score(y, winners, average=None))
    np.testing.assert_allclose(table["recall"], recall_score(y, winners, average=None))
    assert fitted.accuracy == pytest.approx((y == winners).mean())


def test_a_wrong_label_is_a_suspect(fitted):
    suspects = fitted.suspects.to_pandas().set_index("id")
    assert suspects.loc[WRONG, ["label", "likely"]].tolist() == ["cat", "ant"]
    assert len(suspects) < 10


def test_another_method_is_cross_validated_when_it_is_asked_for_its_accuracy():
    result = sslspark.fit(TABLE, "spreading")
    assert result.summary["estimated_accuracy"] is None
    assert result.interval[0] < accuracy_of(result.table) < result.interval[1]
    assert result.summary["estimated_accuracy"]["value"] == result.accuracy


def test_a_result_displays_users_text_as_text():
    marked = pa.array(np.where(LABELS == "cat", "<script>", LABELS), mask=~GIVEN)
    result = sslspark.fit(TABLE.set_column(4, "label", marked))
    assert f"{result.accuracy:.1%}" in result._repr_html_()
    assert "<script>" in repr(result)
    assert "<script>" not in result._repr_html_() + result.report()._repr_html_()


def test_a_failed_gate_raises_and_publishes_nothing_but_keeps_the_result():
    truth = pa.table({"id": np.arange(900), "label": TRUTH})
    with pytest.raises(GateError, match="nothing was published") as caught:
        sslspark.fit(TABLE, audit_file=truth, min_accuracy=0.999, output="out.parquet")
    result = caught.value.result
    assert not Path("out.parquet").exists()
    assert result.summary["status"] == "gate_failed"
    [check, *_] = result.check(audit_file=truth, min_accuracy=0.8).to_pylist()
    assert (check["passed"], check["value"]) == (True, pytest.approx(accuracy_of(result.table)))


def test_writing_follows_the_rule_on_overwriting():
    with sslspark.fit(TABLE, "spreading") as result:
        result.write("out.parquet")
        with pytest.raises(InputError, match="`overwrite=True`"):
            result.write("out.parquet")
        assert pq.read_table("out.parquet").equals(result.table)
    with pytest.raises(InputError, match="closed"):
        result.write("other.parquet")
    with pytest.raises(InputError, match="closed"):
        result.suggest(5)


def test_the_command_line_gives_the_same_answers(fitted, capsys):
    pq.write_table(TABLE, "in.parquet")
    assert run("label in.parquet --output out.parquet --summary run.json --save-model model") == 0
    assert f"{fitted.accuracy:.1%}" in capsys.readouterr().out
    assert pq.read_table("out.parquet").equals(fitted.table)
    summary = json.loads(Path("run.json").read_text())
    assert summary.keys() == fitted.summary.keys()
    assert all(summary[part] == fitted.summary[part] for part in ("counts", "estimated_accuracy", "columns", "fit"))
    for command, table in {
        "predict model in.parquet": sslspark.predict(fitted.model, TABLE),
        "suggest in.parquet --budget 9": fitted.suggest(9),
        "audit out.parquet --sample 9": sslspark.audit_sample(fitted.table, 9),
        "embed in.parquet": sslspark.embed(TABLE),
    }.items():
        assert run(f"{command} --output {command.split()[0]}.parquet") == 0
        assert pq.read_table(f"{command.split()[0]}.parquet").to_pylist() == table.to_pylist(), command


@pytest.mark.parametrize("command", VERBS)
def test_every_flag_is_a_keyword_and_every_keyword_a_flag(command):
    actions = make_parser()._actions[-1].choices[command]._actions
    flags = {flag for action in actions for flag in action.option_strings} - {"-h", "--help", "--config"}
    keywords = {name for verb in VERBS[command] for name in inspect.signature(verb).parameters} - {"table", "model"}
    assert flags == {"--param" if name == "params" else flag_of(name) for name in keywords}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"min_confidence": 2}, "`min_confidence` must be a number from 0 to 1"),
        ({"label_col": "tag"}, "`label_col`"),
        ({"label_column": "label"}, "did you mean `label_col`"),
        ({"min_accuracy": 0.9}, "`audit_file`"),
        ({"checked": TABLE}, "give `report` too"),
        ({"method": sslspark.TSVM}, "a name or an sslspark estimator"),
        ({"members": ["oracle"]}, "members must be"),
    ],
)
def test_an_error_names_the_keyword(keywords, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        sslspark.fit(TABLE, **keywords)
    assert "--" not in str(caught.value)


def test_no_message_outside_the_command_line_names_a_flag():
    flags = "|".join(flag_of(name) for name in inspect.signature(sslspark.fit).parameters)
    files = [file for file in Path(sslspark.__file__).parent.rglob("*.py") if "cli" not in file.parts]
    assert [file.name for file in files if re.search(rf"({flags})\b", file.read_text())] == ["options.py"]


@pytest.mark.parametrize("name", [name for name in sslspark.__all__ if not name.endswith("Error")])
def test_a_public_name_explains_its_keywords(name):
    public = getattr(sslspark, name)
    assert public.__doc__
    if hasattr(public, "get_params") or any(public in verbs for verbs in VERBS.values()):
        keywords = inspect.signature(public).parameters.keys() - {"table", "model", "method", "params"}
        assert set(re.findall(r"^(\w+) : ", public.__doc__, re.MULTILINE)) == keywords


def test_a_frames_index_is_kept():
    frame = TABLE.to_pandas().set_index(pd.Index(np.arange(900)[::-1] * 2))
    result = sslspark.fit(frame, "spreading")
    assert result.table.index.equals(frame.index)
    assert sslspark.predict(result.model, frame).index.equals(frame.index)


def test_predictions_stay_with_their_rows_whatever_becomes_of_the_input():
    frame = TABLE.to_pandas()
    result = sslspark.fit(frame, "spreading")
    frame.sort_values("a", inplace=True)
    assert accuracy_of(result.table) > 0.85
    seeds = iter(range(9))
    shuffling = pl.LazyFrame(TABLE).map_batches(lambda rows: rows.sample(fraction=1, shuffle=True, seed=next(seeds)))
    assert accuracy_of(sslspark.label(shuffling, "spreading")) > 0.85
    assert accuracy_of(sslspark.label(TABLE.to_reader(), "spreading")) > 0.85


def test_a_fit_imports_no_slow_library_that_it_does_not_need():
    pq.write_table(TABLE, "in.parquet")
    script = "import sys, sslspark; sslspark.fit('in.parquet', output='out.parquet'); print(*sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(Path(sslspark.__file__).parents[1])}
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment).split()
    assert "sslspark.pipeline" in modules
    assert {"matplotlib", "pyspark", "torch", "openpyxl", "skops"}.isdisjoint(modules)


def test_without_an_audit_min_recall_is_the_neighbour_searchs():
    run = sslspark.fit(as_table(*blobs()[::2]), "spreading", min_recall=0.5)
    assert run.summary["parameters"]["min_recall"] == 0.5
