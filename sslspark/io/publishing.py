"""Putting a result in place so that the earlier one stays whole, whenever the process is killed."""

import ctypes
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sslspark.access import PRIVATE, Permissions
from sslspark.engine import Engine

LOCK, REPLACED = ".lock", ".replaced"
AT_FDCWD, SWAP = -100, 2  # the flag is Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A name in a new private folder beside `path`, at which to build what `publish` then moves there.

    The folder is locked for as long as this process lives, which tells it from those of dead runs.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    recover(path)
    folder, lock = _locked_folder(path)
    try:
        yield folder / path.name
    finally:
        lock.close()
        _clear(folder, path)


def publish(result: Path, path: Path) -> None:
    """Move a staged file or folder to `path`, in one step wherever the file system can."""
    path = path.resolve()
    Permissions.of(path).give(result)
    if path.exists() and (path.is_dir() or result.is_dir()):
        if _exchange(result, path):
            return
        path.rename(result.with_name(REPLACED))  # `recover` brings it back if the next step never comes
    result.replace(path)


def recover(path: Path) -> None:
    """Remove what dead runs staged for `path`, and bring back a result that one of them had moved aside."""
    path = path.resolve()
    for folder in path.parent.glob(glob.escape(_prefix(path)) + "[0-9a-f]" * 12):
        with suppress(OSError), (folder / LOCK).open("a") as lock:
            if _try_lock(lock):
                _clear(folder, path)


def _prefix(path: Path) -> str:
    return f".{path.name}.sslspark-"


def _locked_folder(path: Path) -> tuple[Path, IO[str]]:
    while True:
        folder = path.with_name(_prefix(path) + uuid.uuid4().hex[:12])
        folder.mkdir(PRIVATE)
        with suppress(FileNotFoundError):  # another run may sweep the folder before it is locked
            lock = (folder / LOCK).open("a")
            if _try_lock(lock) is not False and (folder / LOCK).exists():
                return folder, lock
            lock.close()


def _try_lock(file: IO[str]) -> bool | None:
    """None where there are no locks, so that no run there can be known to be dead."""
    try:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except (ImportError, OSError):
        return None
    return True


def _clear(folder: Path, path: Path) -> None:
    # If the new result is still here, the earlier one was moved aside but never replaced.
    if (folder / REPLACED).exists() and (folder / path.name).exists() and not path.exists():
        (folder / REPLACED).rename(path)
    shutil.rmtree(folder, ignore_errors=True)


def _exchange(one: Path, other: Path) -> bool:
    if sys.platform == "win32":
        return False
    system, names = ctypes.CDLL(None), (os.fsencode(one), os.fsencode(other))
    if hasattr(system, "renameat2"):
        return system.renameat2(AT_FDCWD, names[0], AT_FDCWD, names[1], SWAP) == 0
    return hasattr(system, "renamex_np") and system.renamex_np(*names, SWAP) == 0


def admit_executors(folder: Path, engine: Engine) -> None:
    """If the executors run as another user, open a private folder to those who may write beside it, as they must."""
    writers = folder.parent.stat().st_mode & 0o022
    if not (engine.distributed and writers):
        return
    with engine.scope():
        users = engine.scatter([None]).map(lambda _: os.geteuid()).collect()
    if users != [os.geteuid()]:
        with suppress(OSError):
            folder.chmod(folder.stat().st_mode | writers // 2 * 0o7)
