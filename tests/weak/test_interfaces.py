"""The same evidence through the command line, sheets, saved models, stages and Spark."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import sslspark
from sslspark.io.sheets import write_sheet
from tests.runs import reused, run, summary
from tests.support import CONNECT, SPARK
from tests.weak.tickets import NAMES, RULES, TAXONOMY, accuracy, tickets


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, truth = tickets()
    frame = table.to_pandas().assign(gpt=np.where(np.arange(600) % 3 == 0, truth, None))
    frame.to_csv("in.csv", index=False)
    Path("rules.csv").write_text("Label;Keyword;Regex\nrefund;reimburse;\n\ncrash;;freez(e|ing)\nbilling;vat;\n")
    pd.DataFrame(TAXONOMY).rename(columns=str.title).to_excel("classes.xlsx", index=False)
    return frame, truth


SOURCES = "in.csv --classes=classes.xlsx --rules=rules.csv --weak-cols=gpt"


def test_label_and_predict(files, capsys):
    frame, truth = files
    assert run(f"label {SOURCES} --explain --output=out.csv --save-model=model --summary=run.json --report=r.html") == 0
    printed, result = capsys.readouterr().out, pd.read_csv("out.csv")
    assert "gpt: covers 33.3% of the rows" in printed and "`sslspark audit`" in printed
    assert (result.prediction == truth).mean() > 0.98 and result.because[0].startswith("votes: ")
    assert [one["source"] for one in summary()["sources"]][:2] == ["keyword 'reimburse'", "regex 'freez(e|ing)'"]
    assert run("predict model in.csv --output=again.csv") == 0
    np.testing.assert_allclose(pd.read_csv("again.csv").confidence, result.confidence, atol=1e-4)
    assert (sslspark.predict("model", frame.drop(columns="gpt")).prediction == truth).mean() > 0.98


def test_other_rules_solve_again_on_the_stored_features(files):
    command = f"label {SOURCES} --output=out.csv --overwrite --stages=stages --summary=run.json"
    assert run(command) == run(command) == 0 and {"features", "solve"} <= reused(summary())
    assert summary()["sources"]
    Path("rules.csv").write_text("label,keyword\nrefund,repay\n")
    assert run(command) == 0 and "features" in reused(summary()) and "solve" not in reused(summary())


def test_an_output_must_not_replace_the_rules(files):
    assert run(f"label {SOURCES} --output=rules.csv --overwrite") == 2


def test_a_workbook_offers_the_classes_and_comes_back(files):
    _, truth = files
    assert run(f"suggest {SOURCES} --budget=12 --output=sheet.xlsx") == 0
    book = openpyxl.load_workbook("sheet.xlsx")
    ((choices,), listed) = book["rows"].data_validations.dataValidation, [cell.value for cell in book["classes"]["A"]]
    assert (str(choices.sqref), choices.formula1) == ("B2:B13", "classes!$A$2:$A$7")
    assert set(listed) == {"classes", "billing", "technical", *NAMES}
    for identity, label, *_ in book["rows"].iter_rows(min_row=2):
        label.value = truth[int(identity.value) - 1000]
    book.save("sheet.xlsx")
    assert run(f"label {SOURCES} --labels=sheet.xlsx --output=out.csv --summary=run.json") == 0
    assert summary()["counts"]["given"] == 12
    assert run("audit out.csv --sample=30 --output=audit.xlsx") == 0
    book = openpyxl.load_workbook("audit.xlsx")
    assert len(book["rows"].data_validations.dataValidation) == 2
    for cells in book["rows"].iter_rows(min_row=2):
        cells[-2].value = "yes"
    book.save("audit.xlsx")
    assert sslspark.audit("out.csv", "audit.xlsx").accuracy == 1


def test_a_workbook_keeps_text_as_text(tmp_path):
    ids = ["=1+1", "007", "'007", "'=2", "1e5", "MARCH1", "it's"]
    write_sheet(pa.table({"id": ids, "label": list("abababa"), "text": ["\x07bell"] * 7}), tmp_path / "s.xlsx", False)
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "s.xlsx")["rows"]["A"]} == {"s"}
    result = sslspark.label(pa.table({"id": ids, "x": np.arange(7.0) % 2}), labels=tmp_path / "s.xlsx")
    assert result["label_source"].to_pylist() == ["given"] * 7


def test_a_sheet_lists_the_classes_only_if_they_were_given(files):
    frame, _ = files
    listed = sslspark.suggest_rows(frame, budget=4, classes=TAXONOMY)["classes"].dropna()
    assert set(" | ".join(listed).split(" | ")) == {"billing", "technical", *NAMES}
    assert "classes" not in sslspark.suggest_rows(frame, budget=4, rules=RULES)


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_spark_gives_the_local_result(kind, files, request):
    frame, truth = files
    frame["label"] = np.where(
        frame.index < 30, truth, np.where((frame.index < 90) & (truth == "crash"), "technical", None)
    )
    keywords = {"classes": TAXONOMY, "rules": RULES, "weak_cols": "gpt", "other": "none", "explain": True}
    local = sslspark.fit(frame, **keywords)
    with sslspark.fit(request.getfixturevalue(kind).createDataFrame(frame), partitions=2, **keywords) as remote:
        result = remote.table.toPandas().sort_values("id", ignore_index=True)
        assert (result.prediction == local.table.prediction).mean() > 0.97 and result.because.notna().all()
        assert sorted(one["votes"] for one in remote.summary["sources"]) == sorted(
            one["votes"] for one in local.summary["sources"]
        )
        assert remote.explain([1100]).first().terms


def test_a_spark_ml_stage(spark, tmp_path):
    from sslspark.spark import AutoLabeler, load

    table, truth = tickets()
    frame = spark.createDataFrame(table.to_pandas())
    AutoLabeler(textCol="text", classes=TAXONOMY, rules=RULES).save(str(tmp_path / "stage"))
    AutoLabeler.load(str(tmp_path / "stage")).fit(frame).save(str(tmp_path / "model"))
    result = load(str(tmp_path / "model")).transform(frame).orderBy("id").select("prediction").toPandas()
    assert accuracy(pa.table(result), truth) > 0.97
