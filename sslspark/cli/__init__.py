"""The `sslspark` command. The heavy libraries are imported only when a sub-command runs."""

import atexit
import gc
import logging
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from sslspark.cli import commands
from sslspark.cli.arguments import Parser, add_flags, with_job_file
from sslspark.errors import Failure, InputError, Status, Terminated, without_credentials
from sslspark.log import logger
from sslspark.options import KEYWORDS, as_flags
from sslspark.registry import METHODS
from sslspark.version import __version__

COMMANDS = ("label", "predict", "suggest", "audit", "compare", "embed", "methods", "demo")
INPUT_HELP = "a file, a folder of files, a URL that Spark reads, or table:NAME"


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours, and searching its libraries for garbage at exit is a fifth of a small run
        atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with _unwinding_on_sigterm(), warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = _print_warning
            arguments = with_job_file(make_parser(), list(sys.argv[1:] if argv is None else argv))
            if "input" in arguments and not arguments.input:
                raise InputError("give an INPUT, as an argument or in the job file")
            if "output" in arguments and not arguments.output and arguments.command != "audit":
                raise InputError("give --output" + ", as an argument or in the job file" * ("config" in arguments))
            getattr(commands, arguments.command)(arguments)
    except (Exception, KeyboardInterrupt) as error:
        failure = Failure.of(error)
        if not failure.expected:
            raise
        print("sslspark: error:", as_flags(failure.cause), file=sys.stderr)
        return int(failure.status)
    finally:
        logger.removeHandler(handler)
    return int(Status.SUCCEEDED)


def make_parser() -> Parser:
    parser = Parser(prog="sslspark", description="Label every row of a table that has few labels.")
    parser.add_argument("--version", action="version", version=f"sslspark {__version__}")
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        purpose = getattr(commands, name).__doc__
        own = choices.add_parser(name, help=purpose, description=purpose)
        sections = KEYWORDS.get(name, {})
        if name == "methods":
            own.add_argument("name", nargs="?", choices=METHODS, metavar="NAME", help="explain one method's parameters")
        elif name == "audit":
            own.add_argument("input", metavar="LABELLED", help="an output of `sslspark label`")
            sections = KEYWORDS["audit_sample"] | {"checked sheet": sections["checked sheet"].replace("seed", "")}
        elif name == "predict":
            own.add_argument("model", metavar="MODEL", help="a folder from --save-model, an estimator or Spark ML")
            own.add_argument("input", metavar="INPUT", help=INPUT_HELP)
        elif name != "demo":
            own.add_argument("input", nargs="?", metavar="INPUT", help=INPUT_HELP)
            own.add_argument("--config", metavar="JOB.toml", help="a job file of these settings; flags override it")
        add_flags(own, sections)
    return parser


def _print_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"sslspark: warning: {as_flags(without_credentials(str(message)))}", file=sys.stderr)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """A scheduler stops a job by SIGTERM, which by default would skip every clean-up."""

    def terminate(*_: object) -> NoReturn:
        raise Terminated

    if threading.current_thread() is not threading.main_thread():  # only that one may handle signals
        yield
        return
    earlier = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier or signal.SIG_DFL)
