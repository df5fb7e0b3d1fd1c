"""A model applied to a DataFrame. It travels in the function's closure, so a task unpacks it once for all batches."""

from functools import partial

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DoubleType, StringType, StructField, StructType

from sslspark.data.blocks import is_text
from sslspark.data.columns import refuse_clashes
from sslspark.engine.intake import arrow_schema
from sslspark.engine.shipping import ship
from sslspark.errors import InputError
from sslspark.features.featurizers import ship_encoders
from sslspark.persistence.ml_columns import ml_batches
from sslspark.persistence.model import TableModel
from sslspark.spark.params import OutputColumns


def quoted(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))


def transformed(frame: DataFrame, model: TableModel, outputs: OutputColumns) -> DataFrame:
    names = frame.columns
    found = model.find_columns(names)
    ship_encoders(model.featurizer, partial(ship, frame.sparkSession))
    if model.sequential:
        frame = _by_sequence(frame, model, found)
    # Spark cannot pass a column with a dot in its name, or two of one name, to Python.
    frame = frame.toDF(*(f"c{index}" for index in range(len(names))))
    own = arrow_schema(frame.schema)
    model = model.typed_like(pa.schema(field.with_name(name) for field, name in zip(own, names, strict=True)))

    label = from_arrow_type(_spark_label_type(model.classes.type))
    types = [label, DoubleType(), StringType(), VectorUDT(), label, VectorUDT()]
    offered = [name for field, name in vars(outputs).items() if field.endswith("_col")]
    wanted = [index for index, name in enumerate(offered) if name]
    added = [offered[index] for index in wanted]
    _refuse_taken(names, added)
    schema = StructType([*frame.schema, *(StructField(f"new{index}", types[index]) for index in wanted)])
    work = partial(ml_batches, model, names, wanted, outputs.min_confidence, arrow_schema(schema))
    return frame.mapInArrow(work, schema).toDF(*names, *added)


def _refuse_taken(names: list[str], added: list[str]) -> None:
    for count, name in enumerate(added):
        try:
            refuse_clashes([*names, *added[:count]], [name])
        except InputError:
            raise InputError(f"there is already a column {name!r}; name the new one otherwise, or ''") from None


def _spark_label_type(kind: pa.DataType) -> pa.DataType:
    return pa.string() if is_text(kind) else pa.int64() if pa.types.is_unsigned_integer(kind) else kind


def _by_sequence(frame: DataFrame, model: TableModel, found: dict[str, str]) -> DataFrame:
    if frame.isStreaming:
        raise InputError("this model labels whole sequences, and a stream's never end; transform a table")
    if not model.columns.order_col:
        raise InputError("Spark does not keep the order of a sequence's rows; name it with orderCol")
    if not model.columns.sequence_col:
        return frame.repartition(1)
    column, key = quoted(found[model.columns.sequence_col]), "_sslspark_sequence"
    # Spaces around a name do not make it another sequence.
    keyed = frame.selectExpr("*", f"trim(string({column})) as {key}")
    return keyed.repartition(key).sortWithinPartitions(key).drop(key)
