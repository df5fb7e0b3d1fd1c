"""An audit's sample: stratified, independent of earlier fits, and refused if it was selected."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import binom, binomtest
from sklearn.metrics import accuracy_score, precision_score, recall_score

import sslspark
from sslspark import InputError
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.quality.audit import Audit
from sslspark.quality.bounds import count_kept, safe_threshold
from sslspark.quality.estimate import Estimate
from sslspark.quality.strata import draw_weights, sample_weights
from tests.runs import run
from tests.sheets import CLASSES, answered, output_of, skewed
from tests.support import SPARK, as_table, blobs

RNG = np.random.default_rng(0)
CONFIDENCE = RNG.beta(5, 1, 4000)
TRUTH = RNG.integers(3, size=4000)
RIGHT = RNG.random(4000) < CONFIDENCE
PREDICTED = np.where(RIGHT, TRUTH, (TRUTH + 1) % 3)
OUTPUT = output_of(PREDICTED, CONFIDENCE)
RANKED = np.argsort(CONFIDENCE)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def audit_of(open_engine):
    return lambda table, kind="local": Audit.of(split_table(open_engine(kind, 2), table))


def estimate_of(audit, sheet, truth, labels=True):
    return audit.estimate(answered(sheet, CLASSES[truth], labels), RunLog())


def test_learning_from_one_audit_does_not_flatter_the_next(audit_of):
    first = audit_of(OUTPUT).sheet(400)["id"].to_numpy()
    corrected = np.isin(np.arange(4000), first) & ~RIGHT
    audit = audit_of(output_of(np.where(corrected, TRUTH, PREDICTED), CONFIDENCE, given=corrected))
    second = audit.sheet(400)
    assert np.isin(second["id"], first).mean() < 0.15
    low, high = estimate_of(audit, second, TRUTH).interval(0.99)
    assert low < RIGHT[~corrected].mean() < high < 0.92
    with pytest.raises(InputError, match=f"has learned from {corrected.sum()} of the 400 checked rows"):
        estimate_of(audit, OUTPUT.take(first), TRUTH)


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize(
    ("rows", "sign"),
    [
        (RANKED[:200], "least confident 5%"),
        (RANKED[:10], "least confident"),
        (RANKED[-200:], "most confident 5%"),
        (RANKED[1900:2100], "confident"),
        (RANKED[1000:3000:10], "confident"),
        (np.append(RANKED[:100], RANKED[-100:]), "confident"),
        (np.append(RANKED[:50], RANKED[50::26]), "least confident"),
        (np.flatnonzero(PREDICTED == 1)[::6], "predicted to be 'rare'"),
        (np.flatnonzero(~RIGHT)[::20], "every one is a mistake"),
        (np.arange(200), "first 5%"),
    ],
)
def test_selected_rows_are_refused(rows, sign, numbered, audit_of):
    sheet = OUTPUT.take(rows)
    sheet = sheet.append_column("draw", [np.arange(len(rows)) + 1]) if numbered else sheet
    with pytest.raises(InputError, match=f"no random sample.*{sign}"):
        estimate_of(audit_of(OUTPUT), sheet, TRUTH)


def test_a_sheet_without_its_wrong_rows_or_their_answers_is_refused(audit_of):
    audit = audit_of(OUTPUT)
    sheet = audit.sheet(100)
    with pytest.raises(InputError, match="part of its draw, without draw"):
        estimate_of(audit, sheet.filter(RIGHT[sheet["id"]]).drop_columns("draw"), TRUTH)
    with pytest.raises(InputError, match="check every row from the top"):
        audit.estimate(answered(sheet, CLASSES[TRUTH]).drop_columns("correct"), RunLog())
    assert estimate_of(audit, sheet, (PREDICTED + 1) % 3).accuracy == 0


@pytest.mark.parametrize("digits", [0, 1, 8])
def test_random_rows_of_ones_own_are_taken_as_they_are(digits, audit_of):
    truth, predicted, confidence = skewed()
    output, rng = output_of(predicted, confidence.round(digits)), np.random.default_rng(digits)
    audit = audit_of(output)
    for size in [1, 3, 10, 30, 100, 300, 1000, 5000]:
        rows = rng.choice(len(truth), size, replace=False)
        estimate, hits = estimate_of(audit, output.take(rows), truth), (truth == predicted)[rows].sum()
        assert estimate.interval() == pytest.approx(tuple(binomtest(hits, size).proportion_ci()))


def test_the_report_refuses_selected_rows_and_takes_an_audit_of_the_kept_ones():
    X, truth, y = blobs(300, gap=2.5)
    output = sslspark.label(table := as_table(X, y), "spreading")
    doubtful = answered(output.sort_by("confidence")[:60], truth)
    with pytest.raises(InputError, match="no random sample"):
        sslspark.label(table, "spreading", report=True, checked=doubtful)
    least = float(np.median(output["confidence"]))
    pq.write_table(sslspark.label(table, "spreading", min_confidence=least), "out.parquet")
    assert run("audit out.parquet --output sheet.parquet --sample 60") == 0
    checked = answered(pq.read_table("sheet.parquet"), truth)
    _, report = sslspark.label(table, "spreading", min_confidence=least, report=True, checked=checked)
    assert "60 random rows among the 141 inferred" in report.html and "threshold are included" not in report.html


@pytest.mark.parametrize("kind", ["local", SPARK])
def test_a_rare_class_is_drawn_more_often_and_weighted_back(kind, audit_of):
    truth, predicted, confidence = skewed()
    audit = audit_of(output_of(predicted, confidence), kind)
    sheet = audit.sheet(400, seed=3)
    assert sheet == audit_of(output_of(predicted, confidence)).sheet(500, seed=3)[:400]
    assert sheet["prediction"].to_pylist().count("rare") > 40
    estimate = estimate_of(audit, sheet, truth, labels=False)
    ids = sheet["id"].to_numpy()
    pairs, weights = (truth[ids], predicted[ids]), {"sample_weight": sheet["draw_weight"].to_numpy()}
    rare = estimate.per_class()[1]
    assert estimate.accuracy == pytest.approx(accuracy_score(*pairs, **weights))
    assert rare.recall.value == pytest.approx(recall_score(*pairs, **weights))
    assert rare.precision[:] == pytest.approx(
        (precision_score(*pairs), *binomtest(rare.found, rare.predicted).proportion_ci())
    )
    bare = answered(sheet.drop_columns("draw_weight"), CLASSES[truth])
    assert audit.estimate(bare, RunLog(), seed=3).accuracy == estimate.accuracy
    with pytest.raises(InputError, match="keep its columns"):
        audit.estimate(bare, RunLog())


def test_a_sample_of_every_row_gives_the_true_figures(audit_of):
    truth, predicted, confidence = skewed(2000, 6, 4, 24)
    audit = audit_of(output_of(predicted, confidence))
    estimate = estimate_of(audit, audit.sheet(2000), truth)
    assert (estimate.accuracy, estimate.per_class()[1].recall.value) == pytest.approx((0.986, 0.2), abs=2e-3)


def drawn(rng, predicted, size):
    """Rows and their weights, as an audit that is checked this far has them."""
    weights = draw_weights(np.bincount(predicted))[predicted]
    rows = np.argpartition(rng.random(len(predicted)) * weights, size)[:size]
    return rows, sample_weights(weights[rows])


@pytest.mark.parametrize("size", [30, 400, 1500])
@pytest.mark.parametrize("counts", [(15, 10, 100), (200, 300, 5), (50, 0, 1500)])
def test_the_weighted_intervals_hold_however_far_a_sheet_is_checked(counts, size):
    truth, predicted, confidence = skewed(6000, *counts)
    true = [score(truth, predicted) for score in (accuracy_score, precision_score, recall_score)]
    rng, audits, misses, accuracies = np.random.default_rng(0), 200, np.zeros(3), []
    for _ in range(audits):
        rows, weights = drawn(rng, predicted, size)
        estimate = Estimate(confidence[rows], predicted[rows], truth[rows], CLASSES[:2], weights, stratified=True)
        rare = estimate.per_class()[1]
        low, high = np.transpose([estimate.interval(), rare.precision[1:], rare.recall[1:]])
        misses += (true < low) | (true > high)
        accuracies.append(estimate.accuracy)
    assert misses.max() <= binom.ppf(0.99, audits, 0.05)
    assert np.mean(accuracies) == pytest.approx(true[0], abs=4 * np.std(accuracies) / audits**0.5)


@pytest.mark.parametrize(("common", "rare"), [(0.103, 0.103), (0.108, 0), (0.07, 0.75)])
def test_the_threshold_holds_in_a_stratified_sample(common, rare):
    predicted, confidence = (np.arange(10_000) % 20 == 0).astype(int), np.linspace(1, 0, 10_000)
    wrong = np.zeros(10_000, bool)
    for code, rate in enumerate((common, rare)):
        wrong[predicted == code] = np.diff(np.ceil(rate * np.arange((predicted == code).sum() + 1))) > 0
    rng, kept, failures, found, audits = np.random.default_rng(0), count_kept(confidence), 0, 0, 400
    for _ in range(audits):
        rows, weights = drawn(rng, predicted, 600)
        threshold = safe_threshold(confidence[rows], ~wrong[rows], kept, 0.1, 0.9, weights)
        failures += threshold is not None and wrong[confidence >= threshold.confidence].mean() > 0.1
        found += safe_threshold(confidence[rows], ~wrong[rows], kept, 0.16, 0.9, weights) is not None
    assert failures <= binom.ppf(0.99, audits, 0.1) and found > 0.9 * audits


def test_recall_has_only_limits_while_wrong_rows_lack_their_label(audit_of):
    audit = audit_of(OUTPUT)
    sheet = audit.sheet(300)
    full, partial = (estimate_of(audit, sheet, TRUTH, labels).per_class() for labels in (True, False))
    for known, unknown in zip(full, partial, strict=True):
        assert known.precision == unknown.precision and np.isnan(unknown.recall.value)
        assert unknown.recall.low <= known.recall.low < known.recall.high <= unknown.recall.high


def test_the_audit_prints_each_class_beside_guessing(capsys):
    truth, predicted, confidence = skewed(found=0, false=0, missed=600)
    given = np.arange(len(truth)) == truth.argmax()
    pq.write_table(output_of(np.where(given, 1, predicted), confidence, given), "out.parquet")
    assert run("audit out.parquet --output sheet.parquet") == 0
    sheet = answered(pq.read_table(Path("sheet.parquet")), CLASSES[truth], labels=False)
    pq.write_table(sheet, "sheet.parquet")
    assert run("audit out.parquet --checked sheet.parquet") == 0
    printed, share = capsys.readouterr().out, np.mean(sheet["correct"].to_numpy() == "yes")
    assert f"always guessing 'common' gets {share:.1%}, so the accuracy shows no skill" in printed
    assert "'rare' has a recall of 0% (0% to" in printed
    assert printed.splitlines()[-1].split()[:5] == ["rare", "0", "0", "unknown", "0%"]


def test_a_draw_weight_that_was_lost_is_named(audit_of):
    sheet = OUTPUT[:2].append_column("draw_weight", [pa.array([7, None])])
    with pytest.raises(InputError, match="row 1 has lost its `draw_weight`"):
        estimate_of(audit_of(OUTPUT), sheet, TRUTH)
