"""The record types that saved models hold. `python -m tests.stored_types` brings records.json up to date.

Stored models must open in every later release. So a lasting name is never changed or dropped, a type that moves has its
`home` edited by hand, fields keep their order, and a new one comes last, with a default that keeps the old behaviour.
"""

import inspect
import json
import pkgutil
from importlib import import_module
from typing import get_args, get_type_hints

import sslspark
from sslspark.decision.model import Model
from sslspark.persistence.model import TableModel
from sslspark.persistence.records import RECORD_FILE, field_names, home_of, is_record, recorded
from sslspark.registry import METHODS, method_class
from tests.support import blobs

PACKAGES = tuple(
    f"sslspark.{name}." for name in ("data", "decision", "features", "graph", "methods", "solvers", "supervision")
)


def held_types(value):
    """Of the records in a tree of values."""
    if is_record(type(value)):
        yield type(value)
        value = [getattr(value, name) for name in field_names(type(value))]
    for part in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
        yield from held_types(part)


def declared_types(roots):
    """The records that these can hold, by their annotations. A protocol stands for every record that meets it."""
    names = [module.name for module in pkgutil.walk_packages(sslspark.__path__, "sslspark.")]
    modules = [import_module(name) for name in names if name.startswith(PACKAGES)]
    records = {kind for module in modules for kind in vars(module).values() if is_record(kind)}
    found, waiting = set(), list(roots)
    while waiting:
        kind = waiting.pop()
        if is_record(kind) and kind not in found:
            found.add(kind)
            waiting += get_type_hints(kind).values()
        elif kind is Model:
            waiting += [record for record in records if issubclass(record, Model)]
        elif getattr(kind, "_is_protocol", False):
            waiting += [record for record in records - found if meets(record, kind)]
        waiting += get_args(kind)
    return found


def meets(record, protocol):
    def first_argument(owner, name):
        method = getattr(owner, name, None)
        return inspect.isfunction(method) and list(inspect.signature(method).parameters)[:2]

    methods = [name for name in vars(protocol) if not name.startswith("_") and first_argument(protocol, name)]
    same = all(first_argument(record, name) == first_argument(protocol, name) for name in methods)
    return same and bool(methods) and not record.__name__.startswith("_") and not hasattr(record, "get_params")


def update_record():
    X, _, y = blobs()
    fitted = [kind for name in METHODS for kind in held_types(method_class(name)().fit(abs(X), y).model_)]
    record = dict(recorded())
    names = {entry["home"]: name for name, entry in record.items()}
    for kind in sorted(declared_types([TableModel, *fitted]), key=home_of):
        name = names.get(home_of(kind), kind.__name__)
        lasting = record.get(name, {}).get("fields", [])
        assert record.get(name, {}).get("home", home_of(kind)) == home_of(kind), f"{name} is taken"
        record[name] = {"home": home_of(kind), "fields": [*lasting, *field_names(kind)[len(lasting) :]]}
    lines = (f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(record.items()))
    RECORD_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    update_record()
