"""Zip archives, which are unpacked and read as a folder."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from sslspark.errors import InputError
from sslspark.io.formats.folders import is_hidden
from sslspark.io.formats.pieces import reading
from sslspark.io.memory import refuse_beyond_memory

ERRORS = (zipfile.BadZipFile, RuntimeError, NotImplementedError)  # the last two for a password or a rare method


def members(path: Path) -> list[str]:
    with reading(path, "a zip archive", *ERRORS), zipfile.ZipFile(path) as archive:
        names = [one.filename for one in archive.infolist() if not one.is_dir()]
    if not (names := [name for name in names if not any(map(is_hidden, PurePath(name).parts))]):
        raise InputError(f"{path} holds no data files")
    return names


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Its one file, or else the folder that holds them all."""
    names = members(path)
    with tempfile.TemporaryDirectory() as folder:
        with reading(path, "a zip archive", *ERRORS), zipfile.ZipFile(path) as archive:
            refuse_beyond_memory(2 * sum(archive.getinfo(name).file_size for name in names), f"unpacking {path}")
            archive.extractall(folder, names)
        top = Path(folder)
        while top.is_dir() and len(inside := list(top.iterdir())) == 1:
            top = inside[0]
        yield top
