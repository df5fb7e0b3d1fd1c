"""One folder for each stored stage, named by the stage and its fingerprint.

    graph-0f3c.../
        part-00000, part-00001, ...     one block each, written and read by the executors
        head/                           the small values and the parts' checksums, in a store like a model's

The head is written last, so a stage is complete or absent without any folder having to be renamed.
"""

import hashlib
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sslspark.access import PRIVATE, Access, Permissions, create_in, file_mode
from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError
from sslspark.io.publishing import admit_executors
from sslspark.io.storage import is_url
from sslspark.persistence.codec import dumps, loads
from sslspark.persistence.fingerprints import DIGITS
from sslspark.persistence.migration import MANIFEST, stage_of_format_1
from sslspark.persistence.store import LocalFolder, read_folder, write_folder

FORMAT = "sslspark-stage/2"
TEAM_FOLDER = stat.S_ISGID | stat.S_IWGRP  # whose group shares the stages in it


class Damaged(InputError):
    """A stored stage cannot be used. As an InputError, it comes back from an executor without being retried."""


class Part(NamedTuple):
    path: Path
    checksum: str

    def read(self) -> Any:
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise Damaged(f"{self.path.name} cannot be read") from error
        if hashlib.sha256(content).hexdigest() != self.checksum:
            raise Damaged(f"{self.path.name} fails its checksum")
        try:
            return loads(content)
        except InputError as error:
            raise Damaged(str(error)) from error


@dataclass(frozen=True)
class StoredStage:
    root: Path
    stage: str
    fingerprint: str

    @property
    def folder(self) -> Path:
        return self.root / f"{self.stage}-{self.fingerprint}"

    @property
    def is_complete(self) -> bool:
        return any(os.path.exists(self.folder / last) for last in ("head/metadata", MANIFEST))  # not if it is another's

    def others(self) -> "list[StoredStage]":
        """The same stage of other data or settings."""
        matches = (re.fullmatch(rf"{self.stage}-([0-9a-f]{{{DIGITS}}})", name) for name in os.listdir(self.root))
        return [
            StoredStage(self.root, self.stage, match[1]) for match in matches if match and match[1] != self.fingerprint
        ]

    def open(self) -> tuple[Any, list[tuple[str, str]], list[Part]]:
        """The head, the warnings of its making, and the parts."""
        try:
            if (self.folder / MANIFEST).exists():
                content = stage_of_format_1(self.folder, self.stage, lambda *part: Part(*part).read())
            else:
                content = read_folder(LocalFolder(self.folder / "head"))
            if content["fingerprint"] != self.fingerprint:
                raise Damaged("its head belongs to another stage")
            parts = [Part(_part_path(self.folder, index), checksum) for index, checksum in enumerate(content["parts"])]
            return content["head"], content["warnings"], parts
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise Damaged(str(error).rpartition("/head: ")[2]) from error

    def save(self, head: Any, notes: list, blocks: Blocks[Any] | None) -> None:
        """Store the stage, and then drop the others of its kind."""
        self.remove()
        self.folder.mkdir(0o770 if self.root.stat().st_mode & TEAM_FOLDER == TEAM_FOLDER else PRIVATE, exist_ok=True)
        if not os.access(self.folder, os.W_OK):
            raise InputError(f"{self.folder} is another user's")
        if blocks is not None:
            admit_executors(self.folder, blocks.engine)
        checksums = [] if blocks is None else blocks.map(_save_part, blocks.indices(), folder=self.folder).collect()
        content = {"fingerprint": self.fingerprint, "parts": checksums, "head": head, "warnings": notes}
        write_folder(LocalFolder(self.folder / "head"), content, FORMAT, overwrite=True)
        access = Access.of(self.folder)
        Permissions(access, access._replace(mode=file_mode(access.mode))).give(self.folder / "head")
        for other in self.others():
            other.remove()

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def prepared(name: str | Path | None, engine: Engine) -> Path | None:
    """Make the folder, and refuse it before the long work if the executors do not see it."""
    if not name:
        return None
    if is_url(str(name)):
        raise InputError(f"cannot keep stages in {name}: name a plain folder that every executor sees, such as a mount")
    root = Path(name).resolve()
    try:
        root.mkdir(parents=True, exist_ok=True)
        probe = tempfile.NamedTemporaryFile(dir=root, prefix=".probe-")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot keep stages in {root}: {error.strerror}") from error
    with probe, engine.scope():
        if not all(engine.scatter([probe.name] * engine.cores).map(os.path.exists).collect()):
            raise InputError(f"the executors do not share {root} with the driver; keep stages on shared storage")
    return root


def read_rows(index: int, starts: np.ndarray, parts: Sequence[Part], stored: np.ndarray, stack: Callable) -> Any:
    """Block `index` of rows that begin at `starts`, from parts that were cut at other rows, `stored`."""
    first, last = starts[index : index + 2]
    lows, highs = np.maximum(stored[:-1], first) - stored[:-1], np.minimum(stored[1:], last) - stored[:-1]
    overlapping = np.flatnonzero(lows < highs).tolist()
    pieces = [parts[part].read()[lows[part] : highs[part]] for part in overlapping]
    return stack(pieces) if pieces else parts[0].read()[:0]


def _part_path(folder: Path, index: int) -> Path:
    return folder / f"part-{index:05}"


def _save_part(value: Any, index: int, folder: Path) -> str:
    content, attempt = dumps(value), f".{uuid.uuid4().hex}"  # a retried task must not meet its own half-written file
    with create_in(folder, attempt) as file:
        file.write(content)
    (folder / attempt).replace(_part_path(folder, index))
    return hashlib.sha256(content).hexdigest()
