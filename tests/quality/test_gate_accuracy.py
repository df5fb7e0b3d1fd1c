"""The gate's audit file: rows that cannot test a fit, and classes that an accuracy hides."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import precision_score, recall_score

from sslspark.data.blocks import as_blocks
from sslspark.data.columns import Columns
from sslspark.diagnostics import Diagnostics
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.quality.audit import Audit
from sslspark.quality.gate import Gate
from sslspark.scores import Scores
from sslspark.validation.held_out import HeldOut
from tests.runs import label, run
from tests.sheets import CLASSES, answered, output_of, skewed
from tests.support import SPARK, as_table, blobs

X, TRUTH, Y = blobs(900, gap=2.2, per_class=10)
RUN = "in.parquet --output out.parquet"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(as_table(X, Y), "in.parquet")


@pytest.fixture
def judge(open_engine):
    def checks(output, file, kind="local", fit=None, **limits):
        tables, columns = split_table(open_engine(kind, 2), output), Columns(id_col="id")
        added = tables.map(lambda table: table.drop_columns("id"))
        source = SimpleNamespace(blocks=as_blocks(tables, np.cumsum([0, *tables.map(len).collect()]), "id"))
        labelled = SimpleNamespace(added=added, source=source, diagnostics=Diagnostics(**fit or {}))
        return Gate(**limits).against(file, None, columns).check(labelled, RunLog())

    return checks


def plain_file(rows, truth):
    return pa.table({"id": rows, "label": CLASSES[truth[rows]]})


def rerun(learned, file, least):
    pq.write_table(as_table(X, np.where(np.isin(np.arange(900), learned), TRUTH, Y)), "in.parquet")
    pq.write_table(file, "truth.parquet")
    code, record = label(f"{RUN} --audit-file truth.parquet --min-accuracy {least}")
    return code, record["gate"][0]


def test_a_sheet_whose_rows_were_learned_by_their_outcome_cannot_open_the_gate():
    assert label(RUN)[0] == run("audit out.parquet --output sheet.parquet --sample 300") == 0
    sheet = answered(pq.read_table("sheet.parquet"), TRUTH)
    ids, right = sheet["id"].to_numpy(), sheet["correct"].to_numpy() == "yes"
    for learned, file in [(ids[~right], sheet), (ids[right], answered(sheet, TRUTH, labels=False))]:
        code, check = rerun(learned, file, 0)
        assert (code, check["value"]) == (3, None) and "chosen by their outcome" in check["finding"]
    assert "300 were given" in rerun(ids, sheet, 0)[1]["finding"]
    for learned in (ids[:80], np.arange(100)):
        code, check = rerun(learned, sheet, 0.7)
        assert code == 0 and check["value"] == pytest.approx(right.mean(), abs=0.04)


@pytest.mark.parametrize(
    ("n_labels", "holds_out", "cause"), [(1500, True, "by their outcome"), (50, False, "may be the ones")]
)
def test_nor_can_a_plain_file_whose_mistakes_were_learned(n_labels, holds_out, cause, judge):
    truth, predicted, confidence = skewed(4000, 1700, 300, 300)
    numbers, file = np.arange(4000), plain_file(np.arange(3600, 4000), truth)

    def check(learned, least):
        given = (numbers < n_labels) | ((numbers >= 3600) & learned)
        held_out = HeldOut(numbers[given], truth[given], Scores.of(np.eye(2)[predicted[given]]), given[given])
        output = output_of(np.where(given, truth, predicted), confidence, given)
        return judge(output, file, fit={"held_out": held_out} if holds_out else {}, min_accuracy=least)[0]

    flattered = check(truth != predicted, 0.95)
    assert not flattered.passed and cause in flattered.finding
    assert check(numbers % 4 == 0, 0.6).passed


def test_confident_rows_cannot_open_the_gate_but_hard_cases_may_be_its_test(judge):
    truth, predicted, confidence = skewed(4000, 1800, 200, 200)
    output, ranked = output_of(predicted, confidence), np.argsort(confidence)
    (check,) = judge(output, plain_file(ranked[-200:], truth), min_accuracy=0.95)
    assert (check.passed, check.value) == (False, None) and "more confident than" in check.finding
    (check,) = judge(output, plain_file(ranked[:1000], truth), min_accuracy=0.6)
    assert (check.passed, check.value) == (True, (truth == predicted)[ranked[:1000]].mean())
    (check,) = judge(output, answered(output.take(ranked[:200]), CLASSES[truth]), min_accuracy=0)
    assert not check.passed and "less confident than" in check.finding


@pytest.mark.parametrize(
    ("counts", "rows", "fault"),
    [
        ((0, 0, 300), 400, "audited rows of 'rare' is found"),
        ((0, 30, 300), 1000, "audited rows of 'rare' is found"),
        ((20, 60, 280), 20_000, "no better than guessing"),
        ((0, 0, 300), 5, "no better than guessing"),
        ((250, 30, 50), 1000, None),
        ((250, 30, 50), 5, None),
    ],
)
def test_an_accuracy_alone_does_not_pass_a_guess(counts, rows, fault, judge):
    truth, predicted, confidence = skewed(20_000, *counts)
    given = np.arange(20_000) >= 19_000
    output = output_of(np.where(given, truth, predicted), confidence, given)
    file = plain_file(np.arange(rows), truth)
    (check,) = judge(output, file, min_accuracy=0.95)
    assert check.value > 0.95 and check.passed == (fault is None) and (fault or "") in check.finding
    assert judge(output, file, min_accuracy=0.95, min_recall={None: 0})[0].passed


@pytest.mark.parametrize("kind", ["local", SPARK])
def test_limits_on_classes_weigh_a_stratified_sheet_of_an_earlier_run(kind, judge, open_engine):
    truth, before, confidence = skewed(found=150)
    sheet = Audit.of(split_table(open_engine("local"), output_of(before, confidence))).sheet(800)
    now = np.where(np.arange(len(truth)) % 3 == 0, truth, before)
    limits = {"min_precision": {None: 0.5}, "min_recall": {None: 0.9, "rare": 0.95}}
    file = answered(sheet, CLASSES[truth], labels=False)
    accuracy, precision, recall = judge(output_of(now, confidence), file, kind, min_accuracy=0.97, **limits)
    ids, weights = sheet["id"].to_numpy(), sheet["draw_weight"].to_numpy()
    assert accuracy.value == pytest.approx(np.average((truth == now)[ids], weights=weights))
    assert precision.value == pytest.approx(precision_score(truth[ids], now[ids], sample_weight=weights))
    assert recall.value == pytest.approx(recall_score(truth[ids], now[ids], sample_weight=weights))
    assert [check.passed for check in (accuracy, precision, recall)] == [True, True, False]
    (check,) = judge(output_of(now, confidence), file.drop_columns("draw_weight"), kind, min_recall={"rare": 0})
    assert (check.passed, check.value) == (False, None) and "`draw_weight`" in check.finding


def test_limits_on_classes_as_flags_and_in_a_job_file(capsys):
    names = np.array(["a, b", "<=50K", "7"])
    pq.write_table(
        pa.table({"id": range(900), "features": list(X), "label": pa.array(names[Y], mask=Y < 0)}), "in.parquet"
    )
    pq.write_table(pa.table({"id": range(900), "label": names[TRUTH]}), "truth.parquet")
    Path("job.toml").write_text('audit-file = "truth.parquet"\nmin-recall = [0.1, "a, b=0.2", "<=50K=0.99"]\n')
    code, record = label(f"{RUN} --config job.toml --min-precision 7=0.3")
    assert [(check["name"], check["limit"], check["passed"]) for check in record["gate"]] == [
        ("precision", 0.3, True),
        ("recall", 0.99, False),
    ]
    assert code == 3 and "the recall of '<=50K'" in record["error"]
    assert label(f"{RUN} --config job.toml --min-recall <=50K=0.1")[0] == 0
    assert "'typo', which is no class" in label(f"{RUN} --config job.toml --min-recall typo=0.1")[1]["error"]
    for flags, cause in [
        ("--min-recall 0.5", "go together"),
        ("--min-recall a", "CLASS="),
        ("--min-recall 5", "0 to 1"),
    ]:
        assert run(f"label {RUN} {flags}") == 2 and cause in capsys.readouterr().err
