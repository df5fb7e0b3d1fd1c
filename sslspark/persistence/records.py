"""The record types that stored data may name: sslspark's own dataclasses and named tuples.

records.json gives each type that a model holds a lasting name and lasting names for its fields, in their order. The
class and its fields may be called anything. Any other record goes by its module's path and its own names, which is good
enough for what only the same release reads.
"""

import dataclasses
import json
import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

RECORD_FILE = Path(__file__).with_name("records.json")
HOME = re.compile(r"(sslspark(?:\.[a-z]\w*)+):(\w+)")


def is_record(kind: Any) -> bool:
    return (
        isinstance(kind, type)
        and kind.__module__.startswith("sslspark.")
        and (dataclasses.is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields")))
    )


def field_names(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.init]
    return list(kind._fields)


def home_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


@cache
def recorded() -> dict[str, dict[str, Any]]:
    return json.loads(RECORD_FILE.read_text())


def name_of(kind: type) -> str:
    home = home_of(kind)
    return next((name for name, entry in recorded().items() if entry["home"] == home), home)


def stored_fields(record: Any) -> dict[str, Any]:
    own = field_names(type(record))
    lasting = recorded().get(name_of(type(record)), {}).get("fields", own)
    return {name: getattr(record, attribute) for name, attribute in zip(lasting, own, strict=True)}


def make_record(name: str, values: dict[str, Any]) -> Any:
    """A field that was added since takes its default."""
    own = field_names(kind := type_named(name))
    attributes = dict(zip(recorded().get(name, {}).get("fields", own), own, strict=True))
    return kind(**{attributes[field]: value for field, value in values.items()})


def type_named(name: str) -> type:
    home = HOME.fullmatch(recorded()[name]["home"] if name in recorded() else name)
    kind = home and getattr(import_module(home[1]), home[2], None)
    if not (isinstance(kind, type) and is_record(kind)):
        raise ValueError(f"{name!r} is not one of this release's record types")
    return kind
