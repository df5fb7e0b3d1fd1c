"""The block protocol: all that an algorithm may ask of an engine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)

BLOCK_ROWS = 125_000
BLOCK_BYTES = 128 << 20
SMALLEST_BLOCK_BYTES = 16 << 20
# A task holds its inputs, its result, their serialised forms and its own working arrays.
BLOCKS_PER_TASK = 8
# Below this a second block costs more in overhead than a second core saves.
SMALLEST_BLOCK_ROWS = 10_000

# A task computes one block from its index and the same block of each store that it reads.
Task = Callable[[int, Sequence[Any]], Any]


@dataclass(eq=False)
class Store:
    """Blocks that an engine holds; `handle` is None once they are released."""

    handle: Any


@dataclass(frozen=True, eq=False)
class Blocks(Generic[T_co]):
    """A sequence of values, one per block, that may live on other machines.

    `map` is lazy, and chained maps run as one task. Whatever reads the result runs them again,
    so `keep` what is read twice. Functions must not change their arguments, and must give the same
    result when run again, as they are after an executor is lost.
    """

    engine: "Engine"
    count: int
    stores: tuple[Store, ...]
    task: Task

    def map(self, function: Callable[..., U], /, *aligned: "Blocks[Any]", **shared: Any) -> "Blocks[U]":
        """Block i of the result is `function(self[i], aligned[0][i], ..., **shared)`."""
        inputs = (self, *aligned)
        if any(blocks.count != self.count or blocks.engine is not self.engine for blocks in aligned):
            raise ValueError("aligned blocks need the same engine and the same count")
        stores = tuple(dict.fromkeys(store for blocks in inputs for store in blocks.stores))
        arguments = [(blocks.task, [stores.index(store) for store in blocks.stores]) for blocks in inputs]
        return Blocks(self.engine, self.count, stores, partial(_apply, partial(function, **shared), arguments))

    def indices(self) -> "Blocks[int]":
        """Each block's own index, to pass to `map`."""
        return Blocks(self.engine, self.count, self.stores, _index)

    def keep(self, *, lazily: bool = False) -> "Blocks[T_co]":
        """Compute and store the blocks, cutting their lineage.

        With `lazily`, an engine may wait until they are first read, so that one job does both;
        what they are computed from must not be released until then.
        """
        return self.engine.hold(self.engine.store(self, lazily), self.count)

    def exchange(self, count: int | None = None) -> "Blocks[list[Any]]":
        """Deliver each block's (target, message) pairs; a block gets its messages in the senders' order.

        The result is stored as by `keep(lazily=True)`.
        """
        count = count or self.count
        return self.engine.hold(self.engine.shuffle(self, count), count)

    def collect(self) -> list[T_co]:
        return self.engine.gather(self)

    def first(self) -> T_co:
        """The first block, for which an engine need not compute the others."""
        return self.engine.first(self)

    def stream(self) -> Iterator[T_co]:
        """As `collect`. On one machine, only a few blocks are computed ahead of the reader."""
        return self.engine.stream(self)

    def reduce(self, merge: Callable[[T_co, T_co], T_co]) -> T_co:
        """Merge the blocks in their order, with an associative function."""
        return self.engine.fold(self, merge)

    def sum(self) -> T_co:
        """Add the blocks: numbers, arrays, lists, or tuples of these, element by element."""
        return self.reduce(add)

    def release(self) -> None:
        """Free the blocks that `keep`, `exchange` or `scatter` returned."""
        if self.task is not _stored:
            raise ValueError("only stored blocks can be released")
        self.engine.release(self.stores)

    def handles(self) -> list[Any]:
        if any(store.handle is None for store in self.stores):
            raise RuntimeError("these blocks were released")
        return [store.handle for store in self.stores]


class Engine(ABC):
    """Runs tasks over blocks. Leaving its `with` statement releases whatever it still holds."""

    name: str
    distributed: bool
    in_memory = False  # of this process, which must then hold the whole corpus
    cores: int
    # The most bytes that an algorithm may gather on the driver.
    driver_budget: float
    # The bytes that one task may use.
    memory: float = BLOCKS_PER_TASK * BLOCK_BYTES

    def __init__(self, n_blocks: int | None = None) -> None:
        self.n_blocks = n_blocks
        self._held: list[Store] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release(self._held)

    def block_count(self, n_rows: int, n_bytes: float = 0) -> int:
        """How many blocks to split rows into: of bounded size, and a whole number for each core."""
        if self.n_blocks:
            return self.n_blocks
        block_bytes = min(BLOCK_BYTES, max(self.memory / BLOCKS_PER_TASK, SMALLEST_BLOCK_BYTES))
        needed = math.ceil(max(n_rows / BLOCK_ROWS, n_bytes / block_bytes, 1))
        if needed > self.cores:
            return math.ceil(needed / self.cores) * self.cores
        return max(needed, min(self.cores, n_rows // SMALLEST_BLOCK_ROWS))

    def scatter(self, values: Sequence[T]) -> Blocks[T]:
        """Store one block for each of the driver's values."""
        return self.hold(self.upload(values), len(values))

    def first(self, blocks: Blocks[T]) -> T:
        return self.gather(blocks)[0]

    def stream(self, blocks: Blocks[T]) -> Iterator[T]:
        return iter(self.gather(blocks))

    def ship(self, name: str, content: Callable[[], bytes]) -> None:  # noqa: B027
        """Send a file to other machines, if there are any. A task finds it with `shipped`."""

    @contextmanager
    def scope(self) -> Iterator[list[Blocks[Any]]]:
        """Release all that is stored inside, except what the blocks added to the yielded list need."""
        before = set(self._held)
        results: list[Blocks[Any]] = []
        try:
            yield results
        finally:
            spared = before.union(*(blocks.stores for blocks in results))
            self.release([store for store in self._held if store not in spared])

    def hold(self, handle: Any, count: int) -> Blocks[Any]:
        self._held.append(Store(handle))
        return Blocks(self, count, (self._held[-1],), _stored)

    def release(self, stores: Iterable[Store]) -> None:
        for store in list(stores):
            if store.handle is not None:
                self._held.remove(store)
                self.free(store.handle)
                store.handle = None

    # What each engine implements. A handle is its own reference to stored blocks.

    @abstractmethod
    def upload(self, values: Sequence[Any]) -> Any: ...

    @abstractmethod
    def store(self, blocks: Blocks[Any], lazily: bool) -> Any: ...

    @abstractmethod
    def shuffle(self, blocks: Blocks[Any], count: int) -> Any: ...

    @abstractmethod
    def gather(self, blocks: Blocks[T]) -> list[T]: ...

    @abstractmethod
    def fold(self, blocks: Blocks[T], merge: Callable[[T, T], T]) -> T: ...

    @abstractmethod
    def free(self, handle: Any) -> None: ...


def _stored(index: int, values: Sequence[Any]) -> Any:
    return values[0]


def _index(index: int, values: Sequence[Any]) -> int:
    return index


def _apply(
    function: Callable[..., Any], arguments: list[tuple[Task, list[int]]], index: int, values: Sequence[Any]
) -> Any:
    return function(*(task(index, [values[slot] for slot in slots]) for task, slots in arguments))


def add(left: Any, right: Any) -> Any:
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right
