"""Rules, class names and parents, on text."""

import numpy as np
import pyarrow as pa
import pytest

import sslspark
from sslspark import AutoLabeler, InputError
from sslspark.supervision.patterns import keyword_pattern, matching_rows, read_rules
from tests.support import blobs, digits, hide
from tests.weak.tickets import NAMES, RULES, TAXONOMY, accuracy, tickets, with_labels


@pytest.mark.parametrize(
    ("keyword", "found", "missed"),
    [
        ("refund", ["Refund!", "was REFUNDED", "(refunds)"], ["nonrefundable", "re fund"]),
        ("cat", ["a cat.", "Cats"], ["category", "bobcat"]),
        ("credit card", ["credit\n card", "credit-card"], ["creditcard", "card credit"]),
        ("c++", ["in C++ 17", "c++17"], ["c+", "ccc"]),
        ("a.b (x|y)", ["a.b (x|y)"], ["a-b (x|y)", "a.b x"]),
        ("$", ["US$5"], ["five"]),
        ("été", ["Été chaud"], ["société", "étéa"]),
        ("铁路", ["大秦铁路运输"], ["铁 路"]),
    ],
)
def test_keywords(keyword, found, missed):
    (rows,) = matching_rows(pa.array(found + missed), [keyword_pattern(keyword)])
    assert rows.tolist() == list(range(len(found)))


def test_patterns_match_together_as_they_do_alone():
    texts = tickets(200)[0]["text"].combine_chunks()
    patterns = ["^please", "(?-i)HELP", "bug|vat$", r"\bre\w+ (again|today)", "(?s)x.y", *RULES.values()] * 3
    for group in (patterns, [*patterns, r"\Qa(", "(?P<n>a)", "(?P<n>b)"]):
        together = [rows.tolist() for rows in matching_rows(texts, group)]
        assert together == [next(matching_rows(texts, [pattern])).tolist() for pattern in group] and any(together)


def test_a_pattern_that_would_backtrack_for_ever_ends():
    (rule,) = read_rules([{"label": "a", "regex": "^(a+)+$"}])
    assert next(matching_rows(pa.array(["a" * 100_000 + "!", "aa"]), [rule.pattern])).tolist() == [1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rules": [{"label": "a", "regex": "(?<=x)y"}]}, "rule 1 .* no look-around"),
        ({"rules": [{"label": "a", "keyword": "x"}, {"label": "a", "keyword": "x", "regex": "y"}]}, "rule 2 .* either"),
        ({"rules": [{"keyword": "x"}]}, "no column 'label'"),
        ({"rules": [{"label": "a", "word": "x"}]}, "no column 'keyword'"),
        ({"rules": len}, "rows as dictionaries"),
        ({"rules": RULES, "other": ["a", "b"]}, "one label"),
        ({"rules": {"refund": list("abcde"), "refunds": "x", "crash": "y"}}, "'refunds', one slip away"),
        ({"classes": [{"name": "a", "desc": "x"}]}, "a column 'desc'"),
        ({"rules": ["x"]}, "rows as dictionaries"),
        ({"rules": {"spam": "x"}, "classes": NAMES.tolist()}, "not among the classes: 'spam'"),
        ({"rules": {"refund": "reimburse"}}, "only one class .* or `other`"),
        ({"classes": ["alpha", "beta"]}, "fewer than two classes.*embed='auto'"),
        ({"classes": ["Refund", "refund", "crash"]}, "several names that look like 'refund'"),
        ({"classes": [{"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}]}, "among its own parents"),
        ({"classes": [{"name": "a", "parent": "b"}, {"name": "a", "parent": "c"}]}, "under both 'b' and 'c'"),
        ({"classes": TAXONOMY, "other": "billing"}, "no parent"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(InputError, match=message):
        sslspark.fit(tickets(100)[0], **keywords)


@pytest.mark.parametrize(
    "keywords",
    [
        {"rules": RULES},
        {"classes": NAMES.tolist()},
        {"classes": {"refund": "", "invoice": None, "crash": "a freeze or a bug", "login": "password"}},
        {"classes": TAXONOMY, "rules": {"billing": "money", "technical": ["bug", "token"], **RULES}},
    ],
)
def test_rows_that_no_rule_or_name_matches_are_labelled_too(keywords):
    table, truth = tickets()
    run = sslspark.fit(table, **keywords)
    assert accuracy(run.table, truth) > 0.97 and set(run.table["label_source"].to_pylist()) == {"inferred"}
    new, truth = tickets(100, seed=1)
    assert accuracy(sslspark.predict(run.model, new), truth) > 0.97


def test_a_rule_that_fires_on_most_rows_does_not_swallow_them():
    table, truth = tickets()
    broad = [*({"label": label, "keyword": word} for label, word in RULES.items()), {"label": "crash", "regex": "e"}]
    run = sslspark.fit(table, rules=broad)
    assert accuracy(run.table, truth) > 0.95
    assert run.summary["sources"][-1]["reliability"] < 0.4


def test_rules_read_the_text_beside_vectors_and_warn_if_they_match_nothing():
    table, truth = tickets()
    X = np.random.default_rng(0).normal(size=(600, 4)) + 6 * (truth[:, None] == NAMES)
    with pytest.warns(UserWarning, match="1 of `rules` match no row: \"keyword 'zebra'\""):
        run = sslspark.fit(
            table.append_column("features", pa.array(list(X))), rules=RULES | {"crash": ["freeze", "zebra"]}
        )
    assert accuracy(run.table, truth) > 0.98 and run.summary["columns"]["used"] == ["features"]


def test_names_give_a_class_that_has_no_label():
    table, truth = tickets()
    labels = pa.array(truth, mask=(np.arange(600) >= 40) | (truth == "login"))
    assert accuracy(sslspark.label(table.append_column("label", labels), classes=NAMES.tolist()), truth) > 0.97


def test_misleading_names_give_way_to_labels():
    table, truth = tickets()
    swapped = np.array([dict(zip(NAMES, np.roll(NAMES, 1), strict=True))[name] for name in truth])
    assert accuracy(sslspark.label(with_labels(table, swapped, 60), classes=NAMES.tolist()), swapped) > 0.95


def families():
    """Siblings overlap, and the two families less so."""
    rng, truth = np.random.default_rng(0), np.arange(1200) % 4
    X = rng.normal(size=(1200, 6)) + np.column_stack([3 * (truth // 2), 2.5 * (truth % 2), np.zeros((1200, 4))])
    parents = np.array(["billing", "technical"])[truth // 2]
    labels = np.where(np.arange(1200) < 12, NAMES[truth], np.where(np.arange(1200) < 400, parents, None))
    return X, parents, labels


def test_a_coarse_label_binds_its_row_and_teaches_the_others():
    X, truth, _ = digits()
    y, halves = hide(truth, 1, seed=3), np.where(truth < 5, 10, 11)
    classes = [{"name": digit, "parent": 10 + digit // 5} for digit in range(10)]
    coarse = (y < 0) & (np.arange(len(y)) % 4 == 0)
    fitted, fine = AutoLabeler().fit(X, np.where(coarse, halves, y), classes=classes), AutoLabeler().fit(X, y)
    assert fitted.classes_.tolist() == list(range(10)) and (10 + fitted.transduction_ // 5 == halves)[coarse].all()
    assert (fitted.transduction_ == truth)[~coarse].mean() > (fine.transduction_ == truth)[~coarse].mean() + 0.03


def test_a_row_that_is_unsure_among_siblings_gets_its_parent():
    X, parents, labels = families()
    table = pa.table({"features": list(X), "label": labels.tolist()})
    run = sslspark.fit(table, classes=TAXONOMY, min_confidence=0.9, probabilities=True)
    for result in (
        run.table.to_pandas(),
        sslspark.predict(run.model, table, min_confidence=0.9, probabilities=True).to_pandas(),
    ):
        coarse = result[result.prediction == "billing"]
        sums = coarse.probability_refund + coarse.probability_invoice
        assert len(coarse) > 50 and (coarse.probability_refund < 0.9).all() and (coarse.confidence >= 0.9).all()
        np.testing.assert_allclose(coarse.confidence, sums, atol=1e-5)
        assert (parents[coarse.index] == "billing").mean() > 0.9 and result.prediction[:400].notna().all()
    counts, predictions = run.summary["counts"], run.table["prediction"]
    assert counts["only_parent"] == np.isin(predictions.to_pylist(), parents).sum()
    assert counts["without_label"] == predictions.null_count
    with pytest.raises(InputError, match="only the default method learns from coarse labels"):
        sslspark.fit(table, "spreading", classes=TAXONOMY)


def test_a_list_of_classes_alone_changes_nothing_without_text():
    X, _, y = blobs()
    assert (AutoLabeler().fit(X, y, classes=[0, 1, 2]).confidence_ == AutoLabeler().fit(X, y).confidence_).all()


def test_a_coarse_label_binds_a_text_of_unknown_words():
    table = pa.table({"text": [*tickets()[0]["text"].to_pylist(), "zzz qqq"], "label": [None] * 600 + ["billing"]})
    run = sslspark.fit(table, classes=TAXONOMY, probabilities=True, min_confidence=0.9)
    for result in (run.table, sslspark.predict(run.model, table, probabilities=True, min_confidence=0.9)):
        row = result.to_pylist()[-1]
        assert (row["prediction"], row["confidence"], row["probability_crash"]) == ("billing", 1, 0)


@pytest.mark.parametrize("header", ["Topic\n", "class_name\n", "intents\n", "Our ticket classes\nname\n", ""])
def test_the_header_of_a_list_of_classes_is_no_class(header, tmp_path):
    (tmp_path / "classes.csv").write_text(header + "\n".join(NAMES))
    assert sslspark.fit(tickets()[0], classes=tmp_path / "classes.csv").model.classes_.tolist() == sorted(NAMES)


def test_numbered_classes_beside_a_named_other_and_sets_of_keywords():
    table, truth = tickets()
    rules = {code: {RULES[name], name} for code, name in enumerate(NAMES)}
    result = sslspark.label(table, rules=rules, other="none")
    assert accuracy(result, (truth[:, None] == NAMES).argmax(axis=1).astype(str)) > 0.85


def test_a_space_is_part_of_a_regex_unless_it_follows_every_separator():
    assert read_rules(pa.table({"label": ["a"], "regex": [" war "]}))[0].pattern == " war "
    assert read_rules(pa.table({"label": ["a", "b"], "regex": [" ^war", " peace"]}))[0].pattern == "^war"
