"""The store for a model or a stage's head: a folder that both plain files and Spark's own writers can make.

    metadata/part-*    one line of JSON: the format's version, and the class that Spark ML's pipelines look for
    model-a/part-*     one Parquet file: the codec's bytes, in pieces
    model-b/part-*     the same, for every other overwrite

Spark Connect and object stores cannot rename a folder. So a new model goes into the slot that is not in use, with a
higher generation, and the old slot is emptied last: at every moment the folder holds one whole model or the other.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from sslspark.access import PRIVATE, Permissions
from sslspark.errors import InputError
from sslspark.persistence.codec import dumps, loads
from sslspark.version import __version__

FORMAT = 2
SLOTS = ("model-a", "model-b")
OWN_FILE = re.compile(r"(metadata|model-[ab])/part-[^/]*")
PIECE_BYTES = 1 << 20
PIECES = pa.schema({"generation": pa.int64(), "position": pa.int64(), "piece": pa.binary()})


class Folder(Protocol):
    """Each write replaces one sub-folder, whose file appears whole or not at all. A failed read raises OSError."""

    name: str

    def files(self) -> list[str]:
        """The relative paths of the files, but for hidden ones; "" if the folder is itself a file."""

    def check_writable(self) -> None: ...

    def read_metadata(self) -> str: ...

    def write_metadata(self, line: str) -> None: ...

    def read_pieces(self, slot: str, columns: Sequence[str]) -> list[tuple]: ...

    def write_pieces(self, slot: str, pieces: list[tuple]) -> None: ...


def check_free(folder: Folder, overwrite: bool) -> list[str]:
    """Refuse a folder that may not be written. Returns the files of the model that it holds."""
    files = folder.files()
    if files and not (_slots(files) and all(map(OWN_FILE.fullmatch, files))):
        stray = next((file for file in files if not OWN_FILE.fullmatch(file)), files[0])
        reason = f"holds {stray}, which is no part of an sslspark model" if stray else "is a file, not a model"
        raise InputError(f"{folder.name} {reason}, so it is not replaced")
    if files and not overwrite:
        raise InputError(f"the model {folder.name} already exists; pass `overwrite=True` to replace it")
    folder.check_writable()
    return files


def write_folder(folder: Folder, content: dict[str, Any], kind: str, overwrite: bool) -> None:
    data, slots = dumps(content), _slots(check_free(folder, overwrite))
    generations = dict.fromkeys(SLOTS, 0)
    for slot in slots:
        with suppress(OSError):  # a damaged model may be replaced too
            generations[slot] = _generation(folder, slot)
    new, old = sorted(SLOTS, key=generations.__getitem__)
    starts = range(0, len(data), PIECE_BYTES)
    folder.write_pieces(new, [(generations[old] + 1, start, data[start : start + PIECE_BYTES]) for start in starts])
    folder.write_metadata(json.dumps({"format": FORMAT, "sslspark": __version__, "class": kind}))
    if old in slots:
        folder.write_pieces(old, [])


def read_folder(folder: Folder) -> dict[str, Any]:
    files = folder.files()
    if not files:
        raise InputError(f"there is no model at {folder.name}")
    try:
        return _read(folder, files)
    except (InputError, OSError) as error:
        raise InputError(f"cannot load the model {folder.name}: {' '.join(str(error).split())[:400]}") from error


def _read(folder: Folder, files: list[str]) -> dict[str, Any]:
    has_metadata = any(file.startswith("metadata/part-") for file in files)
    if has_metadata:
        _check_format(folder.read_metadata())
    elif not _slots(files):
        raise InputError("it is not a model folder that sslspark saved")
    filled = {slot: generation for slot in _slots(files) if (generation := _generation(folder, slot))}
    # Only an overwrite that was interrupted leaves both slots filled, and it may have left no metadata.
    if len(filled) < (1 if has_metadata else 2):
        raise InputError(f"it is incomplete, without its {'data' if has_metadata else 'metadata'}")
    pieces = folder.read_pieces(max(filled, key=filled.__getitem__), ["position", "piece"])
    content = loads(b"".join(piece for _, piece in sorted(pieces)))
    if not isinstance(content, dict):
        raise InputError("it holds something other than a model")
    return content


def _check_format(line: str) -> None:
    try:
        metadata = json.loads(line)
    except ValueError as error:
        raise InputError("its metadata is damaged") from error
    if not (isinstance(metadata, dict) and "sslspark" in metadata and isinstance(metadata.get("format"), int)):
        raise InputError("it is not a model folder that sslspark saved")
    if metadata["format"] > FORMAT:
        raise InputError(
            f"it has format {metadata['format']}, from sslspark {metadata['sslspark']}, "
            f"and this is {__version__}, which reads up to format {FORMAT}; upgrade sslspark"
        )


def _slots(files: list[str]) -> list[str]:
    return [slot for slot in SLOTS if any(file.startswith(f"{slot}/part-") for file in files)]


def _generation(folder: Folder, slot: str) -> int:
    return max((row[0] or 0 for row in folder.read_pieces(slot, ["generation"])), default=0)


class LocalFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)

    def files(self) -> list[str]:
        if not self.path.is_dir():
            return [""] * self.path.exists()
        # A model is two levels deep, and a mistaken path may be the top of a large tree.
        found = [file for entry in _visible(self.path) for file in (_visible(entry) if entry.is_dir() else [entry])]
        return [file.relative_to(self.path).as_posix() for file in found]

    def check_writable(self) -> None:
        existing = next(place for place in (self.path, *self.path.absolute().parents) if place.exists())
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise InputError(f"cannot write {self.name}: {existing} is not a writable folder")

    def read_metadata(self) -> str:
        return min((self.path / "metadata").glob("part-*")).read_text(errors="replace")

    def write_metadata(self, line: str) -> None:
        self._replace("metadata", "part-00000.txt", lambda file: file.write(f"{line}\n".encode()))

    def read_pieces(self, slot: str, columns: Sequence[str]) -> list[tuple]:
        try:
            with pq.ParquetFile(min((self.path / slot).glob("part-*"))) as file:
                table = file.read(columns).select(columns).drop_null()
            return list(zip(*(table[name].cast(PIECES.field(name).type).to_pylist() for name in columns), strict=True))
        except (pa.ArrowException, KeyError, ValueError, OSError) as error:
            raise OSError(f"{slot} is damaged: {error}") from error

    def write_pieces(self, slot: str, pieces: list[tuple]) -> None:
        table = pa.Table.from_pylist([dict(zip(PIECES.names, piece, strict=True)) for piece in pieces], PIECES)
        options = {"use_dictionary": False, "write_statistics": False, "row_group_size": 16}
        self._replace(slot, "part-00000.parquet", lambda file: pq.write_table(table, file, **options))

    def _replace(self, part: str, name: str, write: Callable[[Any], object]) -> None:
        # A slot that is filled for the first time is as open as the other.
        earlier = next((place for place in (part, *SLOTS) if (self.path / place).exists()), part)
        staging = self.path / f".{part}.{uuid.uuid4().hex}"
        staging.mkdir(PRIVATE, parents=True)
        try:
            (result := staging / part).mkdir()
            with open(result / name, "wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            Permissions.of(self.path / earlier).give(result)
            shutil.rmtree(self.path / part, ignore_errors=True)
            result.rename(self.path / part)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "_")))
