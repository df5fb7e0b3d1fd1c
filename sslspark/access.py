"""Who may open a run's files: scratch data is its owner's alone, and a replacement is as open as what it replaces."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

PRIVATE = 0o700
ACLS = ("system.posix_acl_access", "system.posix_acl_default")


class Access(NamedTuple):
    mode: int
    owner: int
    group: int
    acls: dict[str, bytes]

    @classmethod
    def of(cls, path: Path) -> "Access":
        status, acls = path.stat(), {}
        for name in ACLS:
            with suppress(OSError, AttributeError):  # it has none, or this is not Linux
                acls[name] = os.getxattr(path, name)
        return cls(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, acls)

    def give(self, path: Path) -> None:
        """As far as this user may, and the file system can: a mount of an object store has no modes to change."""
        for owner, group in ((-1, self.group), (self.owner, -1)):
            with suppress(OSError, AttributeError):
                os.chown(path, owner, group)
        for name in ACLS:
            with suppress(OSError, AttributeError):
                os.setxattr(path, name, self.acls[name]) if name in self.acls else os.removexattr(path, name)
        mode = self.mode | PRIVATE * path.is_dir()  # or it could be neither moved nor replaced
        with suppress(OSError):
            path.chmod(mode if path.stat().st_gid == self.group else without_group(mode))


class Permissions(NamedTuple):
    """Those of a result, which is a file or a folder of files."""

    folder: Access | None
    file: Access | None

    @classmethod
    def of(cls, path: Path) -> "Permissions":
        if not path.is_dir():
            return cls(None, Access.of(path) if path.exists() else None)
        parts = (Access.of(part) for part in path.rglob("part-*") if part.is_file())
        return cls(Access.of(path), min(parts, key=lambda part: part.mode, default=None))

    @property
    def is_public(self) -> bool:
        return all(access.mode & 0o004 for access in self if access)

    def give(self, path: Path) -> None:
        folder, file = self
        if not path.exists():
            return
        if path.is_dir():
            for entry in (*path.rglob("*"), path):
                if entry.is_dir() and file and not folder:
                    file._replace(mode=folder_mode(file.mode)).give(entry)
                elif access := folder if entry.is_dir() else file:
                    access.give(entry)
        elif folder:
            file = file or Access.of(path)
            file._replace(mode=file.mode & file_mode(folder.mode)).give(path)
        elif file:
            file.give(path)


def folder_mode(of_file: int) -> int:
    return of_file | (of_file & 0o444) >> 2


def file_mode(of_folder: int) -> int:
    """Reading and writing, for those who may enter the folder."""
    return (of_folder & 0o111) * 0o6


def without_group(mode: int) -> int:
    """For a file of another group, whose members were among the others."""
    return mode & (~0o070 | (mode & 0o007) << 3)


def create_in(folder: Path, name: str) -> IO[bytes]:
    """A new file that is no more open than its folder."""
    mode = file_mode(folder.stat().st_mode)
    return open(folder / name, "wb", opener=lambda path, flags: os.open(path, flags, mode))
