"""A model applied to a DataFrame. It travels in the function's closure, so a task unpacks it once for all batches."""

from functools import partial

import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import ArrayType, DataType, DoubleType, StringType, StructField, StructType

from sslspark.data.blocks import is_text
from sslspark.data.columns import NUMBER_COLUMNS, refuse_clashes
from sslspark.decision.predictions import Outputs
from sslspark.engine.intake import arrow_schema
from sslspark.engine.shipping import ship
from sslspark.errors import InputError
from sslspark.features.featurizers import ship_encoders
from sslspark.persistence.ml_columns import ml_batches
from sslspark.persistence.model import TableModel
from sslspark.spark.params import OutputColumns
from sslspark.supervision.tasks import NUMBER, TAGS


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

    label: DataType = DoubleType() if model.task == NUMBER else from_arrow_type(_spark_label_type(model.classes.type))
    label = ArrayType(label) if model.task == TAGS else label
    types = {"prediction": label, "confidence": DoubleType(), "label_source": StringType(), "probability": VectorUDT()}
    types |= {"model_prediction": label, "raw_prediction": VectorUDT()}
    if model.task == NUMBER:
        types = dict.fromkeys([*NUMBER_COLUMNS, "model_prediction"], label) | {"label_source": StringType()}
        Outputs(min_confidence=outputs.min_confidence).schema([], model.classes, model.label_type, NUMBER)
    wanted = [part for part in types if getattr(outputs, f"{part}_col")]
    added = [getattr(outputs, f"{part}_col") for part in wanted]
    _refuse_taken(names, added)
    schema = StructType([*frame.schema, *(StructField(f"new_{part}", types[part]) for part in wanted)])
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
