"""How every store was made, so that the stores can be made again when an executor takes blocks with it.

Spark's own lineage cannot do this for a solver: it would grow with every round and travel with every
task. The lineage costs nothing on the executors, and keeps what is bulky in a file on the driver.
"""

import logging
import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any, TypeVar

from pyspark import cloudpickle

T = TypeVar("T")

# Makes a store from its argument, the stores that it reads, and whether it may wait until it is read.
Maker = Callable[[Any, list[Any], bool], Any]

LOSS = ("CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND", "Checkpoint block rdd_")
# For one job. A cluster that keeps losing executors is better told than waited for.
MOST_REPLAYS = 3


@dataclass(eq=False)
class Recipe:
    held: Any  # the engine's reference to the blocks
    released: bool = False


@dataclass(frozen=True)
class _Recipe:
    entry: Recipe
    maker: Maker
    parents: list[Recipe]
    offset: int  # of the maker's argument, in the lineage's file


class Lineage:
    def __init__(self, drop: Callable[[Any], None], recording: bool) -> None:
        self._drop, self.recording = drop, recording
        self._recipes: list[_Recipe] = []
        self.replays = 0

    def make(self, maker: Maker, argument: Any, parents: list[Recipe], lazily: bool = False) -> Recipe:
        entry = Recipe(self.run(lambda inputs: maker(argument, inputs, lazily), parents))
        if self.recording:
            self._recipes.append(_Recipe(entry, maker, parents, self._file.seek(0, 2)))
            cloudpickle.dump(argument, self._file)
        return entry

    def run(self, job: Callable[[list[Any]], T], inputs: list[Recipe]) -> T:
        """Run a job on the inputs' blocks, and again after making anew any that were lost."""
        attempts = 0
        while True:
            try:
                if attempts:
                    self._replay()
                return job([entry.held for entry in inputs])
            except Exception as error:
                # The JVM's errors have no class of their own here.
                if not (self.recording and attempts < MOST_REPLAYS and any(sign in str(error) for sign in LOSS)):
                    raise
            attempts += 1

    def release(self, entry: Recipe) -> None:
        entry.released = True
        self._discard(entry)

    def close(self) -> None:
        self._recipes.clear()
        if file := vars(self).pop("_file", None):
            file.close()

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(prefix="sslspark-lineage-")

    def _replay(self) -> None:
        """Make every live store again, in the first order, holding a released one only while it is needed."""
        self.replays += 1
        logging.getLogger("sslspark").warning("blocks were lost with an executor; computing them again")
        last_reader: dict[Recipe, _Recipe] = {}
        needed = []
        for recipe in reversed(self._recipes):
            if not recipe.entry.released or recipe.entry in last_reader:
                needed.append(recipe)
                self._discard(recipe.entry)
                for parent in recipe.parents:
                    last_reader.setdefault(parent, recipe)
        try:
            for recipe in reversed(needed):
                self._file.seek(recipe.offset)
                inputs = [parent.held for parent in recipe.parents]
                recipe.entry.held = recipe.maker(pickle.load(self._file), inputs, False)
                for parent in recipe.parents:
                    if parent.released and last_reader[parent] is recipe:
                        self._discard(parent)
        finally:
            for entry in last_reader:
                if entry.released:
                    self._discard(entry)

    def _discard(self, entry: Recipe) -> None:
        held, entry.held = entry.held, None
        if held is not None:
            self._drop(held)
