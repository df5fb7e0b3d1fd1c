"""The file formats. Each is a module whose `open_pieces` cuts a file into pieces that are read in batches."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from sslspark.errors import InputError
from sslspark.io.formats.archives import members, unpacked
from sslspark.io.formats.folders import common_schema, constants_of, data_files
from sslspark.io.formats.guards import Unguarded
from sslspark.io.formats.lake_tables import lake_format, open_lake
from sslspark.io.formats.pieces import Conformed, Loaded, Piece, Reading, compression_of, suffix_of

__all__ = ["SEPARATORS", "Piece", "Reading", "data_files", "find_pieces", "is_delimited", "suffix_of"]

SEPARATORS = {".csv": ",", ".tsv": "\t"}
# By suffix; any other file is tried as Parquet. A reader is imported only when it is needed.
READERS = {
    **dict.fromkeys([*SEPARATORS, ".tab"], "delimited"),
    **dict.fromkeys([".txt", ".train", ".valid", ".test"], "plain_text"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json_lines"),
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], "svmlight"),
    **dict.fromkeys([".npy", ".npz"], "numpy_files"),
    **dict.fromkeys([".feather", ".arrow", ".ipc", ".orc"], "arrow_files"),
    **dict.fromkeys([".xlsx", ".xlsm"], "workbook"),
    ".zip": "archives",
}
TEXT_READERS = ("delimited", "plain_text", "workbook", "svmlight")  # whose single values are all text
GUARDED_READERS = ("delimited", "workbook")  # a spreadsheet that opens a guarded file keeps the apostrophes
UNPACKING_READERS = ("delimited", "plain_text", "json_lines", "svmlight")


def is_delimited(path: str | Path) -> bool:
    return suffix_of(path) in SEPARATORS


def reader_of(files: Iterable[str | Path]) -> str:
    """The one format of all the files, or of those inside a zip archive on this machine."""
    examples = {READERS.get(suffix_of(file), "parquet"): file for file in files}
    if len(examples) > 1:
        names = " and ".join(Path(file).name for file in examples.values())
        raise InputError(f"a folder's files must be of one format, but it holds {names}")
    if isinstance(archive := examples.get("archives"), Path):
        return reader_of(members(archive))
    return next(iter(examples))


def reader_at(path: Path) -> str:
    return "lake_tables" if lake_format(path) else reader_of(data_files(path))


def open_file(path: Path, said: Reading, verbatim: bool = False) -> list[Piece]:
    if (reader := reader_of([path.name])) == "archives":
        with unpacked(path) as inside:
            try:
                return [Loaded(piece.schema, list(piece.batches())) for piece in find_pieces(inside, said)]
            except InputError as error:
                raise InputError(str(error).replace(str(inside), f"{inside.name} in {path}")) from error
    if compression_of(path) != "none" and reader not in UNPACKING_READERS:
        raise InputError(f"cannot read {path}: only text formats may be packed, as in corpus.csv.gz; unpack it")
    pieces = import_module(f"{__name__}.{reader}").open_pieces(path, said)
    return list(map(Unguarded, pieces)) if reader in GUARDED_READERS and not verbatim else pieces


def find_pieces(path: Path, said: Reading = Reading()) -> Sequence[Piece]:  # noqa: B008
    """The pieces of a file or folder, in order. There is at least one, and all have the same schema."""
    path = path.absolute()
    if lake_format(path):
        return [open_lake(path)]
    files = data_files(path)
    if (reader := reader_of(files)) == "plain_text" and path.is_dir() and suffix_of(files[0]) != ".zip":
        plain_text = import_module(f"{__name__}.{reader}")
        if plain_text.are_documents(path, files, said):
            return plain_text.document_pieces(path, files, said)
    opened = [(pieces, constants_of(file.relative_to(path))) for file in files if (pieces := open_file(file, said))]
    schemas, constants = [pieces[0].schema for pieces, _ in opened], [values for _, values in opened]
    if len(opened) == 1 and not constants[0]:
        return opened[0][0]
    schema = common_schema(schemas, constants, reader in TEXT_READERS, str(path))
    return [Conformed(piece, schema, values) for pieces, values in opened for piece in pieces]
