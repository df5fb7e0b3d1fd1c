"""Moving rows between blocks, and finding them by a hash, on any engine."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sslspark.arrays import Matrix, groups, stack_rows
from sslspark.data.dataset import by_block
from sslspark.engine import Blocks


def moved(values: Blocks, numbers: Blocks[np.ndarray], starts: np.ndarray) -> Blocks:
    """Arrays or tables, with each of their rows at the place that `numbers` gives it. Every place must get one."""
    with values.engine.scope() as results:
        inboxes = values.map(_to_places, numbers, starts=starts).exchange(len(starts) - 1)
        results.append(inboxes.map(_arranged).keep())
    return results[0]


def taken(values: Blocks[Matrix], starts: np.ndarray, numbers: Blocks[np.ndarray]) -> Blocks[Matrix]:
    """For each block of `numbers`, those rows of the values, whose blocks begin at `starts`."""
    with values.engine.scope() as results:
        requests = numbers.map(_requests, numbers.indices(), starts=starts).exchange(values.count)
        answers = values.map(
            lambda own, inbox: [(index, (places, own[rows])) for index, places, rows in inbox], requests
        )
        results.append(answers.exchange(numbers.count).map(_arranged).keep())
    return results[0]


def looked_up(hashes: Blocks[np.ndarray], known: Blocks[np.ndarray], values: Blocks[np.ndarray]) -> Blocks[np.ndarray]:
    """For each of the hashes, the integer among the `values` of the first `known` one that equals it; or -1."""
    count = hashes.count
    with hashes.engine.scope() as results:
        entries = known.map(_by_hash, values, count=count).exchange(count)
        asked = hashes.map(lambda own, index: _questions(own, index, count), hashes.indices()).exchange()
        results.append(asked.map(_answers, entries).exchange().map(_arranged).keep())
    return results[0]


def _to_places(values: np.ndarray | pa.Table, numbers: np.ndarray, starts: np.ndarray) -> Iterator[tuple[int, tuple]]:
    for index, (places, rows) in by_block(numbers, np.arange(len(numbers)), starts):
        yield index, (places, values.take(rows))
    for index in np.flatnonzero(np.diff(starts) == 0).tolist():  # so that an empty block learns their type
        yield index, (numbers[:0], values.take(numbers[:0]))


def _arranged(inbox: list[tuple]) -> Matrix | pa.Table:
    places, parts = zip(*inbox, strict=True)
    order = np.argsort(np.concatenate(places), kind="stable")
    return pa.concat_tables(parts).take(order) if isinstance(parts[0], pa.Table) else stack_rows(parts)[order]


def _requests(numbers: np.ndarray, index: int, starts: np.ndarray) -> Iterator[tuple[int, tuple]]:
    if len(numbers) == 0:  # so that it still learns the values' shape
        yield 0, (index, numbers, numbers)
    for owner, (rows, places) in by_block(numbers, np.arange(len(numbers)), starts):
        yield owner, (index, places, rows - starts[owner])


def _by_hash(hashes: np.ndarray, values: np.ndarray, count: int) -> Iterator[tuple[int, tuple]]:
    for target, rows in groups(hashes % np.uint64(count)) if len(hashes) else [(0, slice(0))]:
        yield target, (hashes[rows], values[rows])


def _questions(hashes: np.ndarray, index: int, count: int) -> Iterator[tuple[int, tuple]]:
    return ((target, (index, *message)) for target, message in _by_hash(hashes, np.arange(len(hashes)), count))


def _answers(asked: list[tuple], entries: list[tuple]) -> Iterator[tuple[int, tuple]]:
    if not asked:
        return
    known, values = map(np.concatenate, zip((np.zeros(0, np.uint64), np.zeros(0, np.int64)), *entries, strict=True))
    senders, hashes, places = zip(*asked, strict=True)
    found = np.append(values, [-1])[
        pc.index_in(pa.array(np.concatenate(hashes)), pa.array(known)).fill_null(-1).to_numpy()
    ]
    parts = np.split(found, np.cumsum(list(map(len, hashes)))[:-1])
    yield from zip(senders, zip(places, parts, strict=True), strict=True)
