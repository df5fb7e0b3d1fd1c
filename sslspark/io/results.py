"""Telling an earlier result, which may be replaced, from another job's data.

A result carries no mark. It is known by its files, which are the parts of one write, and by its last columns.
"""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

import pyarrow as pa

from sslspark.data.columns import NUMBER_COLUMNS, OUTPUT_COLUMNS
from sslspark.data.vectors import SPARSE_VECTOR
from sslspark.errors import InputError
from sslspark.io.formats import SEPARATORS, suffix_of

PART = re.compile(r"part-\d{5,}([-.].*)?")
MARKER = re.compile(r"\.part-.*|\.?_(SUCCESS|committed_\w+|started_\d+)(\.crc)?")
OWN_PART = re.compile(r"part-\d{5,}\.(parquet|pq|jsonl|ndjson)(\.gz)?")  # Spark's names hold the id of the write
WRITE_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
UNFINISHED = "_temporary"
HEADER_LINES = 64  # a column's name may hold line breaks


def refuse_existing(output: str, overwrite: bool) -> None:
    if not overwrite:
        raise InputError(f"{output} already exists; pass `overwrite=True` to replace it")


def refusal(output: str, holds: str) -> InputError:
    return InputError(f"{output} holds {holds}, so it is not replaced; write elsewhere, or delete it yourself")


def refuse_other_folder(
    output: str, entries: Sequence[str], schema_of: Callable[[str], pa.Schema | None], embedding: bool
) -> None:
    """`schema_of` gives None for an empty part. `embedding` tells that the new result is one of `embed`."""
    parts = sorted(filter(PART.fullmatch, entries))
    for entry in sorted(entries):
        if not (PART.fullmatch(entry) or MARKER.fullmatch(entry) or (entry == UNFINISHED and parts)):
            raise refusal(output, f"{entry}, which is no part of an sslspark result")
    if len({tuple(WRITE_ID.findall(part)) for part in parts}) > 1:
        raise refusal(output, "the parts of several writes, which no sslspark result does")
    for part in parts:
        try:
            schema = schema_of(part)
        except (OSError, EOFError, ValueError, csv.Error, pa.ArrowException) as error:
            raise refusal(output, f"{part}, which cannot be read as a part of an sslspark result") from error
        if schema is not None:
            refuse_other_columns(output, schema, embedding or all(map(OWN_PART.fullmatch, parts)))
            return


def refuse_other_columns(output: str, schema: pa.Schema, embedding: bool, moved: Collection[str] = ()) -> None:
    """Many a corpus ends in `features`, so that alone counts only if `embedding`. Partitioning has `moved` columns."""
    fields = [field for field in schema if field.name not in moved]
    if not (fields and (_is_labelled(schema.names, fields[-1].name) or (embedding and is_embedded(fields)))):
        raise refusal(output, f"a table that does not end in the columns of this command, but in {schema.names[-1]!r}")


def is_embedded(fields: Iterable[pa.Field]) -> bool:
    """Whether the last column is what `embed` adds, and there is a column to have made it from."""
    *others, last = fields
    if not last.name.lower().endswith("features") or {field.name.lower() for field in others} <= {"id", "label"}:
        return False
    if pa.types.is_struct(last.type):
        return [field.name for field in last.type] == [field.name for field in SPARSE_VECTOR]
    return hasattr(last.type, "value_field") and pa.types.is_floating(last.type.value_type)


def header_lines(part: str) -> int:
    """How many of a part's lines `schema_in_lines` needs; 0 for Parquet."""
    suffix = suffix_of(part)
    return HEADER_LINES if suffix in SEPARATORS else int(suffix in (".json", ".jsonl", ".ndjson"))


def schema_in_lines(lines: Sequence[str], part: str) -> pa.Schema | None:
    """The names in the first lines of a text file, and for JSON the last one's type."""
    if not lines:
        return None
    kind = pa.null()
    if separator := SEPARATORS.get(suffix_of(part)):
        names = next(csv.reader((line.rstrip("\r\n") + "\n" for line in lines), delimiter=separator))
    elif isinstance(row := json.loads(lines[0]), dict) and row:
        names = list(row)
        with suppress(pa.ArrowException, OverflowError):
            kind = pa.scalar(row[names[-1]]).type
    else:
        names = []
    if not names:
        raise ValueError("it has no header")
    return pa.schema([*((name, pa.null()) for name in names[:-1]), (names[-1], kind)])


def _is_labelled(names: Sequence[str], last: str) -> bool:
    # A catalog may change the letter case, and a prefix may have been guarded.
    *names, last = (name.lower().lstrip("' ") for name in (*names, last))
    for prefix in (name.removesuffix(OUTPUT_COLUMNS[-1]) for name in names if name.endswith(OUTPUT_COLUMNS[-1])):
        for added in ({prefix + name for name in own} for own in (OUTPUT_COLUMNS, NUMBER_COLUMNS)):
            if added <= {*names, last} and (last in added or last.startswith(f"{prefix}probability_")):
                return True
    return False
