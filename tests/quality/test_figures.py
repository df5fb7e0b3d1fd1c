"""What each interface shows of made-up held-out labels, and of a run's other facts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

from sslspark import LabelSpreading
from sslspark.diagnostics import Diagnostics
from sslspark.quality.bounds import count_kept
from sslspark.quality.coverage import coverage_points
from sslspark.quality.estimate import Estimate
from sslspark.quality.suspects import find_suspects
from sslspark.scores import Scores
from sslspark.validation.held_out import HeldOut
from sslspark.validation.representativeness import Comparison
from tests.quality.test_report import Page
from tests.runs import label, run
from tests.support import as_table, blobs

X, _, Y = blobs(400, n_classes=2, per_class=10)
REASON = "the labelled rows are unlike the others"
RUN = "in.parquet --output out.parquet"


class Wide(HeldOut):
    def interval(self, probability=0.95):
        return 0.123, 0.999


def held_out(y, second, representative=None, reason=None):
    """`second` is each row's probability of class 1."""
    scores = Scores.of(np.column_stack([1 - second, second]))
    return Wide(
        np.arange(len(y)), y, scores, np.ones(len(y), bool) if representative is None else representative, reason
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sslspark.quality.report.findings._map", lambda *_: None)  # slow, and beside the point
    pq.write_table(as_table(X, Y), "in.parquet")


@pytest.fixture
def shown(monkeypatch, capsys):
    """The JSON summary, the closing summary and the report of a run that has these facts."""

    def show(flags="", **facts):
        learn = LabelSpreading._learn

        def learn_and_note(self, corpus):
            return learn(self, corpus)._replace(diagnostics=Diagnostics(**facts))

        monkeypatch.setattr(LabelSpreading, "_learn", learn_and_note)
        code, record = label(f"{RUN} --report report.html {flags}")
        assert code == 0
        return record, " ".join(capsys.readouterr().out.split()), Page(Path("report.html").read_text("utf-8"))

    return show


def test_a_missed_class_leads_instead_of_the_accuracy(shown):
    y, predicted = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [1, 9, 2, 388], 0).T
    record, printed, page = shown(held_out=held_out(y, 0.1 + 0.8 * predicted))
    precision, recall, *_ = precision_recall_fscore_support(y, predicted)
    estimate = record["estimated_accuracy"]
    assert [one["precision"] for one in estimate["classes"]] == pytest.approx(precision)
    assert [one["recall"] for one in estimate["classes"]] == pytest.approx(recall)
    assert estimate["classes"][1]["recall_interval"] == pytest.approx(binomtest(1, 10).proportion_ci())
    assert (estimate["commonest"], record["no_estimate"]) == ({"label": 0, "accuracy": 0.975}, None)
    assert "always guessing 0 gets 97.5%, so the accuracy shows no skill" in printed
    assert "33% (1% to 91%) 10% (0% to 45%)" in printed
    top = " ".join(page.text().split())
    assert top.index("Rows of 1 that are found 10%") < top.index("Not shown to beat guessing") < top.index("97.2%")
    assert "33% (1% to 91%) 10% (0% to 45%) 10" in page.text("Precision and recall")


def test_only_representative_rows_count_and_the_interval_is_their_own(shown):
    y, representative = np.arange(100) % 2, np.arange(100) < 40
    right = (np.arange(100) < 30) | (np.arange(100) >= 98)
    own = held_out(y, np.where(right == y, 0.9, 0.1), representative, REASON)
    baseline = held_out(y, np.where((np.arange(100) >= 20) == y, 0.9, 0.1))
    record, printed, page = shown("--min-confidence 0.6", held_out=own, baseline_held_out=baseline)
    estimate = record["estimated_accuracy"]
    assert (estimate["value"], estimate["rows"], estimate["interval"]) == (0.75, 40, [0.123, 0.999])
    assert [one["rows"] for one in estimate["classes"]] == [20, 20]
    assert (
        "75.0% (95% interval 12.3% to 99.9%), from 40" in printed
        and f"60 more do not count, because {REASON}" in printed
    )
    assert "kept 75.0% (12.3% to 99.9%), on the 40" in printed and "gain +25.0 points" in printed
    assert "75.0% 95% interval 12.3% to 99.9%" in page.text()
    assert "75.0% of 40" in page.text("Accuracy against coverage")


def test_unrepresentative_labels_give_no_figure_but_still_their_suspects(shown):
    y = np.arange(100) % 2
    own = held_out(y, np.where((np.arange(100) != 7) == y, 0.99, 0.01), np.zeros(100, bool), REASON)
    record, printed, page = shown("--min-confidence 0.6", held_out=own, baseline_held_out=own)
    assert record["estimated_accuracy"] is None
    for text in (record["no_estimate"], printed, page.text().partition("sslspark ·")[2]):
        assert REASON in text and "`sslspark audit`" in text and "%" not in text
    assert "gain" not in printed and "Precision and recall" not in page.sections
    assert "%" not in page.text("Accuracy against coverage") and "7" in page.sections["Given labels that look wrong"]


def test_the_other_causes_of_having_no_estimate():
    assert "--report" in label(RUN)[1]["no_estimate"]
    pq.write_table(as_table(*blobs(60, per_class=1)[::2]), "in.parquet")
    for flags in ("--method auto", "--report report.html"):
        assert label(f"{RUN} {flags}")[1]["no_estimate"].startswith("too few labels")


@pytest.mark.parametrize("fair", [0, 8])
def test_compare_ranks_unrepresentative_labels_without_an_interval(fair, monkeypatch, capsys):
    judged = Comparison.judged
    monkeypatch.setattr(
        Comparison, "judged", lambda *args: replace(judged(*args), representative=np.arange(20) < fair, reason=REASON)
    )
    assert run("compare in.parquet --methods spreading") == 0
    printed = capsys.readouterr().out
    assert REASON in printed and "100.0%" in printed and "best: " in printed
    assert ("not the corpus's accuracy" in printed, "% to " in printed) == (not fair, bool(fair))
    assert ("from 8 of them" in printed) == bool(fair)


def test_coverage_counts_the_inferred_rows_and_accuracy_the_tested_ones():
    inferred, tested = np.linspace(0.5, 1, 1001), np.array([0.4, 0.6, 0.8, 0.9])
    estimate = Estimate(tested, np.array([1, 1, 0, 0]), np.zeros(4, int), "ab", np.ones(4))
    points = coverage_points(estimate, count_kept(inferred), np.array([0.1, 0.5, 1]))
    expected = [[0, 1, 4, 0.5], [0.75, 0.5, 2, 1], [0.95, 0.1, 0, np.nan]]
    np.testing.assert_allclose(np.array(points)[:, :4], expected, atol=2e-3)


def test_the_columns_and_the_guarded_cells(shown, monkeypatch):
    roles = {f"c{number}": "number" for number in range(40)}
    columns = {"used": list(roles), "roles": roles, "left_out": {"<row>": "it counts the rows"}}
    monkeypatch.setattr("sslspark.table_corpus.account", lambda *_: columns)
    monkeypatch.setattr("sslspark.api.workspace.Workspace.write", lambda *_: 3)
    record, printed, page = shown()
    assert (record["columns"], record["guarded_cells"]) == (columns, 3) and "guarded_cells" not in record["fit"]
    assert "c14 (number) and 25 more left out <row> (it counts the rows)" in printed and "3 cell(s)" in printed
    assert {"c39", "<row>", "it counts the rows"} <= set(page.sections["Columns"])


def rare_labels(gap, flipped, shift=0.0):
    """The exact probabilities of the given labels, for two Gaussians of which one has 2% of the rows."""
    rng, truth = np.random.default_rng(0), (np.arange(2000) < 40).astype(int)
    second = expit(gap * (rng.normal(size=2000) + gap * truth - gap / 2) + np.log(40 / 1960))
    second = second + (1 - second) * flipped / 1960 + rng.uniform(0, 1e-6, 2000) * (1 - second)
    second = second / (second + (1 - second) * np.exp(-shift))
    return held_out((np.arange(2000) < 40 + flipped).astype(int), second)


@pytest.mark.parametrize("shift", [0, -3])
@pytest.mark.parametrize("gap", [0, 1, 2])
def test_a_label_is_no_suspect_for_being_rare(gap, shift):
    assert (find_suspects(rare_labels(gap, 0, shift)).given == 1).sum() <= 6


@pytest.mark.parametrize("flipped", [4, 15, 150])
def test_wrong_labels_of_a_rare_class_are_suspects(flipped):
    numbers = find_suspects(rare_labels(8, flipped)).numbers
    assert len(numbers) >= flipped / 2 and numbers.min() >= 40
