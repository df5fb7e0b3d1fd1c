"""Blocks as checkpointed DataFrames of messages, for Spark Connect, which has no RDDs.

Every store is hash-partitioned so that block i is partition i. Aligned blocks meet by a union and a
repartition, and from Spark 4.1 the planner sees that they are in place already, and moves nothing.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sslspark.engine.frames import MESSAGE_BYTES, Emit, FrameEngine
from sslspark.engine.messages import message_rows, read_messages, rows_by_block, shuffled_rows, value_rows
from sslspark.engine.tasks import Work, compute

SWITCHED_OFF = (
    "spark.sql.adaptive.enabled",  # a checkpoint of an adaptive plan forgets its partitioning
    "spark.connect.session.planCache.enabled",  # a cached plan keeps released checkpoints alive
)
# The server frees a dropped checkpoint, and a shuffle's files, only when its JVM collects garbage, which by
# itself may be every half hour. On literal rows, this runs in the server's own JVM.
SWEEP = "select java_method('java.lang.System', 'gc') from values (0)"
SWEEP_EVERY_SECONDS = 30
SWEEP_SHARE_OF_TIME = 0.03

# The sender of a block's own value, where it shares a checkpoint with messages.
OWN = -1

_lock = threading.Lock()
_jobs: Counter[SparkSession] = Counter()
_restorers: dict[SparkSession, ExitStack] = {}


@dataclass
class Checkpoint:
    frame: Any  # the server lets go of it when the client does
    is_inbox: bool
    postponed: Work | None = None  # what will make the frame, when it is first read


def allows_checkpoints(session: SparkSession) -> bool:
    try:
        session.range(1).localCheckpoint(eager=False)
    except PySparkException:
        return False
    return True


class ConnectEngine(FrameEngine):
    def __init__(self, session: SparkSession, n_blocks: int | None = None) -> None:
        super().__init__(session, n_blocks)
        self._unswept = False
        self._next_sweep = time.monotonic() + SWEEP_EVERY_SECONDS

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._sweep()

    def _upload(self, values: Sequence[Any]) -> Checkpoint:
        with _plain_planning(self.session):
            return super()._upload(values)

    def _store(self, work: Work, lazily: bool, copies: int = 1) -> Checkpoint:
        # Spark's lazy checkpoints will not do: a job cuts the lineage of only the last, and a solver's would grow.
        if lazily:
            return Checkpoint(None, False, work._replace(inputs=[replace(self._made(held)) for held in work.inputs]))
        with self._rows(work, value_rows) as messages:
            return self._deliver(messages, work.n_blocks, is_inbox=False, copies=copies)

    def _shuffle(self, work: Work, lazily: bool, count: int) -> Checkpoint:
        """A solver stores its state and posts from it. One job does both, into one checkpoint."""
        state, *others = work.inputs
        if others or not state.postponed or count != work.n_blocks or len(work.task) > MESSAGE_BYTES:
            return super()._shuffle(work, lazily, count)
        with self._rows(state.postponed, partial(_value_and_messages, work.task)) as messages:
            both = self._deliver(messages, count, is_inbox=True).frame
        state.frame, state.postponed = both.filter(f"sender = {OWN}"), None
        return Checkpoint(both.filter(f"sender != {OWN}"), is_inbox=True)

    def _receive(self, messages: DataFrame, count: int) -> Checkpoint:
        # The caller's query is planned with the caller's settings, so it is partitioned when it is read.
        return Checkpoint(self._addressed(messages, count, waking=True).localCheckpoint(), is_inbox=True)

    def _deliver(self, messages: DataFrame, count: int, is_inbox: bool, copies: int = 1) -> Checkpoint:
        routed = self._addressed(messages, count, waking=is_inbox).repartition(count, "key")
        return Checkpoint(routed.localCheckpoint(storageLevel=StorageLevel(True, True, False, True, copies)), is_inbox)

    @contextmanager
    def _rows(self, work: Work, emit: Emit) -> Iterator[DataFrame]:
        if time.monotonic() > self._next_sweep:
            self._sweep()
        self._unswept = True
        with _plain_planning(self.session), super()._rows(work, emit) as messages:
            yield messages

    def _mapped(self, work: Work, emit: Emit, schema: StructType) -> DataFrame:
        frames = [self._made(held).frame.selectExpr("*", f"{slot} as slot") for slot, held in enumerate(work.inputs)]
        rows = reduce(lambda left, right: left.union(right), frames).repartition(work.n_blocks, "key")
        return rows.mapInArrow(partial(_work, work.task, emit, [held.is_inbox for held in work.inputs]), schema)

    def _drop(self, held: Checkpoint) -> None:
        held.frame, held.postponed, self._unswept = None, None, True

    def _made(self, held: Checkpoint) -> Checkpoint:
        if held.postponed:
            held.frame, held.postponed = self._store(held.postponed, lazily=False).frame, None
        return held

    def _sweep(self) -> None:
        start = time.monotonic()
        if self._unswept:
            with suppress(PySparkException):  # a server that refuses this frees them in its own time
                self.session.sql(SWEEP).collect()
        now = time.monotonic()
        self._unswept, self._next_sweep = False, now + max(SWEEP_EVERY_SECONDS, (now - start) / SWEEP_SHARE_OF_TIME)


@contextmanager
def _plain_planning(session: SparkSession) -> Iterator[None]:
    """Switch two settings off while any thread runs one of our jobs, and then put them back as they were."""
    try:
        with _lock:
            _jobs[session] += 1
            if _jobs[session] == 1:
                restorer = _restorers[session] = ExitStack()
                for name in SWITCHED_OFF:
                    with suppress(PySparkException):  # where they are fixed, jobs are only slower
                        value = session.conf.get(name, None)
                        session.conf.set(name, "false")
                        restorer.callback(_restore, session, name, value)
        yield
    finally:
        with _lock:
            _jobs[session] -= 1
            if not _jobs[session]:
                del _jobs[session]
                _restorers.pop(session).close()


def _restore(session: SparkSession, name: str, value: str | None) -> None:
    if value is None:
        session.conf.unset(name)
    else:
        session.conf.set(name, value)


def _work(task: bytes, emit: Emit, is_inbox: list[bool], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    blocks = rows_by_block(batches)
    for index in sorted(blocks):
        yield from emit(task, index, _values(blocks.pop(index), is_inbox))


def _value_and_messages(posting: bytes, task: bytes, index: int, values: list[Any]) -> Iterator[pa.RecordBatch]:
    value = compute(task, index, values)
    yield from message_rows(index, OWN, 0, value)
    yield from shuffled_rows(posting, index, [value])


def _values(rows: list[tuple], is_inbox: list[bool]) -> list[Any]:
    return [read_messages((row for row in rows if row[-1] == slot), inbox) for slot, inbox in enumerate(is_inbox)]
