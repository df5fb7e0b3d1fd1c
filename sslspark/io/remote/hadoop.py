"""A result at a URL, replaced through Hadoop's file system, which only classic Spark can reach.

An object store renames a folder by copying each file, and may stop after any. There the earlier parts never move:
the new ones are copied in beside them while the folder has no _SUCCESS, and then one set or the other is deleted.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from sslspark.access import PRIVATE, folder_mode, without_group
from sslspark.io.formats.folders import PLAN
from sslspark.io.remote.listing import literal
from sslspark.io.remote.renames import Siblings
from sslspark.io.results import PART

RENAMES_AT_ONCE = ("hdfs", "webhdfs", "swebhdfs", "file")
SUCCESS = "_SUCCESS"
RESULT = "result"  # in a run's own folder, which is private
COPIES_AT_ONCE = 8


class HadoopFolder(Siblings):
    def __init__(self, session: Any, folder: str, output: str) -> None:
        context = session.sparkContext
        self.jvm, self.folder = context._jvm, folder
        self.system = self._path("").getFileSystem(context._jsc.hadoopConfiguration())
        self.output, self.prefix = output, f".{output}.sslspark_"

    def entries(self, name: str) -> list[str]:
        """Nothing, unless it is a folder."""
        path = self._path(name)
        found = self.system.listStatus(path) if self.system.isDirectory(path) else []
        return [entry.getPath().getName() for entry in found]

    def private_place(self, name: str) -> str:
        """The URL at which to write a new result, given the run's name for it."""
        self.system.mkdirs(self._path(""))
        self.system.mkdirs(self._path(name), self._permission(PRIVATE))
        return f"{self.folder}/{name}/{RESULT}"

    def names(self) -> list[str]:
        found = self.system.globStatus(self._path(literal(self.prefix) + "*")) or []
        return [entry.getPath().getName() for entry in found]

    def exists(self, name: str) -> bool:
        return self.system.exists(self._path(name))

    def rename(self, name: str, new_name: str) -> None:
        if not self.system.rename(self._path(name), self._path(new_name)):
            raise OSError(f"could not rename {name} to {new_name}")

    def delete(self, name: str) -> None:
        if not self.system.delete(self._path(name), True) and self.exists(name):
            raise OSError(f"could not delete {name}")

    def move_in(self, run: str) -> None:
        new = f"{run}_new/{RESULT}"
        if self.system.resolvePath(self._path(new)).toUri().getScheme() in RENAMES_AT_ONCE:
            self._give_permissions(new)
            self.move_aside(run)
            self.rename(new, self.output)
            return
        if self.system.isFile(self._path(self.output)):
            self.move_aside(run)
        parts, earlier = list(filter(PART.fullmatch, self.entries(new))), self.entries(self.output)
        self._create(PLAN, json.dumps({"staged": f"{run}_new", "new": parts, "earlier": earlier}))
        self.delete(f"{self.output}/{SUCCESS}")
        with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
            list(pool.map(lambda part: self.rename(f"{new}/{part}", f"{self.output}/{part}"), parts))
        self.settle()
        if not {*parts, SUCCESS} <= set(self.entries(self.output)):
            raise OSError(f"another run was writing {self.output} at the same time")

    def settle(self) -> None:
        if not (self.system.isDirectory(self._path(self.output)) and self.exists(f"{self.output}/{PLAN}")):
            return
        stream = self.system.open(self._path(f"{self.output}/{PLAN}"))
        try:
            content = bytes(stream.readAllBytes())
        finally:
            stream.close()
        if content:  # its writer may have died, before it changed anything
            self._keep_one_result(**json.loads(content))
        self.delete(f"{self.output}/{PLAN}")
        if not self.entries(self.output):
            self.delete(self.output)

    def _keep_one_result(self, staged: str, new: list[str], earlier: list[str]) -> None:
        """The new one if all of it has arrived. This comes to the same end however often it is interrupted."""
        if staged.startswith(self.prefix) and "/" not in staged:
            self.delete(staged)  # so that no more parts arrive from a run that is still alive
        present = set(self.entries(self.output)) - {PLAN, SUCCESS}
        kept, dropped = ({*new, SUCCESS}, set(earlier)) if present >= set(new) else (set(earlier), set(new))
        with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
            list(pool.map(self.delete, [f"{self.output}/{name}" for name in present & dropped]))
        if (present - dropped) | {SUCCESS} == kept:
            self._create(SUCCESS, "")

    def _create(self, name: str, content: str) -> None:
        stream = self.system.create(self._path(f"{self.output}/{name}"), name != PLAN)
        try:
            stream.write(content.encode())
        finally:
            stream.close()

    def _give_permissions(self, new: str) -> None:
        """Those of the earlier result, to the new one."""
        if not self.exists(self.output):
            return
        top = self.system.getFileStatus(self._path(self.output))
        parts = [part for part in self.system.listStatus(top.getPath()) if PART.fullmatch(part.getPath().getName())]
        part = min(parts, key=lambda part: part.getPermission().toShort(), default=top)
        mode = top.getPermission().toShort()
        self._give(top, (mode if top.isDirectory() else folder_mode(mode)) | PRIVATE, new)
        for name in self.entries(new):
            self._give(part, part.getPermission().toShort() & 0o666, f"{new}/{name}")

    def _give(self, earlier: Any, mode: int, name: str) -> None:
        path = self._path(name)
        if earlier.hasAcl():
            acl = self.system.getAclStatus(earlier.getPath()).getEntries()
            self.system.modifyAclEntries(path, acl)
        if earlier.getGroup() != self.system.getFileStatus(path).getGroup():
            wanted, mode = mode, without_group(mode)
            with suppress(Exception):  # only its members may give a file to a group
                self.system.setOwner(path, None, earlier.getGroup())
                mode = wanted
        self.system.setPermission(path, self._permission(mode))

    def _permission(self, mode: int) -> Any:
        return self.jvm.org.apache.hadoop.fs.permission.FsPermission(f"{mode:o}".zfill(3))

    def _path(self, name: str) -> Any:
        return self.jvm.org.apache.hadoop.fs.Path(f"{self.folder}/{name}")
