"""Every method with its defaults through each interface, on generated data. A cell is seconds (accuracy).

SWEEP_METHODS=a,b narrows the methods.
"""

import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import sslspark
from benchmarks.data import Data, accuracy
from benchmarks.measure import print_header, print_row, timed
from benchmarks.synthetic import KINDS, generate, generate_table
from sslspark.registry import METHODS, method_class

PATIENCE = 150
CLASSES = (2, 150)
Shape = tuple[str, int, int]
PEER = """
import sys
import numpy as np, pyarrow.parquet as pq
from sklearn.semi_supervised import LabelSpreading
table = pq.read_table(sys.argv[1])
LabelSpreading().fit(np.stack(table["features"].to_numpy()), table["label"].fill_null(-1).to_numpy())
"""


def thousand(data: Data) -> None:
    """1,000 rows: estimators on dense and sparse features, and `sslspark.label` on text"""
    _in_process(list(itertools.product(KINDS, [1_000], CLASSES)))


def hundred_thousand(data: Data) -> None:
    """the same at 100,000 rows; after the slash, the seconds that `predict` takes on them"""
    _in_process(list(itertools.product(KINDS, [100_000], CLASSES)))


def million(data: Data) -> None:
    """estimators on a million rows"""
    _in_process([("dense", 1_000_000, 2)])


def million_wide(data: Data) -> None:
    """a million rows of the other kinds"""
    _in_process(list(itertools.product(KINDS, [1_000_000], CLASSES))[1:])


def cli(data: Data) -> None:
    """the whole command, Parquet to Parquet"""
    shapes = [("dense", 1_000, 2), ("text", 100_000, 2)]
    with tempfile.TemporaryDirectory() as folder:
        _table(shapes, lambda method, shape: _command(method, _file(data, shape), Path(folder) / "out.parquet"))


def spark(data: Data) -> None:
    """`sslspark.label` on a DataFrame, on a warm local[2]"""
    from benchmarks.sessions import spark_session

    def cell(method: str, shape: Shape) -> str:
        frame = session.read.parquet(str(_file(data, shape)))
        seconds, result = timed(lambda: sslspark.label(frame, method).select("prediction", "truth", "label").toArrow())
        return _cell(seconds, result)

    with spark_session("local[2]") as session:
        cell("spreading", ("dense", 1_000, 2))
        _table([("dense", 1_000, 2), ("dense", 100_000, 2), ("text", 100_000, 2)], cell)


def start_up(data: Data) -> None:
    """1,000 rows, median of seven: the command against a script that runs scikit-learn's LabelSpreading"""
    path = str(_file(data, ("dense", 1_000, 2)))
    with tempfile.TemporaryDirectory() as folder:
        label = ["-m", "sslspark", "label", path, "--output", f"{folder}/out.parquet", "--overwrite"]
        commands = {
            "scikit-learn": ["-c", PEER, path],
            "label": label,
            "label --method spreading": [*label, "--method=spreading"],
            "--help": ["-m", "sslspark", "--help"],
        }
        run = partial(subprocess.run, check=True, capture_output=True)
        times = np.median([[timed(run, [sys.executable, *rest])[0] for rest in commands.values()] for _ in range(7)], 0)
    print_header("command", "seconds", "times the script's")
    for name, seconds in zip(commands, times, strict=True):
        print_row(name, seconds, seconds / times[0])


def tools(data: Data) -> None:
    """seconds of the other commands on 100,000 rows, with the default method"""
    print_header("input", "label", "with --report and --save-model", "predict", "suggest")
    for shape in itertools.product(("dense", "text"), [100_000], CLASSES):
        with tempfile.TemporaryDirectory() as folder:
            path, output = str(_file(data, shape)), ["--overwrite", "--output", f"{folder}/out.parquet"]
            extras = ["--report", f"{folder}/report.html", "--save-model", f"{folder}/model"]
            commands = [["label", path], ["label", path, *extras], ["predict", extras[-1], path]]
            commands.append(["suggest", path, "--budget=100"])
            run = partial(subprocess.run, check=True, capture_output=True)
            print_row(_name(shape), *(timed(run, [sys.executable, "-m", "sslspark", *c, *output])[0] for c in commands))


def _table(shapes: Sequence[Shape], cell: Callable[[str, Shape], str]) -> None:
    def or_refusal(method: str, shape: Shape) -> str:
        try:
            return cell(method, shape)
        except sslspark.InputError:
            return "refused"

    print_header("method", *map(_name, shapes))
    for method in os.environ.get("SWEEP_METHODS", ",".join(METHODS)).split(","):
        print_row(method, *(or_refusal(method, shape) for shape in shapes))


def _in_process(shapes: Sequence[Shape]) -> None:
    """In one worker process, which is replaced when a fit outlasts our patience."""
    start = partial(multiprocessing.get_context("spawn").Pool, 1)
    pools = [start()]

    def cell(method: str, shape: Shape) -> str:
        try:
            return pools[-1].apply_async(_fit, (method, shape)).get(PATIENCE)
        except multiprocessing.TimeoutError:
            pools[-1].terminate()
            pools.append(start())
            return f"over {PATIENCE}"

    _table(shapes, cell)
    pools[-1].terminate()


_arrays, _tables = cache(generate), cache(generate_table)


def _fit(method: str, shape: Shape) -> str:
    warnings.simplefilter("ignore")
    estimator = method_class(method)()
    if shape[0] == "text":
        return _cell(*timed(sslspark.label, _tables(*shape), estimator))
    X, truth, y = _arrays(*shape)
    seconds, _ = timed(estimator.fit, X, y)
    cell = f"{seconds:.2f} ({accuracy(estimator.transduction_, truth, y):.0f})"
    return f"{cell} / {timed(estimator.predict, X)[0]:.1f}" if shape[1] == 100_000 else cell


def _command(method: str, corpus: Path, output: Path) -> str:
    command = ["label", str(corpus), f"--method={method}", f"--output={output}", "--overwrite"]
    seconds, ended = timed(subprocess.run, [sys.executable, "-m", "sslspark", *command], capture_output=True)
    return {2: "refused"}.get(ended.returncode, "FAILED") if ended.returncode else _cell(seconds, pq.read_table(output))


def _cell(seconds: float, result: object) -> str:
    predicted, truth, y = (result[name].fill_null(-1).to_numpy() for name in ("prediction", "truth", "label"))
    return f"{seconds:.2f} ({accuracy(predicted, truth, y):.0f})"


def _file(data: Data, shape: Shape) -> Path:
    path = data.cache / ("-".join(map(str, shape)) + ".parquet")
    if not path.exists():
        data.cache.mkdir(parents=True, exist_ok=True)
        pq.write_table(generate_table(*shape), path)
    return path


def _name(shape: Shape) -> str:
    return "{}, {:,} rows, {} classes".format(*shape)


CASES = [thousand, hundred_thousand, million, million_wide, cli, spark, start_up, tools]
