"""The file formats. Each is a module whose `open_pieces` cuts a file into pieces that are read in batches."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from sslspark.errors import InputError
from sslspark.io.formats.folders import common_schema, constants_of, data_files
from sslspark.io.formats.guards import Unguarded
from sslspark.io.formats.pieces import Conformed, Piece, suffix_of

__all__ = ["SEPARATORS", "Piece", "data_files", "find_pieces", "is_delimited", "suffix_of"]

SEPARATORS = {".csv": ",", ".tsv": "\t"}
# By suffix; any other file is taken for Parquet. A reader is imported only when it is needed.
READERS = {
    **dict.fromkeys(SEPARATORS, "delimited"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json_lines"),
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], "svmlight"),
    **dict.fromkeys([".npy", ".npz"], "numpy_files"),
    ".xlsx": "workbook",
}
TEXT_READERS = ("delimited", "workbook", "svmlight")  # whose single values are all text
GUARDED_READERS = ("delimited", "workbook")  # a spreadsheet that opens a guarded file keeps the apostrophes


def is_delimited(path: str | Path) -> bool:
    return suffix_of(path) in SEPARATORS


def reader_of(files: Iterable[str | Path]) -> str:
    """The one format of all the files."""
    examples = {READERS.get(suffix_of(file), "parquet"): Path(file).name for file in files}
    if len(examples) > 1:
        raise InputError(f"a folder's files must be of one format, but it holds {' and '.join(examples.values())}")
    return next(iter(examples))


def open_file(path: Path, verbatim: bool = False) -> list[Piece]:
    pieces = import_module(f"{__name__}.{(reader := reader_of([path]))}").open_pieces(path)
    return list(map(Unguarded, pieces)) if reader in GUARDED_READERS and not verbatim else pieces


def find_pieces(path: Path) -> Sequence[Piece]:
    """The pieces of a file or folder, in order. There is at least one, and all have the same schema."""
    path = path.absolute()
    files = data_files(path)
    reader = reader_of(files)
    opened = [(pieces, constants_of(file.relative_to(path))) for file in files if (pieces := open_file(file))]
    schemas, constants = [pieces[0].schema for pieces, _ in opened], [values for _, values in opened]
    if len(opened) == 1 and not constants[0]:
        return opened[0][0]
    schema = common_schema(schemas, constants, reader in TEXT_READERS, str(path))
    return [Conformed(piece, schema, values) for pieces, values in opened for piece in pieces]
