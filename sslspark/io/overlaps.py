"""No file that a run writes may replace, enter or hold another that it reads or writes."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urlparse

from sslspark.engine import Engine
from sslspark.errors import InputError
from sslspark.io.storage import TABLE, is_name, locate
from sslspark.params import as_list

READ = ("input", "model", "labels", "classes", "rules", "edges", "config", "checked", "audit_file", "previous")
WRITTEN = ("output", "save_model", "report", "summary")
# Only folders that are named by a fingerprint are ever replaced in these, so they may hold anything else.
SHARED = ("stages", "save_graph")


def refuse_overlaps(places: Mapping[str, Any], targets: Iterable[str], engine: Engine | None = None) -> None:
    """`places` are by keyword. With an `engine`, two spellings of one catalog table are seen to be the same."""
    named = [
        (key, str(name)) for key in (*READ, *WRITTEN, *SHARED) for name in as_list(places.get(key)) if is_name(name)
    ]
    if engine and engine.distributed:
        tables = {name: cast(Any, locate(engine, name)) for _, name in named if name.startswith(TABLE)}
        named = [(key, TABLE + tables[name].identity() if name in tables else name) for key, name in named]
    for target, written in (pair for wanted in targets for pair in named if pair[0] == wanted):
        for other, name in named:
            if other in (target, *SHARED) or ((target, other) == ("output", "previous") and is_same(written, name)):
                continue
            here, there = _place(written), _place(name)
            if here.is_relative_to(there) or (there.is_relative_to(here) and target not in SHARED):
                role = f"the {other}" if other in ("input", "model", "config") else f"`{other}`"
                raise InputError(f"`{target}` {written} would replace or enter {role} {name}; write it elsewhere")


def is_same(name: str, other: str) -> bool:
    return _place(name) == _place(other)


def _place(name: str) -> Path:
    return Path(unquote(urlparse(name).path) if name.startswith("file:") else name).resolve()
