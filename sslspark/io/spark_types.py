"""Arrow columns in Spark's terms, without importing Spark. Only Spark's own record marks a column as ML vectors."""

import json
from typing import Any

import pyarrow as pa

# Where Spark keeps its schema in a Parquet file's metadata.
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
PLAIN_TYPES = {
    "boolean": ["bool"],
    "byte": ["int8"],
    "short": ["int16", "uint8"],
    "integer": ["int32", "uint16"],
    "long": ["int64", "uint32"],
    "decimal(20,0)": ["uint64"],
    "float": ["float"],
    "double": ["double"],
    "string": ["string", "large_string", "string_view"],
    "binary": ["binary", "large_binary"],
    "date": ["date32[day]", "date64[ms]"],
}
SPARK_NAMES = {arrow: spark for spark, arrows in PLAIN_TYPES.items() for arrow in arrows}


def spark_fields(schema: pa.Schema) -> list[dict[str, Any]]:
    """As Spark recorded them, or else by their Arrow types. The type is None where Spark has no such type."""
    recorded = json.loads((schema.metadata or {}).get(SPARK_SCHEMA, '{"fields": []}'))["fields"]
    known = {field["name"]: {**field, "nullable": True} for field in recorded}
    return [known.get(field.name) or _field(field) for field in schema]


def with_current_record(schema: pa.Schema) -> pa.Schema:
    """Spark believes the schema that it left in the input's metadata, and would not see the new columns."""
    metadata = dict(schema.metadata or {})
    if metadata.pop(SPARK_SCHEMA, None) and all(field["type"] for field in spark_fields(schema)):
        metadata[SPARK_SCHEMA] = json.dumps({"type": "struct", "fields": spark_fields(schema)}).encode()
    return schema.with_metadata(metadata)


def _field(field: pa.Field) -> dict[str, Any]:
    return {"name": field.name, "type": _type(field.type), "nullable": True, "metadata": {}}


def _type(kind: pa.DataType) -> Any:
    if pa.types.is_dictionary(kind):
        return _type(kind.value_type)
    if pa.types.is_decimal128(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if pa.types.is_timestamp(kind):
        return "timestamp" if kind.tz else "timestamp_ntz"
    if pa.types.is_duration(kind):
        return "interval day to second"
    if pa.types.is_struct(kind):
        fields = list(map(_field, kind))
        return {"type": "struct", "fields": fields} if all(field["type"] for field in fields) else None
    if pa.types.is_map(kind):
        key, value = _type(kind.key_type), _type(kind.item_type)
        return key and value and {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if hasattr(kind, "value_field"):
        return (element := _type(kind.value_type)) and {"type": "array", "elementType": element, "containsNull": True}
    return SPARK_NAMES.get(str(kind))
