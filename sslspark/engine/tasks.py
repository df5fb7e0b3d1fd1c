"""What a Spark task does around an algorithm's function.

An InputError travels as a block's value until the driver reads it. Raised in a task, it would be
retried and then buried in a Java stack trace.
"""

import gc
import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from sslspark.errors import InputError


class Work(NamedTuple):
    task: bytes  # pickled, so that it can be measured and run again as it was
    inputs: list[Any]  # what the engine holds for each store that the task reads
    n_blocks: int


def first_failure(values: Iterable[Any]) -> InputError | None:
    return next((value for value in values if isinstance(value, InputError)), None)


def compute(task: bytes, index: int, values: Sequence[Any]) -> Any:
    _freeze_imports(len(sys.modules))
    try:
        return first_failure(values) or pickle.loads(task)(index, values)
    except InputError as error:
        return error


def compute_or_raise(task: bytes, index: int, values: Sequence[Any]) -> Any:
    if isinstance(result := compute(task, index, values), InputError):
        raise result
    return result


def post(task: bytes, index: int, values: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """The task's (target, message) pairs, streamed."""
    try:
        yield from compute_or_raise(task, index, values)
    except InputError as error:
        yield 0, error


def open_inbox(messages: Iterable[tuple[int, int, Any]]) -> list[Any] | InputError:
    """The messages of (sender, position, message) triples, in order."""
    messages = [message for _, _, message in sorted(messages, key=lambda triple: triple[:2])]
    return first_failure(messages) or messages


@cache
def _freeze_imports(n_modules: int) -> None:
    """Spark collects garbage after every task, and walking the imported modules would outlast a small one."""
    gc.freeze()
