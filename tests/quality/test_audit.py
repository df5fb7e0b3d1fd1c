"""Abstaining, sheets, and the audit with its bounds."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

import sslspark
from sslspark import InputError
from sslspark.intervals import exact_interval
from sslspark.io.files import read_table
from sslspark.io.frames import split_table
from sslspark.io.sheets import restore, write_sheet
from sslspark.log import RunLog
from sslspark.quality.audit import Audit
from sslspark.quality.bounds import count_kept, safe_threshold
from tests.runs import run
from tests.support import SPARK, as_table, blobs

RNG = np.random.default_rng(0)
CONFIDENCE = RNG.beta(5, 1, 3000)
TRUTH = np.array(["007", "=b"])[np.arange(3000) % 2]
RIGHT = RNG.random(3000) > (1 - CONFIDENCE) ** 1.5
OUTPUT = pa.table(
    {
        "id": 2**60 + np.arange(3000),
        "text": [f"=HYPERLINK({row})" for row in range(3000)],
        "prediction": np.where(RIGHT, TRUTH, np.roll(TRUTH, 1)),
        "confidence": CONFIDENCE,
        "label_source": ["given"] * 100 + ["none"] * 100 + ["inferred"] * 2800,
    }
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(OUTPUT, "out.parquet")


def drawn_sheet(size):
    """The sheet's rows as a spreadsheet shows them, and the output's row for each."""
    assert run(f"audit out.parquet --output sheet.csv --sample {size} --overwrite") == 0
    with open("sheet.csv", newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return rows, np.array([int(row["id"].lstrip("'")) - 2**60 for row in rows])


def check(rows, options=""):
    with open("sheet.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return run(f"audit out.parquet --checked sheet.csv {options}")


def test_min_confidence_blanks_the_doubtful_rows_and_no_others(capsys):
    X, _, y = blobs(200, gap=2.5)
    table = as_table(X, y)
    everything = sslspark.label(table, "spreading")
    confidence = everything["confidence"].to_numpy()
    least = float(np.sort(confidence)[80])
    abstaining = sslspark.label(table, "spreading", min_confidence=least)
    kept = confidence >= least
    assert kept.sum() == 120
    assert abstaining.filter(kept) == everything.filter(kept)
    assert abstaining.filter(~kept)["prediction"].null_count == 80
    assert set(abstaining.filter(~kept)["label_source"].to_pylist()) == {"none"}
    assert abstaining["confidence"] == everything["confidence"]
    pq.write_table(table, "in.parquet")
    assert run("label in.parquet --output all.parquet --method spreading --min-confidence 1") == 0
    assert "9 given, 0 inferred, 191 without a label (191 below" in capsys.readouterr().out
    with pytest.raises(InputError, match="from 0 to 1"):
        sslspark.label(table, min_confidence=90)


@given(st.lists(st.text("'=+-@07.e, ;\"\nMARCH1é中", min_size=1), min_size=1, max_size=8))
def test_text_survives_a_sheet_and_is_never_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("sheet") / "sheet.csv"
    write_sheet(pa.table({"n": range(len(texts)), "text": texts}), path, False)
    assert restore(read_table(path))["text"].to_pylist() == texts
    with open(path, newline="", encoding="utf-8-sig") as file:
        for _, cell in csv.reader(file):
            assert not cell.lstrip().startswith(tuple("=+-@")) or cell[1:].isdigit()


def test_only_what_a_spreadsheet_would_rewrite_is_guarded():
    risky, safe = ["007", "1e5", "1-2", "SEPT2", "1.50", "123456789012", "true"], ["12", "-3", "a7", "2 cats", "'tis"]
    write_sheet(pa.table({"id": risky + safe}), "ids.csv", False)
    assert read_table(Path("ids.csv"))["id"].to_pylist() == [f"'{text}" for text in risky] + safe


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (10, 10), (7, 20), (950, 1000)])
def test_the_interval_is_clopper_pearsons(hits, trials):
    assert exact_interval(hits, trials, 0.9) == pytest.approx(tuple(binomtest(hits, trials).proportion_ci(0.9)))


@pytest.mark.parametrize(
    "error_rate",
    [
        lambda confidence: np.full(len(confidence), 0.103),
        lambda confidence: 0.2 * (1 - confidence) + 0.06,
        lambda confidence: np.where(confidence > 0.8, 0.14, 0.095),
    ],
    ids=["just too high everywhere", "falling", "worst where most confident"],
)
def test_the_threshold_holds_at_its_stated_rate(error_rate):
    rng, confidence = np.random.default_rng(1), np.linspace(1, 0, 20_000)
    wrong = np.diff(np.floor(np.cumsum(error_rate(confidence))), prepend=0) > 0
    kept, failures, audits = count_kept(confidence), 0, 600
    for _ in range(audits):
        sample = rng.choice(len(wrong), 600, replace=False)
        threshold = safe_threshold(confidence[sample], ~wrong[sample], kept, 0.1, 0.9)
        failures += threshold is not None and wrong[confidence >= threshold.confidence].mean() > 0.1
    assert failures <= binom.ppf(0.99, audits, 0.1)


def test_the_threshold_keeps_what_it_can_and_claims_nothing_from_too_few_rows():
    confidence = np.linspace(1, 0, 1000)
    kept = count_kept(confidence)
    # One confident mistake must not end the search, which should stop inside the bad tenth.
    right = (confidence > 0.1) & (np.arange(1000) != 3)
    assert 900 <= safe_threshold(confidence, right, kept, 0.05, 0.95).kept <= 947
    assert safe_threshold(confidence[::17][:58], np.ones(58, bool), kept, 0.05, 0.95) is None
    assert safe_threshold(confidence[::17], np.ones(59, bool), kept, 0.05, 0.95).kept == 1000


def test_an_audit_from_sample_to_bound(capsys):
    rows, numbers = drawn_sheet(1000)
    assert list(rows[0]) == ["draw", "id", "text", "prediction", "correct", "label"]
    assert len(set(numbers)) == 1000 and numbers.min() >= 200
    assert all(row["text"] == f"'=HYPERLINK({number})" for row, number in zip(rows, numbers, strict=True))
    for place, (row, number) in enumerate(zip(rows[:900], numbers, strict=False)):
        row.update({"label": TRUTH[number]} if place % 2 else {"correct": "Y" if RIGHT[number] else "no"})
    assert check(sorted(rows, key=lambda row: row["id"])) == 0
    printed, hits = capsys.readouterr().out, RIGHT[numbers[:900]].sum()
    low, high = binomtest(hits, 900).proportion_ci()
    assert f"{hits / 900:.1%} (exact 95% interval {low:.1%} to {high:.1%})" in printed
    kept = CONFIDENCE[200:] >= float(printed.split("--min-confidence ")[1].split()[0])
    assert f"{kept.sum():,} inferred rows" in printed
    assert kept.mean() > 0.4 and RIGHT[200:][kept].mean() >= 0.95


def test_skipped_rows_count_as_wrong(capsys):
    rows, _ = drawn_sheet(20)
    for row in rows[2:10]:
        row["correct"] = "yes"
    assert check(rows) == 0
    printed = capsys.readouterr()
    assert "10: 8 right, 2 wrong" in printed.out and "at least 59 checked rows" in printed.out
    assert "2 skipped" in printed.err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows.pop(1), "lacks draw 2"),
        (lambda rows: rows[0].update(correct="maybe"), "write yes or no"),
        (lambda rows: rows[0].update(correct="yes", label="other"), "contradicts"),
        (lambda rows: rows[0].update(prediction="other"), "the output that the sample came from"),
        (lambda rows: rows[0].update(id="1.15292E+18"), "not among this output's inferred rows"),
        (lambda rows: rows[0].update(id=rows[1]["id"]), "twice"),
        (lambda rows: None, "no row is checked"),
    ],
)
def test_a_spoilt_sheet_is_refused(change, cause, capsys):
    rows, _ = drawn_sheet(5)
    change(rows)
    assert check(rows) == 2
    assert cause in capsys.readouterr().err


def test_a_sample_of_confident_rows_is_refused(capsys):
    assert check([{"id": 2**60 + 200 + row, "correct": "y"} for row in np.argsort(-CONFIDENCE[200:])[:100]]) == 2
    assert "no random sample" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "either --output"),
        ("--output out.parquet --overwrite", "would replace"),
        ("--output taken.csv", "--overwrite"),
        ("--output sheet.xls", ".csv"),
        ("--output sheet.csv --sample 0", "--sample"),
        ("--output sheet.csv --show-cols nothing", "--show-cols"),
        ("--output sheet.csv --output-prefix x_", "x_label_source"),
        ("--checked taken.csv --max-error 5", "--max-error"),
    ],
)
def test_bad_settings_are_named(options, cause, capsys):
    Path("taken.csv").write_text("someone's work")
    assert run(f"audit out.parquet {options}") == 2
    assert cause in capsys.readouterr().err
    assert Path("taken.csv").read_text() == "someone's work"


@pytest.mark.parametrize("kind", ["local", SPARK])
def test_the_sample_does_not_depend_on_the_engine_and_needs_no_ids(kind, open_engine):
    table = OUTPUT.drop_columns("id")
    audit = Audit.of(split_table(open_engine(kind, 3), table))
    sheet = audit.sheet(50)
    assert sheet == Audit.of(split_table(open_engine("local", 1), table)).sheet(80)[:50]
    numbers = sheet["row"].to_numpy() - 1
    estimate = audit.estimate(sheet.drop_columns("label").append_column("label", [TRUTH[numbers]]), RunLog())
    assert np.array_equal(estimate.right, RIGHT[numbers])
    assert np.array_equal(estimate.confidence, CONFIDENCE[numbers])
