"""Blocks in memory, computed on a pool of threads."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import Any, TypeVar

import faiss
from threadpoolctl import ThreadpoolController

from sslspark.arrays import spans
from sslspark.engine.blocks import Blocks, Engine

T = TypeVar("T")


class LocalEngine(Engine):
    name = "local"
    distributed = False
    in_memory = True
    driver_budget = math.inf

    def __init__(self, n_blocks: int | None = None) -> None:
        super().__init__(n_blocks)
        # OpenMP's count respects OMP_NUM_THREADS and the process's CPU affinity.
        self.cores = faiss.omp_get_max_threads()
        self._pool = ThreadPoolExecutor(self.cores, initializer=faiss.omp_set_num_threads, initargs=(1,))

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        super().__exit__(*error)

    def upload(self, values: Sequence[Any]) -> list[Any]:
        return list(values)

    def store(self, blocks: Blocks[Any], lazily: bool) -> Any:
        return self.gather(blocks)

    def shuffle(self, blocks: Blocks[Any], count: int) -> Any:
        inboxes: list[list[Any]] = [[] for _ in range(count)]
        outboxes: Blocks[list[Any]] = blocks.map(list)  # a generator must do its work on the pool
        for outbox in self._run(outboxes):
            for target, message in outbox:
                inboxes[target].append(message)
        return inboxes

    def gather(self, blocks: Blocks[T]) -> list[T]:
        return list(self._run(blocks))

    def stream(self, blocks: Blocks[T]) -> Iterator[T]:
        for some in spans(blocks.count, self.cores):
            yield from list(self._run(blocks, some))

    def fold(self, blocks: Blocks[T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, self._run(blocks))

    def free(self, handle: Any) -> None:
        handle.clear()

    def _run(self, blocks: Blocks[T], some: slice = slice(None)) -> Iterator[T]:
        handles = blocks.handles()

        def compute(index: int) -> T:
            return blocks.task(index, [handle[index] for handle in handles])

        if blocks.count == 1:
            yield compute(0)  # a lone block keeps the libraries' own threads
            return
        with _blas().limit(limits=1):
            yield from self._pool.map(compute, range(blocks.count)[some])


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
