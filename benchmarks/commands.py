"""`sslspark label` from Parquet to Parquet, in a process of its own."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from benchmarks.data import accuracy
from benchmarks.measure import timed

MEASURED = """
import sys
from pathlib import Path
from sslspark.cli import main
code = main()
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
sys.exit(code)
"""


class Labelling(NamedTuple):
    seconds: float  # start-up included
    accuracy: float
    gigabytes: float  # at the peak
    summary: dict[str, Any]
    predictions: np.ndarray  # in the order of the ids


def run_command(*arguments: Any, source: Path | None = None) -> tuple[float, float]:
    """Its seconds, and its peak gigabytes."""
    command = [sys.executable, "-c", MEASURED, *arguments]
    seconds, done = timed(subprocess.run, command, cwd=source, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return seconds, int(done.stdout.split()[-1]) * 1024 / 1e9


def run_label(corpus: Path, *flags: Any, source: Path | None = None, output: Path | None = None) -> Labelling:
    """With the sslspark in the `source` folder. The column `truth` is no feature, and only scores the run."""
    column = "--text-col=text" if "text" in pq.read_schema(corpus).names else "--features-col=features"
    with tempfile.TemporaryDirectory() as folder:
        output, summary = output or Path(folder, "out.parquet"), Path(folder, "summary.json")
        command = ["label", corpus, column, f"--output={output}", f"--summary={summary}"]
        seconds, peak = run_command(*command, *["--feature-cols="] * (source is None), *flags, source=source)
        result = pq.read_table(output, columns=["id", "prediction", "truth", "label"]).sort_by("id")
        found, truth, y = (column.fill_null(-1).to_numpy() for column in result.columns[1:])
        return Labelling(seconds, accuracy(found, truth, y), peak, json.loads(summary.read_text()), found)
