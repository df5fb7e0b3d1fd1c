"""Timing, peak memory and tables."""

import multiprocessing
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def in_new_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """The result, and the process's peak resident bytes: the interpreter, its libraries and the input included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def peak_bytes(process: int | str = "self") -> int:
    # Unlike getrusage, this starts afresh in a new program.
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def print_header(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))


def print_row(*cells: Any) -> None:
    print("| " + " | ".join(_texts(cells)) + " |", flush=True)


def _texts(cells: Iterable[Any]) -> Iterable[str]:
    return (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)


def _with_peak(work: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    return work(*arguments), peak_bytes()


def brier_score(probabilities: np.ndarray, y: np.ndarray) -> float:
    """The mean squared distance from the true class's indicator; a class of -1 has no column."""
    given = np.where(y >= 0, probabilities[np.arange(len(y)), y], 0)
    return float(np.vdot(probabilities, probabilities) - 2 * given.sum() + len(y)) / max(len(y), 1)


def calibration_error(confidence: np.ndarray, correct: np.ndarray, n_bins: int = 15) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, in bins of equal width."""
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(correct))
