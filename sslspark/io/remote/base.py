"""Blocks from and to DataFrames, with the types that Arrow alone would lose."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from sslspark.data.columns import find_column
from sslspark.data.vectors import SPARSE_VECTOR
from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.io.spark_types import SPARK_SCHEMA, spark_fields

# The JVM's errors, and a worker's, have no class of their own on the driver.
BAD_DATA = re.compile(r"(?<=\.InputError: ).*|\[(MALFORMED_|CANNOT_READ_FILE_FOOTER|FAILED_READ_FILE|CANNOT_MERGE).*")
SPARSE_STRUCT = "struct<type:tinyint,size:int,indices:array<int>,values:array<float>>"


class SparkLocation(ABC):
    def __init__(self, engine: Any, name: str) -> None:
        self.engine, self.session, self.name = engine, engine.session, name

    @abstractmethod
    def frame(self) -> DataFrame: ...

    def read(self, label_col: str | None = None) -> Blocks[pa.Table]:
        with self.refusing("read"):
            frame = self.frame()
            record = {SPARK_SCHEMA: frame.schema.json()}
            tables = self.engine.from_frame(frame, [find_column(frame.columns, label_col or "label")])
            return tables.map(lambda table: table.replace_schema_metadata(record))

    def read_small(self) -> pa.Table:
        with self.engine.scope():
            return pa.concat_tables(self.read().collect())

    @contextmanager
    def refusing(self, verb: str) -> Iterator[None]:
        try:
            yield
        except AnalysisException as error:
            raise InputError(f"cannot {verb} {self.name}: {str(error).strip().splitlines()[0][:300]}") from error
        except Exception as error:
            if cause := BAD_DATA.search(str(error)):
                raise InputError(f"cannot {verb} {self.name}: {cause[0][:400]}") from error
            raise


def frame_of(tables: Blocks[pa.Table], lasting: bool = False) -> DataFrame:
    """To use at once, or if `lasting` to outlive the engine."""
    engine, schema = cast(Any, tables.engine), tables.map(lambda table: table.schema).collect()[0]
    aliases, convert = positional_names(len(schema)), engine.to_frame if lasting else engine.tables_to_frame
    renamed = tables.map(lambda table: table.rename_columns(aliases))
    return convert(renamed, positional_schema(schema)).toDF(*schema.names)


def extended_schema(schema: StructType, added: pa.Schema) -> StructType:
    return StructType([*schema, *StructType.fromJson({"fields": spark_fields(added)})])


def comparable_schema(schema: StructType) -> pa.Schema:
    """The names, with the types of only those columns that `embed` may have written: ML vectors are none of them."""
    kinds = {"array<float>": pa.list_(pa.float32()), SPARSE_STRUCT: SPARSE_VECTOR}
    return pa.schema((field.name, kinds.get(field.dataType.simpleString(), pa.null())) for field in schema)


def positional_names(count: int) -> list[str]:
    """Spark cannot pass a column with a dot in its name to or from Python."""
    return [f"c{index}" for index in range(count)]


def positional_schema(schema: pa.Schema) -> StructType:
    fields = spark_fields(schema)
    for field, own, alias in zip(fields, schema, positional_names(len(schema)), strict=True):
        if not (field["type"] or pa.types.is_null(own.type)):
            raise InputError(f"column {own.name!r} holds {own.type}, which Spark has no type for")
        field |= {"name": alias, "type": field["type"] or "string"}
    return StructType.fromJson({"fields": fields})
