"""The commands around a fit of tags or a number."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sslspark
from sslspark import GateError, InputError
from sslspark.cli import main
from tests.support import CONNECT, SPARK
from tests.targets.support import TABLES, TRUTH, X, quality, table_of

every_task = pytest.mark.parametrize("task", TABLES)


@pytest.fixture(scope="module")
def runs():
    return {task: sslspark.fit(table, "spreading", probabilities=task == "tags") for task, table in TABLES.items()}


def typed(label):
    return (";".join(label) or "none") if isinstance(label, list) else label


def fill_in(path, task):
    with path.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        answer = typed(TRUTH[task][int(row["id"])])
        row |= {"correct": "yes"} if row.get("prediction") == answer else {"label": answer}
    with path.open("w") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    return [int(row["id"]) for row in rows]


def test_the_columns_and_the_summary_are_the_tasks_own(runs):
    tags, number = runs["tags"], runs["number"]
    assert number.table.column_names[4:] == ["prediction", "lower", "upper", "label_source"]
    assert tags.table.column_names[4:8] == ["prediction", "confidence", "label_source", "probability_east"]
    east = tags.summary["counts"]["classes"][0]
    has_east = ["east" in own for own in tags.table["prediction"].to_pylist()]
    assert has_east == (tags.table["probability_east"].to_numpy() >= east["threshold"]).tolist()
    assert (east["labelled"], east["given"]) == (sum(has_east), sum(has_east[:120]))
    assert "is a row without tags" in tags.summary["reading"] and "micro-F1" in repr(tags)
    assert tags.per_class["label"].to_pylist() == ["east", "north", "outer"]
    assert number.accuracy is None and "mae" in number.measures["measure"].to_pylist() and "mean error" in repr(number)


def test_the_confidence_of_tags_is_the_chance_that_all_are_right(runs):
    table = runs["tags"].table
    assert table["confidence"].to_numpy()[120:].mean() == pytest.approx(
        quality("tags", table["prediction"].to_pylist()), abs=0.1
    )
    strict = sslspark.label(TABLES["tags"], "spreading", min_confidence=0.8)
    assert strict["prediction"].is_null().to_pylist() == (table["confidence"].to_numpy() < 0.8).tolist()


@every_task
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_commands_work_from_end_to_end(task, suffix, tmp_path, capsys):
    corpus, output, sheet = tmp_path / "corpus.parquet", tmp_path / f"out.{suffix}", tmp_path / "sheet.csv"
    pq.write_table(TABLES[task], corpus)
    label = ["label", str(corpus), "--method=spreading", f"--output={output}", "--overwrite"]
    assert main([*label, f"--save-model={tmp_path}/model", f"--stages={tmp_path}/stages"]) == 0
    assert main(["audit", str(output), f"--output={sheet}", "--sample=150"]) == 0
    drawn = fill_in(sheet, task)
    found = sslspark.audit(output, sheet)
    table = sslspark.predict(tmp_path / "model", corpus)
    assert len(table) == 600 and min(drawn) >= 120 and 0.6 < found.accuracy < 1
    met, missed = {"tags": ("--min-f1=0.7", "--min-f1=0.999"), "number": ("--max-mae=0.5", "--max-mae=0.001")}[task]
    gated = [*label, f"--audit-file={sheet}", "--max-changed=0", "--max-share-shift=0", f"--stages={tmp_path}/stages"]
    assert main([*gated, met, f"--summary={tmp_path}/run.json"]) == 0
    summary = json.loads((tmp_path / "run.json").read_text())
    assert summary["stages"]["solve"] == "reused" and summary["task"] == task
    assert summary["gate"][0]["value"] == pytest.approx(found.measures["value"][0].as_py())
    assert main([*gated, missed]) == 3
    assert main([*label, f"--labels={sheet}"]) == 0
    assert "270 given" in capsys.readouterr().out


@every_task
def test_an_audit_measures_the_drawn_rows_and_refuses_others(runs, task):
    table = runs[task].table
    sheet = sslspark.audit_sample(table, 480)
    answers = [typed(TRUTH[task][row]) for row in sheet["id"].to_pylist()]
    sheet = sheet.drop_columns("label").append_column("label", [answers])
    measures = sslspark.audit(table, sheet).measures.to_pandas().set_index("measure")["value"]
    assert measures["accuracy" if task == "tags" else "r2"] == pytest.approx(
        quality(task, table["prediction"].to_pylist())
    )
    with pytest.raises(InputError, match="no random sample"):
        sslspark.audit(table, sheet.drop_columns("draw")[100:])
    assert "an audit of 480" in sslspark.fit(TABLES[task], "spreading").report(checked=sheet).html


@every_task
def test_the_gate_sees_a_change_of_labels(runs, task):
    previous = runs[task].table.select(["id", "prediction"])
    shuffled = previous.set_column(1, "prediction", previous["prediction"][::-1])
    assert runs[task].check(previous=shuffled, max_share_shift=0)["passed"].to_pylist() == [True]
    with pytest.raises(GateError, match="changed since"):
        runs[task].check(previous=shuffled, max_changed=0.5)
    with pytest.raises(GateError, match="the share of"):
        runs[task].check(previous=previous.take(np.flatnonzero(X[:, 0] > 0.2)), max_share_shift=0.2)


def test_the_gate_judges_each_tag(runs):
    truth = pa.table({"id": range(600), "label": TRUTH["tags"]})
    assert (
        runs["tags"].check(audit_file=truth, min_recall={"east": 0.8}, min_accuracy=0.5)["passed"].to_pylist()
        == [True] * 2
    )
    with pytest.raises(GateError, match="precision of 'outer'"):
        runs["tags"].check(audit_file=truth, min_precision=0.999)


@pytest.mark.parametrize(
    ("task", "keywords", "cause"),
    [
        ("number", {"audit_file": TABLES["number"], "min_accuracy": 0.5}, "takes `max_mae`, `min_coverage`"),
        ("number", {"min_confidence": 0.5}, "has an interval"),
        ("number", {"classes": ["a", "b"], "task": "number"}, "not for `task='number'`"),
        ("tags", {"coverage": 0.8}, "of a number's intervals"),
        ("tags", {"explain": True}, "are for classes"),
        ("tags", {"other": "rest"}, "gets an empty list"),
        ("tags", {"classes": ["east", "north"]}, "'outer'.*not among the classes"),
    ],
)
def test_what_does_not_suit_the_task_is_refused(task, keywords, cause):
    with pytest.raises(InputError, match=cause):
        sslspark.fit(TABLES[task], **keywords)


@every_task
def test_a_sheet_of_suggestions_comes_back_as_labels(task, tmp_path):
    corpus, sheet = TABLES[task].drop_columns("label"), tmp_path / "sheet.csv"
    sslspark.suggest_rows(corpus, task=task, budget=30, output=sheet)
    first = fill_in(sheet, task)
    sslspark.suggest_rows(
        corpus, "spreading", task=task, labels=sheet, budget=30, output=(sheet := tmp_path / "next.csv")
    )
    both = fill_in(sheet, task)
    assert set(first) < set(both)
    found = sslspark.label(corpus, "spreading", task=task, labels=sheet)["prediction"].take(both).to_pylist()
    assert len(both) == 60 and found == [TRUTH[task][row] for row in both]


def test_a_wrong_number_is_a_suspect_in_the_result_and_the_report():
    labels = [40.0 if row == 7 else label for row, label in enumerate(TRUTH["number"])]
    run = sslspark.fit(table_of(X, labels), "harmonic")
    assert run.suspects["id"][0].as_py() == 7
    assert "looks like" in run.report().html and "looks like" in str(run.suggest(5)["note"])


def test_a_tag_stays_text_in_the_report():
    table = table_of(X, [[f"<b>{tag}" for tag in tags] for tags in TRUTH["tags"]])
    page = sslspark.fit(table, "anchor-graph").report().html
    assert "&lt;b&gt;east" in page and "<b>east" not in page and "Calibration" in page


@every_task
def test_methods_are_compared_by_the_tasks_measures(task):
    with pytest.warns(UserWarning, match="tsvm was not run"):
        table = sslspark.compare(TABLES[task], ["harmonic", "anchor-graph", "tsvm"], folds=3).to_pandas()
    measure = table["micro_f1" if task == "tags" else "mae"]
    assert table["method"].tolist() == ["harmonic", "anchor-graph"]
    assert ((table["low"] < measure) & (measure < table["high"])).all()


def test_a_copy_of_the_number_is_no_feature():
    with pytest.warns(UserWarning, match="'price' is left out, as it is a copy"):
        sslspark.fit(TABLES["number"].append_column("price", [TRUTH["number"]]), "anchor-graph")


def test_a_model_keeps_a_tag_that_it_has_never_seen(runs):
    table = pa.table({"x": [0.9, 0.9], "y": [0.0, 0.0], "label": [["west", "east"], None]})
    assert sslspark.predict(runs["tags"].model, table)["prediction"].to_pylist()[0] == ["east", "west"]


@pytest.mark.parametrize("source", ["rules", "classes", "weak_cols"])
@pytest.mark.parametrize("n_given", [0, 30])
def test_tags_are_learned_from_fallible_evidence(source, n_given):
    rng, topics = np.random.default_rng(0), ["sport", "money", "travel"]
    truth = [[topic for topic in topics if rng.random() < 0.3] for _ in range(900)]

    def text(tags):
        words = [
            tag * (rng.random() < 0.6) + "".join(f" {tag[::-1]}{n}" for n in rng.integers(8, size=4)) for tag in tags
        ]
        return " ".join([*words, *(f"word{n}" for n in rng.integers(60, size=6))])

    table = pa.table({"text": list(map(text, truth)), "label": [*truth[:n_given], *[None] * (900 - n_given)]})
    keywords = {"rules": {topic: topic for topic in topics}, "classes": topics, "weak_cols": "guess"}
    if source == "weak_cols":
        table = table.append_column("guess", [[";".join(t for t in tags if rng.random() < 0.6) for tags in truth]])
    run = sslspark.fit(table, task="tags", **{source: keywords[source]})
    for found in (run.table, sslspark.predict(run.model, table)):
        pairs = zip(found["prediction"].to_pylist(), truth, strict=True)
        assert np.mean([set(own) == set(tags) for own, tags in pairs]) > 0.85  # the evidence alone gets 0.68


@every_task
@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_a_spark_ml_stage_fits_transforms_and_is_scored(request, kind, task):
    from sslspark import spark

    frame = request.getfixturevalue(kind).createDataFrame(TABLES[task].to_pandas().replace({np.nan: None}))
    result = spark.AutoLabeler(featureCols=["x", "y"], task=task).fit(frame).transform(frame)
    rows = sorted(result.collect())
    assert quality(task, [row.prediction for row in rows]) > 0.7
    assert rows[-1].lower < rows[-1].upper if task == "number" else len(rows[-1].probability) == 3
    evaluator = spark.LabelledEvaluator(metricName="microF1" if task == "tags" else "rmse")
    assert evaluator.evaluate(result) == pytest.approx(float(evaluator.isLargerBetter()), abs=0.1)


def test_a_model_labels_a_column_of_empty_lists_and_questions_slips(runs):
    rows = {"x": [0.9, 0.9], "y": [0.0, 0.0]}
    assert (
        sslspark.predict(runs["tags"].model, pa.table({**rows, "label": [[], []]}))["label_source"].to_pylist()
        == ["inferred"] * 2
    )
    with pytest.raises(InputError, match=r"'East'.*slip away"):
        sslspark.predict(runs["tags"].model, pa.table({**rows, "label": [["East"], None]}))


def test_an_audit_forgives_letter_case_and_commas(runs):
    sheet = sslspark.audit_sample(runs["tags"].table, 60)
    answers = [
        cell.upper().replace(";", ", " if row % 2 else ";") for row, cell in enumerate(sheet["prediction"].to_pylist())
    ]
    assert (
        sslspark.audit(runs["tags"].table, sheet.drop_columns("label").append_column("label", [answers])).accuracy == 1
    )
