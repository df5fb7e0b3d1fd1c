"""The block protocol, on every engine."""

import numpy as np
import pytest

from sslspark import InputError
from tests.support import CONNECT, SPARK

pytestmark = pytest.mark.parametrize(
    "kind", ["local", "disk", SPARK, CONNECT, pytest.param("scratch", marks=pytest.mark.spark)]
)


def test_maps_align_blocks_and_share_values(open_engine, kind):
    engine = open_engine(kind)
    tens, ones = engine.scatter([10, 20, 30]), engine.scatter([1, 2, 3])
    doubled = ones.map(lambda one: 2 * one).keep()
    total = tens.map(lambda a, b, c, index, base: (base + a + b + c, index), ones, doubled, tens.indices(), base=100)
    assert total.collect() == [(113, 0), (126, 1), (139, 2)]
    assert total.first() == (113, 0)


def test_large_values_are_stored_and_posted_whole(open_engine, kind):
    values = open_engine(kind).scatter([1, 2]).map(lambda step: step * np.arange(600_000)).keep()
    inboxes = values.map(lambda own: [(1, own[1:]), (0, own[:5])]).exchange()
    found = values.map(lambda own, inbox: int(own.sum() + sum(map(np.sum, inbox))), inboxes).collect()
    assert found == [sum(range(600_000)) + 30, 5 * sum(range(600_000))]


def test_exchange_delivers_in_the_senders_order_and_leaves_other_inboxes_empty(open_engine, kind):
    messages = open_engine(kind).scatter(["a", "b", "c"])
    inboxes = messages.map(
        lambda message_rows: [(2, message_rows), (0, message_rows * 2), (2, message_rows.upper())]
    ).exchange(4)
    assert inboxes.collect() == [["aa", "bb", "cc"], [], list("aAbBcC"), []]


def test_sums_merge_in_block_order_even_when_too_large_to_meet_at_once(open_engine, kind, monkeypatch):
    if kind not in ("local", "disk"):
        monkeypatch.setattr("sslspark.engine.spark.FOLD_BYTES", 20_000)
    blocks = open_engine(kind).scatter([0, 1, 2])
    assert blocks.map(lambda value: [value]).sum() == [0, 1, 2]
    count, vector, order = blocks.map(lambda value: (1, np.full(1000, value), [value])).sum()
    assert (count, vector.tolist(), order) == (3, [3] * 1000, [0, 1, 2])


def test_bad_input_in_any_task_reaches_the_driver_as_itself(open_engine, kind):
    def check(value):
        if value == 1:
            raise InputError("row 1 is bad")
        return [(0, value)]

    with pytest.raises(InputError, match=r"^row 1 is bad$"):
        open_engine(kind).scatter([0, 1]).map(check).exchange().map(len).keep().collect()


def test_a_scope_releases_all_but_its_results(open_engine, kind):
    engine = open_engine(kind)
    with engine.scope() as results:
        scratch = engine.scatter([1, 2])
        results.append(scratch.map(lambda value: -value).keep())
    assert results[0].collect() == [-1, -2]
    with pytest.raises(RuntimeError, match="released"):
        scratch.collect()


def test_a_lazy_store_is_read_again_after_it_has_posted_and_its_source_is_gone(open_engine, kind):
    source = open_engine(kind).scatter([1, 2])
    state = source.map(lambda value: 10 * value).keep(lazily=True)
    inbox = state.map(lambda value: [(0, value)]).exchange()
    assert inbox.collect() == [[10, 20], []]
    source.release()
    assert state.map(lambda value, got: value + len(got), inbox).collect() == [12, 20]
