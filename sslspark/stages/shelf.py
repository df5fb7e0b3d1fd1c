"""One folder for each stored stage, named by the stage and its fingerprint.

    graph-0f3c.../
        part-00000, part-00001, ...     one block each, written and read by the executors
        head                            the small values, written by the driver
        manifest.json                   the format, and the checksum of each other file

The manifest is written last, so a stage is complete or absent without any folder having to be renamed.
"""

import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sslspark.access import PRIVATE, admit_executors, create_in
from sslspark.engine import Blocks, Engine
from sslspark.errors import InputError
from sslspark.saving.codec import dumps, loads
from sslspark.stages.fingerprints import DIGITS

FORMAT = "sslspark-stage/1"
MANIFEST = "manifest.json"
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
class Entry:
    root: Path
    stage: str
    fingerprint: str

    @property
    def folder(self) -> Path:
        return self.root / f"{self.stage}-{self.fingerprint}"

    @property
    def is_complete(self) -> bool:
        return os.path.exists(self.folder / MANIFEST)  # false too if it is another user's

    def others(self) -> "list[Entry]":
        """The same stage of other data or settings."""
        matches = (re.fullmatch(rf"{self.stage}-([0-9a-f]{{{DIGITS}}})", name) for name in os.listdir(self.root))
        return [Entry(self.root, self.stage, match[1]) for match in matches if match and match[1] != self.fingerprint]

    def open(self) -> tuple[Any, list[Part]]:
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            if manifest["format"] != FORMAT:
                raise Damaged(f"its format is {manifest['format']}, not {FORMAT}")
            checksums = list(manifest["parts"])
            identity, head = Part(self.folder / "head", manifest["head"]).read()
        except Damaged:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise Damaged(f"{MANIFEST} cannot be read") from error
        if list(identity) != [self.fingerprint, *checksums]:
            raise Damaged(f"{MANIFEST} belongs to another stage")
        return head, [Part(_part_path(self.folder, index), checksum) for index, checksum in enumerate(checksums)]

    def save(self, head: Any, blocks: Blocks[Any] | None, spared: "Collection[Entry]") -> None:
        """Store the stage, and then drop the others of its kind that are not `spared`."""
        self.remove()
        self.folder.mkdir(0o770 if self.root.stat().st_mode & TEAM_FOLDER == TEAM_FOLDER else PRIVATE, exist_ok=True)
        if not os.access(self.folder, os.W_OK):
            raise InputError(f"{self.folder} is another user's")
        if blocks is not None:
            admit_executors(self.folder, blocks.engine)
        checksums = [] if blocks is None else blocks.map(_save_part, blocks.indices(), folder=self.folder).collect()
        checksum = _write(self.folder / "head", dumps(([self.fingerprint, *checksums], head)))
        manifest = {"format": FORMAT, "stage": self.stage, "head": checksum, "parts": checksums}
        _write(self.folder / MANIFEST, json.dumps(manifest, indent=1).encode())
        for other in self.others():
            if other not in spared:
                other.remove()

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def prepare(root: Path, engine: Engine) -> None:
    """Make the folder, and refuse it before the long work if the executors do not see it."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        probe = tempfile.NamedTemporaryFile(dir=root, prefix=".probe-")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot keep stages in {root}: {error.strerror}") from error
    with probe, engine.scope():
        if not all(engine.scatter([probe.name] * engine.cores).map(os.path.exists).collect()):
            raise InputError(f"the executors do not share {root} with the driver; keep stages on shared storage")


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
    return _write(_part_path(folder, index), dumps(value))


def _write(path: Path, content: bytes) -> str:
    attempt = path.with_name(f".{uuid.uuid4().hex}")  # a retried task must not meet its own half-written file
    with create_in(path.parent, attempt.name) as file:
        file.write(content)
    attempt.replace(path)
    return hashlib.sha256(content).hexdigest()
