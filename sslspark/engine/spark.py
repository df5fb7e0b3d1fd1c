"""What the Spark engines share: DataFrames in and out, recovery from lost blocks, and bounded reduction."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sslspark.engine.blocks import Blocks, Engine
from sslspark.engine.cluster import Cluster
from sslspark.engine.intake import arrow_schema, checksum, dealt, joined, row_bytes
from sslspark.engine.lineage import Lineage, Recipe
from sslspark.engine.packing import compact, packed_size
from sslspark.engine.shipping import ship
from sslspark.engine.tasks import Work, first_failure
from sslspark.errors import InputError

T = TypeVar("T")

# The most that one step of a reduction brings together, on the driver or in a task.
FOLD_BYTES = 96 << 20


class SparkEngine(Engine):
    """A handle is an entry in the lineage, which holds whatever a subclass keeps for a store."""

    name = "spark"
    distributed = True
    # Whether stores outlive the executors that made them.
    durable = False

    def __init__(self, session: SparkSession, n_blocks: int | None = None) -> None:
        super().__init__(n_blocks)
        self.session = session
        self.cores, self.memory, has_executors = Cluster.of(session)
        self.lineage = Lineage(self._drop, recording=has_executors and not self.durable)
        self._folding_bulk = False

    def __exit__(self, *error: object) -> None:
        try:
            super().__exit__(*error)
        finally:
            self.lineage.close()

    def upload(self, values: Sequence[Any]) -> Recipe:
        return self.lineage.make(lambda values, *_: self._upload(values), list(map(compact, values)), [])

    def store(self, blocks: Blocks[Any], lazily: bool) -> Recipe:
        return self._derive(self._store, blocks, lazily)

    def shuffle(self, blocks: Blocks[Any], count: int) -> Recipe:
        return self._derive(partial(self._shuffle, count=count), blocks, lazily=True)

    def gather(self, blocks: Blocks[T]) -> list[T]:
        return _unfailed(self._run(self._download, blocks))

    def first(self, blocks: Blocks[T]) -> T:
        return _unfailed(self._run(self._download_first, blocks))[0]

    def fold(self, blocks: Blocks[T], merge: Callable[[T, T], T]) -> T:
        # Small values go straight to the driver. A solver folds values of one size again and again.
        if not self._folding_bulk:
            boxes = self.gather(blocks.map(_boxed, limit=FOLD_BYTES / blocks.count if blocks.count > 2 else math.inf))
            if all(boxes):
                return reduce(merge, (box[0] for box in boxes))
        with self.scope():
            blocks = blocks.keep(lazily=True)
            fan_in = max(2, FOLD_BYTES // max(self.gather(blocks.map(packed_size))))
            self._folding_bulk = blocks.count > fan_in
            while blocks.count > fan_in:
                outboxes = blocks.map(_to_parent, blocks.indices(), fan_in=fan_in)
                blocks = outboxes.exchange(math.ceil(blocks.count / fan_in)).map(partial(reduce, merge))
            return reduce(merge, self.gather(blocks))

    def free(self, handle: Recipe) -> None:
        self.lineage.release(handle)

    def ship(self, name: str, content: Callable[[], bytes]) -> None:
        ship(self.session, name, content)

    def from_frame(self, frame: DataFrame, volatile: Collection[str] = ("label",)) -> Blocks[pa.Table]:
        """Freeze a DataFrame's rows as Arrow tables of similar size, whatever its partitions and order are.

        A change to the `volatile` columns, such as more labels, leaves the other columns' blocks as they were.
        """
        # Spark cannot pass a column with a dot in its name, or two of one name, to Python.
        names, frame = frame.columns, frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
        for name, (_, kind) in zip(names, frame.dtypes, strict=True):
            if re.search(r"(^|[<,:])interval($|[>,]| year| month)", kind):
                raise InputError(f"column {name!r} holds {kind}, which Spark cannot pass to Python; cast or drop it")
        n_rows = frame.count()
        if n_rows == 0:
            raise InputError("the table has no rows")
        count = self.block_count(n_rows, 0 if self.n_blocks else n_rows * row_bytes(frame))
        messages = partial(dealt, frame, n_rows, count, [index for index, name in enumerate(names) if name in volatile])
        with self.scope() as results:
            inboxes = self.hold(self.lineage.make(lambda *_: self._receive(messages(), count), None, []), count)
            # A replay reads the input again, and all that the driver has learnt rests on its rows.
            checksums = inboxes.map(checksum).collect() if self.lineage.recording else None
            layout = {"schema": arrow_schema(frame.schema), "names": names, "checksums": checksums}
            results.append(inboxes.map(joined, inboxes.indices(), **layout).keep())
        return results[0]

    def to_frame(self, tables: Blocks[pa.Table], schema: StructType) -> DataFrame:
        """The tables as a DataFrame that outlives the engine. Their stores become Spark's, to free with it."""
        if self.lineage.recording:  # nothing can replay it later
            tables = self.hold(self._derive(self._store_twice, tables, lazily=False), tables.count)
        self._held = [store for store in self._held if store not in tables.stores]
        return self._run(partial(self._frame, schema=schema), tables)

    def tables_to_frame(self, tables: Blocks[pa.Table], schema: StructType) -> DataFrame:
        """The tables as a DataFrame to use at once, such as to write it."""
        if self.lineage.recording:  # makes good a loss that no job has met yet
            tables.indices().collect()
        return self._run(partial(self._frame, schema=schema), tables)

    def _run(self, job: Callable[[Work], T], blocks: Blocks[Any]) -> T:
        task = cloudpickle.dumps(blocks.task)
        return self.lineage.run(lambda inputs: job(Work(task, inputs, blocks.count)), blocks.handles())

    def _derive(self, make: Callable[[Work, bool], Any], blocks: Blocks[Any], lazily: bool) -> Recipe:
        count = blocks.count  # the lineage must not hold the blocks, with their shared values
        return self.lineage.make(
            lambda task, inputs, lazily: make(Work(task, inputs, count), lazily),
            cloudpickle.dumps(blocks.task),
            blocks.handles(),
            lazily,
        )

    def _store_twice(self, work: Work, lazily: bool) -> Any:
        return self._store(work, lazily, copies=2)

    def _download_first(self, work: Work) -> list[Any]:
        return self._download(work)

    # What each Spark engine implements, on its own references to stored blocks.

    @abstractmethod
    def _upload(self, values: Sequence[Any]) -> Any: ...

    @abstractmethod
    def _store(self, work: Work, lazily: bool, copies: int = 1) -> Any: ...

    @abstractmethod
    def _shuffle(self, work: Work, lazily: bool, count: int) -> Any: ...

    @abstractmethod
    def _receive(self, messages: DataFrame, count: int) -> Any:
        """The inboxes for messages that are made from the caller's DataFrame."""

    @abstractmethod
    def _download(self, work: Work) -> list[Any]: ...

    @abstractmethod
    def _frame(self, work: Work, schema: StructType) -> DataFrame: ...

    @abstractmethod
    def _drop(self, held: Any) -> None: ...


def _unfailed(values: list[T]) -> list[T]:
    if failure := first_failure(values):
        raise failure
    return values


def _boxed(value: T, limit: float) -> list[T]:
    return [value] if packed_size(value) <= limit else []


def _to_parent(value: T, index: int, fan_in: int) -> list[tuple[int, T]]:
    return [(index // fan_in, value)]
