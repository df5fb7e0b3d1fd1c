"""What the engines without RDDs share: routing messages to blocks, and keeping under Connect's message limit."""

import pickle
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from sslspark.engine.intake import arrow_schema, table_batches
from sslspark.engine.messages import MESSAGES, message_rows, read_messages, shuffled_rows, value_rows
from sslspark.engine.packing import pack, packed_size, unpack
from sslspark.engine.spark import SparkEngine
from sslspark.engine.tasks import Work, compute_or_raise

# Runs a task on one block's values, and gives the rows that come of it.
Emit = Callable[[bytes, int, list[Any]], Iterable[pa.RecordBatch]]

# The most that one request carries. Connect refuses a message of 128 MB.
MESSAGE_BYTES = 48 << 20


class FrameEngine(SparkEngine):
    # The driver may be a laptop, far from the cluster.
    driver_budget = 256 << 20

    def _upload(self, values: Sequence[Any]) -> Any:
        count = len(values)
        if sum(map(packed_size, values)) <= MESSAGE_BYTES:
            return self._deliver(self._mail(list(enumerate(values))), count, is_inbox=False)
        with ExitStack() as stack:
            requests = [
                stack.enter_context(self._briefly(self._deliver(self._mail(pieces), count, is_inbox=True)))
                for pieces in _packed_batches(values)
            ]
            return self._store(Work(pickle.dumps(_reassemble), requests, count), lazily=False)

    def _shuffle(self, work: Work, lazily: bool, count: int) -> Any:
        with self._rows(work, shuffled_rows) as messages:
            return self._deliver(messages, count, is_inbox=True)

    def _download(self, work: Work) -> list[Any]:
        parts: list[list[tuple]] = [[] for _ in range(work.n_blocks)]
        with self._rows(work, value_rows) as messages:
            for row in messages.collect():
                parts[row[0]].append(row[1:])
        return [read_messages(rows, is_inbox=False) for rows in parts]

    def _frame(self, work: Work, schema: StructType) -> DataFrame:
        if len(work.task) > MESSAGE_BYTES:
            work = as_stored(self._store(work, lazily=False), work.n_blocks)
        return self._mapped(work, partial(_table_rows, arrow_schema(schema)), schema)

    @contextmanager
    def _rows(self, work: Work, emit: Emit) -> Iterator[DataFrame]:
        """The messages that the work emits. A task too large for a request goes ahead, to every block."""
        if len(work.task) <= MESSAGE_BYTES:
            yield self._mapped(work, emit, MESSAGES)
            return
        copy = pickle.dumps(partial(_to_all, work.n_blocks))
        with (
            self._briefly(self._upload([work.task])) as task,
            self._briefly(self._shuffle(Work(copy, [task], 1), False, work.n_blocks)) as tasks,
        ):
            yield self._mapped(Work(pickle.dumps(_run_received), [tasks, *work.inputs], work.n_blocks), emit, MESSAGES)

    @contextmanager
    def _briefly(self, held: Any) -> Iterator[Any]:
        try:
            yield held
        finally:
            self._drop(held)

    def _mail(self, messages: list[tuple[int, Any]]) -> DataFrame:
        # In a closure, because the server would cache a local DataFrame until the session ends.
        return self.session.range(1, numPartitions=1).mapInArrow(partial(_message_batches, messages), MESSAGES)

    def _addressed(self, messages: DataFrame, count: int, waking: bool) -> DataFrame:
        """With a `key` that hashes to each row's block, and with `waking` a row for every block."""
        if waking:
            blanks = ("int(id) as block", "0 as sender", "0 as position", "0 as part", "binary(null) as payload")
            messages = messages.union(self.session.range(count, numPartitions=1).selectExpr(*blanks))
        return messages.selectExpr("*", f"array({', '.join(map(str, partition_keys(count)))})[block] as key")

    @abstractmethod
    def _mapped(self, work: Work, emit: Emit, schema: StructType) -> DataFrame: ...

    @abstractmethod
    def _deliver(self, messages: DataFrame, count: int, is_inbox: bool) -> Any:
        """Store each block's inbox, or else its only message."""


def as_stored(held: Any, count: int) -> Work:
    """The work that gives a store's blocks as they are."""
    return Work(pickle.dumps(_only), [held], count)


@cache
def partition_keys(count: int) -> list[int]:
    """For each partition, a number that Spark's hash sends there. Blocks' own indices would collide."""
    from sklearn.utils import murmurhash3_32  # workers import this module, and have no use for scikit-learn

    candidates = np.arange(32 * count, dtype=np.int32)
    return np.unique(murmurhash3_32(candidates, seed=42) % count, return_index=True)[1].tolist()


def _packed_batches(values: Sequence[Any]) -> Iterator[list[tuple[int, bytes]]]:
    """The packed values in (block, piece) pairs, a request's worth at a time."""
    request: list[tuple[int, bytes]] = []
    room = MESSAGE_BYTES
    for index, value in enumerate(values):
        rest = memoryview(b"".join(pack(value)))
        while rest:
            request.append((index, bytes(rest[:room])))
            rest, room = rest[room:], max(0, room - len(rest))
            if not room:
                yield request
                request, room = [], MESSAGE_BYTES
    if request:
        yield request


def _message_batches(messages: list[tuple[int, Any]], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for _ in batches:
        for block, message in messages:
            yield from message_rows(block, 0, 0, message)


def _reassemble(index: int, inboxes: Sequence[list[bytes]]) -> Any:
    return unpack(bytearray().join(piece for inbox in inboxes for piece in inbox))


def _only(index: int, values: Sequence[Any]) -> Any:
    return values[0]


def _to_all(count: int, index: int, values: Sequence[Any]) -> list[tuple[int, Any]]:
    return [(block, values[0]) for block in range(count)]


def _run_received(index: int, values: Sequence[Any]) -> Any:
    (task,), *inputs = values
    return pickle.loads(task)(index, inputs)


def _table_rows(schema: pa.Schema, task: bytes, index: int, values: list[Any]) -> list[pa.RecordBatch]:
    return table_batches(compute_or_raise(task, index, values), schema)
