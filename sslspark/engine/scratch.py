"""Blocks as files in a folder that every executor has mounted, for a Spark that may cache nothing.

A task maps its blocks' files into memory, so it reads only the arrays that it uses. Messages go through
Spark's shuffle. Tasks do all the work on the folder, which the driver need not see.
"""

import atexit
import itertools
import pickle
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from sslspark.access import PRIVATE, create_in
from sslspark.engine.blocks import Blocks
from sslspark.engine.filing import read_packed
from sslspark.engine.frames import Emit, FrameEngine, as_stored
from sslspark.engine.messages import MESSAGES, read_messages, rows_by_block
from sslspark.engine.packing import pack
from sslspark.engine.tasks import Work, compute
from sslspark.errors import InputError


class ScratchEngine(FrameEngine):
    """A store is a folder with a file for each block."""

    durable = True

    def __init__(self, session: SparkSession, folder: str, n_blocks: int | None = None) -> None:
        super().__init__(session, n_blocks)
        self._scratch = Path(folder.removeprefix("file://"))
        if not self._scratch.is_absolute():
            raise InputError(f"the scratch folder must be an absolute path that the executors mount, not {folder}")
        self._stores = itertools.count()
        self._trash: list[Path] = []  # for the next job to delete
        self._folder: Path | None = self._new_folder("work")

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        if folder := self._folder:
            self._folder = None
            try:
                self._on_an_executor(partial(_remove, folder))
            finally:
                _remove(folder)  # the session may be what failed

    def to_frame(self, tables: Blocks[pa.Table], schema: StructType) -> DataFrame:
        """Its files stay until this process ends, because a view on the server can outlive the DataFrame."""
        folder = self._new_folder("result")
        atexit.register(_remove, folder)
        try:
            store = self._run(partial(self._write, store=folder / "rows"), tables)
        except BaseException:
            self._on_an_executor(partial(_remove, folder))
            raise
        return self._frame(as_stored(store, tables.count), schema)

    def _store(self, work: Work, lazily: bool, copies: int = 1) -> Path:
        return self._write(work, self._new_store())

    def _write(self, work: Work, store: Path) -> Path:
        with self._rows(work, partial(_save_value, store)) as nothing:
            nothing.collect()
        return store

    def _receive(self, messages: DataFrame, count: int) -> Path:
        return self._deliver(messages, count, is_inbox=True)

    def _deliver(self, messages: DataFrame, count: int, is_inbox: bool) -> Path:
        store = self._new_store()
        routed = self._addressed(messages, count, waking=is_inbox).repartition(count, "key")
        routed.mapInArrow(partial(_save_messages, store, is_inbox), MESSAGES).collect()
        return store

    def _mapped(self, work: Work, emit: Emit, schema: StructType) -> DataFrame:
        trash, self._trash = self._trash, []
        indices = self.session.range(work.n_blocks, numPartitions=work.n_blocks)
        return indices.mapInArrow(partial(_work, work, emit, trash), schema)

    def _drop(self, held: Path) -> None:
        self._trash.append(held)

    def _new_store(self) -> Path:
        assert self._folder is not None
        return self._folder / str(next(self._stores))

    def _new_folder(self, purpose: str) -> Path:
        folder = self._scratch / f"sslspark-{purpose}-{uuid.uuid4().hex}"
        if problem := self._on_an_executor(partial(_create, folder)):
            raise InputError(f"the executors cannot write to the scratch folder {self._scratch}: {problem}")
        return folder

    def _on_an_executor(self, action: Callable[[], Any]) -> Any:
        return self._download(Work(pickle.dumps(partial(_act, action)), [], 1))[0]


def _work(work: Work, emit: Emit, trash: list[Path], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for index in batch[0].to_pylist():
            for store in trash[index :: work.n_blocks]:
                _remove(store)
            yield from emit(work.task, index, [_load(store, index) for store in work.inputs])


def _save_value(store: Path, task: bytes, index: int, values: list[Any]) -> list[pa.RecordBatch]:
    _save(store, index, compute(task, index, values))
    return []


def _save_messages(store: Path, is_inbox: bool, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for index, rows in rows_by_block(batches).items():
        _save(store, index, read_messages(rows, is_inbox))
    yield from ()


def _save(store: Path, index: int, value: Any) -> None:
    # Without its parents, so that a task that outlives a failed run leaves nothing behind.
    store.mkdir(PRIVATE, exist_ok=True)
    draft = store / uuid.uuid4().hex  # two attempts at one task may overlap
    with create_in(store, draft.name) as file:
        file.writelines(pack(value))
    draft.replace(store / str(index))


def _load(store: Path, index: int) -> Any:
    with (store / str(index)).open("rb") as file:
        return read_packed(file.fileno())


def _act(action: Callable[[], Any], index: int, values: list[Any]) -> Any:
    return action()


def _create(folder: Path) -> str | None:
    try:
        folder.mkdir(PRIVATE, parents=True, exist_ok=True)
    except OSError as error:
        return error.strerror
    return None


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
