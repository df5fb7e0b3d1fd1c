"""No file that a run writes may replace, enter or hold another that it reads or writes."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlparse

from sslspark.errors import InputError
from sslspark.vetting.labels import as_list

if TYPE_CHECKING:
    from sslspark.engine import Engine

READ = ("input", "model", "labels", "classes", "edges", "config", "checked", "audit_file", "previous")
WRITTEN = ("output", "save_model", "report", "summary")
# Only folders that are named by a fingerprint are ever replaced in these, so they may hold anything else.
SHARED = ("stages", "save_graph")


def refuse_overlaps(arguments: argparse.Namespace, targets: Iterable[str], engine: "Engine | None" = None) -> None:
    """With an `engine`, two spellings of one catalog table are seen to be the same."""
    named = [(flag, name) for flag in (*READ, *WRITTEN, *SHARED) for name in as_list(vars(arguments).get(flag)) if name]
    if engine and engine.distributed:
        from sslspark.tables.storage import TABLE, locate

        named = [
            (flag, TABLE + locate(engine, name).identity() if name.startswith(TABLE) else name)  # type: ignore[attr-defined]
            for flag, name in named
        ]
    for target, written in (pair for wanted in targets for pair in named if pair[0] == wanted):
        for other, name in named:
            if other in (target, *SHARED) or ((target, other) == ("output", "previous") and is_same(written, name)):
                continue
            here, there = _place(written), _place(name)
            if here.is_relative_to(there) or (there.is_relative_to(here) and target not in SHARED):
                raise InputError(
                    f"{_flag(target)} {written} would replace or enter {_flag(other)} {name}; write it elsewhere"
                )


def is_same(name: str, other: str) -> bool:
    return _place(name) == _place(other)


def _place(name: str) -> Path:
    return Path(unquote(urlparse(name).path) if name.startswith("file:") else name).resolve()


def _flag(name: str) -> str:
    return f"the {name}" if name in ("input", "model") else "--" + name.replace("_", "-")
