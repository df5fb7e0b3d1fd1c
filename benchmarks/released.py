"""The last release as a peer. It is taken from the repository's history, and runs in a process of its own."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.data import Data

COMMIT = "f26e89a"


def released_source(data: Data) -> Path:
    """A folder in which `python -m sslspark` runs it."""
    if not (source := data.cache / COMMIT).exists():
        archive = subprocess.run(["git", "archive", COMMIT, "sslspark"], check=True, capture_output=True).stdout
        source.mkdir(parents=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
    return source


def released_labels(data: Data, table: pa.Table, y: np.ndarray) -> np.ndarray:
    """What its default method predicts from the table's columns and the labels y; -1 for no label."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "in.parquet"), Path(folder, "out.parquet")
        pq.write_table(table.append_column("label", pa.array(y, mask=y < 0)), given)
        command = [sys.executable, "-m", "sslspark", "label", given, "--output", found]
        subprocess.run(command, cwd=released_source(data), check=True, capture_output=True)
        return pq.read_table(found)["prediction"].fill_null(-1).to_numpy()
