"""The quality gate, against figures that are known by construction."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq
import pytest

from sslspark.cli import main
from tests.runs import contents, label
from tests.support import SPARK, as_table, blobs

X, TRUTH, Y = blobs(200, n_classes=2, gap=12, per_class=5)
FREE, GIVEN = np.flatnonzero(Y < 0), np.flatnonzero(Y >= 0)
RUN = "in.parquet --output out.parquet"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(as_table(X, Y), "in.parquet")


def drifted(n_moved):
    """In another order, and with some rows of class 0 moved among class 1."""
    moved = X.copy()
    moved[FREE[TRUTH[FREE] == 0][:n_moved]] += 12 * np.array([-1, 1, 0, 0, 0])
    return as_table(moved, Y).take(np.random.default_rng(0).permutation(len(Y)))


def values(record):
    return {check["name"]: check["value"] for check in record["gate"]}


@pytest.mark.parametrize("engine", ["local", SPARK])
@pytest.mark.long
def test_a_failed_gate_publishes_nothing(engine, request):
    if engine == "spark":
        request.getfixturevalue("spark")
    csv.write_csv(pa.table({"id": np.arange(200), "label": TRUTH}), "truth.csv")
    Path("job.toml").write_text(
        'input = "in.parquet"\noutput = "out.parquet"\nsave-model = "model"\naudit-file = "truth.csv"\n'
        "min-accuracy = 0.9\nmax-share-shift = 0.1\nmax-changed = 0.1\npartitions = 3\n"
    )
    code, record = label("--config job.toml --engine local")
    assert (code, [check["passed"] for check in record["gate"]]) == (0, [True, None, None])
    assert "no previous run" in record["warnings"][0]

    before = contents("out.parquet", "model")
    pq.write_table(drifted(30), "in.parquet")
    code, record = label(f"--config job.toml --engine {engine}" + " --report page.html" * (engine == "local"))
    assert (code, record["status"], record["published"]) == (3, "gate_failed", [])
    assert values(record) == {"accuracy": 160 / 190, "share_shift": 0.15, "changed": 0.15}
    assert contents("out.parquet", "model", "page.html") == before


@pytest.mark.parametrize("flag", ["--max-changed", "--max-share-shift"])
def test_each_limit_decides_alone_and_may_be_reached(flag):
    label(RUN)
    pq.write_table(drifted(20), "in.parquet")
    assert [label(f"{RUN} {flag} {limit}")[0] for limit in (0.09, 0.1, 0)] == [3, 0, 0]


def test_given_labels_do_not_count_toward_the_accuracy():
    rows = np.concatenate([GIVEN, FREE[:4]])
    truth = np.concatenate([TRUTH[GIVEN], TRUTH[FREE[:1]], 1 - TRUTH[FREE[1:4]], [0]])
    csv.write_csv(pa.table({"id": [*rows, 999], "label": truth}), "truth.csv")
    code, record = label(f"{RUN} --audit-file truth.csv --min-accuracy 0.5")
    assert (code, values(record)) == (3, {"accuracy": 0.25})
    assert record["gate"][0]["counts"].items() >= {"given": 10, "not_in_input": 1}.items()
    code, record = label(f"{RUN} --audit-file truth.csv --labels truth.csv --min-accuracy 0")
    assert code == 3
    assert "14 were given" in record["error"]


def test_abstaining_is_no_mistake_but_having_no_evidence_is():
    Path("edges.csv").write_text("src,dst\na,b\nb,c\nc,d\nd,e\n")
    Path("in.csv").write_text("id,label\na,x\nb,\nc,\nd,\ne,y\nf,\n")
    Path("truth.csv").write_text("id,label\nb,X\nc,x\nf,x\n")
    flags = "in.csv --output out.csv --edges edges.csv --method harmonic --min-confidence 0.6"
    _, record = label(f"{flags} --audit-file truth.csv --min-accuracy 0.5")
    assert record["gate"][0]["counts"].items() >= {"right": 1, "withheld": 1, "wrong": 1}.items()


def test_a_checked_audit_sheet_of_an_earlier_run_serves_as_the_truth():
    pq.write_table(as_table(X, Y).drop_columns("id"), "in.parquet")
    label(RUN)
    assert main(["audit", "out.parquet", "--output=sheet.parquet", "--sample=10"]) == 0
    sheet = pq.read_table("sheet.parquet").drop_columns("correct")
    answers = ["yes", None, "no", "yes", "yes", "yes", "yes", "yes", None, None]
    csv.write_csv(sheet.append_column("correct", [answers]), "sheet.csv")
    assert values(label(f"{RUN} --audit-file sheet.csv --min-accuracy 0.7")[1]) == {"accuracy": 6 / 8}


def test_the_previous_run_may_have_other_types_rows_and_classes():
    earlier = np.where(np.arange(250) < 110, "gone", [f"{row % 2}.0" for row in range(250)])
    csv.write_csv(pa.table({"id": np.arange(250), "new_prediction": earlier})[100:], "old.csv")
    _, record = label(f"{RUN} --previous old.csv --output-prefix new_ --max-changed 1 --max-share-shift 1")
    assert values(record) == {"changed": 10 / 100, "share_shift": pytest.approx(10 / 150)}


def test_a_previous_run_with_no_id_in_common_fails_the_gate():
    Path("old.csv").write_text("id,prediction\nrow-1,0\n")
    assert label(f"{RUN} --previous old.csv --max-changed 1")[0] == 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--min-accuracy 0.9", "go together"),
        ("--audit-file in.parquet", "go together"),
        ("--previous in.parquet", "or a limit"),
        ("--previous typo.parquet --max-changed 0.1", "typo.parquet"),
        ("--previous in.parquet --max-changed 0.1", "no column 'prediction'"),
        ("--audit-file bare.csv --min-accuracy 0.9", "no column 'id'"),
        ("--audit-file blank.csv --min-accuracy 0.9", "no true label"),
        ("--max-changed 5", "from 0 to 1"),
        ("--max-changed nan", "from 0 to 1"),
    ],
)
def test_a_gate_that_cannot_work_is_refused_before_the_fit(flags, cause, capsys, monkeypatch):
    monkeypatch.setattr("sslspark.api.labelling.label_tables", None)
    Path("bare.csv").write_text("a,label\n1,0\n")
    Path("blank.csv").write_text("id,label\n1,\n")
    assert main(["label", *RUN.split(), *flags.split()]) == 2
    assert cause in capsys.readouterr().err
