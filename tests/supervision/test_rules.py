"""Labels that are no classes, on every interface."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sslspark import ConstrainedKMeans, InputError, LabelSpreading, OnlineNetwork, SelfTraining, label
from sslspark.cli import main
from sslspark.persistence.model import TableModel
from sslspark.supervision import slips
from sslspark.supervision.rules import LabelRules
from tests.runs import run
from tests.support import CONNECT, SPARK, blobs

X, TRUTH, _ = blobs(90, n_classes=2, n_features=2, gap=9)
NAMES = np.array(["failed_transfer", "refund"], object)
ANSWER = NAMES[TRUTH].tolist()
N_GIVEN = 20


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(*odd):
    """The odd labels are those of the ids from 120."""
    labels = [*ANSWER[:N_GIVEN], *odd, *[None] * (90 - N_GIVEN - len(odd))]
    return pd.DataFrame({"id": range(100, 190), "x": X[:, 0], "y": X[:, 1], "label": pd.Series(labels, dtype=object)})


def predictions(table, **options):
    return label(table, "spreading", **options)["prediction"].tolist()


def clashing(counts, n_unlabeled=1000):
    return {clash.label for clash in LabelRules().clashes(counts, n_unlabeled)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    label(frame(), "spreading", save_model=(path := tmp_path_factory.mktemp("fit") / "model"))
    return TableModel.load(path)


def test_what_programs_write_for_a_gap_is_unlabeled(model):
    table = frame("#N/A", "\\N", "[]", " NaN", "#VALUE!", "<NA>")
    assert predictions(table) == ANSWER
    assert predictions(frame(), labels=table.assign(label="#N/A")) == ANSWER
    assert LabelSpreading().fit(X, table["label"]).transduction_.tolist() == ANSWER
    assert model.predict(pa.table(table))["prediction"].to_pylist() == ANSWER
    assert "#N/A" in predictions(frame("#N/A"), unlabeled="")


@pytest.mark.parametrize("odd", ["?", "Not sure", "n/a", "NA", "failed transfer", "refunds", "refund;failed_transfer"])
def test_every_reader_refuses_the_same_labels(odd, model):
    table = frame(odd)
    for read in (
        lambda: predictions(table),
        lambda: predictions(frame(), labels=table[["id", "label"]]),
        lambda: LabelSpreading().fit(X, table["label"]),
        lambda: model.predict(pa.table(table)),
    ):
        with pytest.raises(InputError, match=r" \((id 120|position 20)\)") as refusal:
            read()
        assert repr(odd) in str(refusal.value)
    assert predictions(table, unlabeled=[odd, "other"]) == ANSWER
    assert predictions(table, accept_labels=True)[20] == predictions(table, classes=[*NAMES, odd])[20] == odd
    assert model.with_columns(accept_labels=True).predict(pa.table(table))["prediction"][20].as_py() == odd
    assert model.with_columns(odd).predict(pa.table(table))["prediction"].to_pylist() == ANSWER


def test_estimators_and_predict_can_be_told_that_labels_are_meant():
    y, classes = frame("refunds")["label"], [*NAMES, "refunds"]
    for method in (LabelSpreading, SelfTraining, ConstrainedKMeans):
        assert method().fit(X, y, classes=classes).classes_.tolist() == classes
    with pytest.raises(InputError, match="'refunds'"):
        OnlineNetwork().partial_fit(X, frame()["label"]).partial_fit(X, y)
    assert OnlineNetwork().partial_fit(X, y, classes=classes).classes_.tolist() == classes
    label(frame(), "spreading", save_model="model")
    frame("refunds", "?", "tbd").to_csv("in.csv", index=False)
    assert run("predict model in.csv --output out.csv --unlabeled ? --unlabeled tbd") == 2
    assert run("predict model in.csv --output out.csv --accept-labels") == 0


def test_one_message_names_every_clash_with_its_rows():
    with pytest.raises(InputError) as refusal:
        predictions(frame("refnud", "?", "Refund", "refnud", "failed-transfer"), partitions=45)
    message = str(refusal.value)
    for part in ("'refnud' (ids 120, 123)", "'?' (id 121)", "'Refund' (id 122)", "'failed-transfer' (id 124)"):
        assert part in message
    assert all(step in message for step in ("unlabeled=['?']", "accept_labels=True", "`classes`"))


@pytest.mark.parametrize("mark", ["NA", "None", "unknown", "-999"])
def test_a_mark_on_most_rows_is_refused_beside_a_blank(mark):
    with pytest.raises(InputError, match=rf"unlabeled=\['{mark}'"):
        predictions(frame(*[mark] * 69))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        *(("billing", odd) for odd in ("biling", "billling", "bililng", "billings", "bolling", "illing", "billing,")),
        *(("card_lost", odd) for odd in ("card lost", "cardLost", "card-lost", "cards_lost", "'card_lost'")),
        *[("HUM", "HMU"), ("DESC", "DESCC"), ("spam", "spm"), ("query", "queries"), ("tax", "taxes"), ("café", "cafe")],
        *[("a", "a|b"), ("a", "a, b"), ("a", "a;c"), ("a", "['a', 'b']"), ("a", "label")],
    ],
)
def test_one_label_in_five_is_seen_to_be_a_slip(usual, odd):
    assert clashing({usual: 4, odd: 1, "b": 5}) == {odd}


@pytest.mark.parametrize(
    "names",
    [
        "class_1,class_2,class_11|A,B,AB|A+,A,A-|AA,AAA|type I,type II,type III|Grade A,Grade B|typeA,typeB",
        "Fpv.Open,Bpv.Open|adj.all,adv.all|time,timer|motion,emotion|B-PER,I-PER|+,-|C,C++,C#|NA,EU|股票,彩票",
        "none,mild|unknown,other,known|1,2,10|1-2,12|Sci/Tech,World|news/sport,news/arts,news|1/2,1,2",
    ],
)
def test_real_taxonomies_pass_however_uneven(names):
    for classes in (part.split(",") for part in names.split("|")):
        for common in classes:
            assert clashing(dict.fromkeys(classes, 1) | {common: 20}) == set()


def test_close_words_with_similar_counts_pass():
    assert clashing({"cat": 9, "car": 4, "desert": 10, "dessert": 8, "Portland, OR": 3, "Salem, OR": 1}) == set()
    assert clashing({"cat": 40, "car": 1}) == {"car"}


def test_many_classes_are_not_compared_in_pairs(monkeypatch):
    rng, compared = np.random.default_rng(0), []
    counts = {"".join(rng.choice(list("abcdefghijklmnop"), 10)): 1 + n % 9 for n in range(3000)}
    monkeypatch.setattr(slips, "_slip", lambda *pair: compared.append(pair))
    slips.slips(counts | {f"class_{n}": 1 + n % 9 for n in range(3000)})
    assert len(compared) < 10


@pytest.mark.parametrize("kind", [float, str])
def test_among_classes_measurements_are_refused_but_half_stars_are_not(kind):
    given = np.arange(90) < N_GIVEN
    measured = frame().assign(label=pd.Series(X[:, 0].astype(float).round(2).astype(kind)).where(given))
    with pytest.raises(InputError, match=r"\(id 1\d\d\) looks like a measurement"):
        predictions(measured, task="classes")
    stars = (TRUTH + 3.5).astype(kind)
    assert predictions(frame().assign(label=pd.Series(stars).where(given)), task="classes") == stars.tolist()


@pytest.mark.parametrize("content", ["name,description\nrefund,a\nfailed_transfer,b\n", "refund\nfailed_transfer\n"])
def test_a_label_outside_the_classes_is_refused(content, capsys):
    Path("classes.csv").write_text(content)
    frame().to_csv("good.csv", index=False)
    frame("loan").to_csv("bad.csv", index=False)
    assert run("label good.csv --classes classes.csv --method spreading --save-model model --output out.csv") == 0
    assert run("label good.csv --classes classes.csv --output classes.csv --overwrite") == 2
    for command in ("label bad.csv --classes classes.csv", "predict model bad.csv"):
        assert run(f"{command} --output other.csv") == 2
        assert "'loan' (id '120') is not among the classes" in capsys.readouterr().err


def test_classes_match_across_types_and_an_unused_one_is_named():
    table = frame().assign(label=np.where(np.arange(90) < N_GIVEN, TRUTH, np.nan))
    with pytest.warns(UserWarning, match="no labelled row.*'2'"):
        assert predictions(table, classes=pd.DataFrame({"name": ["0", "1", "2"]})) == TRUTH.tolist()


@pytest.mark.parametrize("columns", [["id", "x", "y", "label"], ["x", "y", "label"]])
def test_a_repeated_header_line_is_refused(columns, capsys):
    table = frame()[columns]
    table.to_csv("good.csv", index=False)
    Path("in.csv").write_text(table[:50].to_csv(index=False) + "\ufeff" + table[50:].to_csv(index=False))
    assert run("label good.csv --method spreading --save-model model --output out.csv") == 0
    for command in ("label in.csv --partitions 4", "predict model in.csv"):
        assert run(f"{command} --output other.csv") == 2
        assert "row 51 repeats the header" in capsys.readouterr().err


def test_a_class_may_have_its_columns_name():
    table = frame().rename(columns={"label": "refund"}).astype({"x": str, "y": str})
    assert predictions(table, label_col="refund") == ANSWER


@pytest.mark.parametrize("flags", ["--labels one.csv --labels two.parquet", "--config job.toml"])
def test_label_files_merge_and_the_later_wins(flags, capsys):
    frame().drop(columns="label").to_parquet("in.parquet")
    Path("one.csv").write_text("id,label\n100,a\n101,b\nid,label\n102,a\n")
    pq.write_table(pa.table({"id": [101, 102, 103], "label": [None, "B", "a"]}), "two.parquet")
    Path("job.toml").write_text('labels = ["one.csv", "two.parquet"]')
    assert run(f"label in.parquet {flags} --method spreading --output out.parquet") == 0
    result = pd.read_parquet("out.parquet").query("label_source == 'given'")
    assert dict(zip(result["id"], result["prediction"], strict=True)) == {100: "a", 101: "b", 102: "b", 103: "a"}
    assert "a later --labels replaced 1 " in capsys.readouterr().err
    for name in ("one.csv", "two.parquet"):
        assert main(["label", "in.parquet", *flags.split(), "--output", name, "--overwrite"]) == 2


def test_confirmed_rows_of_an_audit_are_labels():
    sheet = pd.DataFrame({"id": [0, 1, 2, 3, 4], "prediction": [0, 1, 1, 1, 0]})
    sheet = sheet.assign(correct=["yes", "Y", "no", "no", None], label=[None, None, 0.0, None, None])
    table = frame().drop(columns="label").assign(id=range(90))
    result = label(table, "spreading", labels=[pd.DataFrame({"id": [9], "label": [1]}), sheet])
    result = result.query("label_source == 'given'")
    assert dict(zip(result["id"], result["prediction"], strict=True)) == {0: 0, 1: 1, 2: 0, 9: 1}
    with pytest.raises(InputError, match="row 2 has 'yes' under `correct`, which its label"):
        label(table, labels=sheet.assign(correct="yes"))


@pytest.mark.parametrize("kind", [SPARK, CONNECT])
def test_spark_ml_has_the_same_rules(request, kind):
    from sslspark import spark as ml

    rows = frame("#N/A", "?", "refunds").itertuples(index=False, name=None)
    table = request.getfixturevalue(kind).createDataFrame(list(rows), "id long, x double, y double, label string")
    stage = ml.LabelSpreading(featureCols=["x", "y"])
    with pytest.raises(InputError, match=r"'\?' \(row.*'refunds' \(row"):
        stage.fit(table)
    fitted = stage.setParams(unlabeled=["?", "x"], classes=[*NAMES, "refunds"]).fit(table)
    assert fitted.classes == [*NAMES, "refunds"]
    scored = fitted.transform(table.where("id != 122"))
    assert scored.where("label_source = 'given'").count() == N_GIVEN
    scored = scored.selectExpr("label", "prediction as model_prediction")
    assert ml.LabelledEvaluator(unlabeled=["?", "x"]).evaluate(scored) == 1
