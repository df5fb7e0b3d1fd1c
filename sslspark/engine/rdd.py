"""Blocks as RDDs with one element a partition, which zip without a shuffle."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.serializers import BatchedSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sslspark.engine.blocks import BLOCK_BYTES, Blocks
from sslspark.engine.cluster import Cluster, byte_size
from sslspark.engine.filing import filed
from sslspark.engine.intake import arrow_schema, table_batches
from sslspark.engine.messages import read_messages
from sslspark.engine.packing import compact
from sslspark.engine.serializer import PackedSerializer
from sslspark.engine.spark import SparkEngine
from sslspark.engine.tasks import Work, compute, compute_or_raise, open_inbox, post

# Of the heap, for one store. A run has a few at a time, and the collector grows busy once they fill 45%.
BLOCK_SHARE = 0.2


class Held(NamedTuple):
    rdd: RDD
    shuffle_id: int | None = None  # inboxes are read from their shuffle's files, not cached
    folder: str | None = None  # of its large values


class RddEngine(SparkEngine):
    def __init__(self, session: SparkSession, n_blocks: int | None = None) -> None:
        super().__init__(session, n_blocks)
        self._context: Any = session.sparkContext
        result_bytes = byte_size(self._context.getConf().get("spark.driver.maxResultSize", "1g"), "b")
        jvm: Any = self._context._jvm
        heap_bytes = jvm.java.lang.Runtime.getRuntime().maxMemory()
        # Gathered data is copied inside the driver's heap. A result limit of 0 means none.
        self.driver_budget = min(heap_bytes / 4, result_bytes / 2 or heap_bytes)
        encrypts = self._context.getConf().get("spark.io.encryption.enabled", "false").lower() == "true"
        self._files_values = not (Cluster.of(session).has_executors or encrypts)

    def to_frame(self, tables: Blocks[pa.Table], schema: StructType) -> DataFrame:
        if self._files_values:  # Spark could not free the files with the DataFrame
            tables = self.hold(self._derive(self._store_in_spark, tables, lazily=False), tables.count)
        return super().to_frame(tables, schema)

    def _upload(self, values: Sequence[Any]) -> Held:
        return self._persist(self._context.parallelize(values, len(values)), lazily=False)

    def _store(self, work: Work, lazily: bool, copies: int = 1) -> Held:
        return self._persist(_mapped(partial(_compute, folder := self._new_folder()), work), lazily, copies, folder)

    def _store_in_spark(self, work: Work, lazily: bool) -> Held:
        return self._persist(_mapped(partial(_compute, None), work), lazily)

    def _shuffle(self, work: Work, lazily: bool, count: int) -> Held:
        messages = _mapped(partial(_send, folder := self._new_folder()), work)
        return self._inboxes(messages, count, open_inbox, lazily, folder)

    def _receive(self, messages: DataFrame, count: int) -> Held:
        keyed = messages.rdd.map(lambda row: (row[0], row[1:]))
        return self._inboxes(keyed, count, partial(read_messages, is_inbox=True), lazily=True)

    def _download(self, work: Work) -> list[Any]:
        return _mapped(partial(_compute, None), work).collect()

    def _download_first(self, work: Work) -> list[Any]:
        return self._context.runJob(_mapped(partial(_compute, None), work), list, [0])

    def _frame(self, work: Work, schema: StructType) -> DataFrame:
        layout = arrow_schema(schema)
        batches = _mapped(partial(_encode, layout), work)
        payloads = self.session.createDataFrame(batches, "payload binary", verifySchema=False)
        return payloads.mapInArrow(partial(_decode, layout), schema)

    def _drop(self, held: Held) -> None:
        if held.folder:
            shutil.rmtree(held.folder, ignore_errors=True)
        context = self._context._jsc.sc()
        if held.shuffle_id is None:
            # RDD.unpersist would log a warning for every checkpointed RDD.
            context.unpersistRDD(held.rdd.id(), False)
        elif (cleaner := context.cleaner()).isDefined():
            # Left alone, the files would stay until the driver's JVM next collects its garbage.
            cleaner.get().doCleanupShuffle(held.shuffle_id, False)

    def _new_folder(self) -> str | None:
        """Inside Spark's own, which goes when the session stops."""
        return tempfile.mkdtemp(prefix="sslspark-", dir=self._context._temp_dir) if self._files_values else None

    def _persist(self, rdd: RDD, lazily: bool, copies: int = 1, folder: str | None = None) -> Held:
        # Blocks that crowd the heap keep its collector running, and stall tasks as they are evicted. On disk, the
        # system's cache holds them. In the heap they are already bytes, which serialising would only copy.
        fits = rdd.getNumPartitions() / self.cores * BLOCK_BYTES <= self.memory * BLOCK_SHARE
        rdd = _unbatched(rdd).persist(StorageLevel(True, fits, False, fits, copies))
        rdd.localCheckpoint()
        held = Held(rdd, None, folder)
        return held if lazily else self._forced(held, rdd)

    def _inboxes(
        self, messages: RDD, count: int, read: Callable[[Iterable[Any]], Any], lazily: bool, folder: str | None = None
    ) -> Held:
        routed = messages.partitionBy(count, int)
        shuffle = routed._jrdd.rdd().dependencies().head().rdd().dependencies().head()
        held = Held(routed.values().mapPartitions(lambda inbox: [read(inbox)]), shuffle.shuffleId(), folder)
        return held if lazily else self._forced(held, routed)

    def _forced(self, held: Held, rdd: RDD) -> Held:
        try:
            rdd._jrdd.count()  # rdd.count() would load every block into Python again
        except BaseException:
            self._drop(held)
            raise
        return held


def _mapped(function: Callable[[bytes, int, list[Any]], Iterable[Any]], work: Work) -> RDD:
    rdds = [held.rdd for held in work.inputs]
    zipped = rdds[0] if len(rdds) == 1 else reduce(RDD.zip, map(_unbatched, rdds))
    return zipped.mapPartitionsWithIndex(partial(_unzipped, function, work.task, len(rdds)))


def _unbatched(rdd: RDD) -> RDD:
    """With any other batch size, `zip` makes an extra pass through Python over both sides."""
    return rdd._reserialize(BatchedSerializer(PackedSerializer(), 1))


def _unzipped(function: Callable[..., Any], task: bytes, width: int, index: int, elements: Iterable[Any]) -> Any:
    (nested,) = elements
    values = []
    for _ in range(width - 1):
        nested, last = nested
        values.append(last)
    return function(task, index, [nested, *reversed(values)])


def _compute(folder: str | None, task: bytes, index: int, values: list[Any]) -> list[Any]:
    return [filed(compute(task, index, values), folder)]


def _send(folder: str | None, task: bytes, index: int, values: list[Any]) -> Iterator[tuple[int, Any]]:
    for position, (target, message) in enumerate(post(task, index, values)):
        yield target, (index, position, filed(compact(message), folder))


def _encode(schema: pa.Schema, task: bytes, index: int, values: list[Any]) -> Iterator[tuple[bytes]]:
    for batch in table_batches(compute_or_raise(task, index, values), schema):
        yield (batch.serialize().to_pybytes(),)


def _decode(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for payload in batch[0]:
            yield pa.ipc.read_record_batch(payload.as_buffer(), schema)
