"""A folder of files as one table, with subfolders named column=value as columns."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath
from urllib.parse import unquote

import pyarrow as pa

from sslspark.errors import InputError
from sslspark.io.formats.lakes import lake_at_path, refuse_reading

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
PLAN = "_REPLACING"  # in a result on an object store while it has the parts of two, which this file lists
EXACT_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")

Constants = dict[str, str | None]


def data_files(path: Path) -> list[Path]:
    """The file itself, or a folder's files without Spark's markers."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        return [path]
    if os.path.exists(path / PLAN):
        raise half_replaced(str(path))
    if not (found := walk(path)[0]):
        raise InputError(f"the folder {path} holds no data files")
    refuse_reading(lake_at_path(found), str(path))
    return found


def walk(top: Path) -> tuple[list[Path], list[Path]]:
    """The files below a folder, through links; and the links that only lead to files which are there anyway."""
    files, repeats, real_top = [], [], top.resolve()
    pending, seen = [(top, [real_top])], set()
    while pending:
        folder, trail = pending.pop()
        for entry in _visible(folder):
            path, real = folder / entry.name, trail[-1] / entry.name
            if entry.is_symlink():
                if not os.path.exists(path):
                    raise InputError(f"{path} is a link to {os.readlink(path)}, which does not exist")
                real = path.resolve()
                inside = real.is_relative_to(real_top) and not any(map(is_hidden, real.relative_to(real_top).parts))
                if inside or any(place.is_relative_to(real) for place in trail):
                    repeats.append(path)
                    continue
            if entry.is_file():
                files.append(path)
            elif entry.is_dir():
                # One folder under two values of a column is two sets of rows.
                if (key := (real, *constants_of(path.relative_to(top) / "file").items())) in seen:
                    repeats.append(path)
                else:
                    seen.add(key)
                    pending.append((path, [*trail, real]))
    return sorted(files), repeats


def half_replaced(name: str) -> InputError:
    return InputError(f"{name} is being replaced, or the run that was replacing it died; let it end, or run it again")


def constants_of(relative: PurePath) -> Constants:
    pairs = (part.split("=", 1) for part in relative.parts[:-1] if "=" in part)
    return {unquote(name): None if value == HIVE_NULL else unquote(value) for name, value in pairs}


def constant_fields(constants: Sequence[Constants]) -> list[pa.Field]:
    """Integers where every value is spelt as one, and otherwise text: zip=007 stays 007."""
    fields = []
    for name in dict.fromkeys(name for some in constants for name in some):
        values = {value for some in constants if (value := some.get(name)) is not None}
        kind = pa.string()
        if all(map(EXACT_INTEGER.fullmatch, values)):
            kind = pa.int32() if all(abs(int(value)) < 1 << 31 for value in values) else pa.int64()
        fields.append(pa.field(name, kind))
    return fields


def common_schema(
    schemas: Sequence[pa.Schema], constants: Sequence[Constants], same_names: bool, source: str
) -> pa.Schema:
    """Files may differ in their columns, and none may be lost."""
    if not schemas:
        raise InputError(f"{source} has no rows")
    if same_names and len({frozenset(schema.names) for schema in schemas}) > 1:
        raise InputError(f"the files in {source} do not all have the same columns")
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"cannot read {source} as one table: {error}") from error
    fields = [_widened(field).with_nullable(True) for field in schema]
    return pa.schema(
        fields + [new for new in constant_fields(constants) if new.name not in schema.names], schema.metadata
    )


def _widened(field: pa.Field) -> pa.Field:
    """The files' categories together may be more than any one file's indices can count."""
    if not pa.types.is_dictionary(kind := field.type):
        return field
    return field.with_type(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))


def _visible(folder: Path) -> list[os.DirEntry]:
    try:
        return sorted((entry for entry in os.scandir(folder) if not is_hidden(entry.name)), key=lambda e: e.name)
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error


def is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)
