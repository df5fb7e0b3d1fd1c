"""Replacing a result where that takes several steps, so that a failed or dead run's steps can be undone."""

import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

# There are no locks here, so only age shows that a run is dead.
STALE_SECONDS = 7 * 24 * 3600


class Siblings(ABC):
    """The names in one folder or schema, beside the output's own."""

    output: str
    prefix: str  # of the names that runs take for this output

    @abstractmethod
    def names(self) -> list[str]:
        """At least those that start with the prefix."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def rename(self, name: str, new_name: str) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None:
        """If it exists."""

    @abstractmethod
    def move_in(self, run: str) -> None:
        """Make the run's new result the output."""

    @abstractmethod
    def settle(self) -> None:
        """If a run was changing the output in place, leave it holding one whole result."""

    def replace(self, write: Callable[[str], None], check: Callable[[], None]) -> None:
        """Write under a name of this run's own, and then, if `check` still passes, take the output's."""
        run = f"{self.prefix}{int(time.time())}_{uuid.uuid4().hex[:8]}"
        try:
            write(f"{run}_new")
            check()
            self.move_in(run)
        except BaseException:
            with suppress(Exception):  # the first error is the one to report, and the next run recovers
                self.settle()
                self._restore(f"{run}_old")
                self._remove(run)
            raise
        self._remove(run)

    def move_aside(self, run: str) -> None:
        if self.exists(self.output):
            self.rename(self.output, f"{run}_old")

    def recover(self) -> None:
        """Bring back a result that a dead run had begun to replace, and delete what is stale."""
        self.settle()
        pattern = re.compile(re.escape(self.prefix) + r"(\d{10})_[0-9a-f]{8}_(new|old)")
        for found in filter(None, map(pattern.fullmatch, sorted(self.names(), reverse=True))):
            if found[2] == "old":
                self._restore(found[0])
            if time.time() - int(found[1]) > STALE_SECONDS:
                self.delete(found[0])

    def _restore(self, aside: str) -> None:
        if self.exists(aside) and not self.exists(self.output):
            self.rename(aside, self.output)

    def _remove(self, run: str) -> None:
        self.delete(f"{run}_new")
        self.delete(f"{run}_old")
