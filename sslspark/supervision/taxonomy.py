"""The classes as the user lists them: names, with descriptions and parents."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import pyarrow as pa

from sslspark.data.blocks import plain
from sslspark.data.columns import find_column, require_column
from sslspark.data.values import tidy
from sslspark.errors import InputError
from sslspark.log import logger
from sslspark.supervision.rules import class_name, listed_classes

NAME_COLUMNS = ("name", "label", "class", "classes", "category")
# What else a column of names is headed with.
HEADER = re.compile(
    r"((class|label|category|topic|intent|tag|type)(e?s)?|categories)?[ _-]?(names?|ids?|title)?", re.IGNORECASE
)
MOST_TITLE_ROWS = 3
NOTES = re.compile(r"desc|def|explan|meaning|parent|super|coarse", re.IGNORECASE)


@dataclass(frozen=True)
class Taxonomy:
    """Each mapping's keys are as `class_name` spells them."""

    labels: dict[str, Any]  # the classes and their parents, as they were given
    descriptions: dict[str, str]
    parents: dict[str, str]

    @classmethod
    def of(cls, classes: Any, label_col: str | None = None) -> "Taxonomy":
        """From names, a mapping from name to description, a table, or its rows as mappings."""
        taxonomy = cls({}, {}, {})
        for label, description, parent in _entries(classes, label_col):
            taxonomy.labels.setdefault(name := class_name(label), label)
            if description is not None and str(description).strip():
                taxonomy.descriptions[name] = str(description).strip()
            if parent is not None and (above := class_name(parent)) not in ("", name):
                taxonomy.labels.setdefault(above, parent)
                if (earlier := taxonomy.parents.setdefault(name, above)) != above:
                    raise InputError(f"`classes` puts {name!r} under both {earlier!r} and {above!r}; rename one")
        if not taxonomy.labels:
            raise InputError("`classes` lists no class")
        try:
            TopologicalSorter({name: [above] for name, above in taxonomy.parents.items()}).prepare()
        except CycleError as error:
            raise InputError(f"in `classes`, {error.args[1][0]!r} is among its own parents") from None
        return taxonomy

    @cached_property
    def families(self) -> dict[str, list[str]]:
        """For each parent, the classes anywhere below it."""
        families: dict[str, list[str]] = {}
        for leaf in self.leaves:
            name = leaf
            while name := self.parents.get(name, ""):
                families.setdefault(name, []).append(leaf)
        return families

    @property
    def leaves(self) -> list[str]:
        parents = set(self.parents.values())
        return [name for name in self.labels if name not in parents]


def records(table: Any, keyword: str) -> pa.Table:
    """A table, from its rows as mappings if need be. Rows need not have the same keys."""
    if isinstance(table, pa.Table):
        return table
    if not (isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table)):
        raise InputError(f"{keyword} must be a table, or its rows as dictionaries")
    try:
        return pa.table(
            {
                str(key): pa.array([row.get(key) for row in table], from_pandas=True)
                for key in dict.fromkeys(key for row in table for key in row)
            }
        )
    except pa.ArrowException as error:
        raise InputError(f"each column of {keyword} must have one type: {error}") from error


def cells(table: pa.Table, name: str) -> list[Any]:
    """A column's tidy values, or None for each row if there is no such column."""
    found = find_column(table.column_names, name)
    return tidy(plain(table[found])).to_pylist() if found else [None] * len(table)


def _entries(classes: Any, label_col: str | None) -> Iterable[tuple[Any, Any, Any]]:
    if isinstance(classes, Mapping):
        return ((label, description, None) for label, description in classes.items())
    if not isinstance(classes, pa.Table):
        classes = listed_classes(classes)
        if not any(isinstance(entry, Mapping) for entry in classes):
            return ((label, None, None) for label in classes)
    table = records(classes, "`classes`")
    names = table.column_names
    found = next(
        filter(None, (find_column(names, name) for name in (*NAME_COLUMNS, label_col or "label", "text"))), None
    )
    found = found or next((name for name in names if name.strip() and HEADER.fullmatch(name.strip())), None)
    for name in names[1:]:
        if (
            NOTES.match(name)
            and name.strip().casefold() not in ("description", "parent")
            and not (find_column(names, "description") and find_column(names, "parent"))
        ):
            raise InputError(f"`classes` has a column {name!r}; call it description or parent, or leave it out")
    column = found or (names[0] if len(names) == 1 else require_column(names, NAME_COLUMNS[0], "in `classes`"))
    rows = [
        row
        for row in zip(*(cells(table, name) for name in (column, "description", "parent")), strict=True)
        if row[0] is not None
    ]
    if found:
        return rows
    if column.startswith("```"):
        raise InputError("the list of classes begins with ```, as in Markdown; remove that line and the last")
    for place, (name, *_) in enumerate(rows[:MOST_TITLE_ROWS], 1):
        if str(name).casefold() in NAME_COLUMNS and " " in column.strip():  # the header, under a title
            return rows[place:]
    logger.warning(f"the list of classes has no known header, such as name, so {column!r} is taken for a class")
    return [(column, None, None), *rows]
