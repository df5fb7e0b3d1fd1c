"""The engine that a call runs on, and its tables on that engine: from memory, from Spark or by name."""

import os
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self, cast

import pyarrow as pa

from sslspark.data.columns import Columns, find_column
from sslspark.data.values import with_number_types
from sslspark.engine import Blocks, Engine, LocalEngine
from sslspark.engine.disk import DiskEngine
from sslspark.errors import InputError
from sslspark.io.formats import Reading, find_pieces, is_delimited, suffix_of
from sslspark.io.formats.decoding import checked_encoding
from sslspark.io.formats.guards import count_formulas, guarded
from sslspark.io.formats.pieces import Piece
from sslspark.io.formats.workbook_writer import refuse_beyond_workbook
from sslspark.io.formats.writers import WORKBOOK
from sslspark.io.frames import library_of, snapshot, split_table, to_arrow, with_columns
from sslspark.io.memory import available_memory
from sslspark.io.overlaps import READ, SHARED, WRITTEN, refuse_overlaps
from sslspark.io.sheets import restore
from sslspark.io.sizing import is_too_large, local_bytes
from sslspark.io.storage import is_name, is_url, locate
from sslspark.log import RunLog
from sslspark.options import Options
from sslspark.params import as_list
from sslspark.supervision.patterns import read_rules
from sslspark.supervision.taxonomy import Taxonomy
from sslspark.supervision.weak import WeakSources
from sslspark.table_corpus import Inputs

# In a hurry, a file that would take more memory than this is kept on disk.
HELD_BYTES = 1 << 30


class Workspace:
    """Closing it frees the blocks, and stops a Spark that it started unless one of its DataFrames was handed out."""

    def __init__(
        self,
        table: Any,
        options: Options,
        log: RunLog,
        model: Any = None,
        sized: bool = True,
        named: Sequence[str] = (),
    ) -> None:
        """With `sized`, a file that is too large for this machine goes to Spark. A model reads the `named` columns."""
        self.table, self.options, self.log = table if is_name(table) else snapshot(table), options, log
        self.places = {**(options.command_line or {}), **vars(options), "input": table, "model": model}
        self.ordered = not (library_of(table) == "pyspark" or (is_name(table) and is_url(str(table))))
        self.pieces: Sequence[Piece] = ()
        self.said = _reading(options, named)
        self._own_session: Any = None
        self._fills_workbook = False
        refuse_overlaps(self.places, [*WRITTEN, *SHARED])
        self.engine = self._start(sized)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            self.engine.__exit__(*error)
        finally:
            if self._own_session:
                self._own_session.stop()

    def read(self, used: Callable[[list[str]], Collection[str]] | None = None) -> Blocks[pa.Table]:
        """The main table. `used` picks from its columns' names those that the call reads, and refuses wrong ones."""
        tables = self._read(used)
        if self._fills_workbook:
            refuse_beyond_workbook(tables.map(len).sum(), 0)
        return tables

    def _read(self, used: Callable[[list[str]], Collection[str]] | None = None) -> Blocks[pa.Table]:
        label_col = self.options.part(Columns).label_col or "label"
        with self.log.stage("read"):
            if is_name(self.table):
                return locate(self.engine, str(self.table), self.pieces, self.said).read(label_col)
            if library_of(self.table) not in ("pandas", "pyspark"):
                return self.blocks(self.table)
            names = list(map(str, self.table.columns))
            wanted, label = used(names) if used else (), find_column(names, label_col)
            if library_of(self.table) == "pyspark":
                return cast(Any, self.engine).from_frame(self.table, volatile=[label])
            table = to_arrow(self.table, wanted)
            if label and table[label].null_count == len(table):  # its type, often float, says nothing about the labels
                table = table.set_column(names.index(label), label, pa.nulls(len(table)))
            return split_table(self.engine, table)

    def read_corpus(self, **more: Any) -> tuple[Blocks[pa.Table], Inputs]:
        options = self.options
        more |= {"task": options.task} if options.task != "auto" else {}
        with self.log.stage("read"):
            rules = () if options.rules is None else read_rules(self._listing(options.rules))
            inputs = Inputs(
                options.part(Columns),
                unlabeled=options.unlabeled,
                labels=[
                    self.sheet(table, ("id", "label"))
                    for table in as_list(options.labels)
                    if not isinstance(table, str) or table
                ],
                edges=None if options.edges is None else self.blocks(options.edges, usual=("src", "dst", "weight")),
                ordered=self.ordered,
                weak=WeakSources(self.taxonomy(), rules, options.other, options.unlabeled),
                accept_labels=options.accept_labels,
                hurried=options.effort == "fast",
                **more,
            )
        return self.read(lambda names: inputs.resolve(names).needed), inputs

    def taxonomy(self) -> Taxonomy | None:
        classes = self.options.classes
        return None if classes is None else Taxonomy.of(self._listing(classes), self.options.part(Columns).label_col)

    def blocks(self, table: Any, needed: Sequence[str | None] = (), usual: Sequence[str] = ()) -> Blocks[pa.Table]:
        """If only some columns are `needed`, a Parquet file's others are not read."""
        if is_name(table):
            said = self._beside(usual)
            pieces = find_pieces(Path(table), said) if needed and not is_url(str(table)) else []
            return locate(self.engine, str(table), [piece.narrowed(needed) for piece in pieces], said).read()
        if library_of(table) == "pyspark" and self.engine.distributed:
            return cast(Any, self.engine).from_frame(table)
        return split_table(self.engine, table)

    def small(self, table: Any, usual: Sequence[str] = ()) -> pa.Table:
        """`usual` are its columns' names, should it have no header."""
        return (
            locate(self.engine, str(table), (), self._beside(usual)).read_small()
            if is_name(table)
            else to_arrow(table, ())
        )

    def sheet(self, table: Any, usual: Sequence[str] = ()) -> pa.Table:
        """A small table that may have been through a spreadsheet."""
        is_text = is_name(table) and locate(self.engine, str(table)).holds_text()
        return restore(self.small(table, usual)) if is_text else self.small(table, usual)

    def extended(self, tables: Blocks[pa.Table], added: pa.Schema, label_col: str | None = None) -> Any:
        """The main table in its own kind, with the columns that were `added` at the end of `tables`."""
        if library_of(self.table) == "pyspark":
            return cast(Any, self.engine).to_frame(tables, _remote().extended_schema(self.table.schema, added))
        if not is_name(self.table):
            return with_columns(self.table, pa.concat_tables(tables.map(_last, count=len(added)).collect()), label_col)
        tables = self._typed(tables)
        if not self.engine.distributed:
            return pa.concat_tables(tables.collect())
        self._own_session = None
        return _remote().frame_of(tables, lasting=True)

    def check_output(self, output: Any, overwrite: bool, embedding: bool = False) -> None:
        self._fills_workbook = suffix_of(output) == WORKBOOK
        if self._fills_workbook and (self.engine.distributed or is_url(str(output))):
            raise InputError(f"Spark writes a folder of parts, so {output} needs `engine='local'` and a local path")
        refuse_overlaps(self.places | {"output": output}, ["output"], self.engine)
        locate(self.engine, str(output)).check_output(overwrite, embedding)

    def write(self, tables: Blocks[pa.Table], output: Any, options: Options, embedding: bool = False) -> int | None:
        """Returns how many cells were guarded against a spreadsheet, if the format needs that."""
        n_guarded = None
        with self.log.stage("write"):
            if not is_delimited(output):
                tables = self._typed(tables)
            elif not options.verbatim:
                n_guarded = tables.map(lambda table, index: count_formulas(table, index == 0), tables.indices()).sum()
            locate(self.engine, str(output)).write(
                tables.map(guarded) if n_guarded else tables, options.overwrite, embedding
            )
        return n_guarded

    def _beside(self, usual: Sequence[str]) -> Reading:
        """For a table other than the main one, which without `usual` names is taken to have a header."""
        return Reading(self.said.encoding, header=None if usual else (), usual=usual, named=self.said.named)

    def _listing(self, value: Any) -> Any:
        """Read, if it is a table of any kind; lists and mappings stay."""
        return self.sheet(value) if is_name(value) or library_of(value) or isinstance(value, pa.Table) else value

    def _typed(self, tables: Blocks[pa.Table]) -> Blocks[pa.Table]:
        is_text = is_name(self.table) and locate(self.engine, str(self.table)).holds_text()
        return with_number_types(tables) if is_text else tables

    def _start(self, sized: bool) -> Engine:
        options = self.options
        if options.engine == "local" and (options.master or library_of(self.table) == "pyspark"):
            raise InputError(f"{'`master`' if options.master else 'the table'} needs Spark, but `engine='local'`")
        if library_of(self.table) == "pyspark":
            return _session().engine_for(self.table.sparkSession, options.partitions)
        if options.engine == "local" or not (options.engine == "spark" or options.master or self._needs_spark(sized)):
            return (DiskEngine if self._spills() else LocalEngine)(options.partitions)
        if not find_spec("pyspark"):
            raise InputError("the Spark engine needs pyspark; install sslspark with its [spark] extra")
        session, is_new = _session().find_session(options.master)
        self._own_session = session if is_new else None
        return _session().engine_for(session, options.partitions)

    def _needs_spark(self, sized: bool) -> bool:
        names = [str(name) for key in (*READ, "output") for name in as_list(self.places.get(key)) if is_name(name)]
        if any(map(is_url, names)):
            return True
        if not is_name(self.table) or "PYSPARK_GATEWAY_PORT" in os.environ:  # as under spark-submit
            return is_name(self.table)
        self.pieces = find_pieces(Path(self.table), self.said)
        if not sized or self.options.effort == "fast":
            return False
        return is_too_large(str(self.table), self.pieces, self._sized_columns(), self.log)

    def _spills(self) -> bool:
        if self.options.effort != "fast" or not is_name(self.table) or is_url(str(self.table)):
            return False
        self.pieces = self.pieces or find_pieces(Path(self.table), self.said)
        return local_bytes(self.pieces, self._sized_columns()) > min(HELD_BYTES, available_memory())

    def _sized_columns(self) -> Columns:
        names, has_edges = self.pieces[0].schema.names, self.options.edges is not None
        return self.options.part(Columns).resolve(names, True, has_edges, for_labelling=False, blends=True)


def _reading(options: Options, named: Sequence[str]) -> Reading:
    def listed(value: Any) -> list[str]:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else list(map(str, value))

    roles = (
        getattr(options.part(Columns), role)
        for role in ("label_col", "id_col", "text_col", "feature_cols", "features_col")
    )
    header = None if options.header is None else () if options.header in ("yes", True) else listed(options.header)
    named = [*named, *(name for role in roles if role for name in listed(role))]
    return Reading(checked_encoding(options.encoding), options.sheet and str(options.sheet), header, (), named)


def _last(table: pa.Table, count: int) -> pa.Table:
    return table.select(range(table.num_columns - count, table.num_columns))


def _session() -> Any:
    """pyspark is optional, and slow to import."""
    return import_module("sslspark.engine.session")


def _remote() -> Any:
    return import_module("sslspark.io.remote.base")
