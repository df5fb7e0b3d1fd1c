"""Which task a column of labels sets, and how its cells are read."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sslspark import InputError, label
from sslspark.data.columns import Columns
from sslspark.engine import LocalEngine
from sslspark.io.frames import split_table
from sslspark.log import RunLog
from sslspark.supervision.tag_lists import separator_of, split_tags, typed_text
from sslspark.table_corpus import Inputs, LabelledTable

SETS = [["a", "b"], ["b"], [], None, ["a"], None]


def read(cells, log=None, decimal_mark=None, **keywords):
    """The task, and each row's label."""
    table = pa.table({"id": range(len(cells)), "x": np.arange(len(cells)) ** 2.5, "label": cells})
    with LocalEngine(2) as engine:
        inputs = Inputs(Columns(decimal_mark=decimal_mark), **keywords)
        supervision = LabelledTable.read(split_table(engine, table), inputs, log or RunLog()).supervision
        codes, classes = np.concatenate(supervision.labels.collect()), supervision.classes
    if supervision.task == "classes":
        labels = classes.tolist()
    elif supervision.task == "tags":
        labels = [classes[row.indices].tolist() for row in supervision.targets.values]
    else:
        labels = supervision.targets.values[:, 0].tolist()
    return supervision.task, [None if code < 0 else labels[code] for code in codes]


@pytest.mark.parametrize(
    ("cells", "task"),
    [
        (SETS, "auto"),
        (pa.array(SETS, pa.large_list(pa.large_string())), "auto"),
        ([[" b", "a", "a"], ["b", None], [], None, ["a", ""], None], "auto"),
        (["['a', 'b']", "['b']", "[]", "", "['a']", None], "auto"),
        (['["a","b"]', '["b"]', "[]", "nan", '["a"]', None], "auto"),
        (["['a' 'b']", "['b']", "[]", None, "['a']", None], "auto"),
        (["[a, b]", "[b]", "[]", None, "[a]", None], "auto"),
        (["a;b", "b;", "none", "", "a", "#N/A"], "tags"),
        (["b | a", "b", "[]", None, "a", None], "tags"),
        (["a, b", "b", "None", None, "a", None], "tags"),
    ],
)
def test_tags_are_the_same_however_they_are_saved(cells, task):
    assert read(cells, task=task) == ("tags", SETS)


def test_beside_semicolons_a_tag_may_hold_a_comma():
    assert read(["x, y;zed", "x, y", None], task="tags")[1] == [["x, y", "zed"], ["x, y"], None]


def test_whole_numbers_as_tags_keep_their_type_and_order():
    assert read([[10, 2], [2], None]) == ("tags", [[2, 10], [2], None])


@given(
    st.lists(st.text("ab ;,|'\"[]\\é😀", min_size=1, max_size=4).map(str.strip).filter(bool), unique=True, max_size=3)
)
def test_a_sheets_cell_and_json_read_back_as_their_tags(tags):
    for text in (typed_text(tags), json.dumps(tags)):
        assert split_tags(text, separator_of([text])) == sorted(tags)


@pytest.mark.parametrize("cells", [[["a"], ["b"], [], None], ["['a']", "['b']", "[]", None]])
def test_lists_of_at_most_one_label_are_classes(cells):
    assert read(cells) == ("classes", ["a", "b", None, None])
    assert read(cells, task="tags") == ("tags", [["a"], ["b"], [], None])


def test_ranges_in_brackets_stay_classes():
    assert read(["[0, 10]", "[10, 20]", None]) == ("classes", ["[0, 10]", "[10, 20]", None])


def test_without_a_missing_value_the_empty_lists_are_the_unlabeled_rows():
    cells, log = [["a", "b"], ["b"], [], []], RunLog()
    assert read(cells, log)[1] == [["a", "b"], ["b"], None, None]
    assert "taken as unlabeled" in str(log.warnings[0])
    assert read(cells, unlabeled="")[1] == cells
    assert read(SETS, unlabeled="[]")[1][2] is None


def test_a_separate_table_may_list_a_rows_tags_on_several_lines():
    listed = pa.table({"id": [0, 0, 1, 2, 4], "label": ["b", "a", "b", "none", "a"]})
    assert read(pa.nulls(6), labels=[listed], task="tags") == ("tags", SETS)


@pytest.mark.parametrize(
    ("cells", "keywords"),
    [
        ([1200.5, -1.0, 3.25, None], {}),
        ([1200.5, -1.0, 3.25, np.nan], {}),
        (["1200.5", "-1", "3.25", "n/a"], {}),
        (["1.200,5", "-1", "3,25", ""], {}),
        (["$1,200.50", "($1)", "$3.25", None], {}),
        ([1200.5, -1.0, 3.25, -999], {"unlabeled": -999}),
    ],
)
def test_fractions_are_numbers_however_they_are_saved(cells, keywords):
    assert read(cells, **keywords) == ("number", [1200.5, -1, 3.25, None])


def test_whole_numbers_and_codes_stay_classes_unless_a_number_is_asked_for():
    assert read([1.0, 2.0, None])[0] == read(["1.1", "1.10", None] * 4, accept_labels=True)[0] == "classes"
    assert read([1, 2, None], task="number") == ("number", [1, 2, None])
    assert read([0.5, 1.5, None] * 3, task="classes")[0] == "classes"


@pytest.mark.parametrize(
    ("cells", "keywords", "cause"),
    [
        (SETS, {"task": "classes"}, "several labels.*task='tags'"),
        (["a;b", "a", "b"], {}, "several tags.*task='tags'"),
        ([1.0] * 10 + [2.0] * 10 + [1.5], {}, "measurement.*task='number'"),
        ([0.5, 1.7, -1, -1, -1], {}, "most labels are -1.*unlabeled=-1"),
        (["1,234", "5,678", None], {"task": "number"}, "decimal_mark"),
        (["1.5", "high", None], {"task": "number"}, "'high' is no number"),
        ([1.5, np.inf, None], {}, "infinite"),
        ([["sport", "news"]] * 9 + [["Sport"]], {}, "'Sport'"),
        ([[str(tag) for tag in range(5001)], None], {}, "5,001 tags, and the limit is 5,000"),
    ],
)
def test_labels_that_cannot_be_read_are_refused_with_their_cause(cells, keywords, cause):
    with pytest.raises(InputError, match=cause):
        read(cells, **keywords)


@pytest.mark.parametrize(("cells", "task"), [(SETS, "auto"), ([0.5, 1, 2, None, None, 3], "number")])
def test_a_method_of_classes_names_those_that_take_the_task(cells, task):
    with pytest.raises(InputError, match=r"TSVM gives each row one class.*use auto, spreading"):
        label(pa.table({"x": np.arange(6.0) ** 2, "label": cells}), "tsvm", task=task)


@pytest.mark.parametrize(
    "cells",
    [
        ["[0, 10]", "[10, 20]", "[20+]"],
        ['{"choice": "a"}', '{"choice": "b"}'],
        ["250.01", "401.9", "038.9"] * 3,
        ["1.1", "1.2", "2.1"] * 3,
    ],
)
def test_classes_that_resemble_lists_or_numbers_stay_classes(cells):
    assert read([*cells, None]) == ("classes", [*cells, None])


def test_text_is_never_split_if_it_is_said_to_be_classes():
    assert read(["[a]", "[b, c]", None], task="classes") == ("classes", ["[a]", "[b, c]", None])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [([[1, 0, 0], [0, 1, 0], None], "lists of 0 and 1"), ([[3, 4], [3], [-1]], "'-1'.*mark for no label")],
)
def test_lists_that_are_no_tags_are_refused(cells, cause):
    with pytest.raises(InputError, match=cause):
        read(cells)
