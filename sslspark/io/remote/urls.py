"""Tables at hdfs://, s3a:// and other URLs."""

from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameReader
from pyspark.sql.types import ArrayType, MapType, StructField, StructType

from sslspark.engine import Blocks
from sslspark.errors import InputError
from sslspark.io import files
from sslspark.io.formats import GUARDED_READERS, SEPARATORS, TEXT_READERS, Reading, reader_of
from sslspark.io.formats.folders import PLAN, Constants, constant_fields, constants_of, half_replaced, walk
from sslspark.io.formats.guards import FORMULAS, marked
from sslspark.io.formats.lake_tables import is_delta_output
from sslspark.io.formats.lakes import refuse_reading
from sslspark.io.formats.pieces import compression_of, suffix_of
from sslspark.io.formats.writers import TEXT_SUFFIXES
from sslspark.io.publishing import admit_executors, publish, staged
from sslspark.io.remote.base import SparkLocation, comparable_schema, frame_of, positional_names, positional_schema
from sslspark.io.remote.copies import Copies
from sslspark.io.remote.fetching import Opening, fetch_files, fetch_lines, parse
from sslspark.io.remote.hadoop import HadoopFolder
from sslspark.io.remote.listing import below, exists, files_at, lake_at_url, literal
from sslspark.io.remote.permissions import path_of
from sslspark.io.results import header_lines, refusal, refuse_existing, refuse_other_folder, schema_in_lines

BINARY_READERS = ("numpy_files", "workbook", "arrow_files", "archives", "plain_text")
# Spark lists no hidden name, but tells whether one matches a pattern. This one spares its own markers and checksums.
HIDDEN = "{_[^Scst]*,_S[^U]*,_c[^o]*,_s[^t]*,_t[^e]*,.[^_p]*}"
# Spark's own formats stop at milliseconds.
TIME_FORMATS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


class SparkUrl(SparkLocation):
    def __init__(self, engine: Any, url: str, said: Reading) -> None:
        self.said = said
        # Hadoop does not decode a URL, but Path.as_uri encodes one.
        super().__init__(engine, (unquote(url) if url.startswith("file:") else url).rstrip("/"))
        self.folder, _, self.leaf = self.name.rpartition("/")

    def frame(self) -> DataFrame:
        if self._own_path and self._own_path.is_dir():
            for link in walk(self._own_path)[1]:
                raise InputError(
                    f"Spark would read rows twice through the link {link}; name the folder as a plain path"
                )
        if not (found := self._files(self.name)):
            raise InputError(f"{self.name} does not exist, or holds no data files")
        if any(below(self.name, file).parts for file in found) and exists(self.session, f"{self.name}/{PLAN}"):
            raise half_replaced(self.name)
        refuse_reading(lake_at_url(self.session, self.name, found), self.name)
        return self._read(self.name, found)

    def read_small(self) -> pa.Table:
        table = super().read_small()
        return marked(table, FORMULAS) if reader_of(self._files(self.name)) in GUARDED_READERS else table

    def holds_text(self) -> bool:
        return bool(found := self._files(self.name)) and reader_of(found) in TEXT_READERS

    def check_output(self, overwrite: bool, embedding: bool = False) -> None:
        files.check_suffix(self.name)
        if self._own_path and not self._is_connect and not is_delta_output(self._own_path):
            files.check_output(self._own_path, overwrite, embedding)
            return
        with self.refusing("write"):
            entries = self._entries_on_connect() if self._is_connect else self._entries_on_classic()
            if entries is None:
                return
            refuse_existing(self.name, overwrite)
            if entries and (lake := lake_at_url(self.session, self.name, [])):
                raise refusal(self.name, f"files of {lake}")
            refuse_other_folder(self.name, entries, self._schema_of, embedding)

    def write(self, tables: Blocks[pa.Table], overwrite: bool, embedding: bool = False) -> None:
        if suffix_of(self.name) in TEXT_SUFFIXES:  # as at a path, ML vectors are written as their parts
            tables = tables.map(lambda table: table.replace_schema_metadata())
        frame, check = frame_of(tables), partial(self.check_output, overwrite, embedding)
        with self.refusing("write"):
            if self._is_connect:
                check()
                copies = Copies(self.session, self.name, self._save)
                if found := self._files(literal(self.name)):
                    copies.replace(frame, self._read(literal(self.name), found, verbatim=True))
                else:
                    copies.write_first(frame)
            elif self._own_path:
                with staged(self._own_path) as result:
                    admit_executors(result.parent, self.engine)
                    self._save(frame, f"file://{result}")
                    check()
                    publish(result, self._own_path)
            else:
                folder = HadoopFolder(self.session, self.folder, self.leaf)
                folder.replace(lambda name: self._save(frame, folder.private_place(name)), check)

    @property
    def _is_connect(self) -> bool:
        return type(self.session).__module__.startswith("pyspark.sql.connect")

    @property
    def _own_path(self) -> Path | None:
        return path_of(self.name)

    def _entries_on_classic(self) -> list[str] | None:
        """The names in the output once it is recovered, or None if there is no output."""
        folder = HadoopFolder(self.session, self.folder, self.leaf)
        folder.recover()
        return folder.entries(self.leaf) if folder.exists(self.leaf) else None

    def _entries_on_connect(self) -> list[str] | None:
        Copies(self.session, self.name, self._save).recover()
        found = self._files(url := literal(self.name))
        entries = sorted({part for file in found for part in below(self.name, file).parts[:1]})
        if (entries or not found) and exists(self.session, f"{url}/{HIDDEN}"):  # below a file, nothing can be asked
            entries.append("a hidden file or folder")
        return entries if entries or found else None

    def _schema_of(self, part: str) -> pa.Schema | None:
        url = literal(f"{self.name}/{part}")
        try:
            if not (n_lines := header_lines(part)):
                return comparable_schema(self.session.read.parquet(url).schema)
            lines = self.session.read.text(url).where("_metadata.file_block_start = 0").head(n_lines)
        except Exception as error:  # the JVM's errors have no class of their own here
            raise OSError(str(error)) from error
        return schema_in_lines([line[0] for line in lines], part)

    def _read(self, url: str, found: list[str], verbatim: bool = False) -> DataFrame:
        reader = reader_of(found)
        if reader == "parquet":
            return self._parquet(url, [self._constants(file) for file in found])
        if reader == "plain_text" and len(found) > 1:
            raise InputError(f"a folder of .txt files cannot be read at a URL, such as {self.name}; name it as a path")
        # Spark splits lines in UTF-8 alone, and unpacks only gzip for certain.
        is_whole = reader in BINARY_READERS or self.said.encoding or compression_of(found[0]) not in ("none", "gzip")
        contents = (fetch_files if is_whole else fetch_lines)(self._every_file(), url)
        opening = Opening(self.said, verbatim, bool(is_whole))
        return parse(contents, self._constants, reader in TEXT_READERS, self.name, opening)

    def _parquet(self, url: str, constants: list[Constants]) -> DataFrame:
        stored = self._every_file().parquet(url, mergeSchema=True)
        if not (added := [field for field in constant_fields(constants) if field.name not in stored.columns]):
            return stored
        # Left to itself, Spark would read the folder zip=007 as 7.
        typed = zip(added, positional_schema(pa.schema(added)), strict=True)
        fields = [*stored.schema, *(StructField(field.name, own.dataType) for field, own in typed)]
        return self.session.read.schema(StructType(fields)).parquet(url)

    def _constants(self, file: str) -> Constants:
        return constants_of(below(self.name, file))

    def _every_file(self) -> DataFrameReader:
        return self.session.read.option("recursiveFileLookup", True)

    def _files(self, url: str) -> list[str]:
        with self.refusing("read"):
            return files_at(self.session, url)

    def _save(self, frame: DataFrame, url: str, **options: Any) -> None:
        suffix = suffix_of(self.name)
        if suffix not in TEXT_SUFFIXES:
            frame.write.options(**options).parquet(url, mode="overwrite")
            return
        options |= {"compression": compression_of(self.name), **TIME_FORMATS}
        if suffix not in SEPARATORS:
            frame.write.options(**options).json(url, mode="overwrite", ignoreNullFields=False)
            return
        nested = ArrayType | MapType | StructType
        cells = [
            f"to_json(c{index})" if isinstance(field.dataType, nested) else f"c{index}"
            for index, field in enumerate(frame.schema)
        ]
        frame = frame.toDF(*positional_names(len(cells))).selectExpr(*cells).toDF(*frame.columns)
        options |= {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        frame.write.options(**options).csv(url, mode="overwrite", sep=SEPARATORS[suffix], header=True, escape='"')
