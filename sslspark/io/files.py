"""Files that every worker can open, read and written block by block on any engine."""

import io
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise, takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sslspark.access import PRIVATE
from sslspark.arrays import even_starts
from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError
from sslspark.io.formats import GUARDED_READERS, Piece, Reading, find_pieces, reader_at, suffix_of
from sslspark.io.formats.guards import FORMULAS, marked
from sslspark.io.formats.lake_tables import DELTA, is_delta_output, lake_format, open_lake, require_library, write_delta
from sslspark.io.formats.lakes import lake_at_path
from sslspark.io.formats.pieces import Loaded, compression_of, open_bytes
from sslspark.io.formats.writers import PARQUET_SUFFIXES, TEXT_SUFFIXES, WORKBOOK, write_file
from sslspark.io.memory import refuse_beyond_memory
from sslspark.io.publishing import admit_executors, publish, recover, staged
from sslspark.io.results import (
    header_lines,
    refusal,
    refuse_existing,
    refuse_other_columns,
    refuse_other_folder,
    schema_in_lines,
)

MOST_REREADS = 16
UNCHECKED_BYTES = 32 << 20


def read_tables(engine: Engine, path: Path, pieces: Sequence[Piece] = ()) -> Blocks[pa.Table]:
    """The rows in their order, in even blocks: the same blocks on every engine with as many cores."""
    pieces = pieces or find_pieces(path)
    bounds = even_starts(len(pieces), max(1, min(len(pieces), 2 * engine.cores)))
    recorded = pieces[0].known_size() is not None
    with engine.scope() as results:
        readers = engine.scatter([list(pieces[start:stop]) for start, stop in pairwise(bounds)])
        if engine.in_memory and not recorded:  # no other engine can hold a whole file, so they parse it twice
            readers = readers.map(lambda some: [_load(piece, path) for piece in some]).keep()
        sizes = np.array(readers.map(lambda some: [piece.size() for piece in some]).sum(), np.int64).reshape(-1, 2)
        n_rows, n_bytes = map(int, sizes.sum(axis=0))
        if n_rows == 0:
            raise InputError(f"{path} has no rows")
        if engine.in_memory and n_bytes > UNCHECKED_BYTES:
            refuse_beyond_memory(n_bytes, f"reading {path} without Spark")
        starts = even_starts(n_rows, min(n_rows, engine.block_count(n_rows, n_bytes)))
        firsts = np.cumsum([0, *sizes[:, 0]])
        if not engine.in_memory and recorded and sizes[:, 0].max() <= MOST_REREADS * starts[1]:
            # Decoding a row group again, up to a block's rows, is cheaper than shuffling it.
            lows = np.searchsorted(firsts, starts[:-1], "right") - 1
            highs = np.searchsorted(firsts, starts[1:])
            work = engine.scatter([(pieces[low:high], firsts[low]) for low, high in zip(lows, highs, strict=True)])
            batches = work.map(_own_batches, work.indices(), starts=starts)
        else:
            outboxes = readers.map(lambda some, index: _route(some, firsts[bounds[index]], starts), readers.indices())
            batches = outboxes.exchange(len(starts) - 1)
        results.append(batches.map(_join, schema=pieces[0].schema).keep())
    return results[0]


def read_table(path: Path, said: Reading = Reading()) -> pa.Table:  # noqa: B008
    """A small table, whole."""
    pieces = find_pieces(path, said)
    table = _join([batch for piece in pieces for batch in _load(piece, path).batches()], pieces[0].schema)
    if table.num_rows == 0:
        raise InputError(f"{path} has no rows")
    return marked(table, FORMULAS) if reader_at(path) in GUARDED_READERS else table


def check_output(path: Path, overwrite: bool, embedding: bool = False) -> None:
    """An output may be replaced on request, unless it is a folder of anything but an earlier result."""
    if is_delta_output(path):
        require_library(DELTA)
        if lake_format(path):
            refuse_existing(str(path), overwrite)
            refuse_other_columns(str(path), open_lake(path).schema, embedding)
            return
        if path.exists() and not (path.is_dir() and not os.listdir(path)):
            raise refusal(str(path), "no Delta table")
    else:
        check_suffix(str(path))
    recover(path)
    if path.exists():
        refuse_existing(str(path), overwrite)
        if lake := lake_at_path([path / "part" if path.is_dir() else path]):
            raise refusal(str(path), f"files of {lake}")
    if path.is_dir():
        refuse_other_folder(str(path), os.listdir(path), lambda part: _schema_of(path / part), embedding)
    existing = next(parent for parent in path.absolute().parents if parent.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"cannot write {path}: {existing} is not a writable folder")


def check_suffix(output: str) -> None:
    allowed = {"none": (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, WORKBOOK), "gzip": TEXT_SUFFIXES}
    if suffix_of(output) not in allowed.get(compression_of(output), ()):
        raise InputError(
            f"cannot write {output}: name the output .parquet, .xlsx or .delta, "
            "or .csv, .tsv or .jsonl with or without .gz"
        )


def write_batches(batches: Iterable[pa.Table], path: Path, overwrite: bool, embedding: bool = False) -> None:
    """One file, in bounded memory. Nothing at `path` changes until the last batch is written."""
    check_output(path, overwrite, embedding)
    if is_delta_output(path):
        write_delta(batches, path)
        return
    with staged(path) as result:
        write_file(batches, result, suffix_of(path))
        check_output(path, overwrite, embedding)
        publish(result, path)


def write_tables(tables: Blocks[pa.Table], path: Path, overwrite: bool, embedding: bool = False) -> None:
    """One file locally, a folder of parts on Spark. Nothing at `path` changes until the result is whole."""
    if not tables.engine.distributed:
        write_batches(tables.stream(), path, overwrite, embedding)
        return
    with staged(path) as result:
        admit_executors(result.parent, tables.engine)
        result.mkdir()
        ending = (suffix_of(path) or ".parquet") + ".gz" * (compression_of(path) == "gzip")
        tables.map(_write_part, tables.indices(), folder=result, ending=ending).collect()
        if len(list(result.glob("part-*"))) != tables.count:
            raise InputError(f"the executors do not share {path.parent} with the driver; write to shared storage")
        (result / "_SUCCESS").touch()
        check_output(path, overwrite, embedding)
        publish(result, path)


def _schema_of(part: Path) -> pa.Schema | None:
    if not (n_lines := header_lines(part.name)):
        return pq.read_schema(part)
    with io.TextIOWrapper(open_bytes(part), "utf-8") as text:
        return schema_in_lines(list(islice(text, n_lines)), part.name)


def _write_part(table: pa.Table, index: int, folder: Path, ending: str) -> None:
    for place, mode in ((folder.parent, PRIVATE), (folder, 0o777)):  # missing only if the storage is not shared
        place.mkdir(mode, parents=True, exist_ok=True)
    attempt = folder.parent / f"{uuid.uuid4().hex}{ending}"  # a retried task must not meet its own half-written file
    write_file([table], attempt, suffix_of(attempt))
    attempt.replace(folder / f"part-{index:05}{ending}")


def _load(piece: Piece, path: Path) -> Piece:
    """Stops, while there is still memory to spare, at a file that unpacks to far more than its size suggests."""
    held, n_bytes, next_check = [], 0, UNCHECKED_BYTES
    for batch in piece.batches():
        held.append(batch)
        if (n_bytes := n_bytes + batch.nbytes) > next_check:
            refuse_beyond_memory(n_bytes, f"{path} is too large to read without Spark: using its first rows")
            next_check = n_bytes + UNCHECKED_BYTES
    return Loaded(piece.schema, held)


def _own_batches(work: tuple[Sequence[Piece], int], index: int, starts: np.ndarray) -> list[pa.RecordBatch]:
    routed = takewhile(lambda pair: pair[0] <= index, _route(*work, starts))
    return [batch for block, batch in routed if block == index]


def _route(pieces: Sequence[Piece], row: int, starts: np.ndarray) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Each batch of rows with its block, given the number of the first row."""
    for batch in (batch for piece in pieces for batch in piece.batches()):
        while batch.num_rows:
            block = int(np.searchsorted(starts, row, side="right")) - 1
            size = min(batch.num_rows, int(starts[block + 1] - row))
            yield block, batch[:size]
            batch, row = batch[size:], row + size


def _join(batches: list[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches(batches, schema).combine_chunks()
