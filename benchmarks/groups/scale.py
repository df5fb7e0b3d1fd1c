"""The whole command on two separate executors, Parquet to Parquet, with the solve kept on them."""

from pathlib import Path

from benchmarks import large
from benchmarks.cluster_run import run_on_cluster
from benchmarks.data import Data
from benchmarks.measure import print_header, print_row
from benchmarks.released import released_source

PROCESSES = ["driver JVM", "driver Python", "worker"]


def million(data: Data) -> None:
    """a million x 128, spreading, on the RDD engine and on Connect"""
    rdd = _show(large.digits(data, 1_000_000), "spreading")
    connect = _show(large.digits(data, 1_000_000), "spreading", connect=True)
    print(f"Connect takes {connect / rdd:.2f} times the RDD engine's time")


def ten_million(data: Data) -> None:
    """ten million x 128, spreading, and then the last release"""
    corpus = large.digits(data, 10_000_000)
    ours, released = (_show(corpus, "spreading", source=source) for source in (None, released_source(data)))
    print(f"the last release takes {released / ours:.2f} times as long")


def ten_million_default(data: Data) -> None:
    """the same rows, with the default method"""
    _show(large.digits(data, 10_000_000), "auto")


def classes(data: Data) -> None:
    """1,000 classes on a million rows, the default method"""
    _show(large.thousand_classes(data), "auto")


def text(data: Data) -> None:
    """a million rows of raw text on Connect, half of them near-copies, 2,000 labels, the default method"""
    _show(large.near_copies(data), "auto", connect=True)


def _show(corpus: Path, method: str, connect: bool = False, source: Path | None = None) -> float:
    flags = f"--method={method}", "--param=solve=distributed"
    run = run_on_cluster(corpus, *flags, connect=connect, source=source)
    print_header("engine", "seconds", "accuracy", *(f"{name}, GB" for name in PROCESSES))
    print_row(
        "Connect" if connect else "RDD", run.seconds, run.accuracy, *(run.peaks[name] / 1e9 for name in PROCESSES)
    )
    print()
    print_header(
        "stage", "seconds", "jobs", "shuffled MB", "slowest task over the median: heaviest Spark stage", "worst"
    )
    for name, stage in run.stages.items():
        skews = (max(stage.skews)[1], max(skew for _, skew in stage.skews)) if stage.skews else ("light", "light")
        print_row(name, float(stage.seconds), stage.jobs, stage.shuffled / 1e6, *skews)
    print()
    return run.seconds


CASES = [million, ten_million, ten_million_default, classes, text]
