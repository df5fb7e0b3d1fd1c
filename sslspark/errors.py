"""The errors that users can act on, and how any failure ends a command."""

import re
from enum import IntEnum
from typing import Any, NamedTuple

SPARK_PACKAGES = ("py4j", "pyspark", "grpc")
LONGEST_CAUSE = 500
HIDDEN = "***"
# Azure's container@account names a place. A password may hold a slash, and a lone token has no colon.
_USER = re.compile(r"(?<=://)(?:[^\s/@:]*:(?!\d+/)\S*|(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)[^\s/]+)@")
_OPTIONS = re.compile(r"(://[^\s?;]*[?;])\S+")
_THROWN = re.compile(r"^(?:Caused by: |: |\s*)((?:[\w$]+\.)*\w*(?:Error|Exception)(?:: .+)?)$", re.MULTILINE)


class InputError(ValueError):
    """The data or the settings cannot be used. The message is one line and names the cause."""


class GateError(Exception):
    """The labels missed a limit of the quality gate, so nothing was published."""

    result: Any = None  # of the fit, if it was the fit that checked them


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived. As a KeyboardInterrupt, it passes through libraries that retry on any Exception."""


class Status(IntEnum):
    """How a command ended, and its exit code."""

    SUCCEEDED = 0
    FAILED = 1
    BAD_INPUT = 2
    GATE_FAILED = 3
    INTERRUPTED = 130
    TERMINATED = 143


class Failure(NamedTuple):
    status: Status
    cause: str  # one line, without credentials
    expected: bool  # otherwise it is a bug, which deserves its traceback

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, KeyboardInterrupt):
            status = Status.TERMINATED if isinstance(error, Terminated) else Status.INTERRUPTED
            return cls(status, status.name.lower(), True)
        status, cause, expected = Status.FAILED, str(error), True
        if isinstance(error, InputError | GateError):
            status = Status.GATE_FAILED if isinstance(error, GateError) else Status.BAD_INPUT
        elif type(error).__module__.partition(".")[0] in SPARK_PACKAGES:
            cause = f"Spark failed: {_root_cause(cause)}"
        elif isinstance(error, MemoryError):
            cause = cause or "out of memory"
        elif not isinstance(error, OSError):
            cause, expected = f"{type(error).__name__}: {cause}", False
        return cls(status, without_credentials(" ".join(cause.splitlines())), expected)


def without_credentials(text: str) -> str:
    """With the user, password and options of every URL hidden.

    >>> without_credentials("s3a://key:secret@bucket/in and sc://host/;token=secret")
    's3a://***@bucket/in and sc://host/;***'
    """
    return _OPTIONS.sub(rf"\1{HIDDEN}", _USER.sub(f"{HIDDEN}@", text))


def _root_cause(trace: str) -> str:
    """Spark wraps a failure in several others, and the innermost comes last. A worker's own is the most telling."""
    thrown = [line for line in _THROWN.findall(trace) if "Traceback (most recent" not in line]
    in_python = [line for line in thrown if "." not in line.partition(":")[0]]
    cause = (in_python or thrown or [trace.strip().partition("\n")[0]])[-1]
    return without_credentials(cause)[:LONGEST_CAUSE]
