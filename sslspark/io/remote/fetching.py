"""Files at a URL through the readers that a path gets. Spark only fetches the bytes, to a worker's own disk."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, DataFrameReader

from sslspark.engine.intake import arrow_schema
from sslspark.errors import InputError
from sslspark.io.formats import Piece, Reading, open_file
from sslspark.io.formats.folders import Constants, common_schema
from sslspark.io.formats.pieces import Conformed, compression_of, suffix_of
from sslspark.io.remote.base import positional_schema

Batches = Iterator[pa.RecordBatch]


class Opening(NamedTuple):
    said: Reading
    verbatim: bool  # a spreadsheet's guards stay on
    is_packed: bool  # the bytes are as they were stored


def fetch_lines(reader: DataFrameReader, url: str) -> DataFrame:
    """Each file's lines, together and in order, so that no file has to fit in memory. Spark unpacks gzip."""
    lines = reader.text(url, lineSep="\n").selectExpr(
        "_metadata.file_path as file",
        "concat(binary(value), x'0a') as content",
        "_metadata.file_block_start as split",
        "monotonically_increasing_id() as turn",
    )
    return lines.repartition("file").sortWithinPartitions("file", "split", "turn").select("file", "content")


def fetch_files(reader: DataFrameReader, url: str) -> DataFrame:
    files = reader.format("binaryFile").load(url)
    return files.selectExpr("_metadata.file_path as file", "content")


def parse(
    contents: DataFrame, constants_of: Callable[[str], Constants], same_names: bool, name: str, opening: Opening
) -> DataFrame:
    """The table in the files, whose bytes are the rows of `contents`."""
    found = sorted(contents.mapInArrow(partial(_schemas, opening), "file string, found binary").collect())
    schemas = [pickle.loads(row["found"]) for row in found]
    for failure in (schema for schema in schemas if isinstance(schema, InputError)):
        raise failure
    constants = {row["file"]: constants_of(row["file"]) for row in found}
    schema = common_schema(schemas, list(constants.values()), same_names, name)
    typed = positional_schema(schema)
    rows = partial(_rows, schema, arrow_schema(typed), constants, opening)
    return contents.mapInArrow(rows, typed).toDF(*schema.names)


def _schemas(opening: Opening, batches: Batches) -> Batches:
    for file, copy in _copies(batches, opening.is_packed):
        try:
            found: list[object] = [piece.schema for piece in _pieces(file, copy, opening)[:1]]
        except InputError as error:  # raised here, it would be retried
            found = [error]
        yield from (pa.record_batch([[file], [pickle.dumps(value)]], ["file", "found"]) for value in found)


def _rows(
    schema: pa.Schema, typed: pa.Schema, constants: dict[str, Constants], opening: Opening, batches: Batches
) -> Batches:
    for file, copy in _copies(batches, opening.is_packed):
        for piece in _pieces(file, copy, opening):
            for batch in Conformed(piece, schema, constants[file]).batches():
                yield pa.RecordBatch.from_arrays(batch.columns, schema=typed)


def _pieces(file: str, copy: Path, opening: Opening) -> list[Piece]:
    try:
        return open_file(copy, opening.said, opening.verbatim)
    except InputError as error:
        raise InputError(str(error).replace(str(copy), file)) from error


def _copies(batches: Batches, is_packed: bool) -> Iterator[tuple[str, Path]]:
    for file, runs in groupby(_runs(batches), key=lambda run: run[0]):
        with tempfile.TemporaryDirectory() as folder:
            with (
                copy := Path(
                    folder, f"copy{suffix_of(file)}{Path(file).suffix * (is_packed and compression_of(file) != 'none')}"
                )
            ).open("wb") as out:
                out.writelines(content for _, content in runs)
            yield file, copy


def _runs(batches: Batches) -> Iterator[tuple[str, pa.Buffer]]:
    """The bytes of consecutive rows of one file."""
    for files, contents in (batch.columns for batch in batches if batch.num_rows):
        starts = [0, *(1 + pc.indices_nonzero(pc.not_equal(files[1:], files[:-1])).to_numpy()).tolist(), len(files)]
        runs = pa.ListArray.from_arrays(np.array(starts, np.int32), contents)
        joined = pc.binary_join(runs, pa.scalar(b"", contents.type))
        yield from ((files[start].as_py(), run.as_buffer()) for start, run in zip(starts, joined, strict=False))
