"""Tables in a catalog, named table:catalog.schema.name. Each part of a name is quoted wherever it meets SQL."""

import re
import uuid
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.functions import lit

from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.io.formats.folders import half_replaced
from sslspark.io.remote.base import SparkLocation, comparable_schema, frame_of, positional_names
from sslspark.io.remote.renames import Siblings
from sslspark.io.results import refuse_existing, refuse_other_columns

PART = r"`(?:[^`]|``)+`|[^.`]+"
# These replace a table in one commit, and keep its history and grants.
TRANSACTIONAL = ("delta", "iceberg")
# A property of a table while its rows are being replaced. It names the run whose copy has the earlier ones.
EARLIER_ROWS = "sslspark.replacing"
TEXT_TYPES = ("string", "array<string>", "map<string,string>")
REDACTED = "*(redacted)"


class CatalogTable(SparkLocation, Siblings):
    def __init__(self, engine: Any, name: str) -> None:
        super().__init__(engine, f"the table {name}")
        # Spark substitutes ${...} even inside quotes.
        if not re.fullmatch(rf"(?:{PART})(?:\.(?:{PART}))*", name) or "${" in name:
            raise InputError(f"{name!r} is no table name; write table:catalog.schema.name, with `...` around a dot")
        parts = [part[1:-1].replace("``", "`") if part[0] == "`" else part for part in re.findall(PART, name)]
        *self.namespace, self.output = parts
        self.prefix = f"{self.output.lower()}__sslspark_"

    def frame(self) -> DataFrame:
        if self.exists(self.output) and self._unfinished_run():
            raise half_replaced(self.name)
        return self._table(self.output)

    def holds_text(self) -> bool:
        return False

    def identity(self) -> str:
        """The same however the table is named."""
        with self.refusing("find"):
            if not self.exists(self.output):
                return self._full(self.output)
            table = self.session.catalog.getTable(self._full(self.output))
        return ".".join([table.catalog or "", *(table.namespace or []), table.name]).lower()

    def check_output(self, overwrite: bool, embedding: bool = False) -> None:
        with self.refusing("write"):
            self.recover()
            if not self.exists(self.output):
                return
            refuse_existing(self.name, overwrite)
            kind = self.session.catalog.getTable(self._full(self.output)).tableType
            if kind != "MANAGED" and not self._transactional_format():
                raise InputError(f"{self.name} is {kind.lower()}, and only a managed table can be replaced safely")
            moved = self._partition_columns(self.output)
            refuse_other_columns(self.name, comparable_schema(self._table(self.output).schema), embedding, moved)

    def write(self, tables: Blocks[pa.Table], overwrite: bool, embedding: bool = False) -> None:
        (check := partial(self.check_output, overwrite, embedding))()
        frame = frame_of(tables)
        with self.refusing("write"):
            if not self.exists(self.output):
                self.replace(lambda name: frame.write.saveAsTable(self._full(name)), check)
            elif not (form := self._transactional_format()):
                self.replace(lambda name: self._define("create", name, frame), check)
            elif self._has_columns_of(frame):
                frame.writeTo(self._full(self.output)).overwrite(lit(True))
            elif form == "delta":  # which has no SHOW CREATE TABLE, and keeps its comment and properties through this
                writer = self._as_columns(frame).write.option("overwriteSchema", True)
                writer.saveAsTable(self._full(self.output), form, "overwrite", self._partition_columns(self.output))
            else:
                self._define("replace", self.output, frame)

    def move_in(self, run: str) -> None:
        """Only the table itself has its grants, so it stays, and gets the new rows, unless its columns change."""
        if not (self.exists(self.output) and self._has_columns_of(self._table(f"{run}_new"))):
            self.move_aside(run)
            self.rename(f"{run}_new", self.output)
            return
        self._define("create", f"{run}_old", self._table(self.output))
        self._alter(f"set tblproperties ('{EARLIER_ROWS}' = '{run.removeprefix(self.prefix)}')")
        self._fill_from(f"{run}_new")

    def settle(self) -> None:
        if self.exists(self.output) and (run := self._unfinished_run()):
            self._fill_from(f"{self.prefix}{run}_old")

    def names(self) -> list[str]:
        place = f" in {'.'.join(map(_quoted, self.namespace))}" if self.namespace else ""
        return [row["tableName"] for row in self.session.sql(f"show tables{place}").collect()]

    def exists(self, name: str) -> bool:
        return self.session.catalog.tableExists(self._full(name))

    def rename(self, name: str, new_name: str) -> None:
        self.session.sql(f"alter table {self._full(name)} rename to {self._full(new_name)}").collect()
        if self._partition_columns(new_name):  # Spark's own catalog goes on looking for them in the old folder
            self.session.sql(f"repair table {self._full(new_name)} sync partitions").collect()

    def delete(self, name: str) -> None:
        self.session.sql(f"drop table if exists {self._full(name)}").collect()

    def _full(self, name: str) -> str:
        return ".".join(map(_quoted, [*self.namespace, name]))

    def _table(self, name: str) -> DataFrame:
        return self.session.table(self._full(name))

    def _partition_columns(self, name: str) -> list[str]:
        return [column.name for column in self.session.catalog.listColumns(self._full(name)) if column.isPartition]

    def _has_columns_of(self, frame: DataFrame) -> bool:
        return sorted(frame.dtypes) == sorted(self._table(self.output).dtypes)

    def _define(self, verb: str, name: str, frame: DataFrame) -> None:
        """A table of these rows, with the output's format, partitioning, comments and properties."""
        statement = self.session.sql(f"show create table {self._full(self.output)}").collect()[0][0]
        clauses = statement[statement.index(")\nUSING ") + 1 :]
        if REDACTED in clauses and not self._has_columns_of(frame):
            raise InputError(
                f"{self.name} would be made anew for other columns, and lose a property whose value Spark hides; "
                "give it the new columns with ALTER TABLE, or write elsewhere"
            )
        self._as_columns(frame).createTempView(view := f"sslspark_{uuid.uuid4().hex}")
        try:
            self.session.sql(f"{verb} table {self._full(name)} {clauses} as select * from {view}").collect()
        finally:
            self.session.catalog.dropTempView(view)

    def _as_columns(self, frame: DataFrame) -> DataFrame:
        """With the comments of the output's columns, and without Connect's collation, which breaks ORC's reader."""
        comments = {field.name.lower(): field.metadata.get("comment") for field in self._table(self.output).schema}
        aliases, (names, kinds) = positional_names(len(frame.columns)), zip(*frame.dtypes, strict=True)
        casts = (
            f"cast({alias} as {kind}) as {alias}" if kind in TEXT_TYPES else alias
            for alias, kind in zip(aliases, kinds, strict=True)
        )
        frame = frame.toDF(*aliases).selectExpr(*casts)
        for alias, name in zip(aliases, names, strict=True):
            if comment := comments.get(name.lower()):
                frame = frame.withMetadata(alias, {"comment": comment})
        return frame.toDF(*names)

    def _fill_from(self, name: str) -> None:
        rows = self._table(name).select(*map(_quoted, self._table(self.output).columns))
        # Unlike an overwrite, this empties every partition, and keeps the permissions of the table's folder.
        self.session.sql(f"truncate table {self._full(self.output)}").collect()
        rows.write.insertInto(self._full(self.output))
        self._alter(f"unset tblproperties ('{EARLIER_ROWS}')")

    def _alter(self, change: str) -> None:
        self.session.sql(f"alter table {self._full(self.output)} {change}").collect()

    def _unfinished_run(self) -> str | None:
        return dict(self.session.sql(f"show tblproperties {self._full(self.output)}").collect()).get(EARLIER_ROWS)

    def _transactional_format(self) -> str | None:
        rows = self.session.sql(f"describe table extended {self._full(self.output)}").collect()
        return next((row[1].lower() for row in rows if row[0] == "Provider" and row[1].lower() in TRANSACTIONAL), None)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
