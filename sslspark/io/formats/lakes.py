"""Delta, Iceberg and Hudi tables, whose folders keep the files of deleted and earlier rows among the live ones."""

import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from sslspark.errors import InputError
from sslspark.io.formats.pieces import suffix_of

# What a table's folder holds, as a pattern that Python and Hadoop read alike.
MARKS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/[v0-9]*.metadata.json*"}
# Delta has folders of two random characters in place of partitions where its columns can be renamed.
PARTITION = re.compile(r".*=.*|[0-9A-Za-z]{2}|_change_data")
HUDI_FILE = re.compile(r".*_\d+-\d+-\d+_\d{14,}\.\w+")
ICEBERG_FOLDERS = ("data", "metadata")


class Lake(NamedTuple):
    folder: PurePath
    format: str

    def __str__(self) -> str:
        return f"the {self.format} table {self.folder}"


def possible_lakes(files: Iterable[PurePath]) -> list[Lake]:
    """The tables that these files would belong to, by the way that each format lays its folders out."""
    return sorted({lake for folder, name in _examples(files).items() for lake in _above(folder, name)})


def lake_at_path(files: Iterable[Path]) -> Lake | None:
    possible = possible_lakes(Path(folder).resolve() / name for folder, name in _examples(files).items())
    return next((lake for lake in possible if glob.glob(MARKS[lake.format], root_dir=lake.folder)), None)


def refuse_reading(lake: Lake | None, source: str) -> None:
    if lake:
        raise InputError(
            f"{source} has files of {lake}, which hold deleted and earlier rows too; "
            "give a Delta or Iceberg table's own folder as a path, or name it in a catalog, as table:NAME"
        )


def _examples(files: Iterable[PurePath]) -> dict[PurePath, str]:
    """A file of each folder, of a kind that such a table can have."""
    return {
        file.parent: file.name
        for file in files
        if suffix_of(file.name) not in (".csv", ".tsv", ".txt", ".jsonl", ".xlsx")
    }


def _above(folder: PurePath, name: str) -> Iterator[Lake]:
    in_partitions = True
    for place in (folder, *folder.parents):
        if in_partitions:
            yield Lake(place, "Delta")
        if in_partitions or HUDI_FILE.fullmatch(name):  # Hudi's partitions may have any names
            yield Lake(place, "Hudi")
        if place.name in ICEBERG_FOLDERS:
            yield Lake(place.parent, "Iceberg")
        in_partitions = in_partitions and bool(PARTITION.fullmatch(place.name))
