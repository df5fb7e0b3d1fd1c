"""Rows of no class."""

import numpy as np
import pyarrow as pa
import pytest

import sslspark
from sslspark import AutoLabeler, GateError, InputError
from tests.support import blobs, digits, hide
from tests.weak.tickets import RULES, TOPICS, accuracy, tickets

SHIPPING = "parcel courier delivery tracking address package shipped postman"


def f1(found, wanted):
    return 2 * (found & wanted).sum() / (found.sum() + wanted.sum())


def test_a_class_without_labels_and_scattered_outliers_are_found():
    X, truth, y = blobs(1200, n_classes=4, per_class=10)
    X[:40], truth[:40], y[:40] = np.random.default_rng(1).normal(size=(40, 5)) * 10, 3, -1
    fitted = AutoLabeler().fit(X, np.where(truth == 3, -1, y), other=9)
    assert f1(fitted.transduction_ == 9, truth == 3) > 0.9 and (fitted.transduction_[:40] == 9).mean() > 0.85
    assert fitted.predict([[0, 0, 0, 6, 0], [6, 0, 0, 0, 0], [500, 0, 0, 0, 0]]).tolist() == [9, 0, 9]


def test_few_rows_are_rejected_where_all_have_a_class():
    X, truth, _ = blobs(3000, n_classes=3)
    kept = (truth == 0) | (np.arange(3000) < 450)  # one class has most of the rows, and as few labels as the others
    assert (AutoLabeler().fit(X[kept], hide(truth[kept], 8), other=9).transduction_ == 9).mean() < 0.05


def test_positives_alone():
    X, truth, _ = digits()
    y = np.where((truth == 3) & (hide(truth, 40) >= 0), 1, -1)
    assert f1(AutoLabeler().fit(X, y, other=0).transduction_ == 1, truth == 3) > 0.85


def test_rules_for_one_class_alone():
    table, truth = tickets()
    result = sslspark.label(table, rules={"crash": ["freeze", "glitch"]}, other="rest")
    assert accuracy(result, np.where(truth == "crash", truth, "rest")) > 0.9


def test_one_label_of_each_class_is_too_little():
    X, truth, _ = blobs()
    with pytest.raises(InputError, match="`other` needs at least 4"):
        AutoLabeler().fit(X, hide(truth, 1), other=9)


@pytest.fixture(scope="module")
def missing():
    table, truth = tickets(900, TOPICS | {"none": SHIPPING})
    labels = pa.array(truth, mask=(np.arange(900) >= 100) | (truth == "none"))
    return sslspark.fit(table.append_column("label", labels), other="none"), table, truth


def test_the_group_is_described_and_suggested_first(missing):
    run, _, truth = missing
    group = run.summary["other"]["groups"][0]
    assert accuracy(run.table, truth) > 0.93 and group["rows"] == pytest.approx((truth == "none").sum(), rel=0.3)
    assert set(group["terms"]) <= set(SHIPPING.split()) and (truth[np.array(group["examples"]) - 1000] == "none").all()
    first = run.suggest(10).to_pylist()[0]
    assert truth[first["id"] - 1000] == "none" and "fit no class" in first["note"]
    assert "Rows that fit no class" in (page := run.report("text").html) and group["terms"][0] in page


def test_labels_that_lack_the_other_rows_give_no_estimate(missing):
    assert missing[0].accuracy is None and "no labelled row" in missing[0].summary["no_estimate"]


def test_the_gate_limits_their_share(missing):
    assert missing[0].check(max_other=0.4)["passed"].to_pylist() == [True]
    with pytest.raises(GateError, match=r"fit no class .*largest group of them has about \d+ rows"):
        missing[0].check(max_other=0.1)


def test_rows_may_be_labelled_as_other(missing):
    _, table, truth = missing
    run = sslspark.fit(table.append_column("label", pa.array(truth, mask=np.arange(900) >= 100)), other="none")
    real = accuracy(run.table[100:], truth[100:])
    assert real > 0.97 and run.interval[0] <= real


def test_with_rules_and_no_labels(missing):
    _, table, truth = missing
    found = np.array(sslspark.label(table, rules=RULES, other="none")["prediction"].to_pylist())
    assert f1(found == "none", truth == "none") > 0.8
